// Image 2, moved onto image 1 by the labels, and blended with image 1.

const DIMMED = 0.4; // A pixel with no visible match keeps this fraction of its brightness.

function pixelsOf(image) {
  const context = resized(element("canvas", ""), image.width, image.height);
  context.drawImage(image, 0, 0);
  return context.getImageData(0, 0, image.width, image.height);
}

function colourOfPixel({ data: bytes }, pixel, brightness) {
  return [bytes[4 * pixel] * brightness, bytes[4 * pixel + 1] * brightness, bytes[4 * pixel + 2] * brightness];
}

function bilinearColour({ data: bytes, width, height }, position) {
  const x = clamp(position[0], 0, width - 1);
  const y = clamp(position[1], 0, height - 1);
  const upper = 4 * width * Math.floor(y);
  const lower = 4 * width * Math.ceil(y);
  const left = 4 * Math.floor(x);
  const right = 4 * Math.ceil(x);
  const colour = [0, 0, 0];
  for (let channel = 0; channel < 3; channel++) {
    const above = mix(bytes[upper + left + channel], bytes[upper + right + channel], x % 1);
    const below = mix(bytes[lower + left + channel], bytes[lower + right + channel], x % 1);
    colour[channel] = mix(above, below, y % 1);
  }
  return colour;
}

// Return the two pictures to blend. An occluded pixel's match shows something else, so only visible pixels are moved.
// All other pixels are the same dimmed image 1 in both pictures.
function comparedPictures() {
  const labels = pair.labels[0];
  const [image1, image2] = pair.images.map(pixelsOf);

  function picture(visibleColourAt) {
    return paint(element("canvas", ""), labels.width, labels.height, (pixel) => {
      if (labels.status[pixel] === VISIBLE) return visibleColourAt(pixel);
      return colourOfPixel(image1, pixel, DIMMED);
    });
  }

  return [
    picture((pixel) => colourOfPixel(image1, pixel, 1)),
    picture((pixel) => bilinearColour(image2, labels.match(pixel))),
  ];
}

function prepareComparison() {
  pair.compared = comparedPictures();
  byId("comparison").hidden = !pair.labels[0].counts[VISIBLE];
  let caption = "Image 2, moved onto image 1 by the labels. If they are right, nothing shifts.";
  caption += " Pixels with no visible match are dimmed.";
  if (!pair.knowsOcclusion) caption += " Occlusion is not labelled here, so occluded parts look doubled.";
  byId("comparison-caption").textContent = caption;
  drawBlend();
}

function drawComparison(weightOfImage2) {
  const [first, second] = pair.compared;
  const context = resized(byId("compare"), first.width, first.height);
  context.drawImage(first, 0, 0);
  context.globalAlpha = weightOfImage2;
  context.drawImage(second, 0, 0);
}

function drawBlend() {
  if (pair) drawComparison(byId("blend").value / 100);
}

function startComparison() {
  byId("flicker").onchange = drawBlend;
  byId("blend").oninput = () => {
    byId("flicker").checked = false;
    drawBlend();
  };
  let weightOfImage2 = 0;
  setInterval(() => {
    weightOfImage2 = 1 - weightOfImage2;
    if (pair && byId("flicker").checked) drawComparison(weightOfImage2);
  }, 400);
}
