// A panel: a named picture of one or both images, with the value under the pointer and a legend.
// A `side` is 0 for image 1 and 1 for image 2. Positions are in the pixels in which the pair was scored.

const TRUTH_COLOUR = [70, 220, 110];
const PREDICTION_COLOUR = [255, 255, 255];
const GAP = 4; // Two images in one panel are this many screen pixels apart.

class Panel {
  // `onPoint` is called with the side and the position under the pointer, or with null when there is none.
  constructor(id, onPoint) {
    this.figure = byId(id);
    this.heading = element("h3", "");
    this.picture = element("canvas", "picture");
    this.marks = element("canvas", "marks");
    this.stage = element("div", "stage", this.picture, this.marks);
    this.reading = element("p", "reading");
    this.caption = element("figcaption", "");
    this.figure.append(this.heading, this.stage, this.reading, this.caption);
    this.boxes = new Map();
    this.stage.onpointermove = (event) => onPoint(this.pointedAt(event));
    this.stage.onpointerdown = this.stage.onpointermove;
    this.stage.onpointerleave = () => onPoint(null);
  }

  describe(heading, ...caption) {
    this.heading.textContent = heading;
    this.heading.title = heading;
    this.caption.replaceChildren(...caption);
  }

  // Show the value under the pointer. With no text, invite the user to point.
  read(text) {
    this.reading.textContent = text || "Point at a picture for values.";
    this.reading.classList.toggle("idle", !text);
  }

  // Return the height of all but the picture.
  textHeight() {
    return this.heading.offsetHeight + this.reading.offsetHeight + this.caption.offsetHeight;
  }

  // Make room for the images of these sides, side by side or stacked, whichever shows them larger. Clear the picture,
  // and return its context.
  layOut(sides, sizes, maxHeight) {
    const maxWidth = this.figure.clientWidth;
    const cellWidth = Math.max(...sides.map((side) => sizes[side][0]));
    const cellHeight = Math.max(...sides.map((side) => sizes[side][1]));
    const gaps = GAP * (sides.length - 1);
    const zoomIfSideBySide = Math.min((maxWidth - gaps) / sides.length / cellWidth, maxHeight / cellHeight);
    const zoomIfStacked = Math.min(maxWidth / cellWidth, (maxHeight - gaps) / sides.length / cellHeight);
    this.zoom = Math.max(zoomIfSideBySide, zoomIfStacked);

    this.boxes.clear();
    let [left, top] = [0, 0];
    for (const side of sides) {
      this.boxes.set(side, { left, top, width: sizes[side][0] * this.zoom, height: sizes[side][1] * this.zoom });
      if (zoomIfStacked > zoomIfSideBySide) {
        top += sizes[side][1] * this.zoom + GAP;
      } else {
        left += sizes[side][0] * this.zoom + GAP;
      }
    }
    const boxes = [...this.boxes.values()];
    this.width = Math.round(Math.max(...boxes.map((box) => box.left + box.width)));
    this.height = Math.round(Math.max(...boxes.map((box) => box.top + box.height)));
    this.stage.style.width = `${this.width}px`;
    this.stage.style.height = `${this.height}px`;
    return screenContext(this.picture, this.width, this.height);
  }

  // Clear what marks the pointer, and return its context.
  clearMarks() {
    return screenContext(this.marks, this.width, this.height);
  }

  drawImages(context, images) {
    context.imageSmoothingQuality = "high";
    for (const [side, box] of this.boxes) context.drawImage(images[side], box.left, box.top, box.width, box.height);
  }

  onScreen(side, [x, y]) {
    const box = this.boxes.get(side);
    return [box.left + (x + 0.5) * this.zoom, box.top + (y + 0.5) * this.zoom];
  }

  // Return whether the panel has that image, and the position lies on the image.
  shows(side, position) {
    const box = this.boxes.get(side);
    return box !== undefined && isInside(position, box.width / this.zoom, box.height / this.zoom);
  }

  pointedAt(event) {
    const frame = this.stage.getBoundingClientRect();
    for (const [side, box] of this.boxes) {
      const x = (event.clientX - frame.left - box.left) / this.zoom - 0.5;
      const y = (event.clientY - frame.top - box.top) / this.zoom - 0.5;
      if (this.shows(side, [x, y])) return { side, position: [x, y] };
    }
    return null;
  }

  // Draw a ring around a position, if the panel shows it.
  ring(context, side, position, colour) {
    if (this.shows(side, position)) strokeOutlined(context, circlePath(this.onScreen(side, position), 7), colour, 2);
  }

  // Draw a cross on a position, if the panel shows it.
  cross(context, side, position, colour) {
    if (this.shows(side, position)) strokeOutlined(context, crossPath(this.onScreen(side, position), 3, 13), colour, 2);
  }
}
