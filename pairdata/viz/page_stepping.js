let wanted = 0;
let asked = 0;

function layOut() {
  if (!pair) return;
  // Side by side, or one above the other, whichever shows them larger.
  const [{ width, height }, ratio] = [$("crops").getBoundingClientRect(), pair.images[0].width / pair.images[0].height];
  $("crops").classList.toggle("wide", Math.min(width, (height / 2 - 22) * ratio) > Math.min(width / 2, (height - 22) * ratio));
  for (const canvas of [$("image1"), $("image2")]) canvas.classList.toggle("enlarged", canvas.clientWidth > canvas.width);
  drawDots();
  drawLines();
  drawPointer();
}

async function show(number) {
  wanted = (number + data.pairs.length) % data.pairs.length;
  const [stored, mine] = [data.pairs[wanted], ++asked];
  const loaded = await loadPair(($("show-fix").checked && stored.fixed) || stored);
  if (mine !== asked) return;
  pair = { ...loaded, command: stored.command, pulled: pulledBack(loaded.labels[0], loaded.images[1]) };
  for (const id of ["title", "note", "command"]) $(id).textContent = pair[id];
  [$("fix-option").hidden, $("dots-option").hidden, $("copy").textContent] = [!stored.fixed, !pair.sparse, "Copy"];
  pair.images.forEach((image, side) => {
    const [canvas, size] = [$(`image${side + 1}`), [image.width, image.height]];
    sized(canvas, image).drawImage(image, 0, 0);
    canvas.parentElement.style.setProperty("--ratio", image.width / image.height);
    const sides = size.map((length, axis) => Math.round(length * pair.zooms[side][axis]));
    $(`caption${side + 1}`).textContent = `image ${side + 1}, ${sides.join(" × ")} ${pair.unit}`;
    $(`origin${side + 1}`).parentElement.hidden = !pair.origins.length;
  });
  pair.origins.forEach(drawOrigin);
  ["extras", "depths"].forEach(drawTiles);
  drawFlow(pair.labels[0]);
  drawMask(pair.labels[0]);
  drawComparison();
  layOut();
  [...$("strip").children].forEach((button, k) => button.setAttribute("aria-current", k === wanted));
  const [strip, current] = [$("strip"), $("strip").children[wanted]].map((element) => element.getBoundingClientRect());
  $("strip").scrollLeft += current.left + current.width / 2 - (strip.left + strip.width / 2);
  $("position").textContent = `${wanted + 1} / ${data.pairs.length}`;
  document.title = `${pair.title} · ${data.heading} · pairdata`;
  history.replaceState(null, "", `#${wanted + 1}`);
}

function showAddressed() {
  const number = Number(location.hash.slice(1));
  show(Number.isInteger(number) && number >= 1 && number <= data.pairs.length ? number - 1 : 0);
}

$("heading").textContent = $("heading").title = data.heading;
const [outcome, ...details] = data.report.split("\n");
[$("outcome").textContent, $("report").textContent] = [outcome, details.join("\n")];
Object.assign($("summary"), { hidden: !data.report, open: Boolean(data.curve) || !data.pairs.length });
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
$("previous").onclick = () => show(wanted - 1);
$("next").onclick = () => show(wanted + 1);
$("show-fix").onchange = () => show(wanted);
$("show-lines").onchange = $("show-dots").onchange = layOut;
new ResizeObserver(layOut).observe($("crops"));
$("copy").onclick = () =>
  navigator.clipboard.writeText(pair.command).then(
    () => ($("copy").textContent = "Copied"),
    () => getSelection().selectAllChildren($("command")), // The browser has refused, so leave it ready for Ctrl+C.
  );
$("flicker").onchange = () => drawComparison();
$("blend").oninput = () => {
  $("flicker").checked = false;
  drawComparison();
};
document.onkeydown = (event) => {
  const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (!step || event.altKey || event.metaKey || event.target === $("blend") || !pair) return;
  event.preventDefault();
  show(wanted + step);
};
let phase = 0;
setInterval(() => pair && $("flicker").checked && drawComparison((phase ^= 1)), 400);
window.onhashchange = showAddressed;
document.title = `${data.heading} · pairdata`;
if (data.pairs.length) showAddressed();
else $("viewer").hidden = true;
