// The panels of matches or control points. Each point of image 1 has a true and a predicted place in image 2.
// A place is a `point`, or else an epipolar `line` [a, b, c], on which a x + b y + c is zero.

const MOST_LINES = 24;

function evenSample(items, most) {
  const count = Math.min(most, items.length);
  return Array.from({ length: count }, (_, step) => items[Math.floor((step * items.length) / count)]);
}

class PointsView {
  constructor(pair) {
    this.pair = pair;
    this.sides = [0, 1];
    this.count = pair.arrays.x.length;
    this.indices = Array.from({ length: this.count }, (_, index) => index);
    this.judged = this.indices.filter((index) => Number.isNaN(pair.arrays.reasons[index]));
    this.unjudged = this.indices.filter((index) => !Number.isNaN(pair.arrays.reasons[index]));
    // All three panels draw lines for the same points. Those are judged points if there are enough, whatever their
    // errors.
    const candidates = this.judged.length >= MOST_LINES ? this.judged : this.indices;
    this.joined = evenSample(candidates, MOST_LINES);
  }

  start(index) {
    return [this.pair.arrays.x[index], this.pair.arrays.y[index]];
  }

  // Return the "true" or the "predicted" place of a point. The result is empty if that place is unknown.
  place(which, index) {
    const arrays = this.pair.arrays;
    const isLine = `${which}A` in arrays;
    const names = isLine ? ["A", "B", "C"] : ["X", "Y"];
    const numbers = names.map((name) => arrays[which + name][index]);
    if (numbers.some(Number.isNaN)) return {};
    return isLine ? { line: numbers } : { point: numbers };
  }

  // Return the place at which a point's error is drawn in image 2: the prediction, unless that is a line.
  errorPlace(index) {
    const predicted = this.place("predicted", index);
    return predicted.line ? this.place("true", index) : predicted;
  }

  legends() {
    const { noun, count } = this.pair;
    const ofAll = `of the ${count.toLocaleString("en")} ${noun}`;
    let sample = "";
    if (this.joined.length < count) sample = `Each panel has lines for the same ${this.joined.length} ${ofAll}.`;
    let dotted = `the ${noun}`;
    if (this.count < count) dotted = `${this.count.toLocaleString("en")} ${ofAll}`;

    const truth = [];
    if (this.joined.some((index) => !this.isOnImage2(this.place("true", index)))) {
      truth.push(element("p", "", "A point with no line is out of view in image 2, or has no ground truth."));
    }
    return {
      truth,
      prediction: [element("p", "", sample)],
      error: [errorBar(this.pair), unjudgedLegend(this.pair, (number) => number.toLocaleString("en"))],
      image1: [`Dots show ${dotted}, in the colours of their errors.`],
    };
  }

  isOnImage2({ point, line }) {
    if (point) return isInside(point, ...this.pair.sizes[1]);
    return line !== undefined;
  }

  draw(name, panel, context) {
    panel.drawImages(context, this.pair.images);
    const isInRow = panel.boxes.size === 2;
    if (isInRow) this.dimAndNumber(panel, context);
    if (name === "truth") {
      this.drawPlaces(panel, context, "true", TRUTH_COLOUR);
    } else if (name === "prediction") {
      this.drawPlaces(panel, context, "predicted", PREDICTION_COLOUR);
    } else {
      this.drawErrorDots(panel, context, isInRow);
    }
    if (name === "error") this.drawErrorLines(panel, context);
  }

  drawPlaces(panel, context, which, colour) {
    for (const index of this.joined) this.drawMatch(panel, context, index, this.place(which, index), colour);
  }

  // Draw the predicted matches in the colours of their errors. A predicted epipolar line is no match, and is left out.
  drawErrorLines(panel, context) {
    for (const index of this.joined) {
      const { point } = this.place("predicted", index);
      if (point) this.drawMatch(panel, context, index, { point }, errorColour(this.pair, index));
    }
  }

  // Darken both images of a panel, so that the lines stand out, and write which image is which.
  dimAndNumber(panel, context) {
    context.font = "12px system-ui";
    for (const [side, { left, top, width, height }] of panel.boxes) {
      context.fillStyle = "#0008";
      context.fillRect(left, top, width, height);
      context.fillRect(left, top, 56, 17);
      context.fillStyle = "#e2e5eb";
      context.fillText(`image ${side + 1}`, left + 4, top + 13);
    }
  }

