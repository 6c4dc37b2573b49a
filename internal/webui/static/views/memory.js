import { call, get, post } from "../api.js";
import { h, searchBox } from "../dom.js";
import { ask, field, lead, paged, removeButton, row, stack, when } from "./parts.js";

/** @typedef {{id: number, kind: string, source: string, at: string, text: string}} Chunk */

const pageSize = 100;

export default async function memory() {
  /** @param {Chunk} chunk */
  const line = ({ id, kind, source, at, text }) =>
    row({ title: h("span", { class: "plain" }, text.replace(/^[-*] /, "")), facts: [{ user: "You said", assistant: "Claw said" }[kind] ?? source, when(at)] },
      kind !== "document" && removeButton("Forget", text.replace(/^[-*] /, ""), () => call("DELETE", `/web/memory/${id}`).then(list.refresh)));
  const list = paged(async (/** @type {Chunk[] | undefined} */ rest) => {
    /** @type {Chunk[]} */
    const chunks = rest ?? (await get("/web/memory", { q: search.value })) ?? [];
    return { items: chunks.slice(0, pageSize).map(line), next: chunks.length > pageSize && chunks.slice(pageSize) };
  }, "Nothing here. Tell Claw to remember something, or add a note.");
  const search = searchBox("Search memory", list.refresh);
  const add = () => ask("Save", field("What should Claw remember?", "text", { required: true }), (values) => post("/web/memory", values).then(list.refresh));
  await list.refresh();
  return stack(lead("Claw's notes about you. A search also looks through past chats and your files."),
    h("div", { class: "bar" }, search, h("button", { class: "primary", onclick: add }, "Add a note")), list.node);
}
