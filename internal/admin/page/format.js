export const count = (n) => Math.round(n).toLocaleString("en-US");
export const counted = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;
export const percent = (part, whole) => `${whole > 0 ? (100 * part) / whole : 0}%`;
export const words = (name) => name.replaceAll("_", " ");
export const clock = (time) => new Date(time).toLocaleTimeString("en-GB");
export const origin = (o) => [`${o.user}@${o.database}`, o.application, `pid ${o.pid}`].filter(Boolean).join(" · ");

export function duration(ms) {
  const digits = (n) => Number(n.toPrecision(3));
  if (ms === 0) return "0";
  if (ms < 1) return `${Math.round(ms * 1000)} µs`;
  if (ms < 1000) return `${digits(ms)} ms`;
  if (ms < 60_000) return `${digits(ms / 1000)} s`;
  const seconds = Math.floor(ms / 1000);
  if (seconds < 3600) return `${Math.floor(seconds / 60)} min ${seconds % 60} s`;
  return `${Math.floor(seconds / 3600)} h ${Math.floor(seconds / 60) % 60} min`;
}
