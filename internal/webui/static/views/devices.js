import { call, get, post } from "../api.js";
import { fill, h, toast } from "../dom.js";
import { copyButton, iconButton } from "../icons.js";
import { ask, badge, field, lead, live, removeButton, row, rows, stack, when } from "./parts.js";

/** @typedef {{id: string, label: string, channel: string, user?: string, current: boolean, paired_at: string, seen_at: string}} Device */

/** @param {import("../main.js").Context} context */
export default async function devices({ me }) {
  /** @param {Device} device */
  function line({ id, label, channel, user, current, paired_at, seen_at }) {
    const path = `/web/devices/${id}`;
    const rename = () => ask("Save", field("Name", "label", { value: label, required: true }), (values) => call("PUT", path, values).then(list.refresh));
    // Only a device that has a chat records its use.
    return row({ title: label, facts: [user, channel !== "api" && channel, when(paired_at, "paired"), channel !== "api" && when(seen_at, "seen")] },
      current && badge("this one", "good"), iconButton("rename", "Rename", rename), removeButton("Unpair", label, () => call("DELETE", path).then(list.refresh)));
  }
  const list = live(() => get("/web/devices"), (all) => rows(all.map(line), "No device is paired."));

  const issued = h("div", { role: "status" });
  /** @param {string} who @param {{code: string}} answer */
  const show = (who, { code }) =>
    fill(issued, h("div", { class: "card stack" }, h("p", { class: "secret" }, code, copyButton(() => code)),
      lead(`${who} Within 5 minutes, enter it on this page's sign-in screen, or send `, h("code", {}, `verify ${code}`), " to Claw in a chat.")));
  const pair = () => post("/web/pair").then((answer) => show("This code signs in as you.", answer), toast);
  const invite = () =>
    ask("Invite", field("Their name", "name", { required: true }), async (values) => show(`This code makes ${values.name} a member.`, await post("/web/invite", values)));

  await list.refresh();
  return stack(lead("Everything that is signed in. Unpairing a device cuts it off at once."),
    h("div", { class: "bar" }, h("button", { class: "primary", onclick: pair }, "Pair a device"), (await me).invites && h("button", { onclick: invite }, "Invite someone")),
    issued, list.node);
}
