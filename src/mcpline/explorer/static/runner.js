// The form that makes a call, with its progress and its outcome.

import { badge, button, fill, h, loading, textBlock } from "./dom.js";
import { asText, toNumber } from "./json.js";
import { run, start } from "./link.js";
import { failureView, resultView } from "./results.js";

/** `subject` has the `kind` and the `key` of an entry. `form` is absent where there are no arguments. */
export function runner(subject, form, { verb, live, destructive }) {
  const isTool = subject.kind === "tools";
  const submit = h(destructive ? "button.danger" : "button.primary", { disabled: !live }, verb);
  const cancel = button("Cancel", () => job?.cancel());
  const copies = [isTool && button("Copy as Python", () => copy("python"), ".quiet"), live && button("Copy as curl", () => copy("curl"), ".quiet")];
  const snippet = h("div.snippet", {});
  const outcome = h("section.outcome", { ariaLabel: "Result" });
  const values = () => (form ? form.read() : {});
  let job;

  function busy(state) {
    if (document.activeElement === cancel) submit.focus();
    cancel.hidden = !state;
    submit.ariaDisabled = state; // `disabled` would drop the focus
  }

  async function call(event) {
    event.preventDefault();
    const given = live && !job && values();
    if (!given) return;
    const [state, bar] = [loading("Waiting for the server…"), h("progress", { hidden: true, ariaLabel: "Progress" })];
    job = start({ op: "run", ...subject, arguments: given }, (progress) => showProgress(state, bar, progress));
    busy(true);
    fill(snippet);
    fill(outcome, state, bar);
    try {
      const result = await job.value;
      fill(outcome, result.isError ? head("Tool error", "bad") : head("Done", "good"), resultView(result));
    } catch (failure) {
      const mayHaveRun = isTool && failure.maybeExecuted && failure.name !== "RpcError";
      if (failure.name === "Cancelled") {
        fill(outcome, head("Cancelled", "warn"), h("p.muted", {}, "The server may have done part of the work."));
      } else {
        fill(outcome, head("Failed", "bad"), failureView(failure, undefined, mayHaveRun && h("p", {}, "The tool may have run.")));
      }
    }
    job = undefined;
    busy(false);
    outcome.firstChild.scrollIntoView({ block: "nearest" });
  }

  async function copy(op) {
    const given = op === "curl" ? values() : {};
    if (!given) return;
    try {
      const text = await run({ op, ...subject, arguments: given });
      // A page on plain HTTP has no clipboard, except on loopback.
      const copied = await navigator.clipboard?.writeText(text).then(() => true, () => false);
      const said = h("span", { role: "status" }, copied ? "Copied to the clipboard." : "Select the text to copy it.");
      fill(snippet, h("figure.part", {}, h("figcaption.row", {}, said, button("Hide", () => fill(snippet), ".quiet")), textBlock(text, ".code")));
    } catch (failure) {
      fill(snippet, failureView(failure));
    }
    snippet.scrollIntoView({ block: "nearest" });
  }

  busy(false);
  const why = h("span.spacer.muted", {}, !live && "Calls need a live server.");
  const actions = h("div.row.actions", {}, submit, cancel, why, copies);
  return [h("form", { onsubmit: call, noValidate: true }, form?.node, actions), snippet, outcome];
}

function head(label, tone) {
  return h("div.row.heading", { role: "status" }, h("h3", {}, "Result"), badge(label, tone));
}

function showProgress(state, bar, { progress, total, message }) {
  const count = total === undefined ? asText(progress) : `${asText(progress)} of ${asText(total)}`;
  fill(state, [count.replaceAll(/\.0\b/g, ""), message].filter(Boolean).join(" · "));
  const share = toNumber(progress) / toNumber(total);
  bar.hidden = false;
  if (Number.isFinite(share)) bar.value = share;
}
