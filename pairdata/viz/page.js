// Positions are (x, y) with pixel centres at integers. Users' text is only ever set as textContent.
const $ = (id) => document.getElementById(id);
const data = JSON.parse($("data").textContent);

const [VISIBLE, OCCLUDED, OUT_OF_VIEW, UNKNOWN] = [0, 1, 2, 3];
const STATUSES = [
  { name: "visible", colour: [232, 236, 242], verdict: "Visible in both images." },
  { name: "occluded", colour: [240, 130, 60], verdict: "No match: occluded in the other image." },
  { name: "out of view", colour: [70, 120, 200], verdict: "No match: out of view in the other image." },
  { name: "unknown", colour: [40, 40, 46], verdict: "No match: the truth is unknown here." },
];
const DARK = STATUSES[UNKNOWN].colour;
const ACCENT = "#ffd84d";

let wanted = 0;
let pair = null;
let pointer = null;

// Decoding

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
      if (code === UNKNOWN) return NaN;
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

// Drawing

function sized(canvas, { width, height }) {
  Object.assign(canvas, { width, height });
  return canvas.getContext("2d");
}

function paint(canvas, size, colourOf) {
  const pixels = new ImageData(size.width, size.height);
  pixels.data.fill(255);
  for (let i = 0; i < size.width * size.height; i++) pixels.data.set(colourOf(i), 4 * i);
  sized(canvas, size).putImageData(pixels, 0, 0);
  return canvas;
}

function flowColour(u, v) {
  const hue = (Math.atan2(v, u) * 3) / Math.PI + 6;
  const saturation = Math.min(Math.hypot(u, v), 1);
  return [5, 3, 1].map((n) => 255 * (1 - saturation * Math.max(0, Math.min((n + hue) % 6, 4 - ((n + hue) % 6), 1))));
}

function drawFlow(labels) {
  const { u, v } = labels;
  const lengths = u.map((du, i) => Math.hypot(du, v[i])).filter(Number.isFinite).sort();
  const reach = Math.max(1, lengths[Math.floor(0.99 * lengths.length)] ?? 1);
  paint($("flow"), labels, (i) => (Number.isNaN(u[i]) ? DARK : flowColour(u[i] / reach, v[i] / reach)));
  $("reach").textContent = `flow: the rim is ${reach.toFixed(reach < 10 ? 1 : 0)} px`;
}

function drawMask(labels) {
  paint($("mask"), labels, (i) => STATUSES[labels.status[i]].colour);
  const entries = STATUSES.map(({ name, colour }, code) => {
    const [entry, swatch] = ["span", "i"].map((tag) => document.createElement(tag));
    const share = labels.status.filter((each) => each === code).length / labels.status.length;
    swatch.style.background = `rgb(${colour})`;
    entry.append(swatch, `${name} ${(100 * share).toFixed(share > 0 && share < 0.01 ? 2 : 0)}%`);
    return entry;
  });
  $("shares").replaceChildren(...entries);
}

function pulledBack(labels, image) {
  const context = sized(document.createElement("canvas"), image);
  context.drawImage(image, 0, 0);
  const { data: pixels, width, height } = context.getImageData(0, 0, image.width, image.height);
  return paint(document.createElement("canvas"), labels, (i) => {
    if (labels.status[i] > OCCLUDED) return DARK;
    const [x, y] = labels.match(i).map((value, axis) => Math.max(0, Math.min(value, [width, height][axis] - 1)));
    const mix = (a, b, position) => a + (b - a) * (position % 1);
    const row = (at, c) => mix(pixels[4 * (at * width + Math.floor(x)) + c], pixels[4 * (at * width + Math.ceil(x)) + c], x);
    return [0, 1, 2].map((c) => mix(row(Math.floor(y), c), row(Math.ceil(y), c), y));
  });
}

function drawComparison(share = $("blend").value / 100) {
  const context = sized($("compare"), pair.images[0]);
  context.drawImage(pair.images[0], 0, 0);
  context.globalAlpha = share;
  context.drawImage(pair.pulled, 0, 0);
}

function drawOrigin({ image, outline, size }, side) {
  const context = sized($(`origin${side + 1}`), image);
  context.drawImage(image, 0, 0);
  outline.forEach(([x, y]) => context.lineTo(x + 0.5, y + 0.5));
  context.closePath();
  for (const [strokeStyle, lineWidth] of [["#000", 4], [ACCENT, 2]]) Object.assign(context, { strokeStyle, lineWidth }).stroke();
  $(`source${side + 1}`).textContent = `source ${side + 1}, ${size.join(" × ")}, with window`;
}

