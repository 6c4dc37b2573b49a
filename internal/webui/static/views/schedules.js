import { call, get } from "../api.js";
import { h } from "../dom.js";
import { badge, lead, live, removeButton, row, rows, stack, when } from "./parts.js";

/** @typedef {{id: string, when: string, prompt: string, status: string, alert: boolean, next_run_at?: string, last_run_at?: string, last_error?: string}} Schedule */

export default async function schedules() {
  /** @param {Schedule} schedule */
  const line = ({ id, when: rule, prompt, status, alert, next_run_at, last_run_at, last_error }) =>
    row({
      title: prompt, detail: last_error && h("span", { class: "problem" }, last_error),
      facts: [h("code", {}, rule), next_run_at && when(next_run_at, "next"), last_run_at && when(last_run_at, "last")],
    }, alert && badge("alert", "busy"), status !== "active" && badge(status), removeButton("Delete", prompt, () => call("DELETE", `/schedules/${id}`).then(list.refresh)));
  const list = live(() => get("/schedules"), ({ items }) => rows(items.map(line), "Nothing is scheduled."));
  await list.refresh();
  return stack(lead("To add one, ask in the chat: “Every weekday at 8, tell me the weather.”"), list.node);
}
