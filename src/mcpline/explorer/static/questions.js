// The server's questions. They stand above the pane, so the wire log and Cancel stay in reach.

import { button, byId, fill, h, notice } from "./dom.js";
import { schemaForm } from "./form.js";
import { send } from "./link.js";
import { failureView } from "./results.js";

const open = new Map();

export function ask({ id, question }) {
  const problem = h("div", {});
  const answer = (action, values = {}) =>
    send({ op: "answer", id, action, arguments: values }).catch((failure) => fill(problem, failureView(failure)));
  const [body, accept, onAccept] = question.mode === "url" ? pageToVisit(question.url, answer) : formToFill(question, answer);
  const onsubmit = (event) => {
    event.preventDefault();
    onAccept?.();
  };
  const node = h(
    "form.question",
    { ariaLabel: "Question from the server", tabIndex: -1, noValidate: true, onsubmit },
    h("h2", {}, `${byId("server-name").textContent} asks`),
    h("p.prose", {}, question.message),
    body,
    h("div.row.actions", {}, accept, button("Decline", () => answer("decline")), button("Dismiss", () => answer("cancel"), ".quiet")),
    problem,
  );
  open.set(id, { node, before: document.activeElement });
  byId("questions").append(node);
  // Not a field: a key that was meant for another form must not answer this one.
  node.focus();
  node.scrollIntoView({ block: "start" });
}

export function withdraw({ id }) {
  const { node, before } = open.get(id) ?? {};
  if (node?.contains(document.activeElement)) before.focus();
  node?.remove();
  open.delete(id);
}

export const withdrawAll = () => [...open.keys()].forEach((id) => withdraw({ id }));

function formToFill(question, answer) {
  const form = schemaForm(question.requestedSchema, { title: "Your answer", prefill: true });
  const accept = () => {
    const values = form.read();
    if (values) answer("accept", values);
  };
  return [form.node, h("button.primary", {}, "Accept"), accept];
}

// https://modelcontextprotocol.io/specification/2026-07-28/client/elicitation#safe-url-handling
function pageToVisit(address = "", answer) {
  const url = URL.parse(address);
  if (!url || !["http:", "https:"].includes(url.protocol)) {
    return [[h("p.address", {}, address), notice("warn", "This is not a web address, so the explorer will not open it.")]];
  }
  const doubts = [
    url.protocol === "http:" && "The connection is not encrypted.",
    /(^|\.)xn--/.test(url.hostname) && "Its host has letters that may imitate those of another.",
    (url.username || url.password) && "What stands before the @ is not the host.",
  ].filter(Boolean);
  const visit = () => {
    window.open(url.href, "_blank", "noopener,noreferrer");
    answer("accept");
  };
  const body = [
    h("p", {}, "It wants you to open a page at ", h("mark", {}, url.host), ":"),
    h("p.address", {}, url.href),
    doubts.length > 0 && notice("warn", "Check the address", h("p", {}, doubts.join(" "))),
  ];
  return [body, button("Open the page", visit, ".primary")];
}
