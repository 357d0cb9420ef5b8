import { badge, empty, firstFew, h, show, sql } from "./dom.js";
import { clock, count, counted, duration, origin, percent } from "./format.js";

export function drawLoads(loads) {
  const redraw = () => drawLoads(loads);
  show("running", loads.running.map(loadCard));

  const [recent, moreRecent] = firstFew("recent", loads.recent, 3, redraw);
  const none = !recent.length && !loads.running.length;
  show("recent", recent.map(loadCard), moreRecent,
    none && empty("No accelerated loads yet. Send a COPY or a large INSERT through the proxy, and its phases appear here."));

  const [declined, moreDeclined] = firstFew("declined", loads.declined, 5, redraw);
  show("declined", declined.length ? declined.map(declineCard) : empty("No load has been declined."), moreDeclined);
}

function loadCard(load) {
  const timed = load.phases.length > 0; // a routed upsert has one verdict for all its executions
  const facts = [
    (load.rows > 0 || load.outcome !== "running") && counted(load.rows, "row"),
    load.rows > 0 && load.duration_ms > 0 && `${count((1000 * load.rows) / load.duration_ms)} rows/s`,
    load.distinct_keys > 0 && counted(load.distinct_keys, "distinct key"),
    load.round_trips > 0 && counted(load.round_trips, "round trip"),
  ];
  return h("article", `load ${load.outcome}`,
    h("div", "summary",
      h("h3", {}, h("span", "name", load.table), badge("plain", load.kind), outcomeBadge(load)),
      timed && h("p", "facts", h("strong", {}, duration(load.duration_ms)), facts.filter(Boolean).map((fact) => h("span", {}, fact))),
      load.detail && h("p", "detail", load.detail),
      h("p", "muted", `${clock(load.start)} · ${origin(load)}`)),
    h("div", "waterfall", load.phases.map((phase) => phaseRow(phase, load.duration_ms))));
}

function outcomeBadge(load) {
  if (load.outcome === "running") return badge("busy", "running");
  if (load.outcome === "interrupted") return badge("bad", "interrupted");
  return load.sqlstate ? badge("bad", `failed ${load.sqlstate}`) : badge("good", "accelerated");
}

function phaseRow(phase, total) {
  const style = { marginLeft: `min(${percent(phase.offset_ms, total)}, 100% - 3px)`, width: percent(phase.duration_ms, total) };
  return h("div", "phase",
    h("span", { className: "label", title: phase.constraint }, phase.name.replace("_", " "), " ", h("span", "muted", phase.constraint)),
    h("span", "track", h("span", { className: `bar ${phase.name}`, style })),
    h("span", "number", duration(phase.duration_ms)),
    h("span", "number muted keys", phase.distinct_keys > 0 && counted(phase.distinct_keys, "key")));
}

function declineCard(decline) {
  return h("article", "decline",
    h("div", "summary",
      h("h3", {}, h("span", "name", decline.table), badge("plain", decline.kind), badge("warn", decline.reason)),
      h("p", "facts", h("strong", {}, duration(decline.total_ms)),
        h("span", {}, counted(decline.count, "load")), h("span", {}, counted(decline.rows, "row"))),
      h("p", "muted", `last at ${clock(decline.last)} · ${decline.user}@${decline.database}`)),
    h("div", "advice",
      decline.detail && h("p", {}, decline.detail),
      decline.fix && h("p", "fix", h("strong", {}, "Fix"), h("span", {}, decline.fix)),
      decline.statement && sql(decline.statement)));
}
