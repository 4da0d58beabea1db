import { banner, button, card, dim, el, get, table } from "./dom.js";
import { count, date, offsets, size, things } from "./format.js";

const pageEvents = 20;

function content(row, bodies) {
  if (row.lost) return el("span", { class: "bad" }, `${things(row.lost, "event")} lost to damage`);
  if (!bodies) return dim("hidden without --bodies");
  return [
    row.key && el("code", { class: "dim" }, `key=${row.key}`),
    (row.headers ?? []).map(([name, value]) => el("code", { class: "dim" }, `${name}: ${value}`)),
    el("code", { class: "body" }, row.body),
  ];
}

// queryFor understands an offset, with or without separators, or a date and time.
function queryFor(text) {
  if (/^\d[\d,_ ]*$/.test(text)) return `from=${text.replace(/\D/g, "")}`;
  const time = /^\d{4}-\d\d-\d\d/.test(text) ? new Date(text.length === 10 ? `${text}T00:00` : text.replace(" ", "T")) : NaN;
  if (Number.isNaN(+time)) throw new Error("Type an offset, or a time such as 2030-01-31 14:00.");
  return `time=${time.toISOString()}`;
}

// eventBrowser returns a card that loads only when asked, so that it holds still to be read.
export function eventBrowser(signal) {
  const buttons = el("span", { class: "row" }), body = el("div");
  const input = el("input", { placeholder: "offset, or date and time", "aria-label": "Go to an offset or a time", size: 22 });
  let latest = 0;

  async function load(query) {
    const mine = ++latest;
    try {
      const page = await get(`events?${query()}`, signal);
      if (mine === latest) draw(page);
    } catch (err) {
      if (mine === latest) body.replaceChildren(banner(err.message));
    }
  }
  const from = (offset) => load(() => `from=${Math.max(offset, 0)}`);

  function draw(page) {
    buttons.replaceChildren(
      dim(offsets(page.from, page.to)),
      button("Oldest", page.from > page.oldest, () => from(0)),
      button("Earlier", page.from > page.oldest, () => from(page.from - pageEvents)),
      button("Later", page.to < page.next, () => from(page.to)),
      button("Newest", true, () => load(() => "")));
    body.replaceChildren(table([
      ["Offset", (r) => count(r.offset), "number"],
      ["Time", (r) => r.time && date(r.time)],
      ["Size", (r) => !r.lost && size(r.size), "number"],
      ["Event", (r) => content(r, page.bodies), "wide"],
    ], page.rows, "There are no events here."));
  }

  const onsubmit = (event) => {
    event.preventDefault();
    load(() => queryFor(input.value.trim()));
  };
  load(() => "");
  return { node: card("Events", [buttons, el("form", { onsubmit }, input)], body), from };
}
