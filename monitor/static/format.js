// Numbers as hypercell/figures/units.py writes them, times in the viewer's zone, and the theme's colours.

function scaled(step, names) {
  return (number) => {
    if (number == null) return "-";
    let power = 0;
    for (; number >= 999.5 && power < names.length - 1; power++) number /= step;
    return Number(number.toFixed(number < 10 ? 2 : number < 100 ? 1 : 0)) + names[power];
  };
}

const microseconds = scaled(1000, [" µs", " ms", " s"]);

export const units = {
  amount: scaled(1000, ["", " k", " M", " G", " T"]),
  size: scaled(1024, [" B", " KiB", " MiB", " GiB", " TiB", " PiB"]),
  duration: (seconds) => microseconds(seconds == null ? null : seconds * 1e6),
  percent: (share) => (share == null ? "-" : `${Number((100 * share).toFixed(1))}%`),
};

const DAY = { month: "short", day: "numeric" };
const MINUTE = { hour: "2-digit", minute: "2-digit", hourCycle: "h23" };
const SECOND = { ...MINUTE, second: "2-digit" };

export function moment(seconds) {
  const date = new Date(seconds * 1000);
  return date.toLocaleString([], date.toDateString() === new Date().toDateString() ? SECOND : { ...DAY, ...SECOND });
}

// The label of an axis whose ticks lie `spacing` seconds apart.
export function tick(seconds, spacing) {
  return new Date(seconds * 1000).toLocaleString([], spacing < 60 ? SECOND : spacing < 86400 ? MINUTE : DAY);
}

export function style(name) {
  return getComputedStyle(document.body).getPropertyValue(name).trim();
}
