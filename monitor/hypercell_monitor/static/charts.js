// Line charts, drawn by uPlot from an element's `data-chart` (see Timeline.charts).

import { moment, style, ticks, units } from "./format.js";

const HEIGHT = 140;
const AXIS_WIDTH = 54;
const RIGHT_PADDING = 24;
const BINARY_STEPS = Array.from({ length: 50 }, (_, power) => 2 ** power);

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

// Return a function that undoes the drawing.
export function drawChart(element) {
  const { unit, times, lines } = JSON.parse(element.dataset.chart);
  const format = units[unit];
  const axis = { stroke: style("--faint"), font: `11px ${style("font-family")}`, ticks: { show: false }, gap: 6 };
  const series = lines.map(([label, values], number) => {
    const colour = style(`--series-${number}`);
    const alone = values.flatMap((value, at) => (value != null && values[at - 1] == null && values[at + 1] == null ? [at] : []));
    return {
      label,
      stroke: colour,
      width: 1.6,
      fill: number === 0 && unit !== "duration" ? `${colour}22` : undefined,
      points: { show: false, filter: alone.length ? alone : null, size: 4, fill: colour },
      value: (_, value, __, at) => format(at == null ? values.at(-1) : value),
    };
  });
  const labels = ticks(times[0], times.at(-1), element.clientWidth - AXIS_WIDTH - RIGHT_PADDING);
  const options = {
    width: element.clientWidth,
    height: HEIGHT,
    padding: [12, RIGHT_PADDING, 0, 0],
    cursor: { y: false, drag: { x: false }, sync: { key: "time" } },
    legend: { markers: { width: 0, fill: (_, number) => series[number - 1]?.stroke } },
    scales: { y: scaleOf(unit) },
    series: [{ value: (_, time) => (time == null ? "" : moment(time)) }, ...series],
    axes: [
      { ...axis, size: 24, grid: { show: false }, splits: () => [...labels.keys()], values: () => [...labels.values()] },
      { ...axis, size: AXIS_WIDTH, space: 26, grid: { stroke: style("--line"), width: 1 }, values: (_, at) => at.map(format), ...ticksOf(unit) },
    ],
  };
  const chart = new uPlot(options, [times, ...lines.map(([, values]) => values)], element);
  return () => chart.destroy();
}
