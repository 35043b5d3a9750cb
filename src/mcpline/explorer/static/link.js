// The page's link to the Python side, which holds the client and the credentials.

import { parse } from "./json.js";

const HIDDEN_PAUSE = 45_000;
const listeners = new Map();
const jobs = new Map();
let visit = null;
let jobCount = 0;
let wake = () => {};

/** A job's failure. `details` has `name` and `message`, and may have `status`, `data` and `maybeExecuted`. */
export class Failure extends Error {
  constructor(details) {
    super(details.message);
    Object.assign(this, details);
  }
}

export const isOpen = () => visit !== null;

/** Listens to "handshake", "wire", "gap", "changed", "question", "answered" or "lost". */
export function on(type, listener) {
  listeners.set(type, [...(listeners.get(type) ?? []), listener]);
}

export async function send(command, keepalive = false) {
  let response, text;
  try {
    response = await fetch("api", {
      method: "POST",
      headers: { "Content-Type": "application/json" },
      body: JSON.stringify({ visit: visit ?? "", ...command }),
      redirect: "manual",
      keepalive,
    });
    text = await response.text();
  } catch {
    const message = "The explorer does not answer. The program that serves this page may have ended.";
    throw new Failure({ name: "Unreachable", message });
  }
  if (response.ok) return parse(text);
  const { status } = response;
  if (status === 0 || status === 401) {
    throw new Failure({ name: "SignedOut", message: "You are no longer signed in. Reload the page." });
  }
  const explained = response.headers.get("Content-Type")?.startsWith("text/plain");
  const message = explained ? text.slice(0, 500) : `The explorer answered HTTP ${status}.`;
  throw new Failure({ name: status >= 500 ? "Unreachable" : "Refused", message });
}

/** Begins a visit. Gives the endpoint and the revisions to choose from. */
export async function open() {
  const introduction = await send({ op: "open", page: location.origin + location.pathname });
  visit = introduction.visit;
  follow().catch(lose);
  return introduction;
}

/** Starts a job. Gives the promise of its value, and a way to cancel it. */
export function start(command, onProgress) {
  const id = ++jobCount;
  const { promise, resolve, reject } = Promise.withResolvers();
  jobs.set(id, { resolve, reject, onProgress });
  wake();
  const accepted = send({ ...command, id }).catch((failure) => {
    jobs.delete(id);
    reject(Object.assign(failure, { maybeExecuted: failure.name === "Unreachable" }));
  });
  // A failure to cancel shows as the job going on, or as the loss of the visit.
  const cancel = () => accepted.then(() => send({ op: "cancel", id })).catch(() => {});
  return { value: promise, cancel };
}

export const run = (command) => start(command).value;

async function follow() {
  let after = 0;
  for (let failures = 0; ; ) {
    // A browser has about six connections to a host, so an idle tab in the background holds none.
    const resting = document.hidden && jobs.size === 0;
    if (resting) await pause(HIDDEN_PAUSE);
    let batch;
    try {
      batch = await send({ op: "events", after, wait: !resting });
    } catch (failure) {
      if (failure.name !== "Unreachable" || ++failures > 3) throw failure;
      await pause(250 * failures);
      continue;
    }
    [after, failures] = [batch.last, 0];
    batch.events.forEach(deliver);
  }
}

function pause(milliseconds) {
  return new Promise((resolve) => {
    wake = resolve;
    setTimeout(resolve, milliseconds);
  });
}

function deliver(event) {
  const job = jobs.get(event.id);
  try {
    if (event.type === "progress") job?.onProgress?.(event.progress);
    else if (event.type !== "done") listeners.get(event.type)?.forEach((each) => each(event));
    else if (jobs.delete(event.id)) event.error ? job.reject(new Failure(event.error)) : job.resolve(event.value);
  } catch (bug) {
    reportError(bug); // one event that cannot be shown must not hold up the rest
  }
}

function lose(failure) {
  visit = null;
  for (const job of jobs.values()) job.reject(new Failure({ ...failure, maybeExecuted: true, message: failure.message }));
  jobs.clear();
  deliver({ type: "lost", failure });
}

document.addEventListener("visibilitychange", () => wake());
addEventListener("pagehide", () => {
  if (isOpen()) send({ op: "leave" }, true).catch(() => {}); // or else the visit expires
});
