// Everything on the page is built here, from elements and text nodes, so that
// SQL and names can never become markup.

export function h(tag, properties, ...children) {
  const { style, ...rest } = typeof properties === "string" ? { className: properties } : properties;
  const element = Object.assign(document.createElement(tag), rest);
  Object.assign(element.style, style);
  element.append(...children.flat().filter(Boolean));
  return element;
}

export function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children.flat());
  return element;
}

// show replaces a part of the page, unless the reader is selecting text in it.
// It keeps the focus and the sideways scroll of what it replaces.
export function show(id, ...children) {
  const part = document.getElementById(id);
  const selection = getSelection();
  if (!selection.isCollapsed && part.contains(selection.anchorNode)) return;
  const focused = part.contains(document.activeElement) && document.activeElement.id;
  const scrolled = part.querySelector(".scroll")?.scrollLeft;
  part.replaceChildren(...children.flat().filter(Boolean));
  if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
  if (scrolled) part.querySelector(".scroll")?.scrollTo(scrolled, 0);
}

export const empty = (text) => h("p", "empty", text);
export const badge = (tone, text) => h("span", `badge ${tone}`, text);
export const sql = (text) => h("code", { className: "sql", title: text }, text || "(no text)");

export function table(headings, rows) {
  return h("div", "scroll", h("table", {}, h("thead", {}, h("tr", {}, headings)), h("tbody", {}, rows)));
}

const expanded = new Set();

// firstFew shows the start of a list, and a button for the rest.
export function firstFew(id, items, limit, redraw) {
  if (items.length <= limit) return [items, null];
  const open = expanded.has(id);
  const onclick = () => {
    if (!expanded.delete(id)) expanded.add(id);
    redraw();
  };
  const button = h("button", { id: `${id}-more`, className: "more", onclick }, open ? "Show fewer" : `Show all ${items.length}`);
  return [open ? items : items.slice(0, limit), button];
}
