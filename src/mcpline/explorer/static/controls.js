// The inputs of a form. A control has `node`, `input` (what its label points at) and `read()`,
// which gives its JSON value, or undefined when it is empty, or throws `Invalid`.

import { fill, h } from "./dom.js";
import { asText, parse, pretty, same } from "./json.js";

export class Invalid extends Error {}

function box(text, placeholder, style = "") {
  const node = h(`textarea${style}`, { rows: 1, value: text, placeholder, spellcheck: false });
  node.autocapitalize = "off";
  return node;
}

export function textControl(value, placeholder) {
  const input = box(value ?? "", placeholder, ".line");
  return { node: input, input, read: () => input.value || undefined };
}

/** A text input: `type="number"` would round a long integer. */
export function numberControl(value, placeholder, whole) {
  const input = h("input", { value: asText(value), placeholder, autocomplete: "off" });
  function read() {
    const text = input.value.trim();
    if (!text) return undefined;
    const [, sign, integer, fraction, exponent = ""] = /^([+-]?)(\d*)(?:\.(\d*))?(e[+-]?\d+)?$/i.exec(text) ?? [];
    if (!integer && !fraction) throw new Invalid(`Enter a number, such as ${whole ? "12" : "1.5"}.`);
    if (whole && (fraction || exponent)) throw new Invalid("Enter a whole number, in digits.");
    return parse(`${sign === "-" ? "-" : ""}${BigInt(integer)}${fraction ? `.${fraction}` : ""}${exponent}`);
  }
  return { node: input, input, read };
}

export function choiceControl(value, placeholder, choices) {
  const options = choices.map((each) => h("option", { selected: same(each.value, value) }, each.label));
  const input = h("select", {}, h("option", {}, placeholder || "Not set"), options);
  return { node: input, input, read: () => choices[input.selectedIndex - 1]?.value };
}

export function checkControl(values, choices) {
  const boxes = choices.map(({ value }) =>
    h("input", { type: "checkbox", checked: Boolean(values?.some((each) => same(each, value))) }),
  );
  const node = fill(h("div.checks", { role: "group" }), choices.map((each, at) => h("label", {}, boxes[at], each.label)));
  function read() {
    const chosen = choices.filter((_, at) => boxes[at].checked).map((each) => each.value);
    return chosen.length ? chosen : undefined;
  }
  return { node, input: node, read };
}

export function jsonControl(value, placeholder) {
  const input = box(pretty(value) ?? "", placeholder || 'JSON, such as "text", 1 or {"key": true}', ".json");
  function read() {
    try {
      return input.value.trim() ? parse(input.value) : undefined;
    } catch (broken) {
      throw new Invalid(`This is not valid JSON. ${broken.message}`);
    }
  }
  return { node: input, input, read };
}
