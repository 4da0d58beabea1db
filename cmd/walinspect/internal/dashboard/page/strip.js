import { card, el } from "./dom.js";
import { clock, offsets, size, things } from "./format.js";

const percent = (place) => `${(100 * Math.min(Math.max(place, 0), 1)).toFixed(3)}%`;

// mark draws a label in a lane of its own, on a line that crosses the strip.
function mark(kind, at, lanes, label) {
  const flipped = at > 0.5;
  const style = { [flipped ? "right" : "left"]: percent(flipped ? 1 - at : at), "--lanes": lanes };
  return el("div", { class: "lane" }, el("div", { class: `mark ${kind} ${flipped ? "flipped" : ""}`, style }, el("span", {}, label)));
}

// stripCard draws the log. Each consumer has a colour, and a click on a
// cell calls browse with its first offset.
export function stripCard(strip, consumers, browse) {
  const places = Object.values(strip.consumers);
  const acked = places.length > 0 ? Math.min(...places) : 0;
  const cells = strip.cells.map((c) => {
    const within = (place) => percent((place - c.from) / (c.to - c.from));
    const title = `${c.file}${c.segments > 1 ? ` and ${c.segments - 1} more` : ""}\n${size(c.bytes)}, ${offsets(c.first, c.next)}`;
    const style = { left: percent(c.from), width: `calc(${percent(c.to - c.from)} - 2px)`, "--to-acked": within(acked), "--to-written": within(strip.end) };
    return el("button", { class: "cell", type: "button", title, style, onclick: () => browse(c.first) });
  });
  const holes = strip.gaps.map(([from, to]) => el("div", { class: "hole", style: { left: percent(from), width: percent(to - from) } }));
  const regions = strip.checkpoints.map((r, i) => r.error
    ? el("div", { class: "lane bad" }, `${r.name}: ${r.error}`)
    : mark(r.used ? "above" : "above older", r.at, strip.checkpoints.length - i, `${r.name} · ${clock(r.time)}${r.used ? " · a start replays from here" : ""}`));
  const readers = consumers.map((c, i) =>
    mark(`below s${c.colour}`, strip.consumers[c.name], i + 1, `${c.name} · ${c.lag > 0 ? `${things(c.lag, "event")} behind` : "up to date"}`));
  const keys = [["acked", "acknowledged by all"], ["written", "waiting"], ["free", "prepared"], holes.length > 0 && ["lost", "lost"]];
  return card("Log", keys.filter(Boolean).map(([kind, text]) => el("span", { class: `key ${kind}` }, text)),
    el("div", { class: "strip" }, regions, el("div", { class: "cells" }, cells, holes), readers));
}
