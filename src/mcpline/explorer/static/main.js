// Starts the page, and keeps its parts in step with the connection.

import { button, byId, fill, h, loading, notice } from "./dom.js";
import { overview, showFacts, showState } from "./handshake.js";
import { supported } from "./json.js";
import * as link from "./link.js";
import * as lists from "./lists.js";
import * as questions from "./questions.js";
import { failureView } from "./results.js";
import * as wire from "./wire.js";

const [revision, trouble, detail] = [byId("revision"), byId("trouble"), byId("detail")];
let endpoint = null;
let handshake = {};
let failed = false;
/** What stands in the pane while no entry is chosen. */
const home = h("div", {});

async function begin() {
  const introduction = await link.open();
  endpoint = introduction.endpoint;
  wire.setUp(Boolean(endpoint));
  byId("controls").hidden = !endpoint;
  if (!revision.length) {
    fill(revision, h("option", { value: "" }, "Automatic"), introduction.revisions.map((each) => h("option", {}, each)));
    revision.value = introduction.revision ?? "";
  }
}

async function connect() {
  failed = false;
  showState("Connecting…", "busy");
  fill(trouble);
  fill(home, h("div.pane", {}, loading("Shaking hands with the server. If it needs a sign-in, finish that in the other tab.")));
  byId("end").disabled = true;
  lists.wait("Connecting…", true);
  try {
    if (!link.isOpen()) await begin();
    showFacts(endpoint, {});
    await link.run({ op: "connect", revision: revision.value || null });
  } catch (failure) {
    if (failure.name !== "Cancelled") fail(failure);
    return;
  }
  await lists.loadAll(Boolean(endpoint), handshake.capabilities ?? {});
}

function greeted(event) {
  [handshake, failed] = [event.handshake, false];
  showFacts(endpoint, handshake);
  fill(home, overview(handshake, Boolean(endpoint)));
  byId("end").disabled = false;
  if (endpoint) {
    showState("Connected", "good");
    fill(trouble);
  } else {
    showState("Saved catalogue", "warn");
    fill(trouble, notice("info", "You are browsing a saved catalogue. To make calls, open the explorer with the server's URL."));
  }
}

async function end() {
  try {
    await link.run({ op: "end" });
  } catch (failure) {
    if (failure.name !== "Cancelled") fail(failure, "Could not end the session");
    return;
  }
  if (!handshake.sessionId) {
    fill(trouble, notice("info", "The server is stateless, so there is no session to end. No call is running now."));
    return;
  }
  showState("Session ended", "warn");
  showFacts(endpoint, handshake, true);
  fill(trouble, notice("info", "The session has ended. Reconnect, or any call, begins a new one."));
}

function fail(failure, title) {
  failed = true;
  showState("Not connected", "bad");
  byId("end").disabled = true;
  fill(trouble, failureView(failure, title, button("Try again", connect, ".small")));
  const advice = link.isOpen() ? "The wire log shows each attempt." : "";
  fill(home, h("p.empty", {}, `Not connected. ${advice}`));
  lists.wait("Not connected.");
}

link.on("handshake", greeted);
link.on("wire", wire.add);
link.on("gap", wire.skip);
link.on("changed", (event) => lists.changed(event.list));
link.on("question", questions.ask);
link.on("answered", questions.withdraw);
link.on("lost", questions.withdrawAll);
link.on("lost", (event) => fail(event.failure, "This page has lost its client"));

revision.onchange = byId("reconnect").onclick = connect;
byId("end").onclick = end;
byId("refresh").onclick = () => (failed ? connect() : lists.refresh());
byId("about").onclick = () => lists.choose(undefined);
lists.setUp((pane = home) => {
  if (detail.firstChild === pane) return;
  fill(detail, pane);
  byId("work").scrollTop = 0;
});
fill(detail, home);
// A held Enter would go from the list to the form, and then call the tool again and again.
addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || !event.repeat) return;
  event.preventDefault();
  event.stopPropagation();
}, { capture: true });

if (supported) connect();
else fill(trouble, notice("bad", "This browser is too old. Without JSON.rawJSON, it would round large integers."));
