// The panels of a flow or a disparity. The maps have a cell for each square of image 1, with the values of one pixel.

class FlowView {
  constructor(pair) {
    this.pair = pair;
    this.sides = [0];
    this.isDisparity = pair.kind === "disparity";
    const { trueU, trueV, predictedU, predictedV } = pair.arrays;
    this.truth = { u: trueU, v: trueV };
    this.prediction = { u: predictedU, v: predictedV };
    // Both are coloured on one scale. That fits the ground truth, unless there is none.
    this.range = this.rangeOf(trueU.some(Number.isFinite) ? this.truth : this.prediction);
    this.maps = {
      truth: this.paintMap((cell) => this.colourOf(this.truth, cell)),
      prediction: this.paintMap((cell) => this.colourOf(this.prediction, cell)),
      error: this.paintMap((cell) => errorColour(pair, cell)),
    };
  }

  // Return the least and the greatest disparity, or length of the flow, that the colours tell apart.
  rangeOf({ u, v }) {
    if (this.isDisparity) {
      const [low, high] = percentiles(u.map((value) => -value), [0.01, 0.99]);
      return [Math.floor(low), Math.max(Math.ceil(high), Math.floor(low) + 1)];
    }
    const [length] = percentiles(u.map((value, cell) => Math.sqrt(value ** 2 + v[cell] ** 2)), [0.99]);
    return [0, Math.max(1, Number(length.toPrecision(2)))];
  }

  colourOf({ u, v }, cell) {
    const [low, high] = this.range;
    if (Number.isNaN(u[cell])) return UNJUDGED_COLOURS[0];
    if (this.isDisparity) return gradientColour(DEPTH_COLOURS, (-u[cell] - low) / (high - low));
    return flowColour(u[cell] / high, v[cell] / high);
  }

  paintMap(colourAt) {
    return paint(element("canvas", ""), this.pair.cells.width, this.pair.cells.height, colourAt);
  }

  valueLegend() {
    const [low, high] = this.range;
    if (this.isDisparity) {
      return colourBar(DEPTH_COLOURS, [[0, `≤ ${low}`], [0.5, `${(low + high) / 2}`], [1, `≥ ${high} px`]]);
    }
    const text = `The hue is the direction. White is no motion, and full colour is ${high} px or more.`;
    return element("div", "wheel-legend", colourWheel(), text);
  }

  legends() {
    const [width, height] = this.pair.sizes[0];
    const amountText = (count) => `${percentage(count / (width * height))} of the pixels`;
    const truth = [this.valueLegend()];
    const noTruth = this.pair.reasons[0];
    if (noTruth.count) truth.push(legendKey(UNJUDGED_COLOURS[0], noTruth.text));
    return {
      truth,
      prediction: [this.valueLegend()],
      error: [errorBar(this.pair), unjudgedLegend(this.pair, amountText)],
      image1: [],
    };
  }

  draw(name, panel, context) {
    const map = this.maps[name];
    if (!map) {
      panel.drawImages(context, this.pair.images);
      return;
    }
    // Smoothing would mix colours into ones that the legend gives another meaning.
    context.imageSmoothingEnabled = false;
    const cellSide = this.pair.cells.stride * panel.zoom;
    context.drawImage(map, 0, 0, map.width * cellSide, map.height * cellSide);
  }

  // Return the cell under the pointer. The maps are on image 1, so a position on image 2 has none.
  find({ side, position }) {
    if (side === 1) return null;
    const { width, height, stride } = this.pair.cells;
    const column = clamp(Math.floor((position[0] + 0.5) / stride), 0, width - 1);
    const row = clamp(Math.floor((position[1] + 0.5) / stride), 0, height - 1);
    return row * width + column;
  }

  valueText({ u, v }, cell) {
    const decimals = this.pair.decimals;
    if (Number.isNaN(u[cell])) return "no ground truth";
    if (this.isDisparity) return `disparity ${(-u[cell]).toFixed(decimals)} px`;
    return `flow (${u[cell].toFixed(decimals)}, ${v[cell].toFixed(decimals)}) px`;
  }

  readings(cell) {
    const { x, y } = this.pair.arrays;
    return {
      truth: `At (${x[cell]}, ${y[cell]}): ${this.valueText(this.truth, cell)}`,
      prediction: this.valueText(this.prediction, cell),
      error: errorText(this.pair, cell),
    };
  }

  mark(name, panel, context, cell) {
    const x = this.pair.arrays.x[cell];
    const y = this.pair.arrays.y[cell];
    const endOf = ({ u, v }) => [x + u[cell], y + v[cell]];
    panel.ring(context, 0, [x, y], ACCENT);
    panel.ring(context, 1, endOf(this.truth), cssColour(TRUTH_COLOUR));
    panel.cross(context, 1, endOf(this.prediction), cssColour(PREDICTION_COLOUR));
  }
}
