// What is drawn across both images: dots on sparse labels, and lines between some matches.

const LINE_COUNT = 14;
const MOST_DOTS = 1000; // More labels than this would hide the picture, so they are thinned.
const DOT_SPACING = 16; // Thinned labels get one dot in each square of this many screen pixels.

// Clear a canvas that lies over both images. Return its context, and a function that finds a position of either image
// on that canvas.
function overlay(id) {
  const frame = byId("crops").getBoundingClientRect();
  const boxes = [byId("image1").getBoundingClientRect(), byId("image2").getBoundingClientRect()];

  function onScreen(side, [x, y]) {
    const zoom = boxes[side].width / pair.images[side].width;
    return [boxes[side].left - frame.left + (x + 0.5) * zoom, boxes[side].top - frame.top + (y + 0.5) * zoom];
  }

  return { context: screenContext(byId(id), frame.width, frame.height), onScreen };
}

// Return the labelled pixels of image 1 that get a dot.
function dottedPixels() {
  const labels = pair.labels[0];
  let spacing = 1;
  if (labels.labelledCount > MOST_DOTS) spacing = (DOT_SPACING * labels.width) / byId("image1").clientWidth;
  const pixelOfSquare = new Map();
  for (let pixel = 0; pixel < labels.status.length; pixel++) {
    if (!labels.isLabelled(pixel)) continue;
    const [x, y] = labels.position(pixel);
    pixelOfSquare.set(Math.floor(y / spacing) * labels.status.length + Math.floor(x / spacing), pixel);
  }
  return [...pixelOfSquare.values()];
}

function drawDots() {
  const { context, onScreen } = overlay("dots");
  const labels = pair.labels[0];
  const isThinned = labels.labelledCount > MOST_DOTS;
  byId("dots-option").hidden = !pair.isSparse;
  byId("dots-name").textContent = isThinned ? "some labelled pixels" : "labelled pixels";
  if (!pair.isSparse || !byId("show-dots").checked) return;

  const side = isThinned ? 2 : 4;
  for (const pixel of dottedPixels()) {
    const places = [onScreen(0, labels.position(pixel))];
    if (labels.status[pixel] === VISIBLE) places.push(onScreen(1, labels.match(pixel)));
    for (const place of places) {
      fillSquare(context, place, side + 2, "#000");
      fillSquare(context, place, side, cssColour(flowColourAt(pixel)));
    }
  }
}

// Return a few visible pixels of image 1. They are spread evenly down the image, and by the golden ratio across it.
function linedPixels() {
  const labels = pair.labels[0];
  const visible = [];
  labels.status.forEach((status, pixel) => {
    if (status === VISIBLE) visible.push(pixel);
  });
  const count = Math.min(LINE_COUNT, visible.length);
  const chosen = [];
  for (let line = 0; line < count; line++) {
    const first = Math.floor(((line + 0.5) / count) * visible.length);
    const wantedColumn = ((0.3 + line * 0.618) % 1) * labels.width;
    const distance = (pixel) => Math.abs((pixel % labels.width) - wantedColumn);
    const candidates = visible.slice(first, first + labels.width);
    chosen.push(candidates.sort((a, b) => distance(a) - distance(b))[0]);
  }
  return chosen;
}

function drawLines() {
  const { context, onScreen } = overlay("lines");
  const labels = pair.labels[0];
  byId("lines-option").hidden = !labels.counts[VISIBLE];
  if (!byId("show-lines").checked) return;
  linedPixels().forEach((pixel, line) => {
    const colour = `hsl(${line * 137} 95% 65%)`;
    const start = onScreen(0, labels.position(pixel));
    const end = onScreen(1, labels.match(pixel));
    stroke(context, linePath(start, end), colour, 1);
    context.fillStyle = colour;
    context.fill(circlePath(start, 3));
    context.fill(circlePath(end, 3));
  });
}
