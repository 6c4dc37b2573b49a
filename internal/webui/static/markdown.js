// Markdown as models write it, turned into nodes. HTML stays text, and a picture becomes a link, so a reply loads nothing.

import { fill, h } from "./dom.js";
import { copyButton } from "./icons.js";

/** Deeper nesting stays text. */
const maxDepth = 12;

const fence = /^( *)(`{3,}(?=[^`]*$)|~{3,})(.*)/s;
const heading = /^ {0,3}(#{1,6}) +(.*)/s;
const rule = /^ {0,3}([-*_])(?: *\1){2,} *$/;
const quote = /^ {0,3}> ?/;
const bullet = /^( *)(?:[-*+]|(\d{1,9})[.)])(?: +|$)/;

/** @param {string} line */
const indent = (line) => line.length - line.trimStart().length;

/** @param {string} line */
const isBlank = (line) => line.trim() === "";

/** @param {string} row */
const cells = (row) => row.trim().replace(/^\||(?<!\\)\|$/g, "").split(/(?<!\\)\|/).map((cell) => cell.trim().replaceAll("\\|", "|"));

/** @param {string} line @param {string} [next] */
const startsTable = (line, next = "") =>
  line.includes("|") && next.includes("-") && cells(next).length === cells(line).length && cells(next).every((cell) => /^:?-+:?$/.test(cell));

/** @param {string} line @param {string} next */
const startsBlock = (line, next) => [fence, heading, rule, quote, bullet].some((opener) => opener.test(line)) || startsTable(line, next);

/** The tag of the list that a line is an item of, if it is one. @param {string} line */
function listKind(line) {
  const marker = bullet.exec(line);
  return marker && (marker[2] ? "ol" : "ul");
}

/** @typedef {(lines: string[], depth: number) => HTMLElement} Builder */

/**
 * Finds the block that starts at a line.
 * @param {string[]} lines @param {number} start @param {number} depth
 * @returns {[Builder, number]} How to build it, and where it ends.
 */
function block(lines, start, depth) {
  const line = lines[start];
  /** @param {(line: string, next: string) => boolean} belongs */
  const extent = (belongs) => {
    let end = start + 1;
    while (end < lines.length && belongs(lines[end], lines[end + 1] ?? "")) end++;
    return end;
  };
  const opening = fence.exec(line);
  if (opening) return [code, extent((text) => !closes(text, opening[2])) + 1];
  if (heading.test(line)) return [title, start + 1];
  if (rule.test(line)) return [() => h("hr"), start + 1];
  if (depth < maxDepth && quote.test(line)) return [quotation, extent((text) => quote.test(text))];
  if (depth < maxDepth && bullet.test(line)) {
    const [level, kind] = [indent(line), listKind(line)];
    /** @param {string} text */
    const listed = (text) => indent(text) > level + 1 || (listKind(text) === kind && !rule.test(text));
    // A blank line belongs to the list if the list goes on after it.
    return [list, extent((text, next) => (isBlank(text) ? isBlank(next) || listed(next) : listed(text)))];
  }
  if (startsTable(line, lines[start + 1])) return [table, extent((text) => text.includes("|") || lines[start + 1] === text)];
  return [paragraph, extent((text, next) => !isBlank(text) && !startsBlock(text, next))];
}

