// Draws what the server's HTML leaves to the browser, and keeps the page up to date by fetching it again.

import { drawCharts } from "./charts.js";
import { moment } from "./format.js";
import { drawHeatMap } from "./heatmap.js";
import { patch } from "./patch.js";

const REFRESH_MILLISECONDS = 5000;
const PATIENCE_MILLISECONDS = 20000;
const TYPING_MILLISECONDS = 200;

const all = (selector) => [...document.querySelectorAll(selector)];
let searching;

// On a phone, each row of a wide table becomes a block, in which each cell bears its column's name.
function labelCells({ rows: [heads, ...rows] }) {
  for (const cell of rows.flatMap((row) => [...row.cells])) {
    if (cell.colSpan === 1) cell.dataset.label = heads.cells[cell.cellIndex].textContent;
  }
}

function prepare(root) {
  root.querySelectorAll("table.stacks").forEach(labelCells);
  for (const time of root.querySelectorAll("time")) time.textContent = moment(Date.parse(time.dateTime) / 1000);
}

function draw() {
  drawCharts(all("[data-chart]"));
  all("[data-heat]").forEach(drawHeatMap);
}

// An open list waits, and so does a part of the page that has selected text. The cluster's health never does.
function isHeld(element) {
  if (element.matches("select")) return element === document.activeElement;
  if (!element.matches("main > :not(#alerts, h1, footer)")) return false;
  const selection = getSelection();
  const isSelected = !selection.isCollapsed && !document.activeElement.matches("input") && selection.containsNode(element, true);
  return element.toggleAttribute("data-paused", isSelected);
}

async function refresh() {
  const address = location.href;
  const response = await fetch(location.origin + location.pathname + location.search, { signal: AbortSignal.timeout(PATIENCE_MILLISECONDS) });
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
  if (!fresh.querySelector("main")) throw new Error("the reply is not a page");
  if (address !== location.href) return;
  prepare(fresh);
  document.title = fresh.title;
  patch(document.querySelector("main"), fresh.querySelector("main"), isHeld);
  draw();
}

async function update() {
  document.getElementById("stale").hidden = await refresh().then(() => true, () => false);
}

async function keepFresh() {
  if (!document.hidden) await update();
  setTimeout(keepFresh, REFRESH_MILLISECONDS);
}

function search({ target }) {
  if (target.name !== "q") return;
  clearTimeout(searching);
  searching = setTimeout(() => {
    const query = new URLSearchParams(location.search);
    if (target.value) query.set("q", target.value);
    else query.delete("q");
    history.replaceState(null, "", `${location.pathname}?${query}`.replace(/\?$/, ""));
    update();
  }, TYPING_MILLISECONDS);
}

prepare(document);
draw();
addEventListener("resize", draw);
addEventListener("input", search);
addEventListener("change", ({ target }) => target.matches("select[data-links]") && location.assign(target.value));
document.addEventListener("visibilitychange", () => document.hidden || update());
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", draw);
setTimeout(keepFresh, REFRESH_MILLISECONDS);