function drawLines() {
  const frame = $("crops").getBoundingClientRect();
  const context = sized($("lines"), { width: frame.width * devicePixelRatio, height: frame.height * devicePixelRatio });
  if (!pair || !$("show-lines").checked) return;
  context.scale(devicePixelRatio, devicePixelRatio);
  const labels = pair.labels[0];
  const visible = [...labels.status.keys()].filter((i) => labels.status[i] === VISIBLE);
  for (let n = 0; n < Math.min(14, visible.length); n++) {
    // Evenly down the image, and by the golden ratio across it.
    const start = Math.floor(((n + 0.5) / 14) * visible.length);
    const off = (i) => Math.abs(labels.place(i)[0] / labels.width - ((0.3 + n * 0.618) % 1));
    const i = visible.slice(start, start + labels.width).reduce((best, each) => (off(each) < off(best) ? each : best));
    const ends = [labels.place(i), labels.match(i)].map(([x, y], side) => {
      const box = $(`image${side + 1}`).getBoundingClientRect();
      const zoom = box.width / pair.images[side].width;
      return [box.left - frame.left + (x + 0.5) * zoom, box.top - frame.top + (y + 0.5) * zoom];
    });
    context.strokeStyle = context.fillStyle = `hsl(${n * 137} 95% 65%)`;
    context.stroke(new Path2D(`M${ends[0]}L${ends[1]}`));
    for (const end of ends) {
      context.beginPath();
      context.arc(...end, 3, 0, 2 * Math.PI);
      context.fill();
    }
  }
}

function drawExtras() {
  const figures = pair.extras.map(({ caption, image }) => {
    const [figure, text] = ["figure", "figcaption"].map((tag) => document.createElement(tag));
    text.textContent = caption;
    figure.append(Object.assign(new Image(), { src: image, alt: caption }), text);
    return figure;
  });
  $("extras").replaceChildren(...figures);
}

function drawCurve({ points, across, up }) {
  const [context, { width, height }, most] = [$("curve").getContext("2d"), $("curve"), points.at(-1)[0]];
  const at = (x, y) => [36 + (x / most) * (width - 50), height - 36 - y * (height - 60)];
  Object.assign(context, { font: "12px system-ui", fillStyle: "#949bab", strokeStyle: "#3a3f4c", textAlign: "center" });
  for (const share of [0, 0.2, 0.4, 0.6, 0.8, 1]) {
    context.stroke(new Path2D(`M${at(0, share)}L${at(most, share)}M${at(share * most, 0)}L${at(share * most, 1)}`));
    context.fillText(share, 18, at(0, share)[1] + 4);
    context.fillText(+(share * most).toPrecision(3), at(share * most, 0)[0], height - 20);
  }
  context.fillText(up, width / 2, 14);
  context.fillText(across, width / 2, height - 4);
  Object.assign(context, { strokeStyle: ACCENT, lineWidth: 2 });
  context.stroke(new Path2D(`M${points.map((point) => at(...point)).join("L")}`));
  $("curve").hidden = false;
}

// Pointing

function nearest(labels, positionOf, [x, y], radius) {
  let best = null;
  labels.status.forEach((code, i) => {
    if (code !== VISIBLE) return;
    const [u, v] = positionOf(i);
    const distance = Math.sqrt((u - x) ** 2 + (v - y) ** 2);
    if (distance < radius) [best, radius] = [i, distance];
  });
  return best;
}

function lookUp(side, here) {
  const labels = pair.labels[side];
  if (!labels) {
    // The truth goes one way only, so look for a pixel of image 1 that lands here.
    const i = nearest(pair.labels[0], pair.labels[0].match, here, 1);
    return i === null ? { here, status: UNKNOWN } : { here, there: pair.labels[0].place(i), status: VISIBLE };
  }
  const i = (pair.listed ? nearest(labels, labels.place, here, 6) : null) ?? here[1] * labels.width + here[0];
  const status = labels.status[i];
  return { here: labels.place(i), there: status === UNKNOWN ? null : labels.match(i), status };
}

