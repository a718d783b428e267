// The page's scripts are joined in this order: labels, panels, pointer, stepping.
// Positions are (x, y) with pixel centres at integers. Users' text is only ever set as textContent.
const $ = (id) => document.getElementById(id);
const data = JSON.parse($("data").textContent);

const [VISIBLE, OCCLUDED, OUT_OF_VIEW, UNKNOWN] = [0, 1, 2, 3];
const STATUSES = [
  { name: "visible", verdict: "Visible in both images." },
  { name: "hidden", verdict: "No match: occluded. Something is in front of it in the other image." },
  { name: "out of view", verdict: "No match: out of view in the other image." },
  { name: "unknown", verdict: "No label: the truth is unknown here." },
  { name: "blank", verdict: "No label: this is blank fill beyond the picture, or a part that is masked out." },
].map((status, code) => ({ ...status, colour: data.colours[code] }));
const DARK = STATUSES[UNKNOWN].colour;
const ACCENT = "#ffd84d";

let pair = null;

async function loadImage(url) {
  const image = new Image();
  image.src = url;
  await image.decode();
  return image;
}

async function loadLabels(encoded, { width, height }) {
  const packed = Uint8Array.from(atob(encoded), (letter) => letter.charCodeAt(0));
  const stream = new Blob([packed]).stream().pipeThrough(new DecompressionStream("deflate"));
  const bytes = new Uint8Array(await new Response(stream).arrayBuffer());
  const count = width * height;
  const plane = (bytes.length - count) / 4;
  const status = bytes.subarray(0, count);
  let [at, sum] = [count, 0];
  const [u, v] = [0, 1].map(() =>
    Float32Array.from(status, (code) => {
      if (code >= UNKNOWN) return NaN;
      const zigzag = bytes[at] | (bytes[at + plane] << 8) | (bytes[at + 2 * plane] << 16) | (bytes[at + 3 * plane] << 24);
      at += 1;
      sum += (zigzag >>> 1) ^ -(zigzag & 1);
      return sum / data.stepsPerPixel;
    }),
  );
  const place = (i) => [i % width, Math.floor(i / width)];
  const match = (i) => [(i % width) + u[i], Math.floor(i / width) + v[i]];
  return { width, height, status, u, v, place, match };
}

async function loadPair(stored) {
  const images = await Promise.all(stored.images.map(loadImage));
  const labels = await Promise.all(stored.labels.map((encoded, side) => encoded && loadLabels(encoded, images[side])));
  const origins = await Promise.all(stored.origins.map(async (each) => ({ ...each, image: await loadImage(each.image) })));
  return { ...stored, images, labels, origins };
}

// A point of an image as it is shown, in the pixels in which the page gives all its numbers.
function inUnits(side, point) {
  return point.map((value, axis) => (value + 0.5) * pair.zooms[side][axis] - 0.5);
}
