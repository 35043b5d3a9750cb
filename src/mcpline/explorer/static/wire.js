// The wire log: every message out and back, oldest first.

import { badge, byId, fill, fold, h, jsonBlock, plural, save, textBlock } from "./dom.js";
import { asText, pretty, toNumber } from "./json.js";

const MOST_ENTRIES = 2000;
const MOST_CHARACTERS = 32_000_000;
const MOST_OPEN = 1000; // a longer message begins folded
const NAMELESS = new Map([["POST", "answer to the server"], ["GET", "event stream"], ["DELETE", "end of session"]]);

const [list, search, choice] = [byId("wire-entries"), byId("wire-filter"), byId("wire-show")];
let rows = [];
let characters = 0;
let missing = 0;
let folded = false;
let following = true;
let drawing = false;
let emptyText = "";

export function setUp(live) {
  emptyText = live ? "No messages yet. Every request and answer will appear here." : "Nothing is sent while you browse a saved catalogue.";
  search.oninput = choice.onchange = () => {
    for (const row of rows) if (row.node) row.node.hidden = !matches(row);
    following = true;
    drawSoon();
  };
  list.onscroll = () => (following = list.scrollHeight - list.scrollTop - list.clientHeight < 40);
  byId("wire-save").onclick = () => save("mcpline-wire-log.json", `${pretty(rows.filter(matches).map((each) => each.entry))}\n`);
  byId("wire-clear").onclick = () => {
    [rows, characters, missing] = [[], 0, 0];
    fill(list);
    drawSoon();
  };
  byId("wire-fold").onclick = (event) => {
    folded = !folded;
    event.target.textContent = folded ? "Expand" : "Collapse";
    for (const row of rows) if (row.node) row.node.firstChild.open = startsOpen(row);
  };
  drawSoon();
}

export function add({ entry }) {
  const row = { entry, name: nameOf(entry), attempt: attemptOf(entry), size: asText(entry.message).length };
  rows.push(row);
  characters += row.size;
  while (rows.length > MOST_ENTRIES || characters > MOST_CHARACTERS) {
    const oldest = rows.shift();
    oldest.node?.remove();
    characters -= oldest.size;
    missing++;
  }
  drawSoon();
}

export function skip({ count }) {
  missing += count;
  drawSoon();
}

function duration(seconds) {
  return seconds < 1 ? `${(seconds * 1000).toFixed(seconds < 0.01 ? 1 : 0)} ms` : `${seconds.toFixed(2)} s`;
}

/** A request from the server has its own method. An answer has that of its request. */
function nameOf({ direction, label, message }) {
  if (direction === "in" && typeof message?.method === "string") return message.method;
  return NAMELESS.get(label) ?? label;
}

/** A request that is sent again keeps its id. */
function attemptOf({ direction, message }) {
  if (direction !== "out" || !message?.method || message.id === undefined) return 1;
  const earlier = rows.findLast(({ entry }) => entry.direction === "out" && entry.message?.method && entry.message.id === message.id);
  return (earlier?.attempt ?? 0) + 1;
}

const isFailure = ({ error, status, message }) => Boolean(error || status >= 400 || message?.error || message?.result?.isError);
const startsOpen = (row) => !folded && row.size <= MOST_OPEN;

function matches(row) {
  const { entry } = row;
  if (choice.value === "failed" ? !isFailure(entry) : choice.value !== "all" && choice.value !== entry.direction) return false;
  const terms = search.value.toLowerCase().split(/\s+/).filter(Boolean);
  if (!terms.length) return true;
  row.words ??= [row.name, entry.http_method, entry.status, entry.content_type, entry.error, asText(entry.message)].join(" ").toLowerCase();
  return terms.every((term) => row.words.includes(term));
}

function drawSoon() {
  if (!drawing) requestAnimationFrame(draw);
  drawing = true;
}

function draw() {
  drawing = false;
  for (const row of rows) if (!row.node) list.append((row.node = rowView(row)));
  const visible = rows.filter((each) => !each.node.hidden).length;
  const count = `${visible < rows.length ? `${visible} of ` : ""}${plural(rows.length, "message")}`;
  byId("wire-count").textContent = missing ? `${count}, ${missing.toLocaleString("en")} dropped` : count;
  byId("wire-state").textContent = visible ? "" : rows.length ? "No message matches the filter." : emptyText;
  byId("wire-save").disabled = !visible;
  if (following) list.scrollTop = list.scrollHeight;
}

function rowView(row) {
  const { entry } = row;
  const { direction, error, message, status } = entry;
  const sent = direction === "out";
  const clock = new Date(toNumber(entry.time) * 1000).toLocaleTimeString("en-GB");
  const facts = sent ? [entry.http_method, clock] : [entry.content_type, duration(toNumber(entry.duration))];
  const summary = [
    h("span.arrow", { role: "img", ariaLabel: sent ? "sent" : "received" }, sent ? "→" : "←"),
    h("span.method", {}, row.name),
    row.attempt > 1 && badge(`attempt ${row.attempt}`, "warn"),
    !sent && badge(status ? `${status}` : "no answer", isFailure(entry) ? "bad" : "good"),
    h("span.facts", {}, [...facts, `#${entry.exchange}`].filter(Boolean).join(" · ")),
  ];
  const headers = () => textBlock(Object.entries(entry.headers).map((pair) => pair.join(": ")).join("\n"), ".code");
  const body = () =>
    h(
      "div.body",
      {},
      error && h("p.problem", {}, error === "CancelledError" ? "The client stopped waiting." : error),
      message === null ? !error && h("p.muted", {}, "No body.") : typeof message === "string" ? textBlock(message, ".code") : jsonBlock(message),
      (sent || status) && fold("Headers", headers),
    );
  return h(`li.${direction}`, { hidden: !matches(row) }, fold(summary, body, startsOpen(row)));
}
