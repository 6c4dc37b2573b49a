// The chat view.

import { get } from "./api.js";
import { Composer } from "./composer.js";
import { Conversation } from "./conversation.js";
import { fill, h, newest, toast } from "./dom.js";
import { dollars } from "./format.js";

/** @import { Context } from "./main.js" */

/** Within so many pixels of the end the view follows new text, and of the top it loads older messages. */
const [nearEnd, nearTop] = [40, 200];

/** @param {Context} context @param {string} id */
export function chat({ me, signal, sidebar, aside }, id) {
  /** How far the view's lower edge is from the end. */
  let fromEnd = 0;
  let loading = false;
  let usable = false;
  const older = h("button", { type: "button", class: "older", hidden: true, onclick: () => loadOlder() }, "Show earlier messages");
  const welcome = h("div", { class: "welcome", hidden: true }, h("img", { src: "static/icon.svg", alt: "" }), h("h2", {}, "What can I do for you?"),
    h("p", {}, "Ask anything, drop a file here, or type / to see the commands."));
  const offline = h("p", { class: "banner", role: "status", hidden: true }, h("span", { class: "spinner" }), "Reconnecting. What you send will go once Claw is back.");
  const noModel = h("p", { class: "banner", hidden: true }, "Claw has no model yet.");
  me.then(({ owner }) => noModel.append(owner ? h("a", { href: "#/setup" }, "Choose one") : "Ask its owner to choose one."), () => {});

  const showStatus = newest(() => get(`/sessions/${id}/status`), (status) => {
    if (signal.aborted) return;
    noModel.hidden = !!(status.model || status.agent);
    if (status.agent) return fill(aside, h("span", {}, `${status.agent} is attached`));
    fill(aside, status.model && [
      h("span", { class: "wide" }, status.model),
      h("span", { class: "wide", title: `${status.tokens} of ${status.context_tokens} tokens` }, `${Math.round((100 * status.tokens) / status.context_tokens)}% of context`),
      h("a", { href: "#/usage", title: "Spent today" }, dollars(status.spent_usd), h("span", { class: "wide" }, ` of ${dollars(status.cap_usd)}`)),
    ]);
  });
  const answered = () => Promise.all([showStatus(), sidebar.refresh()]).catch(() => {}); // the conversation shows a lost connection

  const conversation = new Conversation(id, signal, {
    answered,
    drawn() {
      older.hidden = conversation.before === 0;
      welcome.hidden = !conversation.loaded || conversation.list.firstChild !== null;
      offline.hidden = !conversation.offline;
      composer.stop.hidden = !conversation.busy;
      follow();
      if (usable || !conversation.loaded) return;
      usable = true;
      performance.mark("usable");
      showStatus().catch(() => {});
    },
  });
  const composer = new Composer(id, {
    stop: () => conversation.stop(),
    send(said) {
      fromEnd = 0;
      sidebar.used(id, said.text);
      conversation.send(said);
    },
  });

  const distance = () => scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight;
  function follow() {
    if (fromEnd < nearEnd) scroller.scrollTop = scroller.scrollHeight;
  }
  async function loadOlder() {
    if (loading || conversation.before === 0) return;
    const anchor = conversation.list.firstElementChild;
    const top = anchor?.getBoundingClientRect().top ?? 0;
    loading = true;
    await conversation.loadOlder().catch(toast);
    scroller.scrollTop += (anchor?.getBoundingClientRect().top ?? 0) - top;
    loading = false;
  }
  let lastTop = 0;
  const onscroll = () => {
    // Only the user scrolls up: content that grows must not look like that.
    if (scroller.scrollTop < lastTop || distance() < nearEnd) fromEnd = distance();
    if (scroller.scrollTop < lastTop && scroller.scrollTop < nearTop) loadOlder();
    lastTop = scroller.scrollTop;
  };
  const scroller = h("div", { class: "scroller", tabindex: 0, onscroll }, older, welcome, conversation.list);
  const resized = new ResizeObserver(follow);
  for (const part of [scroller, conversation.list]) resized.observe(part);
  signal.addEventListener("abort", () => resized.disconnect());

  /** @param {DragEvent} event */
  const drag = (event) => {
    if (!event.dataTransfer?.types.includes("Files")) return;
    event.preventDefault();
    view.classList.toggle("dropping", event.type === "dragover");
    if (event.type === "drop") composer.attach(event.dataTransfer.files);
  };
  /** @param {KeyboardEvent} event */
  const onkeydown = ({ key, defaultPrevented, isComposing }) => {
    if (key === "Escape" && !defaultPrevented && !isComposing && conversation.busy) conversation.stop();
  };
  const view = h("div", { class: "chat", onkeydown, ondragover: drag, ondragleave: drag, ondrop: drag },
    scroller, h("div", { class: "dock" }, offline, noModel, conversation.questions, composer.node));
  return view;
}
