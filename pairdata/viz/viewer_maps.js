// The row of small maps: the flow, each image's mask and depth, and the whole files from which crops were cut.

function drawMaps() {
  const hasLabels = pair.labels.map((labels) => labels.labelledCount > 0);
  const figures = [];
  const legends = [];
  if (hasLabels[0]) figures.push(flowFigure());
  for (const side of [0, 1]) {
    if (!hasLabels[side]) continue;
    figures.push(maskFigure(side));
    legends.push(maskLegend(side));
  }
  for (const side of [0, 1]) {
    if (pair.depths[side]) figures.push(depthFigure(side));
  }
  if (pair.depths.some(Boolean)) {
    legends.push(element("p", "", "Depth is in the unit of the poses. Point at an image or a depth map for its value."));
  }
  figures.push(...pair.origins.map(originFigure));
  byId("maps").replaceChildren(...figures);
  byId("shares").replaceChildren(...legends);
}

function mapFigure(id, canvas, ...caption) {
  canvas.id = id;
  const stage = element("div", "stage", canvas);
  stage.style.setProperty("--ratio", canvas.width / canvas.height);
  return element("figure", "", element("div", "room", stage), element("figcaption", "", ...caption));
}

// Return a canvas with a colour for each pixel of one image. Pointing at it is like pointing at that image.
function pointableMap(side, colourAt) {
  const { width, height } = pair.labels[side];
  const canvas = paint(element("canvas", ""), width, height, colourAt);
  followPointer(canvas, side);
  return canvas;
}

// Return the length of the flow that gets the full colour. The longest 1% of the flow would bleach the rest.
function fullColourLength() {
  const lengths = pair.labels[0].u.map((_, pixel) => {
    const flow = flowAt(pixel);
    return Math.sqrt(flow[0] ** 2 + flow[1] ** 2);
  });
  const [length] = percentiles(lengths, [0.99]);
  return Math.max(1, length ?? 1);
}

function flowColourAt(pixel) {
  if (!pair.labels[0].isLabelled(pixel)) return STATUS_COLOURS[UNKNOWN];
  const flow = flowAt(pixel);
  return flowColour(flow[0] / pair.fullColourLength, flow[1] / pair.fullColourLength);
}

function flowFigure() {
  const length = Number(pair.fullColourLength.toPrecision(2));
  const text = element("span", "", `Flow labels, full colour at ${length} ${pair.unit}`);
  text.id = "reach";
  return mapFigure("flow", pointableMap(0, flowColourAt), colourWheel(), text);
}

function maskFigure(side) {
  const { status } = pair.labels[side];
  const canvas = pointableMap(side, (pixel) => STATUS_COLOURS[status[pixel]]);
  let caption = `Mask of image ${side + 1}`;
  if (side === 1 && pair.isBackwardDerived) caption += ", with its gaps filled from the forward flow";
  return mapFigure(`mask${side + 1}`, canvas, caption);
}

function maskLegend(side) {
  const { counts, status } = pair.labels[side];
  const legend = element("p", "", element("b", "", `Mask of image ${side + 1}:`));
  counts.forEach((count, code) => {
    const name = code === VISIBLE && !pair.knowsOcclusion ? "in view (occlusion unknown)" : STATUS_NAMES[code];
    if (count) legend.append(legendKey(STATUS_COLOURS[code], `${name} ${percentage(count / status.length)}`));
  });
  return legend;
}

function depthText(depth) {
  return String(Number(depth.toPrecision(3)));
}

function depthFigure(side) {
  const depth = pair.depths[side];
  const [near, far] = percentiles(depth, [0.01, 0.99]);
  // The colours are even in inverse depth, which spends most of them on what is near.
  const span = 1 / near - 1 / far || 1;
  const canvas = pointableMap(side, (pixel) => {
    if (Number.isNaN(depth[pixel])) return STATUS_COLOURS[UNKNOWN];
    return gradientColour(DEPTH_COLOURS, (1 / depth[pixel] - 1 / far) / span);
  });
  const caption = `Depth ${side + 1}: ${depthText(near)} (yellow) to ${depthText(far)} (purple)`;
  return mapFigure(`depth${side + 1}`, canvas, caption);
}

function originFigure({ image, outline, size }, side) {
  const canvas = element("canvas", "");
  const context = resized(canvas, image.width, image.height);
  context.drawImage(image, 0, 0);
  const path = new Path2D();
  for (const [x, y] of outline) path.lineTo(x + 0.5, y + 0.5);
  path.closePath();
  strokeOutlined(context, path, ACCENT, 2);
  return mapFigure(`origin${side + 1}`, canvas, `File ${side + 1}, ${size.join(" × ")}, with the part shown`);
}
