// Epipolar lines, which a lens or a warp may bend.
// Each image has a grid of rays from corner to corner. A point's match lies where the other image's rays are in the
// plane of the baseline and the point's own ray.

// Return the ray at a node of an image's grid. It is NaN where the image has no ray.
function rayAtNode(side, [column, row]) {
  return pair.cameras.rays[side][row][column].map((value) => value ?? NaN);
}

function mixVectors(from, to, fraction) {
  return from.map((value, axis) => mix(value, to[axis], fraction));
}

function cross(a, b) {
  return [a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]];
}

function dot(a, b) {
  return a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
}

function cellsPerSide() {
  return pair.cameras.rays[0].length - 1;
}

// Return the ray through a pixel's position, interpolated between the nodes of the grid.
function rayThrough(side, [x, y]) {
  const u = ((x + 0.5) / pair.images[side].width) * cellsPerSide();
  const v = ((y + 0.5) / pair.images[side].height) * cellsPerSide();
  const column = Math.floor(u);
  const row = Math.floor(v);
  const above = mixVectors(rayAtNode(side, [column, row]), rayAtNode(side, [column + 1, row]), u - column);
  const below = mixVectors(rayAtNode(side, [column, row + 1]), rayAtNode(side, [column + 1, row + 1]), u - column);
  return mixVectors(above, below, v - row);
}

// Return the positions at which the plane with this normal crosses the border of one cell of an image's grid.
function crossingsOfCell(side, column, row, normal) {
  const { width, height } = pair.images[side];
  const corners = [[column, row], [column + 1, row], [column + 1, row + 1], [column, row + 1]];
  const distances = corners.map((corner) => dot(rayAtNode(side, corner), normal));
  const crossings = [];
  if (distances.some(Number.isNaN)) return crossings;
  for (let corner = 0; corner < 4; corner++) {
    const next = (corner + 1) % 4;
    const isCrossed = (distances[corner] < 0) !== (distances[next] < 0);
    if (!isCrossed) continue;
    const [u, v] = mixVectors(corners[corner], corners[next], distances[corner] / (distances[corner] - distances[next]));
    crossings.push([(u / cellsPerSide()) * width - 0.5, (v / cellsPerSide()) * height - 0.5]);
  }
  return crossings;
}

// Return the epipolar line of a position, as segments on the other image.
function epipolarSegments(side, position) {
  const normal = cross(pair.cameras.baseline, rayThrough(side, position));
  const segments = [];
  for (let row = 0; row < cellsPerSide(); row++) {
    for (let column = 0; column < cellsPerSide(); column++) {
      const crossings = crossingsOfCell(1 - side, column, row, normal);
      if (crossings.length === 2) segments.push(crossings);
    }
  }
  return segments;
}
