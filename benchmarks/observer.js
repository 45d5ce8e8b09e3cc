// Judges every viewer alike: on each animation frame, reads the stamp from whatever it shows.

const strip = new OffscreenCanvas(30, 1).getContext("2d", { willReadFrequently: true });
strip.imageSmoothingEnabled = false;

window.readStamp = () => {
  for (const picture of panel.node.querySelectorAll(".jp-OutputArea :is(img, canvas)")) {
    const side = picture.naturalWidth ?? picture.width;
    if (picture.clientWidth < 900 || !side) continue;
    strip.drawImage(picture, 0, Math.floor(side / 60), side, 1, 0, 0, 30, 1);
    const pixels = strip.getImageData(0, 0, 30, 1).data;
    let bits = 0;
    for (let cell = 0; cell < 26; cell++) bits |= (pixels[4 * cell + 1] > 127) << cell;
    const [tick, level] = [bits & 4095, (bits >> 12) & 255];
    if (bits >> 20 === (tick + level + 5) % 61) return { tick, level };
  }
};

window.observe = async (seconds) => {
  const slider = panel.node.querySelector(".noUi-target").noUiSlider;
  const began = performance.now();
  const [moves, latencies] = [[], []];
  let [level, painted, previous] = [Math.round(slider.get()), 0, null];
  let mover;
  const move = () => {
    if (performance.now() - began > 1000 * (seconds - 1)) return;
    moves.push({ level: ++level, at: performance.now() });
    slider.set(level);
    mover = setTimeout(move, 150 + 100 * Math.random());
  };
  move();
  while (performance.now() - began < 1000 * seconds) {
    // After the viewers' own callbacks, whatever their order: this is what the screen will show.
    await new Promise((resume) => requestAnimationFrame(() => setTimeout(resume)));
    const stamp = readStamp();
    if (!stamp) continue;
    painted += previous !== null && stamp.tick !== previous;
    previous = stamp.tick;
    while (moves[0]?.level <= stamp.level) latencies.push(performance.now() - moves.shift().at);
  }
  clearTimeout(mover);
  latencies.push(...moves.map((unanswered) => performance.now() - unanswered.at));
  const caption = panel.node.querySelector(".gpulab-caption")?.textContent;
  return { fps: (1000 * painted) / (performance.now() - began), latencies, caption };
};
