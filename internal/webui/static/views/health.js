import { get } from "../api.js";
import { h } from "../dom.js";
import { badge, keepFresh, lead, live, row, rows, when } from "./parts.js";

/**
 * @typedef {{version: string, started: string, channels: {name: string, up: boolean, state: string}[],
 *   providers: {name: string, model: string, trouble?: string, until?: string}[]}} Health
 */

/** @param {import("../main.js").Context} context */
export default async function health({ signal }) {
  const view = live(() => get("/web/health"), (/** @type {Health} */ { version, started, channels, providers }) => [
    lead(`Claw ${version}, `, when(started, "started"), "."),
    h("h2", {}, "Models"),
    rows(providers.map(({ name, model, trouble, until }) =>
      row({ title: name, facts: [model !== name && model, trouble, trouble && until && when(until, "tried again")] }, trouble ? badge("cooling down", "bad") : badge("healthy", "good"))),
    "Claw has no model yet."),
    h("h2", {}, "Channels"),
    rows(channels.map(({ name, up, state }) => row({ title: name, facts: [state !== "up" && state] }, up ? badge("up", "good") : badge("down", "bad"))),
      "No channel is connected besides this page."),
  ]);
  keepFresh(signal, view.refresh);
  await view.refresh();
  return view.node;
}
