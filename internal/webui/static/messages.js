// What a conversation shows: the user's messages, answers with their tool calls, files and notices.

import { fileAddress } from "./api.js";
import { fill, h, toast } from "./dom.js";
import { bytes } from "./format.js";
import { copyButton, icon } from "./icons.js";
import { markdown } from "./markdown.js";

/** @typedef {{name: string, path?: string, mime?: string, size?: number}} Attachment */
/** @typedef {{call_id: string, tool: string, args: string, result?: string, ended?: boolean, failed?: boolean}} Call */
/** @typedef {{role: string, text: string, at: string, files?: Attachment[], calls?: Call[]}} Message */
/** @typedef {{label: string, command: string}} Button */

/** @param {string} path @param {string} name */
export async function download(path, name) {
  const href = await fileAddress(path);
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** A file that is saved when pressed. A picture is also shown. @param {Attachment} file */
export function attachment({ name, path = name, mime = "", size }) {
  const button = h("button", { type: "button", class: "file", title: `Download ${name}`, onclick: () => download(path, name).catch(toast) },
    icon("files"), h("span", {}, name), !!size && h("small", {}, bytes(size)));
  if (/^image\/(png|jpeg|gif|webp)/.test(mime) || /\.(png|jpe?g|gif|webp)$/i.test(name)) {
    fileAddress(path).then((src) => {
      const image = h("img", { src, alt: name });
      return image.decode().then(() => fill(button, image)).finally(() => URL.revokeObjectURL(src));
    }).catch(() => {}); // it stays a file, and pressing it says what is wrong
  }
  return button;
}

/** @param {{text: string, files?: Attachment[]}} message */
export const bubble = ({ text, files = [] }) =>
  h("div", { class: "message user" }, files.length > 0 && h("div", { class: "files" }, files.map(attachment)), text && h("p", { dir: "auto" }, text));

/** @param {Button[]} buttons @param {(command: string) => void} press */
export const choices = (buttons, press) =>
  h("div", { class: "choices" }, buttons.map(({ label, command }, i) => h("button", { type: "button", class: i === 0 && "primary", onclick: () => press(command) }, label)));

/** @param {Button[]} buttons */
export const isQuestion = (buttons) => !!buttons.at(-1)?.command.startsWith("/deny ");

/** A question's text ends with its buttons spelt out, for channels that have none. @param {string} text @param {Button[]} buttons */
export const question = (text, buttons) => prose(text.split("\n").slice(0, -buttons.length).join("\n").trim(), true);

/** Something that is no answer. @param {string} kind @param {import("./dom.js").Child[]} content */
export const notice = (kind, ...content) => h("div", { class: `message notice ${kind}`, role: kind === "bad" && "alert" }, content);

/** @param {string} text @param {boolean} [plain] */
export const prose = (text, plain) => (plain ? h("div", { class: "plain" }, text) : markdown(h("div", { class: "prose" }), text));

/** A call's arguments by name. Those that were cut short are no JSON. @param {string} args @returns {[string, string][]} */
function named(args) {
  try {
    return Object.entries(JSON.parse(args)).map(([name, value]) => [name, typeof value === "string" ? value : JSON.stringify(value)]);
  } catch {
    return [["arguments", args]];
  }
}

/** A tool call, which folds open. */
class Step {
  node = h("details", { class: "call" });

  /** @param {Call} call @param {number} at Where in the answer's text it was made. */
  constructor(call, at) {
    this.call = call;
    this.at = at;
    this.update(call);
  }

  /** @param {Partial<Call>} news */
  update(news) {
    const { tool, args, result, ended, failed } = Object.assign(this.call, news);
    const parts = named(args);
    const state = !ended ? h("span", { class: "spinner", role: "img", "aria-label": "running" }) : failed ? h("span", { class: "badge bad" }, "failed") : icon("check");
    fill(this.node,
      h("summary", {}, icon("chevron"), h("b", {}, tool), h("span", { class: "gist" }, parts.map(([, value]) => value.slice(0, 200)).join(" · ")), state),
      h("dl", {}, [...parts, ...(result ? [["result", result]] : [])].flatMap(([name, value]) => [h("dt", {}, name), h("dd", {}, value)])));
  }
}

/** The answer to one message: text, with tool calls where they were made. */
export class Answer {
  node = h("div", { class: "message answer" });
  /** The text that has come over the socket. */
  streamed = "";
  plain = false;
  /** @type {Step[]} */
  steps = [];
  /** @type {import("./dom.js").Child[]} */
  extras = [];
  #stored = "";
  /** @type {HTMLElement[]} */
  #paragraphs = [];
  #copy = h("div", { class: "actions" }, copyButton(() => this.text));

  get text() {
    return this.streamed.length > this.#stored.length ? this.streamed : this.#stored;
  }

  /** Takes in what the transcript holds. The gateway joins a turn's texts as this does. @param {Message[]} messages */
  load(messages) {
    const live = new Map(this.steps.map((step) => [step.call.call_id, step]));
    this.steps = [];
    this.#stored = "";
    for (const { text, calls = [] } of messages) {
      this.#stored = [this.#stored, text.trim()].filter(Boolean).join("\n\n");
      for (const call of calls) {
        const step = live.get(call.call_id) ?? new Step(call, this.#stored.length);
        if (live.delete(call.call_id) && call.ended) step.update(call);
        this.steps.push(step);
      }
    }
    this.steps.push(...live.values());
    return this;
  }

  /** @param {Call} call */
  begin(call) {
    if (!this.#running(call.call_id)) this.steps.push(new Step(call, this.text.length));
  }

  /** @param {string} id @param {string} result @param {boolean} failed */
  end(id, result, failed) {
    this.#running(id)?.update({ ended: true, result, failed });
  }

  /** @param {string} id */
  #running(id) {
    return this.steps.find(({ call }) => call.call_id === id && !call.ended);
  }

  /** @param {boolean} working */
  draw(working) {
    const { text, steps } = this;
    const parts = [...steps, undefined].flatMap((step, i) => {
      const piece = text.slice(steps[i - 1]?.at ?? 0, step?.at);
      return [piece && (this.plain ? prose(piece, true) : markdown((this.#paragraphs[i] ??= h("div", { class: "prose" })), piece)), step?.node];
    });
    this.node.setAttribute("aria-busy", String(working));
    fill(this.node, parts, this.extras, !working && !this.plain && text && this.#copy);
    return this.node;
  }
}

/** The files that an answer sent. @param {Call[]} calls */
const sent = (calls) =>
  calls.filter((call) => call.tool === "send_file" && call.ended && !call.failed).map((call) => {
    const { path = "" } = Object.fromEntries(named(call.args));
    return attachment({ name: path.slice(path.lastIndexOf("/") + 1), path });
  });

/** @typedef {{at: number, node: HTMLElement, note?: string}} Item A notice has its text as the note. */

/** @param {Message[]} messages @returns {Item[]} */
export function transcript(messages) {
  /** @type {Message[][]} */
  const groups = [];
  for (const message of messages) {
    const last = groups.at(-1);
    if (message.role === "assistant" && last?.[0].role === "assistant") last.push(message);
    else groups.push([message]);
  }
  return groups.map((group) => {
    const [first] = group;
    const at = Date.parse(first.at);
    if (first.role === "user") return { at, node: bubble(first) };
    if (first.role === "note") return { at, node: notice("", prose(first.text)), note: first.text.replace(/…$/, "") };
    const answer = new Answer().load(group);
    answer.extras = sent(group.flatMap((message) => message.calls ?? []));
    return { at, node: answer.draw(false) };
  });
}
