// The heat map, drawn from an element's `data-heat` (see HeatMap.data).

import { moment, style, ticks, units } from "./format.js";

const AXIS_HEIGHT = 22;
const MARK_WIDTH = 8;
const LABEL_SPACING = 19;

const pointers = new WeakMap(); // by element: where its tip points

// Return a function from a share of the scale to its colour.
function palette() {
  const stops = style("--heat").split(",").map((hex) => hex.match(/\w\w/g).map((pair) => parseInt(pair, 16)));
  return (share) => {
    const place = Math.min(share, 0.9999) * (stops.length - 1);
    const low = Math.floor(place);
    return `rgb(${stops[low].map((part, at) => Math.round(part + (stops[low + 1][at] - part) * (place - low)))})`;
  };
}

// Cut labels to `room` letters. If that would leave them all alike, drop the start that they share.
function shorten(labels, room) {
  const keys = labels.map((label) => [...label]);
  const [first, last] = [keys[1] ?? [], keys.at(-1)];
  const shared = first.findIndex((letter, at) => letter !== last[at]);
  const skipped = shared > room / 2 && keys.some((key) => key.length > room) ? shared - 2 : 0;
  return keys.map((key) => {
    const rest = skipped ? ["…", ...key.slice(skipped)] : key;
    return !key.length ? "start" : rest.length > room ? `${rest.slice(0, room - 1).join("")}…` : rest.join("");
  });
}

function drawKeys(pen, starts, width, height) {
  pen.font = `11px ${style("--mono")}`;
  const labels = shorten(starts, Math.floor(Math.min(0.3 * width, 190) / pen.measureText("0").width));
  const every = Math.ceil(LABEL_SPACING / (height / starts.length));
  const margin = Math.ceil(Math.max(...labels.map((label) => pen.measureText(label).width))) + 10;
  Object.assign(pen, { textAlign: "right", textBaseline: "top", fillStyle: style("--faint") });
  for (let band = 0; band < starts.length; band += every) {
    const y = Math.round((band * height) / starts.length);
    pen.fillText(labels[band], margin - 8, y);
    pen.fillRect(margin - 4, y, 4, 1);
  }
  return margin;
}

function drawTimes(pen, { times, step }, area) {
  const [start, span] = [times[0], times.length * step];
  Object.assign(pen, { font: `11px ${style("font-family")}`, textAlign: "center", fillStyle: style("--faint") });
  for (const [time, label] of ticks(start, start + span, area.width)) {
    const x = Math.round(area.left + ((time - start) / span) * area.width);
    pen.fillRect(x, area.height, 1, 4);
    if (x < area.left + area.width - 16) pen.fillText(label, x, area.height + 8);
  }
}

// A square root spreads out the low end, so that a mild load is still seen beside a hot one.
function drawCells(pen, { columns, starts, top, splits }, area) {
  const colour = palette();
  const x = (column) => Math.round(area.left + (column * area.width) / columns.length);
  const y = (band) => Math.round((band * area.height) / starts.length);
  columns.forEach((rates, column) =>
    rates?.forEach((rate, band) => {
      pen.fillStyle = colour(Math.sqrt(rate / top));
      pen.fillRect(x(column), y(band), x(column + 1) - x(column), y(band + 1) - y(band));
    }),
  );
  pen.strokeStyle = style("--line");
  pen.strokeRect(area.left + 0.5, 0.5, area.width - 1, area.height - 1);
  pen.fillStyle = style("--text");
  for (const band of splits) pen.fillRect(area.left + area.width + 2, y(band) - 1, MARK_WIDTH - 2, 2);
}

function explain(element, { times, starts, columns, unit }, area) {
  const point = pointers.get(element);
  const tip = element.querySelector(".tip");
  const column = Math.floor(((point.x - area.left) / area.width) * columns.length);
  const band = Math.floor((point.y / area.height) * starts.length);
  const rate = columns[column]?.[band];
  tip.hidden = rate === undefined;
  if (tip.hidden) return;
  const rows = `from ${band ? starts[band] : "the start"}\n${band + 1 < starts.length ? `before ${starts[band + 1]}` : "to the end"}`;
  tip.textContent = `${units.amount(rate)} ${unit} at ${moment(times[column])}\n${rows}`;
  tip.style.left = `${Math.max(0, Math.min(point.x + 12, element.clientWidth - tip.offsetWidth))}px`;
  tip.style.top = `${point.y + 16}px`;
}

export function drawHeatMap(element) {
  const data = JSON.parse(element.dataset.heat);
  const canvas = element.querySelector("canvas");
  const [width, height] = [canvas.clientWidth, canvas.clientHeight - AXIS_HEIGHT];
  canvas.width = Math.round(canvas.clientWidth * devicePixelRatio);
  canvas.height = Math.round(canvas.clientHeight * devicePixelRatio);
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  const left = drawKeys(pen, data.starts, width, height);
  const area = { left, width: width - left - MARK_WIDTH, height };
  drawCells(pen, data, area);
  drawTimes(pen, data, area);
  canvas.onpointermove = canvas.onpointerdown = (event) => {
    pointers.set(element, { x: event.offsetX, y: event.offsetY });
    explain(element, data, area);
  };
  canvas.onmouseleave = () => {
    pointers.delete(element);
    element.querySelector(".tip").hidden = true;
  };
  if (pointers.has(element)) explain(element, data, area);
}
