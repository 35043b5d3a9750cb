// The pane of one tool, resource, template or prompt.

import { withCompletions } from "./completions.js";
import { badge, fold, h, jsonBlock } from "./dom.js";
import { KINDS, addressOf, badgesOf, isDestructive, nameOf, titleOf } from "./entries.js";
import { schemaForm } from "./form.js";
import { start } from "./link.js";
import { runner } from "./runner.js";

/** `server` says whether it is `live`, and whether it `completes`. */
export function detailView(kind, key, entry, server) {
  const isTool = kind === "tools";
  const subject = { kind, key };

  function onText(input, argument) {
    return withCompletions(input, (text) => {
      const others = Object.entries(chosen()).filter(([name]) => name !== argument);
      return start({ op: "complete", ...subject, argument, text, arguments: Object.fromEntries(others) });
    });
  }
  function chosen() {
    try {
      return form.peek();
    } catch {
      return {}; // another field is not valid yet
    }
  }

  const schema = isTool ? entry.inputSchema : schemaOf(entry.arguments);
  const options = { title: "Arguments", onText: !isTool && server.completes ? onText : undefined };
  const form = kind === "resources" ? undefined : schemaForm(schema, options);
  const badges = isTool ? badgesOf(entry) : [entry.mimeType && badge(entry.mimeType)];
  return h(
    "article.pane",
    {},
    h("h2.name", { tabIndex: -1 }, nameOf(entry)),
    titleOf(entry) && h("p.title", {}, titleOf(entry)),
    !isTool && addressOf(entry) && h("p.address", {}, addressOf(entry)),
    h("div.badges", {}, badges),
    entry.description && h("p.prose", {}, entry.description.trim()),
    runner(subject, form, { verb: KINDS[kind].verb, live: server.live, destructive: isDestructive(entry) }),
    fold("Definition", () => jsonBlock(kind === "templates" ? { ...entry, arguments: undefined } : entry)),
  );
}

/** A prompt's arguments or a template's variables, which are all text. */
function schemaOf(parts) {
  const named = Array.isArray(parts) ? parts : [];
  const text = { type: "string" };
  const property = ({ list, description }) => ({ ...(list ? { type: "array", items: text } : text), description });
  return {
    properties: Object.fromEntries(named.map((each) => [each.name, property(each)])),
    required: named.filter((each) => each.required).map((each) => each.name),
  };
}
