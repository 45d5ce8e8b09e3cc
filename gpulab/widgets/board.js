// The hash panel's picture of a batch, its comparison of two numbers, and its figures.

const COLUMNS = 256;
const LIT = [255, 214, 64];
const HALO_BELOW = 100; // passing hashes. So few are drawn larger, to be seen

function drawBatch(canvas, shades, lit, passing) {
  const count = shades.byteLength;
  const cells = new ImageData(COLUMNS, count / COLUMNS);
  const lights = [];
  for (let i = 0; i < count; i++) {
    const glow = Math.min(shades.getUint8(i), 12);
    const passes = (lit.getUint8(i >> 3) << (i & 7)) & 128;
    cells.data.set([...(passes ? LIT : [14 + 4 * glow, 20 + 9 * glow, 38 + 15 * glow]), 255], 4 * i);
    if (passes) lights.push(i);
  }
  [canvas.width, canvas.height] = [cells.width, cells.height];
  const pen = canvas.getContext("2d");
  pen.putImageData(cells, 0, 0);
  pen.fillStyle = `rgba(${LIT}, 0.4)`;
  const reach = passing < 10 ? 2 : 1;
  for (const i of passing < HALO_BELOW ? lights : []) {
    pen.fillRect((i % COLUMNS) - reach, Math.floor(i / COLUMNS) - reach, 2 * reach + 1, 2 * reach + 1);
  }
}

function writeDigits(line, digits, deciding, verdict) {
  line.replaceChildren();
  add(line, "span", "gpulab-tied").textContent = digits.slice(0, deciding);
  add(line, "mark", verdict).textContent = digits.slice(deciding, deciding + 1);
  add(line, "span").textContent = digits.slice(deciding + 1);
}

function attempts(count, digits) {
  const shown = amount(count, digits);
  return `${shown} attempt${shown === "1" ? "" : "s"}`;
}

function status({ state, nonce, rolled, isMined, isOwnNonce }) {
  const which = `nonce ${nonce?.toLocaleString("en")}${rolled ? `, with the time moved on by ${rolled}` : ""}`;
  return {
    ready: isMined ? "Press Start. Its miner already picked a header that has a passing nonce." : "Press Start to search from nonce 0.",
    searching: nonce === null ? "Searching…" : `Searching. The best so far is ${which}.`,
    stopped: `Nothing has passed yet. The best is ${which}.`,
    found: `Found: ${which}.${isOwnNonce ? " That is the block's own." : ""}`,
    exhausted: "None of the 2³² nonces passes. A miner would now change the header.",
  }[state];
}

function render({ model, el }) {
  el.classList.add("gpulab-board");
  const canvas = add(el, "canvas", "gpulab-batch");
  const caption = add(el, "div", "gpulab-batch-caption");
  const numbers = add(el, "div", "gpulab-numbers");
  const [[, target], [hashLabel, hash]] = ["target", "best hash"].map((name) => {
    const label = add(numbers, "span");
    label.textContent = name;
    return [label, add(numbers, "code")];
  });
  const verdictLine = add(el, "div", "gpulab-status");
  const figures = add(el, "div", "gpulab-figures");
  const error = add(el, "div", "gpulab-board-error");

  const showBatch = () => {
    const [shades, lit, { first, passing, due }] = ["shades", "lit", "batch"].map((n) => model.get(n));
    if (!shades?.byteLength || !lit?.byteLength) return;
    drawBatch(canvas, shades, lit, passing);
    const [count, from] = [shades.byteLength, first].map((n) => n.toLocaleString("en"));
    caption.textContent = `${amount(passing, 9)} of ${count} hashes from nonce ${from} pass; expect ${amount(due)}. Paler blue: more leading zeros.`;
  };

  const showFacts = () => {
    const [goal, facts] = [model.get("target"), model.get("facts")];
    error.textContent = model.get("bad_input") || model.get("error");
    el.classList.toggle("gpulab-outdated", Boolean(model.get("bad_input")));
    if (!facts.state) return;
    // Hex strings of one length compare as their numbers do: the first difference decides.
    const differing = [...goal].findIndex((digit, at) => digit !== (facts.hash?.[at] ?? "0"));
    const deciding = differing < 0 ? 63 : differing;
    const verdict = !facts.hash ? "" : facts.hash <= goal ? "gpulab-passes" : "gpulab-fails";
    writeDigits(target, goal, deciding, verdict);
    writeDigits(hash, facts.hash ?? "", deciding, verdict);
    hashLabel.textContent = facts.state === "found" ? "its hash" : "best hash";
    verdictLine.textContent = status(facts);
    verdictLine.dataset.state = facts.state;
    const rate = facts.rate >= 1e9 ? `${amount(facts.rate / 1e9, 3)} GH/s` : `${amount(facts.rate / 1e6, 3)} MH/s`;
    const due = facts.expected / facts.rate;
    figures.replaceChildren();
    for (const [name, text] of [
      ["expected", `${attempts(facts.expected, 3)}, ${duration(due)}${due < 5e-3 ? " plus launching" : ""}`],
      ["taken", `${attempts(facts.tried, 9)}, ${duration(facts.seconds)}`],
      ["rate", `${rate} on ${facts.device}`],
    ]) {
      add(figures, "span").textContent = name;
      add(figures, "span", `gpulab-${name}`).textContent = text;
    }
  };

  const handlers = { "change:batch change:lit change:shades": showBatch, "change:target change:facts change:error change:bad_input": showFacts };
  for (const [events, handler] of Object.entries(handlers)) {
    for (const event of events.split(" ")) model.on(event, handler);
    handler();
  }
  return () => model.send({ gone: true });
}

export default { render };
