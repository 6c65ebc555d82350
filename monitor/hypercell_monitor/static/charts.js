// Line charts, drawn by uPlot from an element's `data-chart` (see Timeline.charts).

import { moment, style, ticks, units } from "./format.js";

const HEIGHT = 140;
const AXIS_WIDTH = 54;
const RIGHT_PADDING = 24;
const BINARY_STEPS = Array.from({ length: 50 }, (_, power) => 2 ** power);

const drawn = new Map(); // by element: its chart, and what a change of data cannot change

// Durations are drawn on a log scale, between whole powers of ten.
function scaleOf(unit) {
  if (unit === "percent") return { range: [0, 1] };
  if (unit !== "duration") return { range: (_, __, most) => [0, Math.max(1.1 * most, unit === "size" ? 4096 : 4)] };
  const power = (round, value) => 10 ** round(Math.log10(value));
  return { distr: 3, range: (_, least, most) => (most ? [power(Math.floor, least), power(Math.ceil, 1.01 * most)] : [1e-4, 1e-1]) };
}

function ticksOf(unit) {
  if (unit === "size") return { incrs: BINARY_STEPS };
  if (unit !== "duration") return {};
  const powers = [-7, -6, -5, -4, -3, -2, -1, 0, 1, 2].map((power) => Number(`1e${power}`));
  return {
    splits: (_, __, least, most) => powers.filter((power) => power > 0.99 * least && power < 1.01 * most),
    filter: (_, splits) => splits,
  };
}

// The indexes of the values that no line would reach.
function lonePoints(chart, number) {
  const values = chart.data[number];
  const alone = values.flatMap((value, at) => (value != null && values[at - 1] == null && values[at + 1] == null ? [at] : []));
  return alone.length ? alone : null;
}

function newChart(element, unit, names, data) {
  const format = units[unit];
  const axis = { stroke: style("--faint"), font: `11px ${style("font-family")}`, ticks: { show: false }, gap: 6 };
  const series = names.map((label, number) => {
    const colour = style(`--series-${number}`);
    return {
      label,
      stroke: colour,
      width: 1.6,
      fill: number === 0 && unit !== "duration" ? `${colour}22` : undefined,
      points: { show: false, filter: lonePoints, size: 4, fill: colour },
      value: (chart, value, line, at) => format(at == null ? chart.data?.[line]?.at(-1) : value),
    };
  });
  const labels = ({ data: [times] }) => ticks(times[0], times.at(-1), element.clientWidth - AXIS_WIDTH - RIGHT_PADDING);
  const options = {
    width: element.clientWidth,
    height: HEIGHT,
    padding: [12, RIGHT_PADDING, 0, 0],
    cursor: { y: false, drag: { x: false }, sync: { key: "time" } },
    legend: { markers: { width: 0, fill: (_, number) => series[number - 1]?.stroke } },
    scales: { y: scaleOf(unit) },
    series: [{ value: (_, time) => (time == null ? "" : moment(time)) }, ...series],
    axes: [
      { ...axis, size: 24, grid: { show: false }, splits: (chart) => [...labels(chart).keys()], values: (chart) => [...labels(chart).values()] },
      { ...axis, size: AXIS_WIDTH, space: 26, grid: { stroke: style("--line"), width: 1 }, values: (_, at) => at.map(format), ...ticksOf(unit) },
    ],
  };
  return new uPlot(options, data, element);
}

// A chart that is already there only gets its new data, and so keeps its cursor and its hidden lines.
export function drawCharts(elements) {
  for (const [element, { chart }] of drawn) {
    if (!element.isConnected) chart.destroy(), drawn.delete(element);
  }
  for (const element of elements) {
    const { unit, times, lines } = JSON.parse(element.dataset.chart);
    const [names, data] = [lines.map(([name]) => name), [times, ...lines.map(([, values]) => values)]];
    const [known, look] = [drawn.get(element), [unit, names, style("--series-0")].join()];
    if (known?.look === look) {
      if (known.chart.width !== element.clientWidth) known.chart.setSize({ width: element.clientWidth, height: HEIGHT });
      known.chart.setData(data);
    } else {
      known?.chart.destroy();
      drawn.set(element, { chart: newChart(element, unit, names, data), look });
    }
  }
}