/** @param {string} line @param {string} opening */
const closes = (line, opening) => line.trim().startsWith(opening) && /^(`+|~+)$/.test(line.trim());

/** @param {string[]} lines @param {number} depth @returns {Generator<[Builder, string[]]>} */
function* blocks(lines, depth) {
  for (let at = 0; at < lines.length; ) {
    if (isBlank(lines[at])) {
      at++;
      continue;
    }
    const [build, end] = block(lines, at, depth);
    yield [build, lines.slice(at, end)];
    at = end;
  }
}

/** @param {string[]} lines @param {number} depth */
const nested = (lines, depth) => Array.from(blocks(lines, depth + 1), ([build, own]) => build(own, depth + 1));

/** @type {Builder} */
const paragraph = (lines) => h("p", { dir: "auto" }, inline(lines.map((line) => line.trim()).join("\n")));

/** @type {Builder} */
const quotation = (lines, depth) => h("blockquote", {}, nested(lines.map((line) => line.replace(quote, "")), depth));

/** @type {Builder} */
function title([line]) {
  const [, marks = "", text = ""] = heading.exec(line) ?? [];
  return h(marks.length === 1 ? "h2" : marks.length === 2 ? "h3" : "h4", { dir: "auto" }, inline(text));
}

/** @type {Builder} */
function code([first, ...lines]) {
  const [, margin = "", opening = "", language = ""] = fence.exec(first) ?? [];
  if (closes(lines.at(-1) ?? "", opening)) lines.pop();
  const text = lines.map((line) => line.slice(Math.min(margin.length, indent(line)))).join("\n");
  return h("figure", { class: "code" }, h("figcaption", {}, h("span", {}, language.trim()), copyButton(() => text)), h("pre", { tabindex: 0 }, h("code", {}, text)));
}

/** @type {Builder} */
function list(lines, depth) {
  /** @type {string[][]} */
  const items = [];
  const level = indent(lines[0]);
  let margin = 0;
  for (const line of lines) {
    const marker = indent(line) <= level + 1 && bullet.exec(line);
    if (marker) {
      margin = marker[0].length;
      items.push([line.slice(margin).replace(/^\[ \] /, "☐ ").replace(/^\[x\] /i, "☑ ")]);
    } else {
      items.at(-1)?.push(line.slice(Math.min(margin, indent(line))));
    }
  }
  const start = bullet.exec(lines[0])?.[2];
  return h(start ? "ol" : "ul", { start, dir: "auto" }, items.map((item) => h("li", {}, nested(item, depth))));
}

/** @type {Builder} */
function table([head, ruler, ...body]) {
  const aligns = cells(ruler).map((cell) => (!cell.endsWith(":") ? undefined : cell.startsWith(":") ? "center" : "right"));
  /** @param {"th" | "td"} tag @param {string} line */
  const row = (tag, line) => h("tr", {}, cells(line).map((cell, i) => h(tag, { class: aligns[i] }, inline(cell))));
  return h("div", { class: "table", tabindex: 0 }, h("table", {}, h("thead", {}, row("th", head)), h("tbody", {}, body.map((line) => row("td", line)))));
}

// Every span has a bounded length, which keeps text full of unclosed marks quick to read.
const spans = new RegExp(
  [
    /\\(?<escaped>[!-/:-@[-`{-~])/u,
    /(?<!`)(?<ticks>`{1,4})(?!`)(?<code>[^]{1,2000}?)(?<!`)\k<ticks>(?!`)/u,
    /(?<picture>!?)\[(?<label>[^[\]]{0,500})\]\(<?(?<target>(?:[^\s()<>]|\([^\s()]{0,200}\)){1,2000})>?(?: "[^"]{0,200}")?\)/u,
    /<(?<bracketed>https?:\/\/[^\s<>]{1,2000})>/u,
    /(?<bare>https?:\/\/(?:[^\s<>()`]|\([^\s()]{0,200}\)){1,2000}(?<![.,:;!?'"*_\]]))/u,
    /(?<mark>\*\*\*|\*\*|~~|(?<![\p{L}\p{N}_])__)(?![\s*])(?<strong>[^]{1,1000}?)(?<!\s)\k<mark>(?!\*)/u,
    /(?<![*\p{N}])\*(?![\s*])(?<starred>(?:[^*]|\*\*){1,500}?)(?<!\s)\*(?!\*)/u,
    /(?<![\p{L}\p{N}_])_(?![\s_])(?<underscored>[^_]{1,500})(?<!\s)_(?![\p{L}\p{N}_])/u,
    /(?<newline><br ?\/?>)/u,
  ].map((span) => span.source).join("|"),
  "gu",
);

/** @typedef {{depth: number, inLink: boolean}} Place How deep in other spans a text stands, and whether one of them is a link. */

/** @param {string} text @param {Place} place @returns {(Node | string)[]} */
function inline(text, place = { depth: 0, inLink: false }) {
  if (place.depth === maxDepth) return [text];
  const nodes = [];
  let done = 0;
  for (const { 0: whole, index, groups = {} } of text.matchAll(spans)) {
    nodes.push(text.slice(done, index), span(groups, { ...place, depth: place.depth + 1 }) ?? whole);
    done = index + whole.length;
  }
  return [...nodes, text.slice(done)];
}

/** Builds what spans has found, unless it is to stay text. @param {Record<string, string>} found @param {Place} place */
function span(found, place) {
  if (found.escaped) return found.escaped;
  if (found.newline) return "\n";
  if (found.code) return h("code", {}, found.code.replace(/^ (.+) $/, "$1"));
  const address = found.target ?? found.bracketed ?? found.bare;
  if (address) return link(address, found, place);
  const inner = inline(found.strong ?? found.starred ?? found.underscored, place);
  if (!found.mark) return h("em", {}, inner);
  return found.mark === "~~" ? h("del", {}, inner) : h("strong", {}, found.mark === "***" ? h("em", {}, inner) : inner);
}

/** @param {string} address @param {Record<string, string>} found @param {Place} place */
function link(address, { picture, label }, place) {
  if (place.inLink || !/^(https?:\/\/|mailto:)/i.test(address)) return undefined;
  const words = label ? inline(label, { ...place, inLink: true }) : address;
  return h("a", { href: address, title: address, target: "_blank", rel: "noopener noreferrer" }, picture ? `Image: ${label || address}` : words);
}

/** @type {WeakMap<Element, string>} */
const sources = new WeakMap();

/**
 * Shows Markdown in an element. Called again with more text, it builds only the blocks that changed.
 * @template {Element} E
 * @param {E} element @param {string} text
 */
export function markdown(element, text) {
  const shown = [...element.children];
  const lines = text.split(/\r\n?|\n/);
  fill(element, Array.from(blocks(lines, 0), ([build, own], i) => {
    const source = own.join("\n");
    const node = sources.get(shown[i]) === source ? shown[i] : build(own, 0);
    sources.set(node, source);
    return node;
  }));
  return element;
}
