// Draws what the server's HTML leaves to the browser, and keeps the page up to date by fetching it again.

import { drawChart } from "./charts.js";
import { moment } from "./format.js";
import { drawHeatMap } from "./heatmap.js";

const REFRESH_MILLISECONDS = 5000;
const PATIENCE_MILLISECONDS = 20000;

const all = (selector) => [...document.querySelectorAll(selector)];
let undo = [];

// On a phone, each row of a wide table becomes a block, in which each cell bears its column's name.
function labelCells({ rows: [heads, ...rows] }) {
  for (const cell of rows.flatMap((row) => [...row.cells])) {
    if (cell.colSpan === 1) cell.dataset.label = heads.cells[cell.cellIndex].textContent;
  }
}

function draw() {
  all("table.stacks").forEach(labelCells);
  undo.forEach((step) => step());
  undo = all("[data-chart]").map(drawChart);
  all("[data-heat]").forEach(drawHeatMap);
  for (const time of all("time")) time.textContent = moment(Date.parse(time.dateTime) / 1000);
  for (const list of all("select[data-links]")) list.onchange = () => location.assign(list.value);
}

// A refresh would take a selection, or an open list, from under the viewer's hand.
function isInUse() {
  return !getSelection().isCollapsed || document.activeElement.matches("main select");
}

async function refresh() {
  const response = await fetch(location.href, { signal: AbortSignal.timeout(PATIENCE_MILLISECONDS) });
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html").querySelector("main");
  if (!fresh) throw new Error("the reply is not a page");
  if (isInUse()) return;
  const [scrolled, top] = [all(".scroll").map((box) => box.scrollLeft), scrollY];
  const focused = all("main a").indexOf(document.activeElement);
  document.querySelector("main").replaceWith(fresh);
  draw();
  all(".scroll").forEach((box, at) => (box.scrollLeft = scrolled[at] ?? 0));
  all("main a")[focused]?.focus({ preventScroll: true });
  scrollTo(scrollX, top);
}

async function keepFresh() {
  if (!document.hidden) document.getElementById("stale").hidden = await refresh().then(() => true, () => false);
  setTimeout(keepFresh, REFRESH_MILLISECONDS);
}

draw();
addEventListener("resize", draw);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", draw);
if (document.querySelector("main[data-live]")) setTimeout(keepFresh, REFRESH_MILLISECONDS);
