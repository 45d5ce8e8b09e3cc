// The browser's half of the live view: paints frames, and reports what arrived when.
// Reports are what lets the kernel send more, so a view that is out of sight gets nothing.

const HISTORY = 80; // readout updates in the plot
const READOUT_MS = 250;
const HEARTBEAT_MS = 1000;
const DECODERS = 2;
// Frames may arrive in bursts, so a few can wait their turn. More would be a backlog.
const MOST_WAITING = 4;
const DRAIN_AFTER = 12; // paints in a row with a frame to spare: then it only adds delay
const STAGES = ["draw", "copy", "encode", "link", "decode"];

const seconds = () => performance.now() / 1000;

class Readout {
  constructor(parent, stage) {
    const top = add(parent, "div", "gpulab-rates");
    this.names = [stage, ...STAGES.slice(1)];
    this.kernel = add(top, "span", "gpulab-kernel-fps");
    this.painted = add(top, "span", "gpulab-painted-fps");
    this.plot = add(top, "canvas", "gpulab-history");
    this.plot.title = "The last 20 seconds of both rates, each from zero to its own peak";
    this.kernel.title = "Frames a second that the device could draw: 1 / its time for one";
    this.painted.title = "New frames a second that this browser has put on the canvas";
    this.caption = add(parent, "div", "gpulab-caption");
    const bar = add(parent, "div", "gpulab-bar");
    const legend = add(parent, "div", "gpulab-legend");
    this.parts = STAGES.map((name) => add(bar, "span", `gpulab-${name}`));
    this.labels = STAGES.map((name) => add(legend, "span", `gpulab-${name}`));
    this.history = [];
    this.stages = [];
  }

  show(frame, paintedFps, decodeSeconds) {
    if (frame.stages) this.stages = frame.stages;
    const paintedText = frame.last ? "paused" : `${amount(paintedFps)} FPS painted`;
    const kernelFps = this.stages.length ? 1 / Math.max(this.stages[0], 1e-7) : null;
    this.kernel.textContent = `${kernelFps ? amount(kernelFps) : "–"} FPS ${this.names[0]}`;
    this.painted.textContent = paintedText;
    const facts = [frame.device, frame.size.join(" × "), frame.form, `t = ${frame.t.toFixed(2)}`];
    this.caption.textContent = facts.join(" · ");
    if (!kernelFps) return;
    [...this.stages, decodeSeconds].forEach((time, i) => {
      this.parts[i].style.flexGrow = time * 1e6;
      this.labels[i].textContent = `${this.names[i]} ${duration(time)}`;
    });
    if (frame.last) return;
    if (this.history.push([kernelFps, paintedFps]) > HISTORY) this.history.shift();
    this.drawHistory();
  }

  drawHistory() {
    const width = (this.plot.width = this.plot.clientWidth * devicePixelRatio);
    const height = (this.plot.height = this.plot.clientHeight * devicePixelRatio);
    const pen = this.plot.getContext("2d");
    pen.lineWidth = 1.5 * devicePixelRatio;
    [this.kernel, this.painted].forEach((label, series) => {
      const values = this.history.map((sample) => sample[series]);
      const top = Math.max(...values, 1) * (series ? 1.6 : 1.1); // apart, when both are steady
      pen.strokeStyle = getComputedStyle(label).color;
      pen.beginPath();
      values.forEach((value, i) => {
        pen.lineTo(width * (1 - (values.length - 1 - i) / (HISTORY - 1)), height * (1 - value / top));
      });
      pen.stroke();
    });
  }
}

class Screen {
  constructor(model, el) {
    this.model = model;
    this.setup = model.get("setup");
    el.classList.add("gpulab-screen");
    this.canvas = add(el, "canvas", "gpulab-picture");
    this.surface = this.canvas.getContext("bitmaprenderer");
    this.fit(this.setup.size);
    this.error = add(el, "pre", "gpulab-error");
    this.readout = new Readout(el, this.setup.stage);

    this.viewer = Math.random().toString(36).slice(2);
    this.inView = this.visible = this.settled = false;
    this.arrivals = []; // not yet reported
    this.waiting = []; // oldest first; each gets a bitmap once it is decoded
    this.decoding = this.paintsWithSpare = this.animation = this.decodeSeconds = this.wheel = 0;
    this.pieces = [];
    this.paintTimes = [];
    this.reportedAt = this.shownAt = -Infinity;
  }

