const plain = new Intl.NumberFormat("en");
const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const twoDigits = (n) => String(n).padStart(2, "0");

export const count = (n) => plain.format(n);
export const compact = (n) => short.format(n);
export const things = (n, thing) => `${count(n)} ${thing}${n === 1 ? "" : "s"}`;
export const offsets = (from, to) =>
  to <= from ? "no events" : to - from === 1 ? `offset ${count(from)}` : `offsets ${count(from)} to ${count(to - 1)}`;

export function size(bytes) {
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), 4);
  return `${+(bytes / 1024 ** power).toFixed(1)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

export function duration(ms) {
  const units = [["d", 864e5], ["h", 36e5], ["min", 6e4], ["s", 1e3], ["ms", 1]];
  const [name, length] = units.find(([, length]) => ms >= length) ?? units.at(-1);
  return `${+(ms / length).toFixed(ms < 10 * length ? 1 : 0)} ${name}`;
}

// Times are in the browser's zone.
export function clock(time) {
  const t = new Date(time);
  return [t.getHours(), t.getMinutes(), t.getSeconds()].map(twoDigits).join(":");
}

export function date(time) {
  const t = new Date(time);
  return `${t.getFullYear()}-${twoDigits(t.getMonth() + 1)}-${twoDigits(t.getDate())} ${clock(t)}`;
}