  // Draw every point in the colour of its error. Points that are not judged are smaller, and lie beneath the others.
  drawErrorDots(panel, context, isInRow) {
    let dotSide = isInRow ? 3 : 5;
    if (this.judged.length > 1000) dotSide -= 1;
    for (const index of this.unjudged) {
      const colour = cssColour(errorColour(this.pair, index));
      for (const centre of this.dotsOf(panel, index)) fillSquare(context, centre, 2, colour);
    }
    for (const index of this.judged) {
      for (const centre of this.dotsOf(panel, index)) {
        if (!isInRow) fillSquare(context, centre, dotSide + 2, "#000");
        fillSquare(context, centre, dotSide, cssColour(errorColour(this.pair, index)));
      }
    }
  }

  // Return where a panel shows a point's dots: one on each of its images, at most.
  dotsOf(panel, index) {
    const dots = [];
    const start = this.start(index);
    const end = this.errorPlace(index).point;
    if (panel.shows(0, start)) dots.push(panel.onScreen(0, start));
    if (end && panel.shows(1, end)) dots.push(panel.onScreen(1, end));
    return dots;
  }

  // Draw a point of image 1 and its place in image 2. A point there is joined to the start by a line.
  drawMatch(panel, context, index, { point, line }, colour) {
    if (!panel.shows(0, this.start(index))) return;
    const start = panel.onScreen(0, this.start(index));
    context.fillStyle = cssColour(colour);
    context.fill(circlePath(start, 2.5));
    if (line) this.drawEpipolarLine(panel, context, line, colour, 1);
    if (point && panel.shows(1, point)) {
      const end = panel.onScreen(1, point);
      stroke(context, linePath(start, end), cssColour(colour), 1);
      context.fill(circlePath(end, 2.5));
    }
  }

  drawEpipolarLine(panel, context, [a, b, c], colour, lineWidth) {
    const box = panel.boxes.get(1);
    if (!box) return;
    // The line is drawn from its point that is nearest to the origin, far enough both ways to cross the image.
    const reach = Math.hypot(...this.pair.sizes[1]);
    const from = panel.onScreen(1, [-a * c - b * reach, -b * c + a * reach]);
    const to = panel.onScreen(1, [-a * c + b * reach, -b * c - a * reach]);
    context.save();
    context.beginPath();
    context.rect(box.left, box.top, box.width, box.height);
    context.clip();
    stroke(context, linePath(from, to), cssColour(colour), lineWidth);
    context.restore();
  }

  // Return the index of the point that is nearest to the pointer, as the panel of that name draws the points.
  find({ side, position }, name) {
    let nearest = null;
    let leastDistance = Infinity;
    for (const index of this.indices) {
      let drawn = this.start(index);
      if (side === 1) drawn = this.errorPlace(index).point;
      if (side === 1 && name === "truth") drawn = this.place("true", index).point ?? drawn;
      if (!drawn) continue;
      const distance = Math.hypot(drawn[0] - position[0], drawn[1] - position[1]);
      if (distance < leastDistance) {
        nearest = index;
        leastDistance = distance;
      }
    }
    return nearest;
  }

  matchText(index, place, whenUnknown) {
    const pointText = ([x, y]) => `(${x.toFixed(1)}, ${y.toFixed(1)})`;
    const start = pointText(this.start(index));
    if (place.line) return `${start} → on the thick line`;
    if (!place.point) return `${start} → ${whenUnknown}`;
    if (!this.isOnImage2(place)) return `${start} → ${pointText(place.point)}, out of view`;
    return `${start} → ${pointText(place.point)}`;
  }

  readings(index) {
    const predicted = this.place("predicted", index);
    const hasPrediction = predicted.point || predicted.line;
    return {
      truth: this.matchText(index, this.place("true", index), "no ground truth"),
      prediction: this.matchText(index, predicted, "no prediction"),
      error: hasPrediction ? errorText(this.pair, index) : "no prediction, which counts as wrong",
    };
  }

  mark(name, panel, context, index) {
    panel.ring(context, 0, this.start(index), ACCENT);
    if (name !== "prediction") {
      const { point, line } = this.place("true", index);
      if (line) this.drawEpipolarLine(panel, context, line, TRUTH_COLOUR, 3);
      if (point) panel.ring(context, 1, point, cssColour(TRUTH_COLOUR));
    }
    if (name !== "truth") {
      const { point, line } = this.place("predicted", index);
      if (line) this.drawEpipolarLine(panel, context, line, PREDICTION_COLOUR, 3);
      if (point) panel.cross(context, 1, point, cssColour(PREDICTION_COLOUR));
    }
  }
}