  fit([width, height]) {
    this.canvas.parentNode.style.setProperty("--width", width);
    this.canvas.parentNode.style.setProperty("--height", height);
    this.canvas.classList.toggle("gpulab-tiny", width < 240);
  }

  receive(frame, [picture]) {
    if (!this.visible) return void (this.settled = false); // another view's, and now ahead of ours
    this.arrivals.push([frame.number, seconds()]);
    this.settled = Boolean(frame.last);
    if (frame.piece) picture = this.assemble(frame, picture);
    else if (picture) this.pieces = [];
    if (picture && this.waiting.push({ frame, picture }) > MOST_WAITING) this.dropOne();
    this.decode();
    this.schedule();
  }

  assemble({ piece: [offset, total], last }, piece) {
    if (offset === 0) this.pieces = [];
    this.pieces.push(piece);
    this.readout.painted.textContent = `lossless: ${Math.round((100 * offset) / total)}%`;
    if (!last) return null;
    const whole = new Blob(this.pieces.splice(0));
    this.exact = whole.size === total ? whole : null; // some may have been lost
    if (this.exact && this.snapshot) this.download();
    return this.exact;
  }

  // Only a paused view gets the exact frame, so a playing one pauses for a moment.
  takeSnapshot() {
    this.snapshot ??= { resumes: this.playing() };
    if (this.settled && this.exact) this.download();
    else this.model.send({ playing: false });
  }

  download() {
    const link = document.createElement("a");
    link.href = URL.createObjectURL(this.exact);
    link.download = `${this.setup.name}.png`;
    link.click();
    setTimeout(() => URL.revokeObjectURL(link.href), 10_000);
    if (this.snapshot.resumes) this.model.send({ playing: true });
    this.snapshot = null;
  }

  playing() {
    return Boolean(this.canvas.closest(".gpulab-live").querySelector(".gpulab-buttons .mod-active"));
  }

  async showPoster(picture) {
    const bitmap = await createImageBitmap(new Blob([picture]));
    if (this.frame) bitmap.close();
    else this.present(bitmap);
  }

  dropOne() {
    // Not one that is being decoded, or a slow decoder would never get a frame painted.
    const at = this.waiting.findIndex((each) => each.bitmap || each.picture);
    this.waiting.splice(at, 1)[0].bitmap?.close();
    this.paintsWithSpare = 0;
  }

  async decode() {
    const next = this.waiting.find((each) => each.picture);
    if (!next || this.decoding === DECODERS) return;
    const [blob, began] = [new Blob([next.picture]), seconds()];
    next.picture = null;
    this.decoding++;
    try {
      next.bitmap = await createImageBitmap(blob);
      const weight = next.frame.last ? 0 : this.decodeSeconds ? 0.1 : 1;
      this.decodeSeconds += weight * (seconds() - began - this.decodeSeconds);
    } finally {
      if (!next.bitmap) this.waiting.splice(this.waiting.indexOf(next), 1);
      this.decoding--;
      this.decode();
    }
  }

  schedule() {
    this.animation ||= requestAnimationFrame(() => this.animate());
  }

  animate() {
    const now = seconds();
    this.animation = 0;
    if (this.waiting[0]?.bitmap) {
      this.paintsWithSpare = this.waiting[1]?.bitmap ? this.paintsWithSpare + 1 : 0;
      if (this.paintsWithSpare > DRAIN_AFTER) this.dropOne();
      this.paint(this.waiting.shift(), now);
    }
    this.sendPointer();
    if (this.arrivals.length && now - this.reportedAt >= this.setup.reportSeconds) this.report();
    if (this.waiting.length || this.arrivals.length) this.schedule();
  }

  present(bitmap) {
    if (this.canvas.width !== bitmap.width) this.canvas.width = bitmap.width;
    if (this.canvas.height !== bitmap.height) this.canvas.height = bitmap.height;
    this.surface.transferFromImageBitmap(bitmap);
  }

  paint({ frame, bitmap }, now) {
    this.present(bitmap);
    this.paintTimes.push(now);
    const changed = frame.last || frame.device !== this.frame?.device || this.frame.last;
    if (String(frame.size) !== String(this.frame?.size)) this.fit(frame.size);
    this.frame = frame;
    if (changed || now - this.shownAt > READOUT_MS / 1000) this.showFigures(now);
  }

