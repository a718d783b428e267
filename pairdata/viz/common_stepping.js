// Stepping through a page's pairs: by the strip of thumbnails, the buttons, the arrow keys and the address.

class Stepper {
  // `load` takes one of `data.pairs` and decodes it. `draw` then shows the result.
  constructor(load, draw) {
    this.load = load;
    this.draw = draw;
    this.current = 0;
    this.requestCount = 0;
  }

  // `thumbnailOf` gives a pair's tooltip, and the text and the class of its badge.
  start(thumbnailOf) {
    byId("heading").textContent = data.heading;
    byId("heading").title = data.heading;
    document.title = `${data.heading} · pairdata`;
    if (!data.pairs.length) {
      document.querySelector("main").hidden = true;
      document.body.classList.remove("loading");
      return;
    }
    data.pairs.forEach((stored, number) => this.addThumbnail(stored, number, thumbnailOf(stored)));
    byId("strip").addEventListener("wheel", scrollSideways, { passive: false });
    byId("previous").onclick = () => this.show(this.current - 1);
    byId("next").onclick = () => this.show(this.current + 1);
    document.onkeydown = (event) => this.stepByKey(event);
    window.onhashchange = () => this.showAddressed();
    this.showAddressed();
  }

  addThumbnail(stored, number, { tooltip, badge, className }) {
    const image = new Image();
    image.src = stored.images[0];
    image.alt = tooltip;
    const button = element("button", className, image);
    if (badge) button.append(element("span", "badge", badge));
    button.title = tooltip;
    button.onclick = () => this.show(number);
    byId("strip").append(button);
  }

  stepByKey(event) {
    const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    const isForSomethingElse = event.altKey || event.metaKey || event.target.type === "range";
    if (!step || isForSomethingElse) return;
    event.preventDefault();
    this.show(this.current + step);
  }

  showAddressed() {
    const number = Number(location.hash.slice(1));
    if (Number.isInteger(number) && number >= 1 && number <= data.pairs.length) {
      this.show(number - 1);
    } else {
      this.show(0);
    }
  }

  async show(number) {
    const count = data.pairs.length;
    this.current = (number + count) % count;
    this.requestCount += 1;
    const request = this.requestCount;
    const stored = data.pairs[this.current];
    byId("loading").textContent = `Loading ${this.current + 1} of ${count}…`;
    document.body.classList.add("loading");
    try {
      // Drawing blocks the page, so the sign must be on the screen before that starts.
      const [loaded] = await Promise.all([this.load(stored), nextPaint()]);
      if (request !== this.requestCount) return; // The user has stepped on in the meantime.
      this.draw(loaded);
    } catch (error) {
      byId("loading").textContent = `This pair could not be drawn: ${error.message}`;
      throw error;
    }
    document.body.classList.remove("loading");
    this.markCurrent();
  }

  markCurrent() {
    const strip = byId("strip");
    [...strip.children].forEach((button, number) => button.setAttribute("aria-current", number === this.current));
    const frame = strip.getBoundingClientRect();
    const thumbnail = strip.children[this.current].getBoundingClientRect();
    strip.scrollLeft += thumbnail.left + thumbnail.width / 2 - (frame.left + frame.width / 2);
    byId("position").textContent = `${this.current + 1} / ${data.pairs.length}`;
    document.title = `${data.pairs[this.current].title} · ${data.heading} · pairdata`;
    history.replaceState(null, "", `#${this.current + 1}`);
  }
}

// Let an ordinary mouse wheel scroll the strip, if the strip is too long to fit.
function scrollSideways(event) {
  const strip = event.currentTarget;
  if (strip.scrollWidth <= strip.clientWidth) return;
  event.preventDefault();
  strip.scrollLeft += event.deltaX + event.deltaY;
}

function nextPaint() {
  return new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
}
