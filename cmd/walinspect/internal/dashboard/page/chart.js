import { card, dim, el, svg } from "./dom.js";
import { clock, compact, date, size } from "./format.js";

export const maxSeries = 6;
const box = { width: 580, height: 170, left: 54, right: 8, top: 8, bottom: 22 };

// step returns a round distance between grid lines, of which four reach the top.
function step(top, binary) {
  const least = Math.max(top / 4, 1);
  if (binary) return 2 ** Math.ceil(Math.log2(least));
  const power = 10 ** Math.floor(Math.log10(least));
  return power * [1, 2, 5, 10].find((m) => m * power >= least);
}

// A series is {name, values}, with a value or undefined for each time.
function plot(title, times, series, { format = compact, incidents = [] } = {}) {
  const legend = series.map((s, i) => el("span", { class: `key s${i}` }, s.name));
  if (times.length < 2) return card(title, legend, dim("There are too few samples for a chart."));
  const highest = Math.max(1, ...series.flatMap((s) => s.values.filter(Number.isFinite)));
  const rise = step(highest, format === size), lines = Math.ceil(highest / rise);
  const start = times[0], span = Math.max(times.at(-1) - start, 1), floor = box.height - box.bottom;
  const x = (t) => box.left + ((t - start) / span) * (box.width - box.left - box.right);
  const y = (v) => floor - (v / (rise * lines)) * (floor - box.top);
  const when = span < 864e5 ? clock : (t) => date(t).slice(5, 16);

  const grid = Array.from({ length: lines + 1 }, (_, i) => [
    svg("line", { class: "grid", x1: box.left, x2: box.width - box.right, y1: y(i * rise), y2: y(i * rise) }),
    svg("text", { x: box.left - 8, y: y(i * rise) + 4, "text-anchor": "end" }, format(i * rise)),
  ]);
  const labels = ["start", "middle", "end"].map((anchor, i) =>
    svg("text", { x: x(start + (span * i) / 2), y: box.height - 4, "text-anchor": anchor }, when(start + (span * i) / 2)));
  const curves = series.map((s, i) => {
    const points = times.flatMap((t, j) => (Number.isFinite(s.values[j]) ? [[x(t), y(s.values[j])]] : []));
    return points.length > 0 && svg("g", { class: `s${i}` },
      svg("polygon", { class: "area", points: [[points[0][0], floor], ...points, [points.at(-1)[0], floor]].join(" ") }),
      svg("polyline", { class: "curve", points: points.join(" ") }));
  });
  const marks = incidents.map((t) => svg("line", { class: "incident", x1: x(t), x2: x(t), y1: box.top, y2: floor }));
  const probes = times.slice(1).map((t, j) =>
    svg("rect", { class: "probe", x: x(times[j]), width: Math.max(x(t) - x(times[j]), 0), y: box.top, height: floor - box.top },
      svg("title", {}, [date(t), ...series.map((s) => `${s.name}: ${format(s.values[j + 1] ?? 0)}`)].join("\n"))));
  return card(title, legend,
    svg("svg", { class: "chart", viewBox: `0 0 ${box.width} ${box.height}`, role: "img", "aria-label": title }, grid, labels, curves, marks, probes));
}

const timesOf = (samples) => samples.map((s) => Date.parse(s.time));

// laggards returns the consumers that have lagged most, by name so that colours hold still.
export function laggards(samples) {
  const peaks = new Map();
  for (const [name, lag] of samples.flatMap((s) => Object.entries(s.lag))) peaks.set(name, Math.max(lag, peaks.get(name) ?? 0));
  return [...peaks.keys()].sort((a, b) => peaks.get(b) - peaks.get(a)).slice(0, maxSeries).sort();
}

export function lagChart(samples, incidents) {
  const series = laggards(samples).map((name) => ({ name, values: samples.map((s) => s.lag[name]) }));
  if (series.length === 0) series.push({ name: "kept, with no consumer", values: samples.map((s) => s.depth) });
  return plot("Lag, in events", timesOf(samples), series, { incidents });
}

// rates returns how fast a counter rose up to each sample. An incident or a Close adds
// a sample at any moment, so a rate reaches back over at least half the usual interval.
export function rates(samples, counter) {
  const times = timesOf(samples), least = (times.at(-1) - times[0]) / times.length / 2;
  return samples.map((_, i) => {
    const to = Math.min(Math.max(i, 1), samples.length - 1);
    const from = Math.max(times.findLastIndex((t, j) => j < to && times[to] - t >= least), 0);
    return (Math.max(samples[to][counter] - samples[from][counter], 0) * 1000) / Math.max(times[to] - times[from], 1);
  });
}

export const throughputChart = (samples, incidents) =>
  plot("Events a second", timesOf(samples),
    [{ name: "put", values: rates(samples, "next") }, { name: "acknowledged by all", values: rates(samples, "done") }], { incidents });

export const diskChart = (samples) =>
  plot("Disk used", timesOf(samples), [{ name: "all files", values: samples.map((s) => s.bytes) }], { format: size });

export const checkpointChart = (saves) =>
  plot("Checkpoint time", timesOf(saves), [{ name: "milliseconds", values: saves.map((s) => s.duration_ns / 1e6) }],
    { incidents: timesOf(saves.filter((s) => s.error)) });
