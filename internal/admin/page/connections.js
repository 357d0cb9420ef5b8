import { badge, empty, h, list, show, sql } from "./dom.js";
import { filtered, none } from "./filter.js";
import { clock, count, duration, origin } from "./format.js";
import { waitingNow } from "./waits.js";

const mostListed = 500;
const tones = { idle: "plain", active: "busy", idle_in_transaction: "warn", idle_in_failed_transaction: "bad" };

const statement = { title: "Last statement", class: "wide", cell: (c, key) => sql(key, c.statement) };
const state = { title: "State", class: "state", cell: (c) => [c.state && badge(tones[c.state], c.state.replaceAll("_", " ")), waitingNow(c)] };
const inState = { title: "In this state", class: "number", cell: (c) => duration(c.state_ms) };
const who = { title: "Connection", class: "who", cell: (c) => [h("p", "origin", origin(c)), h("p", "muted", `from ${c.client}`)] };
const age = { title: "Open for", class: "number", cell: (t) => duration(t.age_ms) };
const since = { title: "Since", class: "number", cell: (c) => clock(c.connected) };

const unlisted = (total, listed) => total > listed && empty(`${count(total - listed)} more are not listed.`);

export function drawTransactions({ open, oldest }) {
  const shown = filtered(oldest);
  show("transactions",
    shown.length ? list("transactions", [statement, age, state, inState, who], shown, 8, (t) => t.connection) : empty(none(oldest, "transaction", "No transaction is open.")),
    unlisted(open, oldest.length));
}

export function drawConnections(summary, connections) {
  const columns = summary.statement_tracing ? [statement, since, state, inState, who] : [who, since, state];
  const shown = filtered(connections);
  show("connections",
    shown.length ? list("connections", columns, shown, 8, (c) => c.id) : empty(none(connections, "connection", "No client is connected.")),
    connections.length >= mostListed && unlisted(summary.connections, connections.length));
}
