// Making and finding elements. The scripts of a page are joined, and share one scope.
// A user's text only ever becomes a text node, and is never parsed as HTML.

const data = JSON.parse(byId("data").textContent);

function byId(id) {
  return document.getElementById(id);
}

// Return a new element. Its children are elements or strings.
function element(tag, className, ...children) {
  const created = document.createElement(tag);
  created.className = className;
  created.append(...children);
  return created;
}

// Set an element's text, and hide the element if the text is empty.
function showText(id, text) {
  byId(id).textContent = text;
  byId(id).hidden = !text;
}

// Return an entry of a legend: a square of an [r, g, b] colour, and its meaning.
function legendKey(colour, text) {
  const swatch = element("i", "swatch");
  swatch.style.background = cssColour(colour);
  return element("span", "key", swatch, text);
}

function cssColour([red, green, blue]) {
  return `rgb(${red} ${green} ${blue})`;
}

// Return a fraction as a percentage, which reads 0% or 100% only if it is exactly that.
function percentage(fraction) {
  if (fraction > 0 && fraction < 0.01) return "under 1%";
  if (fraction > 0.99 && fraction < 1) return "over 99%";
  return `${Math.round(100 * fraction)}%`;
}

// Make a button copy the text of an element.
function copyOnClick(button, source) {
  button.onclick = async () => {
    try {
      await navigator.clipboard.writeText(source.textContent);
    } catch {
      // The browser has refused, so the text is left ready for Ctrl+C.
      getSelection().selectAllChildren(source);
      return;
    }
    button.textContent = "Copied";
    setTimeout(() => (button.textContent = "Copy"), 1500);
  };
}
