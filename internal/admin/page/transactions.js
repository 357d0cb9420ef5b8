import { badge, empty, firstFew, h, show, sql, table } from "./dom.js";
import { duration, origin } from "./format.js";

const tones = { active: "busy", idle_in_transaction: "warn", idle_in_failed_transaction: "bad" };

export function drawTransactions(transactions) {
  if (!transactions.open) {
    show("transactions", empty("No transaction is open."));
    return;
  }
  const [shown, more] = firstFew("transactions", transactions.oldest, 8, () => drawTransactions(transactions));
  const headings = [
    h("th", {}, "Last statement"), h("th", "number", "Open for"), h("th", {}, "State"),
    h("th", "number", "In this state"), h("th", {}, "Connection"),
  ];
  const rows = shown.map((t) => h("tr", {},
    h("td", "wide", sql(t.statement)),
    h("td", "number", duration(t.age_ms)),
    h("td", {}, badge(tones[t.state], t.state.replaceAll("_", " "))),
    h("td", "number", duration(t.state_ms)),
    h("td", { className: "muted", title: t.client }, origin(t))));
  show("transactions", table(headings, rows), more);
}
