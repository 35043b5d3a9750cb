// Shows what was agreed with the server.

import { badge, byId, fill, fold, h, jsonBlock, textBlock } from "./dom.js";
import { isObject } from "./json.js";

const SHORTCUTS = [
  ["/", "Search"],
  ["↑ ↓", "Choose an entry"],
  ["Enter", "Go to its form, and send it"],
  ["Shift Enter", "A new line in a text field"],
  ["Ctrl Enter", "Send from any field"],
];

const pair = (term, text) => text && h("div", {}, h("dt", {}, term), h("dd", {}, text));

export function showState(text, tone) {
  Object.assign(byId("state"), { textContent: text, className: `state ${tone}` });
}

/** `handshake` is empty while there is none. */
export function showFacts(endpoint, { asked = [], protocolVersion, sessionId, server }, ended = false) {
  const name = server?.title || server?.name || "Explorer";
  fill(byId("server-name"), name);
  document.title = `${name} · mcpline`;
  fill(
    byId("facts"),
    pair("Endpoint", endpoint),
    pair("Server", (server || protocolVersion) && ([server?.name, server?.version].filter(Boolean).join(" ") || "not named")),
    pair("Asked for", asked.join(", then ")),
    pair("Agreed", protocolVersion),
    pair("Session", protocolVersion && (ended ? "ended" : (sessionId ?? "stateless"))),
  );
}

/** The pane that is shown while no entry is chosen. */
export function overview({ server, capabilities = {}, instructions }, live) {
  const announced = Object.entries(capabilities).map(([name, features]) => {
    const listed = isObject(features) ? Object.keys(features).filter((each) => features[each]) : [];
    return badge(listed.length ? `${name}: ${listed.join(", ")}` : name, "accent");
  });
  return h(
    "article.pane",
    {},
    h("h2", { tabIndex: -1 }, server?.title || server?.name || "This server"),
    server?.description && h("p.prose", {}, server.description),
    server?.websiteUrl && h("p.address", {}, server.websiteUrl),
    h("p.muted", {}, `Choose a tool, resource or prompt from the list to ${live ? "try" : "see"} it.`),
    live && [
      h("h3", {}, "Capabilities"),
      announced.length ? h("div.badges", {}, announced) : h("p.muted", {}, "The server announces none."),
      announced.length > 0 && fold("As JSON", () => jsonBlock(capabilities)),
      h("h3", {}, "Instructions"),
      instructions ? h("div.part.instructions", {}, textBlock(instructions)) : h("p.muted", {}, "The server gives none."),
    ],
    h("h3", {}, "Keys"),
    h("dl.keys", {}, SHORTCUTS.map(([keys, effect]) => pair(keys.split(" ").map((key) => h("kbd", {}, key)), effect))),
  );
}
