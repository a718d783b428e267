// Browsers refuse to start a worker from a page that was opened as a file, and the site's search runs in a worker.
// There, this class runs the worker's script in a hidden frame. Zensical looks for this file's name, and without it
// would load such a class from the network.

class FrameWorker {
  constructor(url) {
    this.frame = document.createElement("iframe");
    this.frame.hidden = true;
    this.started = new Promise((resolve) => (this.frame.onload = resolve)).then(() => this.runScript(url));
    this.frame.srcdoc = "<!doctype html>";
    document.body.append(this.frame);
  }

  runScript(url) {
    const scope = this.frame.contentWindow;
    scope.postMessage = (data) => setTimeout(() => this.onmessage?.({ data }));
    const script = scope.document.createElement("script");
    script.src = url;
    script.onerror = (event) => this.onerror?.(event);
    scope.document.head.append(script);
    return new Promise((resolve) => (script.onload = () => resolve(scope)));
  }

  postMessage(data) {
    const copy = structuredClone(data);
    this.started.then((scope) => scope.dispatchEvent(new MessageEvent("message", { data: copy })));
  }

  terminate() {
    this.frame.remove();
  }
}

if (location.protocol === "file:") window.Worker = FrameWorker;
