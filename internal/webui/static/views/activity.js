import { get, socket } from "../api.js";
import { h } from "../dom.js";
import { prose } from "../messages.js";
import { badge, lead, paged, row, stack, when } from "./parts.js";

/**
 * @typedef {{id: string, created_at: string, visibility: string, verb: {en: string}, actor: {display_name: string},
 *   target: {label: string, detail?: string, url?: string}}} Activity
 */

/** @param {Activity} activity */
const line = ({ created_at, visibility, verb, actor, target: { label, detail, url = "" } }) =>
  row({
    title: /^https?:\/\//i.test(url) ? h("a", { href: url, target: "_blank", rel: "noopener noreferrer" }, label) : label,
    detail: detail !== label && detail && prose(detail),
    facts: [`${actor.display_name} ${verb.en}`, when(created_at)],
  }, visibility === "public" && badge("public", "busy"));

/** @param {import("../main.js").Context} context */
export default async function activity({ signal }) {
  const list = paged(async (cursor = "") => {
    const { items, next_cursor } = await get("/activities", { cursor });
    return { items: items.map(line), next: next_cursor };
  }, "Nothing has happened yet.");
  const news = socket("/activities/ws", {});
  signal.addEventListener("abort", () => news.close());
  news.onmessage = ({ data }) => {
    const frame = JSON.parse(data);
    if (frame.activity && !frame.replay) list.refresh().catch(() => {}); // the list stays as it is
  };
  await list.refresh();
  return stack(lead("What Claw did for you while you were away, and what people here have published."), list.node);
}
