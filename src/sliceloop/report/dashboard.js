// Asks the server for the view once a second, and redraws it in place.
const [view, headline, lines, picker] = ["view", "headline", "lines", "recording"].map((id) => document.getElementById(id));
const PATIENCE_MS = 15000;
let last = null;

function slot(parent, index, tag) {
  const old = parent.children[index];
  if (old?.localName === tag) return old;
  const fresh = document.createElement(tag);
  if (tag === "figure") fresh.append(document.createElement("figcaption"), document.createElement("div"));
  if (old) discard(old, fresh);
  else parent.append(fresh);
  return fresh;
}

function discard(old, ...fresh) {
  if (old.localName === "figure") Plotly.purge(old.lastChild);
  old.replaceWith(...fresh);
}

// Text that has not changed is left alone, so that it can be selected.
function say(element, [level, text]) {
  element.className = level;
  if (element.textContent !== text) element.textContent = text;
}

function chosen() {
  return new URLSearchParams(location.hash.slice(1)).get("recording") ?? "";
}

function plot(figure, block) {
  const chart = figure.lastChild;
  say(figure.firstChild, ["", block.caption]);
  chart.style.height = `${block.figure.layout.height}px`;
  // A zoom ends once the times that it shows have left the window.
  if (chart.layout?.xaxis?.range?.[1] < block.start) Plotly.purge(chart);
  Plotly.react(chart, { ...block.figure, config: { displayModeBar: false, responsive: true } });
}

function draw({ status, recordings, shown, blocks }) {
  say(headline, status.headline);
  status.lines.forEach((line, index) => say(slot(lines, index, "p"), line));
  while (lines.children.length > status.lines.length) discard(lines.lastChild);
  if (picker.length !== recordings.length) picker.replaceChildren(...recordings.map((name) => new Option(name)));
  if (document.activeElement !== picker) picker.value = shown;
  picker.hidden = recordings.length < 2;
  blocks.forEach((block, index) => {
    const part = slot(view, index, block.figure ? "figure" : "div");
    if (block.figure) plot(part, block);
    else if (part.shown !== block.html) {
      const scrolled = part.firstChild?.scrollLeft;
      part.innerHTML = part.shown = block.html; // escaped by the server
      part.firstChild.scrollLeft = scrolled;
    }
  });
  while (view.children.length > blocks.length) discard(view.lastChild);
}

function lost() {
  if (last?.over) return;
  const age = last ? ` This view is ${Math.round((Date.now() - last.time) / 1000)} s old.` : "";
  say(headline, ["bad", `Not connected to sliceloop, so the run's state is not known.${age}`]);
  document.body.className = "lost";
}

async function poll() {
  try {
    const address = `view.json?recording=${encodeURIComponent(chosen())}`;
    const answer = await (await fetch(address, { signal: AbortSignal.timeout(PATIENCE_MS) })).json();
    last = { time: Date.now(), over: answer.status.over };
    document.body.className = "";
    draw(answer);
  } catch {
    lost();
  }
  setTimeout(poll, 1000);
}

picker.onchange = () => (location.hash = new URLSearchParams({ recording: picker.value }));
// Otherwise the run, as it ends, would wait to tell this page.
addEventListener("pagehide", () => fetch("leaving", { keepalive: true }));
poll();
