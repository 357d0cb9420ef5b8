// Statements are kept without their values, so a filter must lose its values too.

import { redraw } from "./dom.js";

const comment = String.raw`--.*|/\*.*?\*/`;
const literal = String.raw`(?:\be)?'(?:[^']|'')*(?:'|$)|\$\d+|(?<![\p{L}\d_$])-?\.?\d[\d.]*(?:e[+-]?\d+)?|\b(?:true|false|null|default)\b`;
const tokens = new RegExp(`("[^"]*")|(${comment})|${literal}`, "gu");

const squeeze = (text) => text.toLowerCase().replace(/\s+/g, "");

// shape goes further than the proxy does, and so is applied to both sides.
function shape(text) {
  const bare = text.toLowerCase().replace(tokens, (_, name, remark) => name ?? (remark ? "" : "?"));
  return squeeze(bare).replace(/\.\.\.|-\?/g, "?").replace(/\?(,\?)+/g, "?").replace(/(\([^()]*\))(,\1)+/g, "$1").replace(/;+$/, "");
}

const input = document.getElementById("filter");
input.oninput = redraw;

const names = (item) => [item.table, item.database, item.user, item.application, item.reason, item.reasons, item.shares?.map(names)];

// filtered returns the items whose statement, or one of whose names, holds the filter.
export function filtered(items) {
  const [plain, shaped] = [squeeze(input.value), shape(input.value)];
  const onlyValues = !/\p{L}/u.test(shaped); // they would match every statement that has one
  return items.filter((item) =>
    [item.statement, names(item)].flat(Infinity).some((text) => squeeze(text ?? "").includes(plain)) ||
    (!onlyValues && shape(item.statement ?? "").includes(shaped)));
}

// none says why a list is empty.
export const none = (unfiltered, noun, otherwise) => (unfiltered.length ? `No ${noun} matches the filter.` : otherwise);
