// The scores of the whole run: the cards at the top, the table of meanings, the method and the error curve.

function scoreCard({ name, value, unit, better, family, text }) {
  const hasUnit = unit !== "fraction" && Number.isFinite(Number(value));
  const card = element(
    "div",
    "card",
    element("span", "", name === "median_error" ? `${name} (mean over pairs)` : name),
    element("strong", "", hasUnit ? `${value} ${unit}` : value),
    element("span", "faint", `${better} is better`),
  );
  card.title = `${family}: ${text}`;
  return card;
}

// Return a score's row of the table. Scores that differ only in their threshold share one cell for their meaning.
function scoreRow(score) {
  const cells = [score.name, score.value, score.unit, score.better, score.interval];
  const row = element("tr", "", ...cells.map((text) => element("td", "", text)));
  const family = data.scores.filter((other) => other.family === score.family);
  if (score !== family[0]) return row;
  const meaning = element("td", "meaning", score.text);
  if (score.family !== score.name) meaning.prepend(element("strong", "", `${score.family}: `));
  meaning.rowSpan = family.length;
  row.append(meaning);
  row.className = "first-of-family";
  return row;
}

function drawCurve({ points, items, unit }) {
  byId("curve-figure").hidden = !points.length;
  if (!points.length) return;
  byId("curve-title").textContent = `Fraction of ${items} within each error`;
  const [width, height] = [420, 240];
  const largest = points.at(-1)[0];
  const onCanvas = (error, fraction) => [mix(36, width - 14, error / largest), mix(height - 38, 12, fraction)];
  const context = screenContext(byId("curve"), width, height);
  context.font = "12px system-ui";
  context.fillStyle = "#a3aab9";
  context.textAlign = "center";
  for (const fraction of [0, 0.2, 0.4, 0.6, 0.8, 1]) {
    const error = fraction * largest;
    stroke(context, linePath(onCanvas(0, fraction), onCanvas(largest, fraction)), "#3a3f4c", 1);
    stroke(context, linePath(onCanvas(error, 0), onCanvas(error, 1)), "#3a3f4c", 1);
    context.fillText(fraction, 18, onCanvas(0, fraction)[1] + 4);
    context.fillText(Number(error.toPrecision(3)), onCanvas(error, 0)[0], height - 22);
  }
  context.fillText(`error in ${unit}`, width / 2, height - 5);
  const curve = new Path2D();
  for (const [error, fraction] of points) curve.lineTo(...onCanvas(error, fraction));
  stroke(context, curve, ACCENT, 2);
}

function showScores() {
  byId("scope").textContent = data.scope;
  byId("protocol").textContent = data.protocol;
  byId("cards").append(...data.scores.map(scoreCard));
  showText("notes", data.notes.join(" "));
  byId("scores").tBodies[0].append(...data.scores.map(scoreRow));
  for (const [title, text] of Object.entries(data.method)) {
    byId("method").append(element("tr", "", element("th", "", title), element("td", "", text)));
  }
  drawCurve(data.curve);
}
