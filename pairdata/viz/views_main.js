// The page of a multi-view loader: all views of a sample, and the pointed-at point in each of them.

const [VISIBLE, OCCLUDED, OUT_OF_VIEW, UNKNOWN, FILL] = [0, 1, 2, 3, 4]; // These follow `Status` in direction.py.
const [GAP, CAPTION_HEIGHT] = [6, 36]; // These follow views.css.

// This is the sample that is shown.
let sample = null;

async function loadSample(stored) {
  const images = await Promise.all(stored.images.map(loadImage));
  const matches = await Promise.all(stored.matches.map(unpackAll));
  const gridSize = (side) => Math.ceil((side - Math.floor(stored.stride / 2)) / stored.stride);
  const { naturalWidth: width, naturalHeight: height } = images[0];
  return { ...stored, images, matches, width, height, columns: gridSize(width), rows: gridSize(height) };
}

function drawSample(loaded) {
  sample = loaded;
  byId("title").textContent = sample.title;
  byId("command").textContent = sample.command;
  byId("hint").textContent = `${sample.images.length} views of ${sample.width} × ${sample.height} px.`;
  byId("hint").append(" Point at a view to see that point in all the others.");
  if (sample.stride > 1) byId("hint").append(` The pointer jumps to a grid of ${sample.stride} px.`);
  byId("views").replaceChildren(...sample.images.map(viewFigure));
  layOut();
}

function viewFigure(image, view) {
  const marker = element("i", "marker");
  marker.hidden = true;
  const stage = element("div", "stage", image, marker);
  stage.onpointermove = (event) => showMatches(view, pointedGridPoint(stage, event));
  stage.onpointerdown = stage.onpointermove;
  stage.onpointerleave = clearMatches;
  const name = element("p", "", `view ${view}: ${sample.names[view]}`);
  name.title = sample.names[view];
  return element("figure", "", stage, element("figcaption", "", name, element("p", "verdict")));
}

// Choose the number of columns that shows the views largest.
function layOut() {
  if (!sample) return;
  const room = byId("room").getBoundingClientRect();
  const count = sample.images.length;
  let best = { columns: 1, width: 0 };
  for (let columns = 1; columns <= count; columns++) {
    const rowHeight = room.height / Math.ceil(count / columns) - GAP - CAPTION_HEIGHT;
    const width = Math.min(room.width / columns - GAP, (rowHeight * sample.width) / sample.height);
    if (width > best.width) best = { columns, width };
  }
  byId("views").style.gridTemplateColumns = `repeat(${best.columns}, ${Math.floor(best.width)}px)`;
}

// Return the index, in row order, of the grid point that is nearest to the pointer.
function pointedGridPoint(stage, event) {
  const box = stage.getBoundingClientRect();
  const zoom = sample.width / box.width;
  const nearest = (offset, count) => {
    const pixel = offset * zoom - 0.5;
    return clamp(Math.round((pixel - Math.floor(sample.stride / 2)) / sample.stride), 0, count - 1);
  };
  const column = nearest(event.clientX - box.left, sample.columns);
  return nearest(event.clientY - box.top, sample.rows) * sample.columns + column;
}

function showMatches(origin, point) {
  const { x, y, status, occlusionKnown } = sample.matches[origin];
  [...byId("views").children].forEach((figure, view) => {
    const entry = view * sample.columns * sample.rows + point;
    const hasRing = status[entry] === VISIBLE || status[entry] === OCCLUDED;
    let verdict = verdictOf(status[entry], occlusionKnown[entry]);
    if (view === origin && hasRing) verdict = "pointed at";
    if (hasRing) verdict += `: ${x[entry].toFixed(1)}, ${y[entry].toFixed(1)}`;
    figure.querySelector(".verdict").textContent = verdict;
    figure.classList.toggle("without-match", !hasRing && view !== origin);

    const marker = figure.querySelector(".marker");
    marker.hidden = !hasRing;
    marker.classList.toggle("occluded", status[entry] === OCCLUDED);
    marker.style.left = `${(100 * (x[entry] + 0.5)) / sample.width}%`;
    marker.style.top = `${(100 * (y[entry] + 0.5)) / sample.height}%`;
  });
}

function verdictOf(status, isOcclusionKnown) {
  switch (status) {
    case VISIBLE:
      return isOcclusionKnown ? "visible" : "in view, perhaps occluded";
    case OCCLUDED:
      return "occluded";
    case OUT_OF_VIEW:
      return "out of view";
    case FILL:
      return "no label: the point is blank fill, or masked out";
    default:
      return "unknown: no ground truth";
  }
}

function clearMatches() {
  for (const figure of byId("views").children) {
    figure.querySelector(".marker").hidden = true;
    figure.querySelector(".verdict").textContent = "";
    figure.classList.remove("without-match");
  }
}

copyOnClick(byId("copy"), byId("command"));
new ResizeObserver(layOut).observe(byId("room"));
new Stepper(loadSample, drawSample).start(({ title }) => ({ tooltip: title, badge: "", className: "" }));
