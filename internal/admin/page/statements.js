import { empty, firstFew, h, show, sql, table } from "./dom.js";
import { count, duration, percent } from "./format.js";

const columns = [
  { field: "calls", title: "Calls", format: count },
  { field: "errors", title: "Errors", format: count },
  { field: "rows", title: "Rows", format: count },
  { field: "p50_ms", title: "p50", format: duration },
  { field: "p99_ms", title: "p99", format: duration },
  { field: "p999_ms", title: "p99.9", format: duration },
  { field: "total_ms", title: "Total", format: duration },
];
const sides = ["client", "server", "proxy"];
let order = { field: "total_ms", descending: true };

export function drawStatements(statements) {
  const redraw = () => drawStatements(statements);
  const filter = document.getElementById("filter");
  filter.oninput = redraw;
  const wanted = filter.value.toLowerCase();
  const matching = statements.filter((s) => `${s.statement} ${s.database}`.toLowerCase().includes(wanted)).sort(compare);
  if (!matching.length) {
    show("statements", empty(statements.length ? "No statement matches the filter." : "No statements yet."));
    return;
  }
  const severalDatabases = new Set(statements.map((s) => s.database)).size > 1;
  const [shown, more] = firstFew("statements", matching, 12, redraw);
  const headings = [
    heading({ field: "statement", title: "Statement" }, redraw),
    ...columns.map((column) => heading(column, redraw)),
    h("th", {}, "Waiting for"),
  ];
  show("statements", table(headings, shown.map((s) => row(s, severalDatabases))), more);
}

function compare(a, b) {
  const [x, y] = [a[order.field], b[order.field]];
  const ascending = typeof x === "string" ? x.localeCompare(y) : x - y;
  return order.descending ? -ascending : ascending;
}

function heading({ field, title, format }, redraw) {
  const current = order.field === field;
  const onclick = () => {
    order = { field, descending: current ? !order.descending : Boolean(format) };
    redraw();
  };
  const ariaSort = current ? (order.descending ? "descending" : "ascending") : null;
  return h("th", { className: format ? "number" : "", ariaSort }, h("button", { id: `sort-${field}`, onclick }, title));
}

function row(s, withDatabase) {
  const title = sides.map((side) => `${side} ${duration(s[`${side}_ms`])}`).join(", ");
  return h("tr", {},
    h("td", "wide", sql(s.statement), withDatabase && h("span", "muted", s.database)),
    columns.map(({ field, format }) => h("td", `number ${field} ${s[field] ? "" : "zero"}`, format(s[field]))),
    h("td", {}, h("span", { className: "split", role: "img", title, ariaLabel: title },
      sides.map((side) => h("span", { className: side, style: { width: percent(s[`${side}_ms`], s.total_ms) } })))));
}
