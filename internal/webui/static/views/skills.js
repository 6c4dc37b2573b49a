import { get } from "../api.js";
import { h } from "../dom.js";
import { badge, lead, row, rows, stack } from "./parts.js";

/** @typedef {{name: string, description: string, emoji?: string, source: string, status: string, reason?: string}} Skill */

export default async function skills() {
  /** @type {Skill[]} */
  const all = (await get("/web/skills")) ?? [];
  return stack(lead("Instructions that Claw loads when it needs them. Type ", h("code", {}, "/name"), " in the chat to use one yourself."),
    rows(all.map(({ name, description, emoji = "", source, status, reason }) =>
      row({ title: `${emoji} ${name}`, detail: description, facts: [source, reason] },
        badge(status, status === "eligible" ? "good" : status === "ineligible" ? "" : "bad"))), "No skill is installed."));
}
