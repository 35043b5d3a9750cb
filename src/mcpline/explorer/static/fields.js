// Chooses a control for each part of a schema, and puts them together.
//
// `scope` has the `root` schema, the `depth`, whether to `prefill` defaults, and `onText`, which is
// given each text input with the name of its argument. `read(strict)` also checks for what is required.

import { Invalid, checkControl, choiceControl, jsonControl, numberControl, textControl } from "./controls.js";
import { button, fill, h, newId } from "./dom.js";
import { asText, isNumber, isObject, same } from "./json.js";
import { choicesOf, propertiesOf, resolve, summary, typeOf } from "./schema.js";

const MOST_DEPTH = 5; // a schema may hold itself
const EXAMPLES = new Map([["object", '{"key": "value"}'], ["array", '["one", 2]']]);

/** The fields of an object. A key that the schema does not name gets a JSON field. */
export function objectControl(schema, values = {}, scope) {
  const required = Array.isArray(schema.required) ? schema.required : [];
  const properties = new Map(Object.entries(propertiesOf(schema)));
  const given = new Map(Object.entries(values));
  const names = [...new Set([...properties.keys(), ...given.keys()])];
  names.sort((one, other) => required.includes(other) - required.includes(one));
  const inner = { ...scope, depth: scope.depth + 1 };
  const fields = names.map((name) => field(name, properties.get(name), given.get(name), required.includes(name), inner));
  const node = h("div.fields", {}, fields.map((each) => each.node));
  function read(strict) {
    const pairs = readAll(fields, strict).map((value, at) => [names[at], value]);
    return Object.fromEntries(pairs.filter(([, value]) => value !== undefined));
  }
  return { node, input: node, read };
}

/** Reads every field, so that each one shows its own problem, and then throws the first. */
function readAll(fields, strict) {
  let first;
  const values = fields.map((each) => {
    try {
      return each.read(strict);
    } catch (problem) {
      first ??= problem;
    }
  });
  if (first) throw first;
  return values;
}

function field(name, declared, value, required, scope) {
  const schema = resolve(declared, scope.root);
  if (value === undefined && scope.prefill && schema.default !== null) value = schema.default;
  const control = controlFor(schema, value, required, { ...scope, name: scope.name ?? name });
  const { input } = control;
  const label = h("label", { id: newId(), htmlFor: (input.id = newId()) }, (scope.prefill && asText(schema.title)) || name);
  const help = h("p.help", { id: newId() }, asText(schema.description));
  const problem = h("p.problem", { id: newId() });
  if (input.matches("div")) input.role = "group";
  else input.ariaRequired = required;
  input.setAttribute("aria-labelledby", label.id);
  input.setAttribute("aria-describedby", `${problem.id} ${help.id}`);
  const type = h("span.type", {}, input.matches(".json") ? `JSON ${typeOf(schema)}`.trim() : summary(schema));
  const head = h("div.label", {}, label, type, required && h("span.required", {}, "required"));
  const node = h("div.field", {}, head, control.node, problem, help);

  function complain(text) {
    problem.textContent = text;
    input.ariaInvalid = Boolean(text);
  }
  function read(strict) {
    complain("");
    try {
      const found = control.read(strict);
      if (found === undefined && required && strict) throw new Invalid("This is required.");
      return found;
    } catch (invalid) {
      if (invalid instanceof Invalid && !invalid.input) {
        invalid.input = input;
        complain(invalid.message);
      }
      throw invalid;
    }
  }
  node.addEventListener("input", () => complain(""));
  return { node, read };
}

/** The schema's own control if it gives `value` back unchanged, and otherwise a JSON one. */
function controlFor(schema, value, required, scope) {
  const hint = schema.default === undefined || schema.default === null ? "" : `Default: ${asText(schema.default)}`;
  const control = scope.depth <= MOST_DEPTH && ownControl(schema, value, required, hint, scope);
  return control && (value === undefined || holds(control, value)) ? control : jsonControl(value, hint || EXAMPLES.get(typeOf(schema)));
}

function holds(control, value) {
  try {
    // The fields of an object hold whatever they are given, but in their own order.
    return control.holdsAll || same(control.read(false), value);
  } catch {
    return false;
  }
}

function ownControl(schema, value, required, hint, scope) {
  const [type, choices] = [typeOf(schema), choicesOf(schema)];
  const empty = value === undefined;
  if (choices) return choiceControl(value, hint, choices);
  if (type === "string" && (empty || typeof value === "string")) {
    const control = textControl(value, hint);
    return { ...control, node: scope.onText?.(control.input, scope.name) ?? control.node };
  }
  if ((type === "integer" || type === "number") && (empty || isNumber(value))) {
    return numberControl(value, hint, type === "integer");
  }
  if (type === "array" && isObject(schema.items) && (empty || Array.isArray(value))) {
    const among = choicesOf(resolve(schema.items, scope.root));
    return among ? checkControl(value, among) : listControl(schema.items, value, required, scope);
  }
  if (type === "object" && Object.keys(propertiesOf(schema)).length && (empty || isObject(value))) {
    return nestedControl(schema, value, required, scope);
  }
}

/** An object that is not required has no fields until the person adds it. */
function nestedControl(schema, value, required, scope) {
  const node = h("div.nested", {});
  let fields;
  function show(present, initial) {
    fields = present ? objectControl(schema, initial, scope) : undefined;
    const toggle = () => {
      show(!present);
      node.querySelector("textarea, input, select, button").focus();
    };
    fill(node, fields?.node, !required && button(present ? "Leave out" : "Fill in", toggle, ".small"));
  }
  show(required || value !== undefined, value);
  return { node, input: node, read: (strict) => fields?.read(strict), holdsAll: true };
}

function listControl(items, values, required, scope) {
  const rows = new Set();
  const more = button("Add an item", () => add().querySelector("textarea, input, select, button").focus(), ".small");
  const node = h("div.nested", {}, more);
  function add(value) {
    const row = field("item", items, value, true, { ...scope, depth: scope.depth + 1 });
    const remove = () => {
      rows.delete(row);
      item.remove();
      more.focus();
    };
    const item = h("div.item", {}, row.node, button("Remove", remove, ".small"));
    rows.add(row);
    more.before(item);
    return item;
  }
  values?.forEach((each) => add(each));
  const read = (strict) =>
    rows.size || required ? readAll([...rows], strict).filter((each) => each !== undefined) : undefined;
  return { node, input: node, read, holdsAll: values?.length > 0 };
}
