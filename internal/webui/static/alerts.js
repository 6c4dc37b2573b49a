// What Claw sends to this browser as a device, alerts above all. It stays over any view until it is dismissed.

import { listen, randomID } from "./api.js";
import { h, toast } from "./dom.js";
import { iconButton } from "./icons.js";
import { attachment, choices, isQuestion, prose, question } from "./messages.js";

/** @param {Promise<import("./main.js").Me>} me */
export function alerts(me) {
  const node = h("div", { class: "alerts" });
  /** @param {import("./conversation.js").Frame} frame @param {WebSocket} link */
  function show({ type, level, content, message, plain, file, buttons = [] }, link) {
    if (type === "error") toast(new Error(message));
    else if (content) toast(content); // the answer to a button
    if (type !== "log") return;
    const press = (/** @type {string} */ command) => {
      if (link.readyState !== WebSocket.OPEN) return toast(new Error("The connection was lost. Open a chat to answer."));
      link.send(JSON.stringify({ action: "message", id: randomID(), content: command }));
      card.remove();
    };
    /** @type {HTMLElement} */
    const card = h("section", { class: level === "alert" && "bad", role: "alert" },
      h("div", { class: "stack" }, message && (isQuestion(buttons) ? question(message, buttons) : prose(message, plain)),
        file && attachment(file), buttons.length > 0 && choices(buttons, press)),
      iconButton("close", "Dismiss", () => card.remove()));
    node.prepend(card);
  }
  me.then(({ device }) => listen("/ws", { session_id: device, follow: "1" }, show), () => {});
  return node;
}
