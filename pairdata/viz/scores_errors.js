// The colours of errors, and the legends and texts that go with them.

const ERROR_COLOURS = [[60, 110, 245], [160, 80, 215], [235, 80, 110], [255, 160, 50], [255, 245, 130]];
// What is not judged is grey. Each reason has its own shade, and the first is for a lack of ground truth.
const UNJUDGED_COLOURS = [[40, 40, 46], [135, 138, 146], [170, 173, 180], [205, 208, 214]];

// The darkest grey would not show as a dot on a photograph, so points start with a lighter one.
function unjudgedColour(pair, reason) {
  const lighter = pair.kind === "points" ? 1 : 0;
  return UNJUDGED_COLOURS[reason + lighter];
}

// Return an error's place on the logarithmic colour bar, from 0 to 1.
function placeOnBar(pair, error) {
  const [low, high] = pair.errorRange;
  return Math.log(Math.max(error, low) / low) / Math.log(high / low);
}

// Return the colour of the error of one pixel or point.
function errorColour(pair, index) {
  const reason = pair.arrays.reasons[index];
  if (!Number.isNaN(reason)) return unjudgedColour(pair, reason);
  return gradientColour(ERROR_COLOURS, placeOnBar(pair, pair.arrays.errors[index]));
}

function errorText(pair, index) {
  const reason = pair.arrays.reasons[index];
  if (!Number.isNaN(reason)) return `not judged: ${pair.reasons[reason].text}`;
  return `${pair.measure} ${pair.arrays.errors[index].toFixed(pair.decimals)} px`;
}

// Return a colour bar. Each tick is its place from 0 to 1, and its label.
function colourBar(colours, ticks) {
  const gradient = paint(element("canvas", ""), 256, 1, (i) => gradientColour(colours, i / 255));
  const bar = element("div", "bar", gradient);
  for (const [place, label] of ticks) {
    const tick = element("span", "", label);
    tick.style.left = `${100 * place}%`;
    bar.append(tick);
  }
  return bar;
}

// Return the errors' colour bar, with ticks at both ends and at the powers of ten that have room between those.
function errorBar(pair) {
  const [low, high] = pair.errorRange;
  const ticks = [[0, `≤ ${low}`]];
  for (let exponent = Math.ceil(Math.log10(low)); 10 ** exponent < high; exponent++) {
    const place = placeOnBar(pair, 10 ** exponent);
    if (place > 0.1 && place < 0.85) ticks.push([place, String(Number(`1e${exponent}`))]);
  }
  ticks.push([1, `≥ ${high} px`]);
  return colourBar(ERROR_COLOURS, ticks);
}

// Return the legend of what is not judged. `amountText` turns a count into text.
function unjudgedLegend(pair, amountText) {
  const legend = element("p", "unjudged");
  pair.reasons.forEach(({ text, count, isAlwaysListed }, reason) => {
    if (count || isAlwaysListed) legend.append(legendKey(unjudgedColour(pair, reason), `${text}: ${amountText(count)}`));
  });
  return legend;
}
