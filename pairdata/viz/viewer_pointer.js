// What the pointer shows: a pixel's match or the reason why it has none, its depth, and its epipolar line.

const SNAP_DISTANCE = 30; // Within this many screen pixels, the pointer jumps to a sparse label.
const LENS_ZOOM = 6;
const EPIPOLAR_COLOUR = "#5ce1ff";

// While the pointer is on an image or on one of its maps, this holds that canvas, its side, and the position as
// fractions of its size.
let pointer = null;

function followPointer(canvas, side) {
  canvas.classList.add("pointable");
  canvas.onpointermove = (event) => {
    const box = canvas.getBoundingClientRect();
    const across = (event.clientX - box.left) / box.width;
    const down = (event.clientY - box.top) / box.height;
    pointer = { canvas, side, across, down };
    drawPointer();
  };
  canvas.onpointerdown = canvas.onpointermove;
  canvas.onpointerleave = () => {
    pointer = null;
    drawPointer();
  };
}

function pointedPixel() {
  const labels = pair.labels[pointer.side];
  const x = clamp(Math.floor(pointer.across * labels.width), 0, labels.width - 1);
  const y = clamp(Math.floor(pointer.down * labels.height), 0, labels.height - 1);
  if (!pair.isSparse) return y * labels.width + x;
  const radius = (SNAP_DISTANCE * labels.width) / byId(`image${pointer.side + 1}`).clientWidth;
  return nearestLabel(labels, x, y, radius);
}

// Return the nearest labelled pixel within the radius, or else the pixel at (x, y).
function nearestLabel(labels, x, y, radius) {
  let nearest = y * labels.width + x;
  let leastDistance = radius;
  const reach = Math.ceil(radius);
  for (let row = Math.max(0, y - reach); row <= Math.min(labels.height - 1, y + reach); row++) {
    for (let column = Math.max(0, x - reach); column <= Math.min(labels.width - 1, x + reach); column++) {
      const pixel = row * labels.width + column;
      const distance = Math.hypot(column - x, row - y);
      if (labels.isLabelled(pixel) && distance < leastDistance) {
        nearest = pixel;
        leastDistance = distance;
      }
    }
  }
  return nearest;
}

function clearMark(side) {
  const lens = byId(`lens${side + 1}`);
  resized(lens, lens.width, lens.height);
  byId(`marker${side + 1}`).hidden = true;
  byId(`at${side + 1}`).textContent = `image ${side + 1}, enlarged`;
}

// Give a position's numbers. If the position is on the image, also put the ring on it and enlarge it in the lens.
function mark(side, position, isOccluded) {
  const image = pair.images[side];
  const [x, y] = inUnits(side, position);
  const caption = byId(`at${side + 1}`);
  caption.textContent = `image ${side + 1}\n${x.toFixed(1)}, ${y.toFixed(1)} ${pair.unit}`;
  if (!isInside(position, image.width, image.height)) return;
  if (pair.depths[side]) caption.textContent += `\n${depthAt(side, position)}`;

  const marker = byId(`marker${side + 1}`);
  marker.hidden = false;
  marker.classList.toggle("occluded", isOccluded);
  marker.style.left = `${(100 * (position[0] + 0.5)) / image.width}%`;
  marker.style.top = `${(100 * (position[1] + 0.5)) / image.height}%`;

  const lens = byId(`lens${side + 1}`);
  const context = lens.getContext("2d");
  const centre = lens.width / 2;
  const [left, top] = position.map((value) => centre - (value + 0.5) * LENS_ZOOM);
  context.imageSmoothingEnabled = false;
  context.drawImage(image, left, top, image.width * LENS_ZOOM, image.height * LENS_ZOOM);
  strokeOutlined(context, crossPath([centre, centre], 5, 18), ACCENT, 2);
}

function depthAt(side, [x, y]) {
  const { width, height } = pair.images[side];
  const pixel = clamp(Math.round(y), 0, height - 1) * width + clamp(Math.round(x), 0, width - 1);
  const depth = pair.depths[side][pixel];
  if (Number.isNaN(depth)) return "depth unknown";
  return `depth ${depthText(depth)}`;
}

// Return the sentences that say why a pixel has or lacks a match.
function verdictOf(side, pixel) {
  const other = `image ${2 - side}`;
  const estimate = "This is an estimate, with no position: no label of image 1 lands here.";
  switch (pair.labels[side].status[pixel]) {
    case VISIBLE:
      if (pair.knowsOcclusion || isOnOccluder(side, pixel)) return "Visible in both images.";
      return `In view in ${other}. The labels do not say whether it is occluded there.`;
    case OCCLUDED:
      return `No match: occluded in ${other}. The dashed ring shows where it would be.`;
    case OUT_OF_VIEW:
      return `No match: out of view in ${other}.`;
    case PROBABLY_OCCLUDED:
      return `Probably occluded in ${other}. ${estimate}`;
    case PROBABLY_OUT_OF_VIEW:
      return `Probably out of view in ${other}. ${estimate}`;
    case FILL:
      return "No label: this is blank fill beyond the picture, or a part that is masked out.";
    default:
      return "No label: the ground truth is unknown here.";
  }
}

// Draw a pixel's epipolar line if it has one, and return a sentence about that line.
function drawEpipolarLine({ context, onScreen }, side, pixel) {
  const labels = pair.labels[side];
  if (!pair.cameras || labels.status[pixel] === FILL) return "";
  if (isOnOccluder(side, pixel)) return "This occluder moves on its own, so the cameras say nothing about its match.";
  const segments = epipolarSegments(side, labels.position(pixel));
  if (!segments.length) return "";
  const path = new Path2D();
  for (const [from, to] of segments) path.addPath(linePath(onScreen(1 - side, from), onScreen(1 - side, to)));
  strokeOutlined(context, path, EPIPOLAR_COLOUR, 1.5);
  return "By the cameras, a point that stands still lies on the blue epipolar line.";
}

function invitation() {
  if (pair.labels[0].labelledCount) return "Point at either image to see the match in the other.";
  if (pair.cameras) return "Point at either image to see the epipolar line in the other.";
  return "Point at either image to enlarge it.";
}

function drawPointer() {
  if (!pair) return;
  const epipolarOverlay = overlay("epipolar");
  clearMark(0);
  clearMark(1);
  if (!pointer) {
    byId("verdict").textContent = invitation();
    return;
  }
  const side = pointer.side;
  const labels = pair.labels[side];
  const pixel = pointedPixel();
  mark(side, labels.position(pixel), false);
  if (labels.isLabelled(pixel)) mark(1 - side, labels.match(pixel), labels.status[pixel] !== VISIBLE);
  byId("verdict").textContent = `${verdictOf(side, pixel)} ${drawEpipolarLine(epipolarOverlay, side, pixel)}`;
}
