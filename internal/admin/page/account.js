import { badge, empty, h, list, show } from "./dom.js";
import { filtered, none } from "./filter.js";
import { count, counted, duration, words } from "./format.js";

const written = (c) => c.inserted + c.updated + c.deleted + c.merged;
const roughly = (ms) => duration(Number(ms.toPrecision(2)));
const figure = (title, value, format = count) => ({ title, class: "number", cell: (t) => h("span", value(t) ? "" : "zero", format(value(t), t)) });

const lost = (c) => [
  c.failed > 0 && badge("bad", `${counted(c.failed, "statement")} failed`),
  c.rolled_back > 0 && badge("bad", `${counted(c.rolled_back, "row")} rolled back`),
  c.uncommitted > 0 && badge("warn", `${count(c.uncommitted)} not committed yet`),
  c.unknown > 0 && badge("warn", `${count(c.unknown)} not known whether stored`),
];

const notes = (t) => [lost(t), (t.sqlstate || t.error) && h("span", "error", words(t.error || t.sqlstate)), t.reasons.map((reason) => badge("plain", reason))];

export function drawAccount(account) {
  const total = (name, value) => h("div", {}, h("dt", "muted", name), h("dd", {}, value));
  const several = new Set(account.tables.map((t) => t.database)).size > 1;
  const columns = [
    { title: "Table", class: "who", cell: (t) => [h("span", "name", t.table || "(unknown table)"), several && h("span", "muted", ` ${t.database}`)] },
    ...["Inserted", "Updated", "Deleted", "Merged"].filter((verb) => account[verb.toLowerCase()] > 0).map((verb) => figure(verb, (t) => t[verb.toLowerCase()])),
    figure("Accelerated", (t) => t.accelerated),
    figure("Checks spared", (t) => t.checks_spared),
    figure("Checks left", (t) => t.checks_left, (n, t) => (t.keys_known ? count(n) : "?")),
    { title: "Notes", class: "state", cell: notes },
  ];
  const tables = filtered(account.tables);
  show("account", account.tables.length > 0 && h("dl", "totals",
    total("Rows written", count(written(account))), total("Accelerated", count(account.accelerated)),
    total("Time saved (an estimate)", account.estimated_saved_ms >= 1 ? roughly(account.estimated_saved_ms) : "–"),
    total("Could be saved (an estimate)", account.estimated_could_save_ms >= 1 ? roughly(account.estimated_could_save_ms) : "–"),
    h("div", "lost", lost(account))),
  tables.length ? list("account", columns, tables, 5, (t) => JSON.stringify([t.database, t.table])) : empty(none(account.tables, "table", "No row has been written yet.")));
}
