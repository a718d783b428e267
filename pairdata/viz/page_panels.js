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
  const motion = (i) => {
    const [start, end] = [inUnits(0, labels.place(i)), inUnits(1, labels.match(i))];
    return [end[0] - start[0], end[1] - start[1]];
  };
  const lengths = labels.u.map((_, i) => Math.hypot(...motion(i))).filter(Number.isFinite).sort();
  const reach = Math.max(1, lengths[Math.floor(0.99 * lengths.length)] ?? 1);
  pair.colourOf = (i) => (labels.status[i] >= UNKNOWN ? DARK : flowColour(...motion(i).map((part) => part / reach)));
  paint($("flow"), labels, pair.colourOf);
  $("reach").textContent = `Motion: the colour is its direction, in full at ${reach.toFixed(reach < 10 ? 1 : 0)} ${pair.unit}`;
}

function drawMask(labels) {
  paint($("mask"), labels, (i) => STATUSES[labels.status[i]].colour);
  const entries = STATUSES.map(({ name, colour }, code) => {
    const [entry, swatch] = ["span", "i"].map((tag) => document.createElement(tag));
    const share = labels.status.filter((each) => each === code).length / labels.status.length;
    swatch.style.background = `rgb(${colour})`;
    entry.append(swatch, `${name} ${(100 * share).toFixed(share > 0 && share < 0.01 ? 2 : 0)}%`);
    return share ? entry : "";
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
  $(`source${side + 1}`).textContent = `All of file ${side + 1}, ${size.join(" × ")} file px; the outline is the part shown`;
}

// A canvas that lies over both images, cleared, and where a point of either image is on it.
function overlay(id) {
  const frame = $("crops").getBoundingClientRect();
  const context = sized($(id), { width: frame.width * devicePixelRatio, height: frame.height * devicePixelRatio });
  context.scale(devicePixelRatio, devicePixelRatio);
  const boxes = [1, 2].map((number) => $(`image${number}`).getBoundingClientRect());
  const at = (side, [x, y]) => {
    const zoom = boxes[side].width / pair.images[side].width;
    return [boxes[side].left - frame.left + (x + 0.5) * zoom, boxes[side].top - frame.top + (y + 0.5) * zoom];
  };
  return [context, at];
}

function strokeOutlined(context, path, colour, width) {
  for (const [strokeStyle, lineWidth] of [["#000", width + 2], [colour, width]]) Object.assign(context, { strokeStyle, lineWidth }).stroke(path);
}

function drawDots() {
  const [[context, at], labels] = [overlay("dots"), pair.labels[0]];
  if (!pair.sparse || !$("show-dots").checked) return;
  const known = [...labels.status.keys()].filter((i) => labels.status[i] < UNKNOWN);
  const side = known.length < 5000 ? 4 : 1.5;
  const dot = ([x, y], more) => context.fillRect(x - side / 2 - more, y - side / 2 - more, side + 2 * more, side + 2 * more);
  for (const i of known) {
    for (const place of [at(0, labels.place(i)), ...(labels.status[i] === VISIBLE ? [at(1, labels.match(i))] : [])]) {
      context.fillStyle = "#000";
      if (side > 2) dot(place, 1);
      context.fillStyle = `rgb(${pair.colourOf(i)})`;
      dot(place, 0);
    }
  }
}

function drawLines() {
  const [[context, at], labels] = [overlay("lines"), pair.labels[0]];
  if (!$("show-lines").checked) return;
  const visible = [...labels.status.keys()].filter((i) => labels.status[i] === VISIBLE);
  for (let n = 0; n < Math.min(14, visible.length); n++) {
    // Evenly down the image, and by the golden ratio across it.
    const start = Math.floor(((n + 0.5) / 14) * visible.length);
    const off = (i) => Math.abs(labels.place(i)[0] / labels.width - ((0.3 + n * 0.618) % 1));
    const i = visible.slice(start, start + labels.width).reduce((best, each) => (off(each) < off(best) ? each : best));
    const ends = [at(0, labels.place(i)), at(1, labels.match(i))];
    context.strokeStyle = context.fillStyle = `hsl(${n * 137} 95% 65%)`;
    context.stroke(new Path2D(`M${ends[0]}L${ends[1]}`));
    for (const end of ends) {
      context.beginPath();
      context.arc(...end, 3, 0, 2 * Math.PI);
      context.fill();
    }
  }
}

function drawTiles(id) {
  const figures = pair[id].map(({ caption, image }) => {
    const [figure, text] = ["figure", "figcaption"].map((tag) => document.createElement(tag));
    text.textContent = caption;
    figure.className = "fitted";
    figure.append(Object.assign(new Image(), { src: image, alt: caption }), text);
    return figure;
  });
  $(id).replaceChildren(...figures);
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
