// Colours and drawing. Positions are [x, y] with pixel centres at integers, and colours are [r, g, b].

const ACCENT = "#ffd84d";

function clamp(value, low, high) {
  return Math.max(low, Math.min(value, high));
}

function mix(from, to, fraction) {
  return from + (to - from) * fraction;
}

// Return the given fractions' percentiles of the finite values. They are undefined if there is no such value.
function percentiles(values, fractions) {
  const stride = Math.ceil(values.length / 50000);
  let sample = values.filter((value, i) => i % stride === 0 && Number.isFinite(value));
  if (sample.length < 1000) sample = values.filter(Number.isFinite);
  sample.sort();
  return fractions.map((fraction) => sample[Math.floor(fraction * sample.length)]);
}

function isInside([x, y], width, height) {
  return x >= -0.5 && x <= width - 0.5 && y >= -0.5 && y <= height - 0.5;
}

// Resize a canvas, which also clears it, and return its context.
function resized(canvas, width, height) {
  canvas.width = width;
  canvas.height = height;
  return canvas.getContext("2d");
}

// Clear a canvas that covers this many CSS pixels, and return a context that draws sharply in CSS pixels.
function screenContext(canvas, width, height) {
  const context = resized(canvas, Math.round(width * devicePixelRatio), Math.round(height * devicePixelRatio));
  context.scale(devicePixelRatio, devicePixelRatio);
  return context;
}

// Fill a canvas with the colour that `colourAt` gives for each pixel's index in row order, and return the canvas.
function paint(canvas, width, height, colourAt) {
  const image = new ImageData(width, height);
  const bytes = image.data;
  for (let i = 0; i < width * height; i++) {
    const colour = colourAt(i);
    bytes[4 * i] = colour[0];
    bytes[4 * i + 1] = colour[1];
    bytes[4 * i + 2] = colour[2];
    bytes[4 * i + 3] = 255;
  }
  resized(canvas, width, height).putImageData(image, 0, 0);
  return canvas;
}

// Return the colour at a fraction of the way through a list of evenly spaced colours.
function gradientColour(stops, fraction) {
  const position = clamp(fraction, 0, 1) * (stops.length - 1);
  const before = Math.min(Math.floor(position), stops.length - 2);
  const [from, to, rest] = [stops[before], stops[before + 1], position - before];
  return [mix(from[0], to[0], rest), mix(from[1], to[1], rest), mix(from[2], to[2], rest)];
}

// These colours go from far to near, for depth and disparity.
const DEPTH_COLOURS = [[68, 1, 84], [59, 82, 139], [33, 145, 140], [94, 201, 98], [253, 231, 37]];
const HUES = [[255, 0, 0], [255, 255, 0], [0, 255, 0], [0, 255, 255], [0, 0, 255], [255, 0, 255], [255, 0, 0]];

// Return the colour of a displacement. The hue shows its direction, and the saturation its length, in full from 1.
function flowColour(u, v) {
  const turns = (Math.atan2(v, u) / (2 * Math.PI) + 1) % 1;
  const hue = gradientColour(HUES, turns);
  const saturation = Math.min(Math.sqrt(u * u + v * v), 1);
  return [mix(255, hue[0], saturation), mix(255, hue[1], saturation), mix(255, hue[2], saturation)];
}

// Return the legend of `flowColour`, which its style cuts to a disc.
function colourWheel() {
  const side = 44;
  const centre = (side - 1) / 2;
  const colourAt = (i) => flowColour(((i % side) - centre) / centre, (Math.floor(i / side) - centre) / centre);
  return paint(element("canvas", "wheel"), side, side, colourAt);
}

function linePath(from, to) {
  const path = new Path2D();
  path.moveTo(...from);
  path.lineTo(...to);
  return path;
}

function circlePath([x, y], radius) {
  const path = new Path2D();
  path.arc(x, y, radius, 0, 2 * Math.PI);
  return path;
}

// Return a cross with a gap in the middle, which leaves the point itself in sight.
function crossPath([x, y], gap, radius) {
  const path = new Path2D();
  for (const [dx, dy] of [[1, 0], [-1, 0], [0, 1], [0, -1]]) {
    path.addPath(linePath([x + dx * gap, y + dy * gap], [x + dx * radius, y + dy * radius]));
  }
  return path;
}

function stroke(context, path, colour, width) {
  context.strokeStyle = colour;
  context.lineWidth = width;
  context.stroke(path);
}

// Stroke a path over a wider black line, so that it shows on any picture.
function strokeOutlined(context, path, colour, width) {
  stroke(context, path, "#000", width + 2);
  stroke(context, path, colour, width);
}

function fillSquare(context, [x, y], side, colour) {
  context.fillStyle = colour;
  context.fillRect(x - side / 2, y - side / 2, side, side);
}
