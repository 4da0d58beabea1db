import { el, get } from "./dom.js";
import { showLive } from "./live.js";
import { showRun, showRuns } from "./runs.js";

const [tabs, view, alert] = ["tabs", "view", "trouble"].map((id) => document.getElementById(id));
let showing = new AbortController();

function trouble(err) {
  if (err?.name === "AbortError") return;
  alert.hidden = !err;
  alert.textContent = err?.message ?? "";
}

// The addresses are #/live, #/runs?FILTER and #/runs/ID.
async function route() {
  showing.abort();
  const { signal } = (showing = new AbortController());
  const [path, query] = location.hash.split("?"), [, asked, id] = path.split("/");
  const parts = await get("parts", signal);
  const live = parts.live && (asked !== "runs" || !parts.history);
  const tab = (href, label, current) => el("a", { href, "aria-current": current && "page" }, label);
  tabs.replaceChildren(...[parts.live && tab("#/live", "Channel", live), parts.history && tab("#/runs", "History", !live)].filter(Boolean));
  view.replaceChildren();
  trouble(null);
  if (live) await showLive(view, signal, trouble);
  else if (id) await showRun(view, signal, decodeURIComponent(id));
  else await showRuns(view, signal, new URLSearchParams(query));
}

addEventListener("hashchange", () => route().catch(trouble));
route().catch(trouble);
