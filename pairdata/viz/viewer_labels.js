// A pair's images and labels. A `side` is 0 for image 1 and 1 for image 2, and a pixel is its index in row order.

// These follow `Status` in direction.py. Only the statuses before UNKNOWN come with a position.
const [VISIBLE, OCCLUDED, OUT_OF_VIEW, UNKNOWN, FILL, PROBABLY_OCCLUDED, PROBABLY_OUT_OF_VIEW] = [0, 1, 2, 3, 4, 5, 6];
const STATUS_NAMES = [
  "visible",
  "occluded",
  "out of view",
  "unknown",
  "blank",
  "probably occluded",
  "probably out of view",
];
const STATUS_COLOURS = data.colours;

// This is the pair that is shown.
let pair = null;

// The labels of one image: for each pixel, its status and its displacement to the other image.
class Labels {
  constructor({ status, u, v }, { width, height }) {
    this.status = Uint8Array.from(status);
    this.u = u;
    this.v = v;
    this.width = width;
    this.height = height;
    this.counts = STATUS_NAMES.map(() => 0);
    for (const code of this.status) this.counts[code] += 1;
    this.labelledCount = this.counts[VISIBLE] + this.counts[OCCLUDED] + this.counts[OUT_OF_VIEW];
  }

  isLabelled(pixel) {
    return this.status[pixel] < UNKNOWN;
  }

  position(pixel) {
    return [pixel % this.width, Math.floor(pixel / this.width)];
  }

  match(pixel) {
    return [(pixel % this.width) + this.u[pixel], Math.floor(pixel / this.width) + this.v[pixel]];
  }
}

async function loadPair(stored) {
  const images = await Promise.all(stored.images.map(loadImage));
  const [labels, depths, occluders, origins] = await Promise.all([
    Promise.all(stored.labels.map(async (arrays, side) => new Labels(await unpackAll(arrays), images[side]))),
    Promise.all(stored.logDepths.map(loadDepth)),
    Promise.all(stored.occluders.map(unpack)),
    Promise.all(stored.origins.map(async (origin) => ({ ...origin, image: await loadImage(origin.image) }))),
  ]);
  return { ...stored, images, labels, depths, occluders, origins };
}

async function loadDepth(logDepth) {
  if (!logDepth) return null;
  const logarithms = await unpack(logDepth);
  return logarithms.map(Math.exp);
}

// Convert a position on an image as it is shown to the pixels in which the page gives all its numbers.
function inUnits(side, [x, y]) {
  const zoom = pair.zooms[side];
  return [(x + 0.5) * zoom[0] - 0.5, (y + 0.5) * zoom[1] - 0.5];
}

// Return the flow of a pixel of image 1, in the pixels in which the page gives all its numbers.
function flowAt(pixel) {
  const labels = pair.labels[0];
  const start = inUnits(0, labels.position(pixel));
  const end = inUnits(1, labels.match(pixel));
  return [end[0] - start[0], end[1] - start[1]];
}

function isOnOccluder(side, pixel) {
  return pair.occluders.length > 0 && pair.occluders[side][pixel] === 1;
}
