import { get, listen } from "../api.js";
import { h } from "../dom.js";
import { prose } from "../messages.js";
import { badge, lead, paged, row, stack, when } from "./parts.js";

/**
 * @typedef {{id: string, created_at: string, visibility: string, verb: {en: string}, actor: {display_name: string},
 *   target: {type: string, label: string, detail?: string, url?: string}}} Activity
 */

/** @param {Activity} activity */
const line = ({ created_at, visibility, verb, actor, target: { type, label, detail, url = "" } }) =>
  row({
    // A message's label is only its start.
    title: /^https?:\/\//i.test(url) ? h("a", { href: url, target: "_blank", rel: "noopener noreferrer" }, label) : type === "message" && detail ? prose(detail) : label,
    detail: type !== "message" && detail !== label && detail && prose(detail),
    facts: [`${actor.display_name} ${verb.en}`, when(created_at)],
  }, visibility === "public" && badge("public", "busy"));

/** @param {import("../main.js").Context} context */
export default async function activity({ signal }) {
  const list = paged(async (cursor = "") => {
    const { items, next_cursor } = await get("/activities", { cursor });
    return { items: items.map(line), next: next_cursor };
  }, "Nothing has happened yet.");
  await list.refresh();
  // A replay ends each time that it connects, and something may have been missed before.
  listen("/activities/ws", { replay_done: "1" }, ({ replay }) => replay || list.refresh().catch(() => {}), signal); // if that fails, the list stays
  return stack(lead("What Claw did for you while you were away, and what people here have published."), list.node);
}
