import { checkpointChart, diskChart, lagChart, throughputChart } from "./chart.js";
import { banner, button, card, dim, el, facts, get, pill, table, tile } from "./dom.js";
import { count, date, duration, offsets, size, things } from "./format.js";

const lasted = (run) => duration(Date.parse(run.ended) - Date.parse(run.started));
const alarm = (n) => (n > 0 ? el("span", { class: "bad" }, count(n)) : dim("0"));
const listLink = (query) => `#/runs?${new URLSearchParams(Object.entries(query).filter(([, value]) => value))}`;

export async function showRuns(view, signal, query) {
  const [page, problems] = await Promise.all([get(`history/runs?${query}`, signal), get("history/problems", signal)]);
  const filter = { agent: query.get("agent"), outcome: query.get("outcome") };
  const go = (change) => () => location.assign(listLink({ ...filter, ...change }));
  const outcomes = el("select", { "aria-label": "Outcome", onchange: (event) => go({ outcome: event.target.value })() },
    ["", "crashed", "failed", "stopped", "closed"].map((o) => el("option", { value: o, selected: o === filter.outcome }, o || "any outcome")));
  view.replaceChildren(
    ...problems.slice(0, 5).map((p) => banner(`${p.path}: ${p.error}`)),
    ...(problems.length > 5 ? [banner(`There are ${count(problems.length - 5)} more at api/history/problems.`)] : []),
    card("Runs", [
      dim(things(page.total, "run")),
      filter.agent && button(`${filter.agent} ✕`, true, go({ agent: "" })),
      outcomes,
      button("Newest", query.has("after"), go({})),
      button("Older", page.next, go({ after: page.next })),
    ], table([
      ["Started", (r) => el("a", { href: `#/runs/${encodeURIComponent(r.id)}` }, date(r.started))],
      ["Outcome", (r) => pill(r.outcome)],
      ["Agent", (r) => [el("a", { href: listLink({ ...filter, agent: r.agent }) }, el("bdi", {}, r.agent)), " ", dim(r.dir)], "wide"],
      ["Lasted", lasted, "number"],
      ["Put", (r) => count(r.put), "number"],
      ["Peak depth", (r) => count(r.peak_depth), "number"],
      ["Lost", (r) => alarm(r.lost), "number"],
      ["Dropped", (r) => alarm(r.dropped), "number"],
      ["Errors", (r) => alarm(r.errors), "number"],
    ], page.runs, "There is no such run yet. A run is archived when it ends or, if it crashed, at the next start.")));
}

function recoveryCard(r) {
  const lines = (list, text) => list.map((item) => el("div", { class: "bad" }, text(item)));
  return card("Recovery at its start", null, facts([
    ["Began from", r.new ? "nothing: the channel was new" : r.region || "the segments alone"],
    r.passed_over && ["Passed over", lines(r.passed_over, (p) => `${p.name}: ${p.reason}`)],
    ["Replayed", things(r.replayed, "frame")],
    ["Took", duration(r.duration_ns / 1e6)],
    ["Cut", r.cut > 0 ? things(r.cut, "unsynced frame") : "nothing"],
    ["Damage", r.damage ? lines(r.damage, (d) => (d.file ? `${d.file} at byte ${d.byte}: ${d.reason}` : d.reason)) : "none"],
    r.gaps && ["Lost", lines(r.gaps, (g) => offsets(g.from, g.to))],
  ]));
}

function describe(i) {
  switch (i.kind) {
    case "gap": return `Damage has cost ${offsets(i.from, i.to)}`;
    case "drop": return `${things(i.count, "unacknowledged event")}, among ${offsets(i.from, i.to)}`;
    case "missed": return `The recorder missed ${things(i.count, "notice")}`;
    default: return [i.message, i.count > 1 && dim(` (${count(i.count)} times)`)];
  }
}

function incidentsCard(run, incidents, saves) {
  const failedSaves = saves.filter((s) => s.error).map((s) => ({ time: s.time, kind: "failed", message: `${s.view ? `Snapshot of ${s.view}` : "Checkpoint"}: ${s.error}` }));
  const rows = [...incidents, ...failedSaves].sort((a, b) => Date.parse(a.time) - Date.parse(b.time));
  return card("Incidents", run.incidents > incidents.length && dim(`the first and the last of ${count(run.incidents)}`),
    table([["Time", (i) => date(i.time)], ["Kind", (i) => pill(i.kind)], ["What", describe, "wide"]], rows, "Nothing went wrong."));
}

function documentsCard(paths, read) {
  return card("Documents", null, paths.map((path) => {
    const text = el("pre");
    const ontoggle = () => read(path).then((value) => JSON.stringify(value, null, 2), (err) => err.message).then((shown) => text.replaceChildren(shown));
    return el("details", { ontoggle }, el("summary", {}, el("code", {}, path)), text);
  }));
}

export async function showRun(view, signal, id) {
  const base = `history/runs/${encodeURIComponent(id)}`, read = (path) => get(`${base}/${path}`, signal);
  const { run, documents } = await get(base, signal);
  const [recovery, ...lists] = await Promise.all(
    ["recovery", "samples", "checkpoints", "snapshots", "incidents"].map((path) => documents.includes(path) && read(path)));
  const [samples, checkpoints, snapshots, incidents] = lists.map((list) => list || []);
  const marks = incidents.map((i) => Date.parse(i.time));
  view.replaceChildren(
    el("div", { class: "row" }, el("h1", {}, run.agent), pill(run.outcome), dim(el("bdi", {}, run.dir), ` · run ${run.id}`)),
    el("div", { class: "tiles" },
      tile("Lasted", lasted(run), `${run.outcome === "crashed" ? "last alive" : "until"} ${date(run.ended)}`),
      tile("Put", count(run.put), things(run.checkpoints, "checkpoint")),
      tile("Peak depth", count(run.peak_depth), `${size(Math.max(0, ...samples.map((s) => s.bytes)))} of disk at most`),
      tile("Lost or dropped", count(run.lost + run.dropped), `${count(run.lost)} to damage, ${count(run.dropped)} dropped`, run.lost + run.dropped > 0),
      tile("Errors", count(run.errors), "in background work", run.errors > 0)),
    el("div", { class: "pair" }, lagChart(samples, marks), throughputChart(samples, marks), diskChart(samples), checkpointChart(checkpoints)),
    el("div", { class: "pair" }, recovery && recoveryCard(recovery), incidentsCard(run, incidents, [...checkpoints, ...snapshots])),
    documentsCard(documents, read));
}
