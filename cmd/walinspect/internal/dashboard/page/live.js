import { lagChart, laggards, rates, throughputChart } from "./chart.js";
import { banner, button, card, dim, el, get, pill, table, tile } from "./dom.js";
import { eventBrowser } from "./events.js";
import { compact, count, duration, offsets, size, things } from "./format.js";
import { stripCard } from "./strip.js";

const maxRows = 200;

function tiles({ stats, samples }) {
  const cap = stats.limits.max_bytes > 0 ? `of ${size(stats.limits.max_bytes)}, ` : "";
  const age = Math.max(0, ...stats.consumers.map((c) => c.oldest_age_ns)) / 1e6;
  const harm = stats.lost + stats.dropped;
  return el("div", { class: "tiles" },
    tile("Depth", count(stats.depth), age > 0 ? `the oldest has waited ${duration(age)}` : "events waiting"),
    tile("Put a second", samples.length > 1 ? compact(rates(samples, "next").at(-1)) : "–", `next offset ${count(stats.next)}`),
    tile("Disk", size(stats.bytes), `${cap}in ${things(stats.segments, "segment")}`),
    tile("Oldest segment held by", stats.holder_name ?? stats.holder, `keeping ${offsets(stats.oldest, stats.next)}`),
    tile("Lost or dropped", count(harm), `${count(stats.lost)} to damage, ${count(stats.dropped)} dropped`, harm > 0));
}

function consumersCard(consumers, browse) {
  const worst = consumers.toSorted((a, b) => b.lag - a.lag).slice(0, maxRows);
  return card("Consumers", worst.length < consumers.length && dim(`the ${maxRows} that lag most, of ${count(consumers.length)}`), table([
    ["Name", (c) => [c.name, " ", c.pending && pill(`starts at ${count(c.startpoint)}`), c.finished && pill("finished")]],
    ["Offset", (c) => count(c.offset), "number"],
    ["Lag", (c) => count(c.lag), "number"],
    ["Oldest", (c) => (c.oldest_age_ns > 0 ? duration(c.oldest_age_ns / 1e6) : "–"), "number"],
    ["", (c) => button("Next event", c.lag > 0, () => browse(c.offset)), "number"],
  ], consumers.filter((c) => worst.includes(c)), "There is no consumer, so every event is kept."));
}

const viewsCard = (views) => card("Views", null, table([
  ["Name", (v) => [v.name, " ", v.damaged && el("span", { class: "bad" }, "damaged")]],
  ["Kind", (v) => v.kind],
  ["Version", (v) => count(v.version), "number"],
], views.slice(0, maxRows), ""));

function overview(look, browse) {
  const { stats, samples } = look;
  const drawn = laggards(samples).flatMap((name, colour) => stats.consumers.filter((c) => c.name === name).map((c) => ({ ...c, colour })));
  return [
    el("div", { class: "row" }, el("h1", { title: look.dir }, look.dir.split(/[\\/]/).at(-1)), dim(`channel ${stats.id}`), stats.sealed && pill("sealed")),
    look.error && banner(`These figures are old, since the channel cannot be read: ${look.error}`),
    (look.recovery.damage ?? []).length > 0 && banner("The log is damaged after its last checkpoint. Run walinspect verify."),
    tiles(look),
    stripCard(look.strip, drawn, browse),
    el("div", { class: "pair" }, lagChart(samples), throughputChart(samples)),
    el("div", { class: "pair" }, consumersCard(stats.consumers, browse), stats.views.length > 0 && viewsCard(stats.views)),
  ].filter(Boolean);
}

export async function showLive(view, signal, trouble) {
  const top = el("div", { class: "stack" }), events = eventBrowser(signal);
  const browse = (offset) => events.from(offset).then(() => events.node.scrollIntoView({ block: "nearest" }));
  view.replaceChildren(top, events.node);
  // Drawing afresh under a pressed button, or a selection, would undo it.
  const inUse = () => top.matches(":active") || top.querySelector(":focus-visible") || (!getSelection().isCollapsed && getSelection().containsNode(top, true));
  for (let pause = 2000; !signal.aborted; await new Promise((wake) => setTimeout(wake, pause))) {
    try {
      const look = await get("channel", signal);
      if (!inUse()) top.replaceChildren(...overview(look, browse));
      pause = Math.max(look.every_ns / 1e6, 500);
      trouble(null);
    } catch (err) {
      trouble(err);
    }
  }
}
