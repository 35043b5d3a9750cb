// The arguments of a call, or the answer to a question: as fields, or as raw JSON.

import { Invalid, jsonControl } from "./controls.js";
import { button, fill, h } from "./dom.js";
import { objectControl } from "./fields.js";
import { isObject } from "./json.js";
import { resolve } from "./schema.js";

/**
 * `options` are `prefill` and `onText` (see fields.js), and `title`. `read()` gives the values,
 * or shows what is wrong and gives undefined. `peek()` gives what is there so far.
 */
export function schemaForm(root, options) {
  const schema = resolve(root, root);
  const body = h("div", {});
  const problem = h("p.problem", { role: "alert" });
  const views = [button("Form", () => change(false)), button("JSON", () => change(true))];
  const head = h("div.row.heading", {}, h("h3", {}, options.title), h("div.switch", { role: "group", ariaLabel: "View" }, views));
  const node = h("div.arguments", { onkeydown: submitOnEnter }, head, body, problem);
  let control, raw;

  function show(asJson, values) {
    raw = asJson;
    views.forEach((each, at) => (each.ariaPressed = Boolean(at) === raw));
    // Defaults are filled in once, so that one that was removed stays away.
    const scope = { ...options, root, depth: 0, prefill: options.prefill && !values };
    control = raw ? jsonControl(values, "{}") : objectControl(schema, values, scope);
    if (raw) control.input.ariaLabel = `${options.title} as JSON`;
    fill(body, raw || control.node.hasChildNodes() ? control.node : h("p.muted", {}, "Nothing to fill in."));
  }

  function change(asJson) {
    const values = asJson !== raw && read(false);
    if (values) show(asJson, values);
  }

  function read(strict = true) {
    problem.textContent = "";
    try {
      const values = control.read(strict);
      if (values !== undefined && !isObject(values)) throw new Invalid("This must be a JSON object.");
      return values ?? {};
    } catch (invalid) {
      if (!(invalid instanceof Invalid)) throw invalid;
      if (!invalid.input) problem.textContent = invalid.message;
      const input = invalid.input ?? control.input;
      (input.querySelector("input, button") ?? input).focus();
      return undefined;
    }
  }

  // Fields cannot stand for a schema that is only a combination of others.
  show(!schema.properties && ["allOf", "anyOf", "oneOf"].some((each) => each in schema));
  return { node, read, peek: () => control.read(false) };
}

/** Text fields grow with Shift+Enter, and JSON fields with Enter, so there it takes Ctrl. */
function submitOnEnter(event) {
  if (event.key !== "Enter" || event.isComposing || event.defaultPrevented) return;
  if (event.ctrlKey || event.metaKey || (event.target.matches("textarea.line") && !event.shiftKey)) {
    event.preventDefault();
    event.target.form?.requestSubmit();
  }
}
