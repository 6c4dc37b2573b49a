import { get } from "../api.js";
import { h } from "../dom.js";
import { copyButton } from "../icons.js";
import { badge, keepFresh, lead, live, row, rows, when } from "./parts.js";

/** @typedef {{enabled: boolean, ready: boolean, lifecycleState: string, activeTransport: string, localPeerId: string, lastError?: string}} Status */
/** @typedef {{peerId: string, alias?: string, state: string, connected: boolean, relayed: boolean, lastSeen?: string}} Peer */
/** @typedef {{taskId: string, alias: string, state: string, direction: string, lastError?: string, updatedAt: string}} Task */

/** @returns {Promise<{status: Status, peers: Peer[], tasks: Task[]}>} */
async function load() {
  const { status } = await get("/a2a/status");
  const [{ peers }, { tasks }] = await Promise.all(["peers", "tasks"].map((name) => (status.enabled ? get(`/a2a/${name}`) : { peers: [], tasks: [] })));
  return { status, peers, tasks };
}

/** @param {import("../main.js").Context} context */
export default async function agents({ signal }) {
  const view = live(load, ({ status, peers, tasks }) => [
    lead("Other agents that Claw works with, over A2A."),
    ...(!status.enabled ? [rows([], "A2A is off. To turn it on, set enabled = true under [a2a] in config.toml.")] : [
      rows([row({ title: "This agent", detail: status.lastError, facts: [status.activeTransport, status.localPeerId] },
        badge(status.lifecycleState, status.ready ? "good" : "bad"), status.localPeerId && copyButton(() => status.localPeerId))], ""),
      h("h2", {}, "Peers"),
      rows(peers.map(({ peerId, alias, state, connected, relayed, lastSeen }) =>
        row({ title: alias ?? peerId, facts: [alias && peerId, relayed && "relayed", lastSeen && when(lastSeen, "seen")] }, badge(state.replace(/-configured$/, "").replaceAll("-", ", "), connected ? "good" : ""))),
      "No peers. Exchange the output of /a2a pair, then use /a2a trust."),
      h("h2", {}, "Tasks"),
      rows(tasks.map(({ taskId, alias, state, direction, lastError, updatedAt }) =>
        row({ title: `${direction === "inbound" ? "From" : "To"} ${alias}`, detail: lastError, facts: [taskId, when(updatedAt)] }, badge(state))), "No tasks."),
    ]),
  ]);
  keepFresh(signal, view.refresh);
  await view.refresh();
  return view.node;
}
