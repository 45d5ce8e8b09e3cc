// The body of the code panes' handler for the pointer's moves and clicks.
const row = event.target.closest("[data-line]");
const line = `[data-line="${row?.dataset.line}"]`;
for (const each of this.querySelectorAll(".gpulab-lit")) each.classList.remove("gpulab-lit");
for (const each of this.querySelectorAll(line)) each.classList.add("gpulab-lit");
if (row && event.type === "click") {
  for (const pane of this.querySelectorAll("section > div")) {
    const first = pane.querySelector(line);
    if (first && !pane.contains(row)) pane.scrollTop = first.offsetTop - 30;
  }
}
