import { empty, show, svg } from "./dom.js";
import { clock, count, counted, duration } from "./format.js";

const height = 170;
const margin = { left: 62, right: 70, top: 16, bottom: 26 };
const quantiles = ["p999", "p99", "p50"];
const leastPoints = 30;

export function drawTimeline(points) {
  const busy = points.filter((p) => p.calls > 0);
  if (!busy.length) {
    show("timeline", empty("No statements in the last five minutes."));
    return;
  }
  const width = document.getElementById("timeline").clientWidth;
  const [right, bottom] = [width - margin.right, height - margin.bottom];
  const step = (right - margin.left) / Math.max(points.length, leastPoints);
  const x = (i) => right - (points.length - i - 0.5) * step;

  // Latency spans decades, so its axis is logarithmic.
  const log = (ms) => Math.log10(Math.max(ms, 0.001));
  const low = Math.floor(log(Math.min(...busy.map((p) => p.p50_ms))));
  const high = Math.max(Math.ceil(log(Math.max(...busy.map((p) => p.p999_ms)))), low + 1);
  const y = (ms) => bottom - ((log(ms) - low) / (high - low)) * (bottom - margin.top);
  const mostCalls = Math.max(...busy.map((p) => p.calls));
  const barHeight = (calls) => (calls / mostCalls) * (bottom - margin.top);

  const label = (atX, atY, anchor, text) => svg("text", { x: atX, y: atY + 4, "text-anchor": anchor }, text);
  const decades = Array.from({ length: high - low + 1 }, (_, i) => 10 ** (low + i));
  const tickEvery = Math.ceil(110 / step);

  show("timeline", svg("svg", { width, height, role: "img", "aria-label": "Latency of all statements, second by second" },
    points.map((p, i) => svg("rect", {
      class: "calls", x: x(i) - 0.4 * step, width: 0.8 * step, y: bottom - barHeight(p.calls), height: barHeight(p.calls),
    })),
    decades.flatMap((ms) => [
      svg("line", { class: "grid", x1: margin.left, x2: right, y1: y(ms), y2: y(ms) }),
      label(margin.left - 8, y(ms), "end", duration(ms)),
    ]),
    label(right + 8, margin.top, "start", `${count(mostCalls)}/s`),
    label(right + 8, bottom, "start", "0"),
    points.flatMap((p, i) => ((points.length - 1 - i) % tickEvery ? [] : label(x(i), bottom + 14, "middle", clock(p.time)))),
    quantiles.map((name) => svg("path", { class: name, d: line(points, x, (p) => y(p[`${name}_ms`])) })),
    points.map((p, i) => svg("rect", { class: "hover", x: x(i) - step / 2, width: step, y: margin.top, height: bottom - margin.top },
      svg("title", {}, describe(p))))));
}

// line breaks at seconds without statements, and draws a lone second as a dot.
function line(points, x, y) {
  return points.map((p, i) => (p.calls ? `${points[i - 1]?.calls ? "L" : "M"}${x(i)} ${y(p)}h0` : "")).join("");
}

function describe(p) {
  const times = `p50 ${duration(p.p50_ms)}, p99 ${duration(p.p99_ms)}, p99.9 ${duration(p.p999_ms)}`;
  return `${clock(p.time)}: ${counted(p.calls, "statement")}${p.calls ? `, ${times}` : ""}`;
}
