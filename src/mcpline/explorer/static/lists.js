// The four lists: their tabs, the search, and the choice of an entry.

import { detailView } from "./detail.js";
import { arrowKeys, button, byId, fill, h, loading } from "./dom.js";
import { KINDS, addressOf, badgesOf, nameOf, titleOf } from "./entries.js";
import { same } from "./json.js";
import { run } from "./link.js";
import { failureView } from "./results.js";

const [search, box, state] = [byId("search"), byId("entries"), byId("list-state")];
/** Each list has its `tab`, its `items` once they have come, and else a `note` that says why not. */
const lists = new Map(Object.keys(KINDS).map((kind) => [kind, { tab: tabFor(kind), query: "" }]));
let server = { live: false };
let shown = "tools";
let chosen;
let tabStop;
let onChoice;

export function setUp(showPane) {
  onChoice = showPane;
  fill(byId("tabs"), [...lists.values()].map((each) => each.tab));
  arrowKeys(byId("tabs"), ["ArrowLeft", "ArrowRight"], (tab) => tab.click());
  arrowKeys(box, ["ArrowUp", "ArrowDown"], (row) => row.click());
  search.oninput = filter;
  search.onkeydown = (event) => {
    const first = box.firstChild;
    if (!first || !["ArrowDown", "Enter"].includes(event.key)) return;
    event.preventDefault();
    first.focus();
    first.click();
    if (event.key === "Enter") enterPane();
  };
  box.onkeydown = (event) => {
    if (event.key !== "Enter") return;
    event.preventDefault();
    event.target.click();
    enterPane();
  };
  addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.ctrlKey || event.metaKey || event.target.matches("input, textarea, select")) return;
    event.preventDefault();
    search.select();
  });
  wait("Connecting…", true);
}

export const refresh = () => load(shown);

/** Says why the lists that have not come are not there. */
export function wait(text, busy = false) {
  for (const list of lists.values()) list.note = list.items ? undefined : busy ? loading(text) : empty(text);
  show(shown);
}

/** Loads the lists of a server that has just been greeted, one after another for a legible wire log. */
export async function loadAll(live, capabilities) {
  const own = (server = { live, completes: live && "completions" in capabilities });
  wait("Loading…", true);
  for (const [kind, list] of lists) {
    const { capability } = KINDS[kind];
    if (own !== server) return;
    if (!live || kind === "tools" || capability in capabilities) {
      if ((await load(kind))?.name === "Cancelled") return wait("Not loaded. Refresh loads the list.");
    } else {
      Object.assign(list, { items: undefined, note: empty(`The server does not announce ${capability}. Refresh asks for them anyway.`) });
      show(shown);
    }
  }
}

/** Loads the lists of one capability again, soon. A server may announce many changes at once. */
export function changed(capability) {
  for (const [kind, list] of lists) {
    if (KINDS[kind].capability !== capability) continue;
    list.timer ??= setTimeout(() => {
      list.timer = undefined;
      load(kind);
    }, 500);
  }
}

export function choose(item) {
  if (chosen) chosen.row.ariaSelected = false;
  chosen = item;
  if (item) {
    item.row.ariaSelected = true;
    // A pane is kept, with its arguments, its running call and its result.
    item.pane ??= detailView(item.kind, item.key, item.entry, server);
  }
  onChoice(item?.pane);
  markTabStop();
}

/** Gives the failure, if there is one. */
async function load(kind) {
  const list = lists.get(kind);
  list.note = loading(`Loading ${kind}…`);
  if (!list.items) show(shown);
  try {
    const listed = await run({ op: "list", kind });
    const known = new Map(list.items?.map((each) => [each.key, each]));
    list.items = listed.map(({ key, entry }) =>
      same(known.get(key)?.entry, entry) ? known.get(key) : itemFor(kind, key, entry),
    );
    list.note = undefined;
    const current = chosen?.kind === kind && list.items.find((each) => each.key === chosen.key);
    if (current && current !== chosen) choose(current);
  } catch (failure) {
    list.note = failure.name === "Cancelled" ? undefined : failureView(failure, `Could not list the ${kind}`);
    return failure;
  } finally {
    show(shown);
  }
}

function tabFor(kind) {
  const tab = button([KINDS[kind].title, h("span.count", {})], () => show(kind));
  return Object.assign(tab, { id: `tab-${kind}`, role: "tab" });
}

function itemFor(kind, key, entry) {
  const badges = kind === "tools" ? badgesOf(entry) : [];
  const about = (kind !== "tools" && addressOf(entry)) || entry.description?.trim().slice(0, 200) || titleOf(entry);
  const words = [nameOf(entry), titleOf(entry), addressOf(entry), entry.description, ...badges.map((each) => each.textContent)];
  const item = { kind, key, entry, words: words.join(" ").toLowerCase() };
  item.row = h(
    "div.entry",
    { role: "option", tabIndex: -1, ariaLabel: nameOf(entry), ariaSelected: false, onclick: () => choose(item) },
    h("div.name", {}, nameOf(entry).slice(0, 200).split(/(?<=[_./])/).map((piece) => [piece, h("wbr", {})])),
    about && h("div.about", {}, about),
    h("div.badges", {}, badges.filter((each) => each.matches(".good, .bad"))),
  );
  return item;
}

function show(kind) {
  if (kind !== shown) search.value = lists.get(kind).query;
  shown = kind;
  for (const [name, { tab, items }] of lists) {
    tab.ariaSelected = name === kind;
    tab.tabIndex = name === kind ? 0 : -1;
    tab.lastChild.textContent = items?.length ?? "";
  }
  search.ariaLabel = search.placeholder = `Search ${kind}`;
  box.ariaLabel = KINDS[kind].title;
  byId("list-panel").setAttribute("aria-labelledby", `tab-${kind}`);
  filter();
}

function filter() {
  const list = lists.get(shown);
  const items = list.items ?? [];
  const terms = (list.query = search.value).toLowerCase().split(/\s+/).filter(Boolean);
  const has = (text) => terms.every((term) => text.includes(term));
  const named = (item) => has(nameOf(item.entry).toLowerCase());
  const found = items.filter((each) => has(each.words)).sort((one, other) => named(other) - named(one));
  // Rows that stay as they are keep the focus and the scroll position.
  if (found.length !== box.children.length || found.some((each, at) => each.row !== box.children[at])) {
    fill(box, found.map((each) => each.row));
  }
  const count = terms.length > 0 && h("p.found", {}, `${found.length} of ${items.length}`);
  const none = items.length ? `No ${shown} match “${search.value.trim()}”.` : `The server lists no ${shown}.`;
  fill(state, list.note ?? (found.length ? count : list.items && empty(none)));
  markTabStop();
}

function markTabStop() {
  if (tabStop) tabStop.tabIndex = -1;
  tabStop = chosen?.row.isConnected ? chosen.row : box.firstChild;
  if (tabStop) tabStop.tabIndex = 0;
}

function enterPane() {
  const { pane } = chosen;
  const stops = [".field :is(textarea, input, select, button)", ".arguments textarea", ".actions > :first-child:enabled", "h2"];
  stops.map((each) => pane.querySelector(each)).find(Boolean).focus();
}

function empty(text) {
  return h("p.empty", {}, text);
}
