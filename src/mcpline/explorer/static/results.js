// Shows results and failures. An address from the server is text: it is never linked or loaded.

import { badge, button, fill, fold, h, jsonBlock, loading, notice, plural, save, textBlock } from "./dom.js";
import { same, structureIn } from "./json.js";
import { run } from "./link.js";

const TITLES = new Map([
  ["AuthError", "The server refused the credentials"],
  ["CallTimeout", "The server took too long"],
  ["HttpError", "The server answered with an HTTP error"],
  ["ProtocolError", "The answer is not MCP"],
  ["RpcError", "The server answered with an error"],
  ["TransportError", "The connection failed"],
]);

export function failureView(failure, title, ...more) {
  return notice(
    "bad",
    title ?? TITLES.get(failure.name) ?? "That did not work",
    h("p", {}, failure.message),
    failure.data !== undefined && failure.data !== null && jsonBlock(failure.data),
    more,
  );
}

/** The result of a tool call, a read or a prompt. */
export function resultView(result) {
  const { content = [], contents = [], messages = [], structuredContent } = result;
  const structured = structuredContent !== undefined;
  // Most servers repeat structured content as text.
  const repeats = (each) => structured && each.type === "text" && same(structureIn(each.text), structuredContent);
  const parts = [
    structured && part(["structured content"], jsonBlock(structuredContent)),
    content.map((each) => (repeats(each) ? fold("The same as text", () => contentView(each)) : contentView(each))),
    contents.map(resourceView),
    messages.map((each) => h("div.message", {}, badge(each.role, "accent"), contentView(each.content))),
  ].flat().filter(Boolean);
  return h(
    "div.parts",
    {},
    result.description && h("p.muted", {}, result.description),
    parts.length ? parts : h("p.muted", {}, "The result is empty."),
    fold("Raw result", () => jsonBlock(result)),
  );
}

const part = (labels, ...body) => h("figure.part", {}, h("figcaption", {}, labels.filter(Boolean).join(" · ")), body);

function contentView(block) {
  switch (block.type) {
    case "text":
      return part(["text"], textView(block.text));
    case "image":
    case "audio":
      return part([block.type, block.mimeType], bytesView(block.data, block.mimeType, block.type));
    case "resource":
      return resourceView(block.resource);
    case "resource_link":
      return linkView(block);
    default:
      return part([block.type], jsonBlock(block));
  }
}

function textView(text = "") {
  const structure = structureIn(text);
  return structure === undefined ? textBlock(text) : jsonBlock(structure);
}

function resourceView({ uri = "", mimeType, text, blob }) {
  const name = uri.split(/[/:]/).at(-1) || "resource";
  return part([uri, mimeType], blob === undefined ? textView(text) : bytesView(blob, mimeType, name));
}

function linkView({ uri, name, title, description, mimeType }) {
  const contents = h("div", {});
  function read() {
    fill(contents, loading("Reading…"));
    run({ op: "read", text: uri }).then(resultView, failureView).then((view) => fill(contents, view));
  }
  const about = h("p", {}, h("strong", {}, title || name), " ", description);
  return part(["link", uri, mimeType], h("div.padded", {}, about, button("Read from the server", read, ".small"), contents));
}

function bytesView(base64, mimeType = "", name) {
  const data = base64.replaceAll("-", "+").replaceAll("_", "/");
  let bytes;
  try {
    bytes = atob(data);
  } catch {
    return h("p.padded.problem", {}, "The data is not valid Base64.");
  }
  // In an <img>, even an SVG runs no script and loads nothing.
  const [type, kind] = /^(image|audio)\/[\w.+-]+/i.exec(mimeType) ?? [];
  const src = `data:${type};base64,${data}`;
  const onerror = (event) => event.target.replaceWith(h("p.muted", {}, "The browser cannot show this."));
  const player = kind?.toLowerCase() === "image"
    ? h("img", { src, onerror, alt: "An image from the server" })
    : kind && h("audio", { src, onerror, controls: true });
  const download = () => save(name, Uint8Array.from(bytes, (each) => each.charCodeAt(0)));
  return h("div.padded", {}, player, button(`Save ${plural(bytes.length, "byte")}`, download, ".small"));
}
