import { get, post } from "../api.js";
import { h } from "../dom.js";
import { dollars } from "../format.js";
import { iconButton } from "../icons.js";
import { prose } from "../messages.js";
import { badge, keepFresh, lead, paged, row, stack, when } from "./parts.js";

/** @typedef {{id: string, title: string, status: string, result?: string, error?: string, cost_usd: number, created_at: string, children?: Task[]}} Task */

/** @type {Record<string, "good" | "bad" | "busy">} */
const tones = { completed: "good", failed: "bad", running: "busy", pending: "busy" };

/** @param {import("../main.js").Context} context */
export default async function tasks({ signal }) {
  /** @param {Task} task @returns {HTMLElement} */
  const tree = ({ id, title, status, result, error, cost_usd, created_at, children = [] }) =>
    h("div", {},
      row({
        title, facts: [when(created_at), dollars(cost_usd)],
        detail: error ? h("span", { class: "problem" }, error) : result && h("details", {}, h("summary", {}, "Result"), prose(result)),
      }, badge(status, tones[status]), tones[status] === "busy" && iconButton("stop", "Stop", () => post(`/tasks/${id}/stop`).then(list.refresh))),
      children.length > 0 && h("div", { class: "branch" }, children.map(tree)));
  const list = paged(async (offset = 0) => {
    const { items, has_more } = await get("/tasks", { tree: "true", offset });
    return { items: items.map(tree), next: has_more && offset + items.length };
  }, "No tasks yet.");
  // Only while something runs, and never under the reader's hands.
  keepFresh(signal, async () => {
    if (list.node.querySelector(".busy") && !list.node.querySelector("[open], :focus")) await list.refresh();
  });
  await list.refresh();
  return stack(lead("Work that Claw does in the background, with the tasks that each one started."), list.node);
}
