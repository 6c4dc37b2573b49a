import { call, get, upload } from "../api.js";
import { h, searchBox, toast } from "../dom.js";
import { bytes } from "../format.js";
import { iconButton } from "../icons.js";
import { download } from "../messages.js";
import { badge, lead, live, paged, removeButton, row, stack, when } from "./parts.js";

/** @typedef {{file_id: string, filename: string, path: string, size: number, installed: boolean, created_at: string}} Upload */

export default async function files() {
  /** @param {Upload} file */
  const line = ({ file_id, filename, path, size, installed, created_at }) =>
    row({ title: filename, facts: [bytes(size), when(created_at)] }, installed && badge("in memory"),
      iconButton("download", "Download", () => download(path, filename)), removeButton("Delete", filename, () => call("DELETE", `/files/${file_id}`).then(refresh)));
  const list = paged(async (page = 1) => {
    const { files: found, has_more } = await get("/files", { q: search.value, page, page_size: "50" });
    return { items: found.map(line), next: has_more && page + 1 };
  }, "No files. What you upload and what Claw sends you is kept here.");
  const storage = live(() => get("/storage"), ({ used_bytes, limit_bytes }) => lead(`${bytes(used_bytes)} of ${bytes(limit_bytes)} used.`));
  const refresh = () => Promise.all([list.refresh(), storage.refresh()]);
  const search = searchBox("Search by name", list.refresh);
  const picker = h("input", { type: "file", multiple: true, hidden: true, onchange: async () => {
    for (const file of picker.files ?? []) await upload(file).then(refresh).catch(toast);
    picker.value = "";
  } });
  await refresh();
  return stack(storage.node, h("div", { class: "bar" }, search, picker, h("button", { class: "primary", onclick: () => picker.click() }, "Upload")), list.node);
}
