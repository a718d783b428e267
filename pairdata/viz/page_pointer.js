const SNAP = 30; // Screen pixels within which the pointer jumps to a sparse label.

let pointer = null;

function nearestLabel({ width, height, status }, [x, y], radius) {
  let [best, least] = [y * width + x, radius];
  const reach = Math.ceil(radius);
  for (let row = Math.max(0, y - reach); row <= Math.min(height - 1, y + reach); row++) {
    for (let column = Math.max(0, x - reach); column <= Math.min(width - 1, x + reach); column++) {
      const distance = Math.hypot(column - x, row - y);
      if (status[row * width + column] < UNKNOWN && distance < least) [best, least] = [row * width + column, distance];
    }
  }
  return best;
}

function mark(side, point, doubtful = false) {
  const [marker, lens, image] = [$(`marker${side + 1}`), $(`lens${side + 1}`), pair.images[side]];
  const context = sized(lens, lens);
  const place = point && inUnits(side, point).map((value) => value.toFixed(1)).join(", ");
  $(`at${side + 1}`).textContent = `image ${side + 1}${place ? `: ${place} ${pair.unit}` : ", enlarged"}`;
  const shares = point?.map((value, axis) => (value + 0.5) / [image.width, image.height][axis]);
  marker.hidden = !shares?.every((share) => share >= 0 && share <= 1);
  if (marker.hidden) return;
  marker.classList.toggle("doubtful", doubtful);
  [marker.style.left, marker.style.top] = shares.map((share) => `${100 * share}%`);
  const [zoom, middle] = [6, lens.width / 2];
  context.imageSmoothingEnabled = false;
  context.drawImage(image, ...point.map((value) => middle - (value + 0.5) * zoom), image.width * zoom, image.height * zoom);
  strokeOutlined(context, new Path2D(`M${middle - 18},${middle}h13m10,0h13M${middle},${middle - 18}v13m0,10v13`), ACCENT, 2);
}

// A point's match lies where the other view's rays are in the plane of the baseline and the point's own ray.
function epipolarSegments(side, point) {
  const { baseline: b, rays } = pair.cameras;
  const last = rays[0].length - 1;
  const sizes = pair.images.map(({ width, height }) => [width, height]);
  const [u, v] = point.map((value, axis) => Math.min(((value + 0.5) / sizes[side][axis]) * last, last - 1e-6));
  const [column, row] = [Math.floor(u), Math.floor(v)];
  const mix = (p, q, share) => p.map((part, k) => (part ?? NaN) + ((q[k] ?? NaN) - part) * share);
  const along = (line) => mix(line[column], line[column + 1], u - column);
  const r = mix(along(rays[side][row]), along(rays[side][row + 1]), v - row);
  const normal = [b[1] * r[2] - b[2] * r[1], b[2] * r[0] - b[0] * r[2], b[0] * r[1] - b[1] * r[0]];
  const off = ([i, j]) => rays[1 - side][j][i].reduce((sum, part, k) => sum + (part ?? NaN) * normal[k], 0);
  const segments = [];
  for (let cell = 0; cell < last * last; cell++) {
    const [i, j] = [cell % last, Math.floor(cell / last)];
    const corners = [[i, j], [i + 1, j], [i + 1, j + 1], [i, j + 1]];
    const crossings = corners.flatMap((p, k) => {
      const q = corners[(k + 1) % 4];
      return off(p) < 0 !== off(q) < 0 ? [mix(p, q, off(p) / (off(p) - off(q)))] : [];
    });
    const ends = crossings.map((end) => end.map((value, axis) => (value / last) * sizes[1 - side][axis] - 0.5));
    if (ends.length === 2 && ends.flat().every(Number.isFinite)) segments.push(ends);
  }
  return segments;
}

function drawPointer() {
  if (!pair) return;
  const [context, at] = overlay("epipolar");
  if (!pointer) {
    [0, 1].forEach((side) => mark(side, null));
    $("verdict").textContent = "Point at either image to see its match.";
    return;
  }
  const { side, clientX, clientY } = pointer;
  const [box, labels] = [$(`image${side + 1}`).getBoundingClientRect(), pair.labels[side]];
  const pixel = (share, length) => Math.max(0, Math.min(Math.floor(share * length), length - 1));
  const under = [pixel((clientX - box.left) / box.width, labels.width), pixel((clientY - box.top) / box.height, labels.height)];
  const i = nearestLabel(labels, under, pair.sparse ? (SNAP * labels.width) / box.width : 0);
  const status = labels.status[i];
  mark(side, labels.place(i));
  mark(1 - side, status < UNKNOWN ? labels.match(i) : null, status !== VISIBLE);
  const segments = pair.cameras ? epipolarSegments(side, labels.place(i)) : [];
  strokeOutlined(context, new Path2D(segments.map(([p, q]) => `M${at(1 - side, p)}L${at(1 - side, q)}`).join("")), "#5ce1ff", 1.5);
  $("verdict").textContent = STATUSES[status].verdict + (segments.length ? " By the cameras, a match lies on the blue (epipolar) line." : "");
}

for (const side of [0, 1]) {
  const canvas = $(`image${side + 1}`);
  canvas.onpointermove = canvas.onpointerdown = canvas.onpointerleave = ({ type, clientX, clientY }) => {
    pointer = type === "pointerleave" ? null : { side, clientX, clientY };
    drawPointer();
  };
}
