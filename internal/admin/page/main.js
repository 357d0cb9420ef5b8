import { empty, h, show } from "./dom.js";
import { clock, count, duration } from "./format.js";
import { drawLoads } from "./loads.js";
import { drawStatements } from "./statements.js";
import { drawTimeline } from "./timeline.js";
import { drawTransactions } from "./transactions.js";

const refreshMs = 1000;
const timeoutMs = 5000;
const stallMs = 10_000;
let lastAnswer;

async function get(name) {
  const response = await fetch(`api/${name}`, { signal: AbortSignal.timeout(timeoutMs) });
  if (!response.ok) throw new Error(`api/${name} answered ${response.status}`);
  return response.json();
}

function draw([summary, loads, statements, timeline, transactions]) {
  const uptime = Math.round((new Date(summary.now) - new Date(summary.started)) / 1000) * 1000;
  show("about", [summary.version, `up ${duration(uptime)}`].filter(Boolean).join(" · "));
  drawTiles(summary, timeline, transactions);
  drawLoads(loads);
  if (!summary.statement_tracing) {
    for (const id of ["timeline", "statements", "transactions"]) show(id, empty("Off: the proxy runs with --no-tracing."));
    return;
  }
  drawTimeline(timeline);
  drawStatements(statements);
  drawTransactions(transactions);
}

function drawTiles(summary, timeline, transactions) {
  const tile = (name, value, alarming) => h("div", alarming ? "alarming" : "", h("dt", {}, name), h("dd", {}, value));
  const stall = (name, ms) => tile(name, ms ? duration(ms) : "–", ms >= stallMs);
  const lastSeconds = timeline.slice(-5);
  const rate = lastSeconds.reduce((sum, p) => sum + p.calls, 0) / Math.max(lastSeconds.length, 1);
  show("tiles", tile("Connections", count(summary.connections)), summary.statement_tracing && [
    tile("Statements/s", rate > 0 && rate < 10 ? rate.toFixed(1) : count(rate)),
    tile("p99 since start", summary.calls ? duration(summary.p99_ms) : "–"),
    stall("Oldest transaction", transactions.oldest_ms),
    tile("Idle in transaction", count(transactions.idle), transactions.longest_idle_ms >= stallMs),
    stall("Without a gap", transactions.no_gap_ms),
  ]);
}

function setConnected(connected) {
  document.body.className = connected ? "live" : "disconnected";
  const status = document.getElementById("status");
  const text = connected ? "Live" : "Disconnected";
  if (status.textContent !== text) status.textContent = text; // a screen reader announces every write
  document.getElementById("offline").hidden = connected;
  if (connected) lastAnswer = Date.now();
  else show("offline", `The proxy does not answer. Trying again every second.${lastAnswer ? ` Below is what it showed at ${clock(lastAnswer)}.` : ""}`);
}

async function refresh() {
  try {
    if (document.hidden && lastAnswer) return;
    const answers = await Promise.all(["summary", "loads", "statements", "timeline", "transactions"].map(get)).catch(() => null);
    if (answers) {
      draw(answers);
      window.onresize = () => draw(answers); // the chart is drawn to a width
    }
    setConnected(Boolean(answers));
  } finally {
    setTimeout(refresh, refreshMs);
  }
}

refresh();
