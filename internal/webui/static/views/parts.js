// What the views are made of.

import { explain, fill, h, newest, toast } from "../dom.js";
import { moment, relative } from "../format.js";
import { iconButton } from "../icons.js";

/** @import { Child } from "../dom.js" */

/** @param {(Child | Child[])[]} children */
export const stack = (...children) => h("div", { class: "stack" }, ...children);

/** @param {Child[]} words */
export const lead = (...words) => h("p", { class: "lead" }, words);

/** @param {string} text @param {"good" | "bad" | "busy" | ""} [tone] */
export const badge = (text, tone = "") => h("span", { class: `badge ${tone}` }, text);

/** @param {string} time @param {string} [what] Words before it. */
export const when = (time, what) => h("time", { datetime: time, title: moment(time) }, what ? `${what} ${relative(time)}` : relative(time));

/** One line of a list. @param {{title: Child, facts?: Child[], detail?: Child}} about @param {Child[]} controls */
export const row = ({ title, facts = [], detail }, ...controls) =>
  h("div", { class: "row" },
    h("div", {}, h("span", {}, title), detail && h("div", { class: "detail" }, detail),
      h("small", {}, facts.filter(Boolean).flatMap((fact, i) => (i > 0 ? [" · ", fact] : [fact])))),
    controls);

/** @param {HTMLElement[]} items @param {string} empty What to say when there are none. */
export const rows = (items, empty) => h("div", { class: "card rows" }, items.length > 0 ? items : h("p", { class: "empty" }, empty));

/**
 * A part of a view that can be loaded again.
 * @template T
 * @param {() => Promise<T>} load @param {(loaded: T) => Child | Child[]} draw
 */
export function live(load, draw) {
  const node = stack();
  return { node, refresh: newest(load, (loaded) => fill(node, draw(loaded))) };
}

/**
 * A list that comes a page at a time.
 * @param {(cursor: any) => Promise<{items: HTMLElement[], next: unknown}>} load The cursor is the last page's next.
 * @param {string} empty
 */
export function paged(load, empty) {
  /** @param {HTMLElement} list @param {unknown} cursor @returns {Child} */
  function more(list, cursor) {
    const button = h("button", { type: "button", onclick: () => {
      button.disabled = true;
      load(cursor).then(({ items, next }) => {
        list.append(...items);
        button.replaceWith(more(list, next) || "");
      }, toast).finally(() => (button.disabled = false));
    } }, "Show more");
    return !!cursor && button;
  }
  return live(() => load(undefined), ({ items, next }) => {
    const list = rows(items, empty);
    return [list, more(list, next)];
  });
}

/** A form that shows why it failed. @param {(values: Record<string, string>) => Promise<unknown>} submit @param {(Child | Child[])[]} children */
export function form(submit, ...children) {
  const problem = h("p", { class: "problem", role: "alert" });
  const onsubmit = async (/** @type {SubmitEvent} */ event) => {
    event.preventDefault();
    const values = Object.fromEntries(Array.from(new FormData(node), ([name, value]) => [name, String(value)]));
    fill(problem);
    event.submitter?.toggleAttribute("disabled", true);
    await submit(values).catch((error) => fill(problem, explain(error)));
    event.submitter?.toggleAttribute("disabled", false);
  };
  const node = h("form", { class: "stack", onsubmit }, ...children, problem);
  return node;
}

/** @param {string} label @param {string} name @param {import("../dom.js").Attributes} [attributes] */
export const field = (label, name, attributes) => h("label", {}, label, h("input", { name, autocomplete: "off", spellcheck: "false", ...attributes }));

/** Asks before acting. @param {string} verb @param {Child} question @param {(values: Record<string, string>) => Promise<unknown>} act */
export function ask(verb, question, act) {
  /** @type {HTMLDialogElement} */
  const dialog = h("dialog", { onclose: () => dialog.remove() },
    form((values) => act(values).then(() => dialog.close()), typeof question === "string" ? h("p", {}, question) : question,
      h("div", { class: "bar" }, h("button", { class: "primary" }, verb), h("button", { type: "button", onclick: () => dialog.close() }, "Cancel"))));
  document.body.append(dialog);
  dialog.showModal();
}

/** @param {string} verb @param {string} what @param {() => Promise<unknown>} act */
export const removeButton = (verb, what, act) => iconButton("trash", verb, () => ask(verb, `${verb} “${what.slice(0, 200)}”?`, act));

/** Refreshes a view while someone looks at it. @param {AbortSignal} signal @param {() => Promise<void>} refresh */
export function keepFresh(signal, refresh) {
  const timer = setInterval(() => document.hidden || refresh().catch(() => {}), 5000); // the next one may get through
  signal.addEventListener("abort", () => clearInterval(timer));
}
