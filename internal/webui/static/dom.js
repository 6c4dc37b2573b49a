// Builds the page from nodes. A string only ever becomes text, never markup.

/** @typedef {Node | string | false | null | undefined} Child */
/** @typedef {Record<string, string | number | boolean | undefined | ((event: any) => unknown)>} Attributes */

/**
 * @template {Element} E
 * @param {E} element
 * @param {Attributes} attributes A function named "onX" listens for X.
 * @param {(Child | Child[])[]} children
 */
function build(element, attributes, children) {
  // Children first: under dir="auto", each new one would have the browser read all the others again.
  for (const child of children.flat()) if (child) element.append(child);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name.slice(2), value);
    else if (value !== undefined && value !== false) element.setAttribute(name, value === true ? "" : String(value));
  }
  return element;
}

/**
 * @template {keyof HTMLElementTagNameMap} K
 * @param {K} tag
 * @param {Attributes} attributes
 * @param {(Child | Child[])[]} children
 */
export const h = (tag, attributes = {}, ...children) => build(document.createElement(tag), attributes, children);

/**
 * @param {string} tag
 * @param {Attributes} attributes
 * @param {(Child | Child[])[]} children
 */
export const svg = (tag, attributes, ...children) => build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/**
 * Gives an element these children. Those that are in place already are not touched, so they keep focus and selection.
 * @param {Element} parent
 * @param {(Child | Child[])[]} children
 */
export function fill(parent, ...children) {
  const nodes = children.flat().flatMap((child) => (!child ? [] : typeof child === "string" ? new Text(child) : child));
  const kept = new Set(nodes);
  for (const old of [...parent.childNodes]) if (!kept.has(old)) old.remove();
  /** @type {Node | null} */
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}

/** @param {unknown} error */
export const explain = (error) => (error instanceof Error ? error.message : String(error));

/** Says something for a few seconds. @param {unknown} news A text, or an error. */
export function toast(news) {
  const note = h("div", { class: news instanceof Error ? "toast bad" : "toast" }, explain(news));
  document.getElementById("toasts")?.append(note);
  setTimeout(() => note.remove(), news instanceof Error ? 8000 : 3500);
}

/**
 * Wraps a fetch so that only the answer to its newest call is shown.
 * @template T
 * @param {() => Promise<T>} load
 * @param {(result: T) => void} show
 */
export function newest(load, show) {
  let calls = 0;
  return async () => {
    const mine = ++calls;
    const result = await load();
    if (mine === calls) show(result);
  };
}

/** Calls back once the user pauses in typing. @param {string} label @param {() => Promise<void>} search */
export function searchBox(label, search) {
  let timer = 0;
  const oninput = () => {
    clearTimeout(timer);
    timer = window.setTimeout(() => search().catch(toast), 200);
  };
  return h("input", { type: "search", placeholder: label, "aria-label": label, oninput });
}
