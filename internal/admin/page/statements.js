import { cells, disclosure, empty, firstFew, h, list, redraw, show, sql, table } from "./dom.js";
import { filtered, none } from "./filter.js";
import { count, duration, percent } from "./format.js";
import { pastWaits } from "./waits.js";

const figure = (field, title, format) => ({
  field, title, class: `number ${field}`, cell: (s) => h("span", s[field] ? "" : "zero", format(s[field])),
});
const counts = [figure("calls", "Calls", count), figure("errors", "Errors", count), figure("rows", "Rows", count)];
const percentiles = [figure("p50_ms", "p50", duration), figure("p99_ms", "p99", duration), figure("p999_ms", "p99.9", duration)];
const total = figure("total_ms", "Total", duration);
const shareColumns = [
  { title: "User", cell: (share) => share.user || "(others)" },
  { title: "Application", class: "fill", cell: (share) => share.application || "–" },
  ...counts, total,
];

let order = { field: "total_ms", descending: true };

export function drawStatements(statements) {
  const matching = filtered(statements).sort(compare);
  if (!matching.length) {
    show("statements", empty(none(statements, "statement", "No statements yet.")));
    return;
  }
  const severalDatabases = new Set(statements.map((s) => s.database)).size > 1;
  const details = (key) => disclosure(key, "link details", "Details", "Hide details");
  const text = (s, key) => h("div", "beside", sql(key, s.statement), severalDatabases && h("span", "muted", s.database), details(key)[1]);
  const columns = [{ field: "statement", title: "Statement", class: "wide", cell: text }, ...counts, ...percentiles, total]
    .map((column) => ({ ...column, heading: heading(column) }))
    .concat({ title: "Waiting for", class: "sides", cell: sides });
  const [bodies, more] = firstFew("statements", matching, 12, (s) => `${s.id} ${s.database}`, (s, identity) =>
    h("tbody", identity,
      h("tr", {}, cells(columns, s, identity.key)),
      details(identity.key)[0] && h("tr", "opened", h("td", { colSpan: columns.length },
        table(shareColumns, h("tbody", {}, s.shares.map((share) => h("tr", { key: shareKey(share) }, cells(shareColumns, share))))),
        pastWaits(s, identity.key)))));
  show("statements", table(columns, bodies), more);
}

function compare(a, b) {
  const [x, y] = [a[order.field], b[order.field]];
  const ascending = typeof x === "string" ? x.localeCompare(y) : x - y;
  return order.descending ? -ascending : ascending;
}

function heading({ field, title, class: className }) {
  const current = order.field === field;
  const onClick = () => {
    order = { field, descending: current ? !order.descending : field !== "statement" };
    redraw();
  };
  const sorted = current ? (order.descending ? "descending" : "ascending") : null;
  return h("th", { class: `sorts ${className}`, "aria-sort": sorted }, h("button", { id: `sort-${field}`, onClick }, title));
}

function sides(s) {
  // A declined load's guard waits for its locks in the proxy's time.
  const lock = Math.min(s.lock_wait_ms, s.server_ms + s.proxy_ms);
  const parts = { client: s.client_ms, server: Math.max(s.server_ms - lock, 0), lock, proxy: s.proxy_ms - Math.max(lock - s.server_ms, 0) };
  const shown = Object.entries(parts).filter(([, ms]) => ms > 0 && ms >= s.total_ms / 100);
  return [
    h("span", "split", shown.map(([side, ms]) => h("span", { key: side, class: side, style: { width: percent(ms, s.total_ms) } }))),
    h("span", "muted", shown.map(([side, ms]) => h("span", { key: side, class: "side" }, `${side} ${duration(ms)}`))),
  ];
}

const shareKey = (share) => JSON.stringify([share.user, share.application]);

export function drawApplications(statements) {
  const shares = filtered(statements.flatMap((s) => s.shares.map((share) => ({ ...share, statement: s.statement, database: s.database }))));
  const sums = [...Map.groupBy(shares, shareKey).values()].map((own) => ({
    ...own[0],
    ...Object.fromEntries([...counts, total].map(({ field }) => [field, own.reduce((sum, share) => sum + share[field], 0)])),
  }));
  sums.sort((a, b) => b.total_ms - a.total_ms);
  show("applications", sums.length ? list("applications", shareColumns, sums, 6, shareKey) : empty(none(statements, "statement", "No statements yet.")));
}
