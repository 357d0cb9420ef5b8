import { badge, empty, facts, firstFew, h, show, sql } from "./dom.js";
import { filtered, none } from "./filter.js";
import { clock, count, counted, duration, origin, percent, words } from "./format.js";
import { pastWaits, waitingNow } from "./waits.js";

export function drawLoads({ running, recent, declined }) {
  // One list, so that a load keeps its card when it ends.
  const loads = [...running, ...recent.filter((load) => !running.some(({ id }) => id === load.id))];
  const shown = filtered(loads);
  show("loads", shown.length
    ? firstFew("loads", shown, filtered(running).length + 3, (load) => load.id, loadCard)
    : empty(none(loads, "load", "No accelerated loads yet. Send a COPY or a large INSERT through the proxy, and its phases appear here.")));
  // The longest come first, but the latest is in sight however quick it was.
  const declines = filtered(declined);
  const end = (d) => new Date(d.last).getTime();
  const latest = declines.reduce((a, b) => (end(b) > end(a) ? b : a), declines[0]);
  show("declined", declines.length
    ? firstFew("declined", declines, 5, (d) => JSON.stringify([d.database, d.table, d.kind, d.reason, d.fix]), declineCard, latest)
    : empty(none(declined, "declined load", "No load has been declined.")));
}

const errorName = ({ error, sqlstate }) => (error ? `${words(error)} (${sqlstate})` : `error ${sqlstate}`);

const fates = {
  committed: () => badge("good", "committed"),
  uncommitted: () => badge("warn", "not committed yet"),
  rolled_back: () => badge("bad", "rolled back: not stored"),
  failed: () => badge("bad", "failed: not stored"),
  unknown: () => badge("warn", "not known whether stored"),
};

function loadCard(load, identity) {
  const running = load.outcome === "running";
  const timed = load.phases.length > 0; // a routed upsert has one verdict for all its executions
  return h("article", { ...identity, class: `load ${load.outcome} ${load.fate}` },
    h("div", "summary",
      h("h3", {}, h("span", "name", load.table), badge("plain", load.kind),
        !load.sqlstate && load.fate !== "rolled_back" && badge(running ? "busy" : "good", load.outcome),
        load.declined && badge("warn", `declined: ${load.declined}`), fates[load.fate]?.(), waitingNow(load)),
      load.sqlstate && h("p", "error", errorName(load)),
      load.rolled_back_by && h("p", "error", `Undone later: ${words(load.rolled_back_by)}`),
      timed && facts(h("strong", {}, duration(load.duration_ms)), ...(running ? progress(load) : result(load)),
        load.distinct_keys > 0 && counted(load.distinct_keys, "distinct key"),
        load.round_trips > 0 && counted(load.round_trips, "round trip")),
      load.detail && h("p", "detail", load.detail),
      load.statement && sql(identity.key, load.statement),
      h("p", "muted", `${clock(load.start)} · ${origin(load)}`)),
    h("div", {}, h("div", "waterfall", load.phases.map((phase) => phaseRow(phase, load))), pastWaits(load, identity.key)));
}

// progress gives no rate: an INSERT's rows come in one burst at its end, and the check is still to come.
function progress(load) {
  if (load.rows > 0) return [`${counted(load.rows, "row")} so far`, false];
  const unseen = load.phases.at(-1).name === "insert" && (load.declined || load.kind !== "copy");
  return [unseen && "no progress is known until PostgreSQL answers", false];
}

function result(load) {
  if (load.sqlstate || load.fate === "rolled_back") return [load.fate === "rolled_back" && `${counted(load.rows, "row")} undone`, false];
  return [counted(load.rows, "row"), load.rows > 0 && load.duration_ms > 0 && `${count((1000 * load.rows) / load.duration_ms)} rows/s`];
}

function phaseRow(phase, { kind, duration_ms: total }) {
  const name = phase.name === "insert" && ["update", "delete", "merge"].includes(kind) ? kind : phase.name;
  const style = { marginLeft: `min(${percent(phase.offset_ms, total)}, 100% - 3px)`, width: percent(phase.duration_ms, total) };
  return h("div", "phase",
    h("span", "label", name.replace("_", " "), " ", h("span", "muted", phase.constraint)),
    h("span", "track", h("span", { class: `bar ${phase.name}`, style })),
    h("span", "number", duration(phase.duration_ms)),
    h("span", "notes",
      phase.distinct_keys > 0 && h("span", "muted", counted(phase.distinct_keys, "key")),
      phase.lock_wait_ms > 0 && h("span", "error", `${duration(phase.lock_wait_ms)} blocked`)));
}

function declineCard(d, identity) {
  const some = (n, tone, text) => n > 0 && badge(tone, d.count > 1 ? `${count(n)} ${text}` : text);
  return h("article", { ...identity, class: "decline" },
    h("div", "summary",
      h("h3", {}, h("span", "name", d.table), badge("plain", d.kind), badge("warn", `reason: ${d.reason}`),
        some(d.failed, "bad", "failed: not stored"), some(d.rolled_back, "bad", "rolled back: not stored"),
        some(d.uncommitted, "warn", "not committed yet"), some(d.unknown, "warn", "not known whether stored")),
      d.sqlstate && h("p", "error", d.count > 1 && "Last error: ", errorName(d)),
      facts(h("strong", {}, duration(d.total_ms)), counted(d.count, "load"), counted(d.rows - d.rows_not_stored, "row"),
        d.lock_wait_ms > 0 && h("span", "error", `${duration(d.lock_wait_ms)} blocked`)),
      h("p", "muted", `last at ${clock(d.last)} · ${d.user}@${d.database}`)),
    h("div", "advice",
      d.detail && h("p", {}, d.detail),
      d.fix && h("p", "fix", h("strong", {}, "Fix"), h("span", {}, d.fix)),
      d.statement && sql(identity.key, d.statement)));
}
