// Numbers as hypercell/model/units.py writes them, times in the viewer's zone, and the theme's colours.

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

const TICK_SECONDS = [15, 30, 60, 120, 300, 600, 1800, 3600, 3 * 3600, 6 * 3600, 12 * 3600, 86400, 2 * 86400];

// Return a Map from round times to their labels, for an axis of `width` pixels.
export function ticks(start, end, width) {
  const fits = (seconds) => (seconds / (end - start)) * width >= (seconds < 60 ? 72 : 52);
  const spacing = TICK_SECONDS.find(fits) ?? TICK_SECONDS.at(-1);
  const form = spacing < 60 ? SECOND : spacing < 86400 ? MINUTE : DAY;
  const [zone, found] = [60 * new Date().getTimezoneOffset(), new Map()];
  for (let time = Math.ceil((start - zone) / spacing) * spacing + zone; time <= end; time += spacing) {
    const isMidnight = spacing >= 3600 && (time - zone) % 86400 === 0;
    found.set(time, new Date(time * 1000).toLocaleString([], isMidnight ? DAY : form));
  }
  return found;
}

export function style(name) {
  return getComputedStyle(document.body).getPropertyValue(name).trim();
}