function mark(side, point, doubtful = false) {
  const [marker, lens, image] = [$(`marker${side + 1}`), $(`lens${side + 1}`), pair.images[side]];
  const context = sized(lens, lens);
  $(`at${side + 1}`).textContent = `image ${side + 1}${point ? `: ${point.map((value) => value.toFixed(1)).join(", ")}` : ""}`;
  const shares = point?.map((value, axis) => (value + 0.5) / [image.width, image.height][axis]);
  marker.hidden = !shares?.every((share) => share >= 0 && share <= 1);
  if (marker.hidden) return;
  marker.classList.toggle("doubtful", doubtful);
  [marker.style.left, marker.style.top] = shares.map((share) => `${100 * share}%`);
  const [zoom, middle] = [6, lens.width / 2];
  context.imageSmoothingEnabled = false;
  context.drawImage(image, ...point.map((value) => middle - (value + 0.5) * zoom), image.width * zoom, image.height * zoom);
  context.strokeStyle = ACCENT;
  context.stroke(new Path2D(`M${middle - 16},${middle}h11m10,0h11M${middle},${middle - 16}v11m0,10v11`));
}

function drawPointer() {
  if (!pair) return;
  if (!pointer) {
    [0, 1].forEach((side) => mark(side, null));
    $("verdict").textContent = "Point at either image to see its match.";
    return;
  }
  const { side, clientX, clientY } = pointer;
  const [box, { width, height }] = [$(`image${side + 1}`).getBoundingClientRect(), pair.images[side]];
  const pixel = (share, length) => Math.max(0, Math.min(Math.floor(share * length), length - 1));
  const { here, there, status } = lookUp(side, [pixel((clientX - box.left) / box.width, width), pixel((clientY - box.top) / box.height, height)]);
  mark(side, here);
  mark(1 - side, there, status === OCCLUDED || status === OUT_OF_VIEW);
  $("verdict").textContent = STATUSES[status].verdict;
}

// Stepping through pairs

async function show(number) {
  const mine = (wanted = (number + data.pairs.length) % data.pairs.length);
  const loaded = await loadPair(data.pairs[mine]);
  if (mine !== wanted) return;
  pair = { ...loaded, pulled: pulledBack(loaded.labels[0], loaded.images[1]) };
  for (const id of ["title", "note", "command"]) $(id).textContent = pair[id];
  $("crops").classList.toggle("wide", pair.images[0].width > 2.2 * pair.images[0].height);
  pair.images.forEach((image, side) => {
    sized($(`image${side + 1}`), image).drawImage(image, 0, 0);
    $(`caption${side + 1}`).textContent = `image ${side + 1}, ${image.width} × ${image.height}`;
  });
  pair.origins.forEach(drawOrigin);
  drawExtras();
  drawFlow(pair.labels[0]);
  drawMask(pair.labels[0]);
  drawComparison();
  drawLines();
  drawPointer();
  [...$("strip").children].forEach((button, k) => button.setAttribute("aria-current", k === mine));
  $("position").textContent = `${mine + 1} / ${data.pairs.length}`;
}

$("heading").textContent = $("heading").title = data.heading;
$("report").textContent = data.report;
$("summary").hidden = !data.report;
if (data.curve?.points.length) drawCurve(data.curve);
paint($("wheel"), $("wheel"), (i) => {
  const [u, v] = [i % 44, Math.floor(i / 44)].map((value) => (value - 21.5) / 22);
  return Math.hypot(u, v) > 1 ? [0, 0, 0, 0] : flowColour(u, v);
});
data.pairs.forEach((stored, number) => {
  const button = Object.assign(document.createElement("button"), { title: stored.title, onclick: () => show(number) });
  button.append(Object.assign(new Image(), { src: stored.images[0], alt: stored.title }));
  $("strip").append(button);
});
for (const side of [0, 1]) {
  const canvas = $(`image${side + 1}`);
  canvas.onpointermove = canvas.onpointerdown = canvas.onpointerleave = ({ type, clientX, clientY }) => {
    pointer = type === "pointerleave" ? null : { side, clientX, clientY };
    drawPointer();
  };
}
$("previous").onclick = () => show(wanted - 1);
$("next").onclick = () => show(wanted + 1);
$("show-lines").onchange = window.onresize = drawLines;
$("flicker").onchange = () => drawComparison();
$("blend").oninput = () => {
  $("flicker").checked = false;
  drawComparison();
};
document.onkeydown = (event) => {
  const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (!step || event.altKey || event.metaKey) return;
  event.preventDefault();
  show(wanted + step);
};
let phase = 0;
setInterval(() => pair && $("flicker").checked && drawComparison((phase ^= 1)), 400);
show(0);
