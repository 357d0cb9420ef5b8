import { drawAccount } from "./account.js";
import { drawConnections, drawTransactions } from "./connections.js";
import { empty, h, show } from "./dom.js";
import { clock, count, duration } from "./format.js";
import { drawLoads } from "./loads.js";
import { drawApplications, drawStatements } from "./statements.js";
import { drawTimeline } from "./timeline.js";
import { drawLocks } from "./waits.js";

const refreshMs = 1000;
const timeoutMs = 5000;
const stallMs = 10_000;
const sources = ["summary", "loads", "statements", "timeline", "transactions", "connections", "account"];
const modeNotes = {
  off: "The proxy runs with --mode off: it only relays and traces, and accelerates nothing.",
  observe: "The proxy runs with --mode observe: it says what it would accelerate, and changes nothing.",
};
let answers, lastAnswer;

async function get(name) {
  // The page's own address may hold the token, and fetch refuses such an address.
  // The header spares the reader a prompt every second once the token has changed.
  const response = await fetch(new URL(`api/${name}`, location.origin + location.pathname),
    { signal: AbortSignal.timeout(timeoutMs), headers: { "X-Requested-With": "page" } });
  if (!response.ok) throw new Error(`api/${name} answered ${response.status}`, { cause: response.status });
  return response.json();
}

function draw() {
  if (!answers) return;
  const [summary, loads, statements, timeline, transactions, connections, account] = answers;
  const uptime = Math.round((new Date(summary.now) - new Date(summary.started)) / 1000) * 1000;
  show("about", [summary.version, `up ${duration(uptime)}`].filter(Boolean).join(" · "));
  show("mode", modeNotes[summary.mode]);
  drawTiles(summary, timeline, transactions);
  drawLocks(summary, connections);
  drawLoads(loads);
  drawConnections(summary, connections);
  if (!summary.statement_tracing) {
    for (const id of ["account", "timeline", "statements", "applications", "transactions"]) show(id, empty("Off: the proxy runs with --no-tracing."));
    return;
  }
  drawAccount(account);
  drawTimeline(timeline);
  drawStatements(statements);
  drawApplications(statements);
  drawTransactions(transactions);
}

function drawTiles(summary, timeline, transactions) {
  const tile = (name, hint, value, alarming) => h("div", alarming ? "alarming" : "", h("dt", {}, name), h("dd", {}, value), h("dd", "muted", hint));
  const stall = (name, hint, ms) => tile(name, hint, ms ? duration(ms) : "–", ms >= stallMs);
  const lastSeconds = timeline.slice(-5);
  const rate = lastSeconds.reduce((sum, p) => sum + p.calls, 0) / Math.max(lastSeconds.length, 1);
  const blocked = summary.blocked > 0;
  const clients = blocked ? `${count(summary.blocked)} blocked by a lock` : "clients logged in";
  show("tiles", tile("Connections", clients, count(summary.connections), blocked), summary.statement_tracing && [
    tile("Statements/s", "over the last 5 seconds", rate > 0 && rate < 10 ? rate.toFixed(1) : count(rate)),
    tile("p99 since start", "99% finish within this", summary.calls ? duration(summary.p99_ms) : "–"),
    stall("Oldest transaction", "still holds its locks", transactions.oldest_ms),
    tile("Idle in transaction", "waiting for their client", count(transactions.idle), transactions.longest_idle_ms >= stallMs),
    stall("Without a gap", "some transaction open", transactions.no_gap_ms),
  ]);
}

// setStatus takes the error of the last refresh, if it had one.
function setStatus(error) {
  const [connected, refused] = [!error, error?.cause === 401];
  document.body.className = connected ? "live" : "disconnected";
  const status = document.getElementById("status");
  const text = connected ? "Live" : refused ? "Token needed" : "Disconnected";
  if (status.textContent !== text) status.textContent = text; // a screen reader announces every write
  document.getElementById("offline").hidden = connected;
  const why = refused ? "The proxy refuses this page's token, which changes at a restart unless it is set. Open the address in the proxy's log, or reload and give the new one."
    : "The proxy does not answer. Trying again every second.";
  if (connected) lastAnswer = Date.now();
  else show("offline", why, lastAnswer && ` Below is what it showed at ${clock(lastAnswer)}.`);
}

async function refresh() {
  try {
    if (document.hidden && lastAnswer) return;
    let failure;
    const latest = await Promise.all(sources.map(get)).catch((error) => void (failure = error));
    // While a button or finger is down, nothing may move from under it.
    if (latest && !document.querySelector("main:active")) {
      answers = latest;
      draw();
    }
    setStatus(failure);
  } finally {
    setTimeout(refresh, refreshMs);
  }
}

addEventListener("redraw", draw);
addEventListener("resize", draw); // the chart is drawn to a width
refresh();
