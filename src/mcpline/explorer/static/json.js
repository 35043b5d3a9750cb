// JSON that keeps every digit. A number that a double would change stays as its source text.

export const supported = typeof JSON.rawJSON === "function";

export function parse(text) {
  return JSON.parse(text, (key, value, { source }) =>
    typeof value === "number" && String(value) !== source ? JSON.rawJSON(source) : value,
  );
}

export const pretty = (value) => JSON.stringify(value, null, 2);
export const isNumber = (value) => typeof value === "number" || JSON.isRawJSON(value);
export const toNumber = (value) => Number(JSON.stringify(value));
export const same = (one, other) => JSON.stringify(one) === JSON.stringify(other);

export const isObject = (value) =>
  typeof value === "object" && value !== null && !Array.isArray(value) && !JSON.isRawJSON(value);

/** A string as it is, and anything else as JSON. */
export const asText = (value) => (typeof value === "string" ? value : (JSON.stringify(value) ?? ""));

/** The object or array in `text`, if it holds one. */
export function structureIn(text) {
  try {
    return /^\s*[[{]/.test(text) ? parse(text) : undefined;
  } catch {
    return undefined;
  }
}
