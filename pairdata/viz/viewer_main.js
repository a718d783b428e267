// The viewer: showing a pair, and wiring up the controls.

const CAPTION_HEIGHT = 22;

// Load a pair, or its counterpart with the audit's fix if the user has asked for that.
async function loadChosenVersion(stored) {
  const hasFix = Boolean(stored.fixed);
  const chosen = hasFix && byId("show-fix").checked ? stored.fixed : stored;
  return { ...(await loadPair(chosen)), hasFix };
}

function drawPair(loaded) {
  pair = loaded;
  pair.fullColourLength = fullColourLength();
  byId("title").textContent = pair.title;
  byId("note").textContent = pair.note;
  byId("note").classList.toggle("faulty", Boolean(pair.fault));
  byId("note").classList.toggle("long", Boolean(pair.fault) || pair.hasFix);
  byId("command").textContent = pair.command;
  byId("fix-option").hidden = !pair.hasFix;
  showText("notice", pair.notice);
  pair.images.forEach(drawImage);
  drawMaps();
  if (pointer && !pointer.canvas.isConnected) pointer = null; // It was on a map of the previous pair.
  prepareComparison();
  layOut();
}

function drawImage(image, side) {
  const canvas = byId(`image${side + 1}`);
  resized(canvas, image.width, image.height).drawImage(image, 0, 0);
  canvas.parentElement.style.setProperty("--ratio", image.width / image.height);
  const [zoomX, zoomY] = pair.zooms[side];
  const size = `${Math.round(image.width * zoomX)} × ${Math.round(image.height * zoomY)} ${pair.unit}`;
  byId(`caption${side + 1}`).textContent = `image ${side + 1}, ${size}`;
}

// Put the images side by side or one above the other, whichever shows them larger, and draw what lies over them.
function layOut() {
  if (!pair) return;
  const { width, height } = byId("crops").getBoundingClientRect();
  const ratio = pair.images[0].width / pair.images[0].height;
  const widthIfStacked = Math.min(width, (height / 2 - CAPTION_HEIGHT) * ratio);
  const widthIfSideBySide = Math.min(width / 2, (height - CAPTION_HEIGHT) * ratio);
  byId("crops").classList.toggle("wide", widthIfStacked > widthIfSideBySide);
  for (const canvas of [byId("image1"), byId("image2")]) {
    canvas.classList.toggle("enlarged", canvas.clientWidth > canvas.width);
  }
  drawDots();
  drawLines();
  drawPointer();
}

function showReport() {
  const [outcome, ...details] = data.report.split("\n");
  byId("outcome").textContent = outcome;
  if (data.pairs.some((stored) => stored.fault)) {
    byId("outcome").append(" This page shows the worst pairs, with at least one for each cause.");
  } else if (data.pairs.length) {
    byId("outcome").append(" This page shows the pairs that are least well aligned.");
  }
  byId("report").textContent = details.join("\n");
  byId("summary").hidden = !data.report;
  byId("summary").open = !data.pairs.length;
}

function thumbnailOf({ title, fault }) {
  if (!fault) return { tooltip: title, badge: "", className: "" };
  return { tooltip: `${fault}\n${title}`, badge: "fault", className: "faulty" };
}

const stepper = new Stepper(loadChosenVersion, drawPair);
showReport();
startComparison();
followPointer(byId("image1"), 0);
followPointer(byId("image2"), 1);
copyOnClick(byId("copy"), byId("command"));
byId("show-fix").onchange = () => stepper.show(stepper.current);
byId("show-lines").onchange = layOut;
byId("show-dots").onchange = layOut;
new ResizeObserver(layOut).observe(byId("crops"));
stepper.start(thumbnailOf);
