import { badge, empty, h, list, show, sql } from "./dom.js";
import { filtered, none } from "./filter.js";
import { duration, origin } from "./format.js";

const isLock = (event) => event.startsWith("Lock:");
const lockNames = { "Lock:relation": "a table", "Lock:transactionid": "a row", "Lock:tuple": "a row", "Lock:advisory": "an advisory lock" };
const eventName = (event) => (lockNames[event] ? `${lockNames[event]} (${event})` : event);

// waitingNow says what a running statement is doing, if the monitor knows.
export function waitingNow({ wait_event: event, blocked_by: blockers }) {
  if (!isLock(event)) return event && badge("plain", event === "CPU" ? "on the CPU" : `waiting for ${event}`);
  const heads = blockers.filter((b) => !b.queued);
  return badge("bad", blockers.length ? `blocked by pid ${(heads.length ? heads : blockers).map((b) => b.pid).join(", ")}` : "blocked");
}

function blocker(b, key, all) {
  const place = b.queued ? badge("plain", "waits too") : all.some((other) => other.queued) && badge("bad", "head of the queue");
  const who = b.pid ? [`pid ${b.pid}`, b.user, b.application] : ["a prepared transaction"];
  const doing = [b.state, b.transaction_ms > 0 && `open for ${duration(b.transaction_ms)}`];
  return h("div", { key: b.pid, class: "blocker" },
    h("p", {}, place, " ", h("span", {}, who.filter(Boolean).join(" · ")), " ", h("span", "muted", doing.filter(Boolean).join(" · "))),
    b.statement && sql(`${key} ${b.pid}`, b.statement));
}

// pastWaits lists what was sampled of a statement or a load.
export function pastWaits({ waits, blockers }, key) {
  return waits.length > 0 && h("div", "waits",
    h("p", {}, h("strong", {}, "Sampled on the server: "), waits.map((w) => `${eventName(w.event)} ${duration(w.ms)}`).join(", ")),
    blockers.length > 0 && [h("p", {}, h("strong", {}, "Blocked by, "), "with the last statement seen:"), blockers.map((b) => blocker(b, key, blockers))]);
}

const columns = [
  { title: "Blocked statement", class: "wide", cell: (c, key) => [sql(key, c.statement), h("span", "muted", origin(c))] },
  { title: "Running for", class: "number", cell: (c) => (c.state ? duration(c.state_ms) : "–") },
  { title: "Waits for", cell: (c) => eventName(c.wait_event) },
  { title: "Blocked by", class: "half", cell: (c, key) => c.blocked_by.map((b) => blocker(b, key, c.blocked_by)) },
];

const monitorNotes = {
  off: "Not watched, so a blocked statement looks like a slow one. Start the proxy with --monitor to see who blocks whom.",
  connecting: "The monitoring connection is being opened.",
  failing: "The monitoring connection is failing: ",
  limited: "The monitoring connection is limited: ",
};

export function drawLocks(summary, connections) {
  const blocked = connections.filter((c) => isLock(c.wait_event));
  const shown = filtered(blocked);
  const note = monitorNotes[summary.monitor];
  show("locks", note && empty(note + summary.monitor_problem),
    shown.length ? list("locks", columns, shown, 5, (c) => c.id) : !note && empty(none(blocked, "blocked statement", "No statement is waiting for a lock.")));
}
