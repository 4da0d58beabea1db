// Everything on the page is built here, from elements and text nodes. No string is
// ever parsed as markup, and the page's policy has the browser enforce that.

function fill(node, props, children) {
  for (const [name, value] of Object.entries(props)) {
    if (name === "style") for (const [key, v] of Object.entries(value)) node.style.setProperty(key, v);
    else if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (value !== false && value !== undefined) node.setAttribute(name, value);
  }
  node.append(...children.flat(Infinity).filter((child) => child || child === 0));
  return node;
}

export const el = (tag, props = {}, ...children) => fill(document.createElement(tag), props, children);

export const svg = (tag, props = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), props, children);

export const dim = (...text) => el("span", { class: "dim" }, text);
export const pill = (text) => el("span", { class: `pill ${/^[a-z]+$/.test(text) ? text : ""}` }, text);
export const banner = (text) => el("p", { class: "banner" }, text);
export const button = (label, enabled, onclick) => el("button", { type: "button", disabled: !enabled, onclick }, label);

export const card = (title, aside, ...body) =>
  el("section", { class: "card", "aria-label": title }, el("div", { class: "row" }, el("h2", {}, title), aside), body);

export const tile = (label, value, note, bad) =>
  el("div", { class: "tile", "aria-label": label }, el("span", {}, label), el("strong", { class: bad ? "bad" : "" }, value), el("span", {}, note));

export const facts = (pairs) =>
  el("dl", {}, pairs.filter(Boolean).map(([term, value]) => [el("dt", {}, term), el("dd", {}, value)]));

// A column is [heading, cell of a row, class].
export function table(columns, rows, empty) {
  if (rows.length === 0) return dim(empty);
  const line = (row) => el("tr", {}, columns.map(([, cell, kind]) => el("td", { class: kind }, cell(row))));
  return el("div", { class: "scroll" }, el("table", {},
    el("thead", {}, el("tr", {}, columns.map(([heading, , kind]) => el("th", { class: kind }, heading)))),
    el("tbody", {}, rows.map(line))));
}

export async function get(path, signal) {
  const answer = await fetch(`api/${path}`, { signal });
  const body = await answer.json();
  if (!answer.ok) throw new Error(body.error);
  return body;
}
