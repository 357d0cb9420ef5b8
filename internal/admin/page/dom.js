// Everything on the page is built here, from elements and text nodes, so that
// SQL and names can never become markup. Preact updates them in place.

import { h as element, render } from "./preact.js";

// Preact would move rows with this, and Chromium then scrolls to a row that has the focus.
delete Element.prototype.moveBefore;

// h takes an element's properties, or just its class.
export const h = (tag, properties, ...children) =>
  element(tag, typeof properties === "string" ? { class: properties } : properties, ...children);

// show updates a part of the page. A row that changes places loses its
// selection and focus in the browser, so they are put back.
export function show(id, ...children) {
  const selection = getSelection();
  const ends = () => [selection.anchorNode, selection.anchorOffset, selection.focusNode, selection.focusOffset];
  const [selected, focused] = [selection.isCollapsed ? [] : ends(), document.activeElement];
  render(children, document.getElementById(id));
  if (focused !== document.activeElement) focused.focus({ preventScroll: true });
  const [from, fromOffset, to, toOffset] = selected;
  if (from?.isConnected && to.isConnected && ends().some((end, i) => end !== selected[i])) {
    const within = (node, offset) => Math.min(offset, node.length ?? node.childNodes.length);
    selection.setBaseAndExtent(from, within(from, fromOffset), to, within(to, toOffset));
  }
}

// redraw shows the last answers again, after the reader has changed something.
export const redraw = () => dispatchEvent(new Event("redraw"));

const opened = new Set();
const mostOpened = 200;

// disclosure returns whether the reader has opened something, and the button that opens it.
export function disclosure(key, className, toOpen, toClose) {
  const open = opened.has(key);
  const onClick = () => {
    if (!opened.delete(key)) opened.add(key);
    if (opened.size > mostOpened) opened.delete(opened.values().next().value);
    redraw();
  };
  return [open, h("button", { class: className, "aria-expanded": String(open), onClick }, open ? toClose : toOpen)];
}

// firstFew draws the start of a list, the item to keep, and any that the reader is
// using. It also returns a button for the rest.
export function firstFew(name, items, limit, keyOf, draw, keep) {
  const [open, button] = disclosure(name, "more", `Show all ${items.length}`, "Show fewer");
  const selection = getSelection();
  const inUse = [document.activeElement, !selection.isCollapsed && selection.anchorNode.parentElement]
    .map((node) => node && node.closest("[data-key]")?.dataset.key);
  const shown = items.flatMap((item, i) => {
    const key = `${name} ${keyOf(item)}`;
    return open || i < limit || item === keep || inUse.includes(key) ? [draw(item, { key, "data-key": key })] : [];
  });
  return [shown, items.length > limit && button];
}

export const empty = (text) => h("p", "empty", text);
export const badge = (tone, text) => h("span", `badge ${tone}`, text);
export const facts = (...items) => h("p", "facts", items.map((item) => item && h("span", {}, item)));

const shortSQL = 140;

export function sql(key, text) {
  const characters = [...text];
  const [open, button] = disclosure(`${key} text`, "link whole", "Show the whole text", "Show less");
  const long = characters.length > shortSQL;
  return h("div", {},
    h("code", "sql", characters.slice(0, shortSQL).join("") || "(no text)", long && (open ? characters.slice(shortSQL).join("") : "…")),
    long && button);
}

// A column has a title, a class, a cell(item, key) and perhaps a heading of its own.
export const table = (columns, bodies) => h("table", {},
  h("thead", {}, h("tr", {}, columns.map((column) => column.heading ?? h("th", column.class ?? "", column.title)))), bodies);

// cells carry their column's title, which a narrow page shows in place of the headings.
export const cells = (columns, item, key) =>
  columns.map((column) => h("td", { class: column.class, "data-title": column.title }, column.cell(item, key)));

// list is a table with a row for each of the first few items.
export function list(name, columns, items, limit, keyOf) {
  const [rows, more] = firstFew(name, items, limit, keyOf, (item, identity) => h("tr", identity, cells(columns, item, identity.key)));
  return [table(columns, h("tbody", {}, rows)), more];
}