  paintedFps(now) {
    const times = this.paintTimes;
    while (times.length > 2 && times[0] < now - 1) times.shift();
    // Up to now rather than to the last paint, so that a stall shows.
    return times.length < 2 || now - times.at(-1) > 5 ? 0 : (times.length - 1) / (now - times[0]);
  }

  showFigures(now) {
    this.shownAt = now;
    this.readout.show(this.frame, this.paintedFps(now), this.decodeSeconds);
    if (this.model.get("error")) this.readout.painted.textContent = "stopped";
  }

  report() {
    const now = (this.reportedAt = seconds());
    this.model.send({
      viewer: this.viewer,
      visible: this.visible,
      settled: this.settled,
      now,
      arrivals: this.arrivals.splice(0),
      width: this.canvas.clientWidth * devicePixelRatio,
      decode: this.decodeSeconds,
    });
  }

  heartbeat() {
    const now = seconds();
    if (!this.visible || this.settled || this.model.get("error")) return;
    const stalled = this.frame && !this.pieces.length && now - this.shownAt > HEARTBEAT_MS / 1000;
    if (stalled) this.showFigures(now);
    if (now - this.reportedAt > HEARTBEAT_MS / 2000) this.report();
  }

  see(inView = this.inView) {
    this.inView = inView;
    const visible = inView && !document.hidden;
    if (visible === this.visible) return;
    this.visible = visible;
    this.paintTimes = [];
    this.report();
  }

  point(event) {
    const box = this.canvas.getBoundingClientRect();
    const across = (event.clientX - box.left) / box.width;
    const down = (event.clientY - box.top) / box.height;
    if (event.type === "pointerdown") this.canvas.setPointerCapture(event.pointerId);
    if (event.type === "wheel") {
      event.preventDefault();
      const pixels = event.deltaY * [1, 32, 320][event.deltaMode];
      this.wheel += event.ctrlKey ? 4 * pixels : pixels; // a pinch comes in small steps
    }
    this.pointer = [across, down, Boolean(event.buttons & 1)];
    if (event.type === "pointerdown") this.sendPointer(); // a drag must begin where it began
    this.schedule();
  }

  sendPointer() {
    if (this.pointer) this.model.send({ pointer: this.pointer, wheel: this.wheel });
    this.pointer = null;
    this.wheel = 0;
  }
}

function render({ model, el }) {
  const screen = new Screen(model, el);
  const listening = new AbortController();
  const listen = (target, type, handler) => {
    target.addEventListener(type, handler, { signal: listening.signal, passive: false });
  };
  const receive = (frame, buffers) => screen.receive(frame, buffers ?? []);
  const showError = () => {
    screen.error.textContent = model.get("error");
    if (screen.frame) screen.showFigures(seconds());
  };
  const watcher = new IntersectionObserver((entries) => screen.see(entries.at(-1).isIntersecting));
  const heartbeat = setInterval(() => screen.heartbeat(), HEARTBEAT_MS);

  model.on("msg:custom", receive);
  model.on("change:error", showError);
  showError();
  screen.showPoster(model.get("poster"));
  watcher.observe(screen.canvas);
  listen(document, "visibilitychange", () => screen.see());
  listen(window, "pagehide", () => screen.see(false));
  listen(document, "click", ({ target }) => {
    const view = target.closest?.(".gpulab-snapshot")?.closest(".gpulab-live");
    if (view?.contains(el)) screen.takeSnapshot();
  });
  if (screen.setup.zooms) {
    screen.canvas.classList.add("gpulab-movable");
    listen(screen.canvas, "wheel", (event) => screen.point(event));
  }
  if (screen.setup.mouse || screen.setup.zooms) {
    screen.canvas.classList.add("gpulab-pointable");
    for (const type of ["pointerdown", "pointermove", "pointerup"]) {
      listen(screen.canvas, type, (event) => screen.point(event));
    }
  }

  return () => {
    listening.abort();
    watcher.disconnect();
    clearInterval(heartbeat);
    cancelAnimationFrame(screen.animation);
    model.off("msg:custom", receive);
    model.off("change:error", showError);
    screen.see(false);
  };
}

export default { render };
