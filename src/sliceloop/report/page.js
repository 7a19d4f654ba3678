// Draws each chart once its section is open, so that a page of many loads at once.
function draw() {
  for (const data of document.querySelectorAll("figure > script")) {
    if (data.closest("details:not([open])")) continue;
    const config = { displayModeBar: false, responsive: true };
    Plotly.newPlot(data.previousElementSibling, { ...JSON.parse(data.textContent), config });
    data.remove();
  }
}

function reveal() {
  const target = document.getElementById(location.hash.slice(1));
  if (target?.localName === "details") target.open = true;
  draw();
}

addEventListener("DOMContentLoaded", reveal);
addEventListener("hashchange", reveal);
addEventListener("toggle", draw, true);
