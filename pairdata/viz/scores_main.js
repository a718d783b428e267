// The page of scores: showing a pair in its five panels, and wiring up the controls.
// A view, which is a FlowView or a PointsView, knows how to draw one kind of answer.

const ROW = ["truth", "prediction", "error"];
const LEAST_ROW_HEIGHT = 140;

let view = null;
const panels = {};
for (const name of [...ROW, "image1", "image2"]) panels[name] = new Panel(name, (pointed) => showPointed(name, pointed));

async function loadAnswer(stored) {
  const [images, arrays] = await Promise.all([Promise.all(stored.images.map(loadImage)), unpackAll(stored.arrays)]);
  return { ...stored, images, arrays };
}

function drawPair(pair) {
  view = pair.kind === "points" ? new PointsView(pair) : new FlowView(pair);
  byId("title").textContent = pair.title;
  byId("pair-error").textContent = `This pair's ${pair.errorName}: ${pair.error}.`;
  byId("pair-summary").textContent = pair.summary;
  showText("cautions", pair.cautions.map((caution) => `Not a fair score: this is a pair ${caution}.`).join(" "));
  byId("command").textContent = pair.command;
  byId("viewer-command").textContent = pair.viewerCommand;
  describePanels(pair);
  layOut();
}

function describePanels(pair) {
  const headings = { truth: "Ground truth", prediction: `Prediction of ${data.model}`, error: "Error" };
  if (pair.measure !== "error") headings.error = `Error: ${pair.measure}`;
  const captions = { ...pair.captions };
  if (pair.labelledBy) {
    headings.truth = `Not ground truth: labels by ${pair.labelledBy}`;
    captions.truth = "A model's estimates, which this page treats as true.";
  }
  const legends = view.legends();
  for (const name of ROW) {
    panels[name].describe(headings[name], element("p", "", captions[name]), ...legends[name]);
    panels[name].read("");
  }
  const [size1, size2] = pair.sizes.map((size) => `scored at ${size.join(" × ")} px`);
  panels.image1.describe(`Image 1, ${size1}`, ...legends.image1);
  panels.image2.describe(
    `Image 2, ${size2}`,
    "For what you point at: ",
    legendKey(TRUTH_COLOUR, "the true place (ring)"),
    legendKey(PREDICTION_COLOUR, "the predicted place (cross)"),
  );
}

// Draw all panels. The row of three is as large as it can be within the first screen.
function layOut() {
  if (!view) return;
  const rowTop = byId("row").getBoundingClientRect().top + scrollY;
  const textHeight = Math.max(...ROW.map((name) => panels[name].textHeight()));
  const rowHeight = Math.max(LEAST_ROW_HEIGHT, innerHeight - rowTop - textHeight - 16);
  for (const name of ROW) drawPanel(name, view.sides, rowHeight);
  drawPanel("image1", [0], 0.65 * innerHeight);
  drawPanel("image2", [1], 0.65 * innerHeight);
  showPointed("", null);
}

function drawPanel(name, sides, maxHeight) {
  const context = panels[name].layOut(sides, view.pair.sizes, maxHeight);
  view.draw(name, panels[name], context);
}

// Mark the pixel or the point under the pointer in every panel, and give its ground truth, prediction and error.
function showPointed(pointedPanel, pointed) {
  if (!view) return;
  const index = pointed ? view.find(pointed, pointedPanel) : null;
  for (const [name, panel] of Object.entries(panels)) {
    const context = panel.clearMarks();
    if (index !== null) view.mark(name, panel, context, index);
  }
  const readings = index === null ? {} : view.readings(index);
  for (const name of ROW) panels[name].read(readings[name]);
}

function thumbnailOf({ title, errorName, error }) {
  return { tooltip: `${title}\n${errorName}: ${error}`, badge: error, className: "" };
}

showScores();
byId("selection").textContent = data.selection;
byId("explain").onclick = () => byId("details").scrollIntoView();
copyOnClick(byId("copy"), byId("command"));
copyOnClick(byId("copy-viewer"), byId("viewer-command"));
window.onresize = layOut;
new Stepper(loadAnswer, drawPair).start(thumbnailOf);
