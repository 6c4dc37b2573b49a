// Where the user writes: text, files and command completion.

import { get, upload } from "./api.js";
import { fill, h, toast } from "./dom.js";
import { icon, iconButton } from "./icons.js";

/** @import { Attachment } from "./messages.js" */
/** @typedef {{name: string, usage?: string, help: string}} Command */

const maxText = 256 << 10;
const maxFiles = 20;

export class Composer {
  /** @type {(Attachment & {node: HTMLElement, done: Promise<void>})[]} */
  #files = [];
  /** @type {Promise<{commands: Command[]}> | undefined} */
  #commands;
  /** @type {Command[]} */
  #offered = [];
  #chosen = 0;

  /** @param {string} session @param {{send: (said: {text: string, files: Attachment[]}) => void, stop: () => void}} on */
  constructor(session, on) {
    this.session = session;
    this.on = on;
    this.input = h("textarea", {
      id: "message", rows: 1, dir: "auto", placeholder: "Message Claw", "aria-label": "Message",
      "aria-autocomplete": "list", "aria-controls": "commands",
      oninput: () => this.#changed(),
      onkeydown: (event) => this.#key(event),
      onblur: () => this.#offer([]),
      onpaste: (/** @type {ClipboardEvent} */ { clipboardData }) => !clipboardData?.getData("text") && this.attach(clipboardData?.files),
    }, sessionStorage.getItem(`draft ${session}`));
    const picker = h("input", { type: "file", multiple: true, hidden: true, onchange: () => {
      this.attach(picker.files);
      picker.value = "";
    } });
    this.menu = h("ul", { id: "commands", role: "listbox", "aria-label": "Commands", hidden: true, onmousedown: (event) => event.preventDefault() });
    this.tray = h("div", { class: "files" });
    this.stop = h("button", { type: "button", class: "round", title: "Stop (Esc)", "aria-label": "Stop", hidden: true, onclick: on.stop }, icon("stop"));
    const onsubmit = (/** @type {Event} */ event) => {
      event.preventDefault();
      this.#submit();
    };
    this.node = h("form", { class: "composer", onsubmit }, this.menu, this.tray,
      h("div", { class: "line" }, iconButton("attach", "Attach files", () => picker.click()), picker, this.input, this.stop,
        h("button", { class: "round primary", title: "Send (Enter)", "aria-label": "Send" }, icon("send"))));
  }

  /** @param {string} text */
  write(text) {
    this.input.value = text;
    this.input.focus();
    this.#changed();
  }

  /** @param {FileList | null} [files] */
  attach(files) {
    for (const file of files ?? []) {
      if (this.#files.length === maxFiles) return toast(new Error(`One message takes at most ${maxFiles} files.`));
      const remove = () => {
        node.remove();
        this.#files = this.#files.filter((other) => other.node !== node);
      };
      const state = h("span", { class: "spinner" });
      const node = h("span", { class: "file" }, state, h("span", {}, file.name), iconButton("close", `Remove ${file.name}`, remove));
      const done = upload(file).then(({ path }) => {
        Object.assign(entry, { path });
        state.replaceWith(icon("files"));
      }, (error) => {
        toast(error);
        remove();
      });
      const entry = { name: file.name, mime: file.type, size: file.size, node, done };
      this.#files.push(entry);
      this.tray.append(node);
    }
  }

  async #submit() {
    const attached = [...this.#files];
    if (attached.length > 0) await Promise.all(attached.map((file) => file.done));
    const text = this.input.value.trim();
    if (attached.length !== this.#files.length) return; // without a file that failed, the user decides again
    if (!text && attached.length === 0) return;
    if (new Blob([text]).size > maxText) return toast(new Error("This message is larger than 256 KiB. Send it as a file."));
    this.on.send({ text, files: this.#files.splice(0).map(({ name, path, mime, size }) => ({ name, path, mime, size })) });
    fill(this.tray);
    this.write("");
  }

  async #changed() {
    const { input } = this;
    input.style.height = "auto";
    input.style.height = `${input.scrollHeight}px`;
    sessionStorage.setItem(`draft ${this.session}`, input.value.slice(0, maxText));
    if (!/^\/\w*$/.test(input.value)) return this.#offer([]);
    /** @type {{commands: Command[]}} */
    const { commands } = await (this.#commands ??= get("/commands")).catch(() => ((this.#commands = undefined), { commands: [] }));
    const typed = input.value.toLowerCase();
    this.#offer(commands.filter(({ name }) => typed !== "" && `/${name}`.startsWith(typed)));
  }

  /** @param {Command[]} commands */
  #offer(commands, chosen = 0) {
    this.#offered = commands;
    this.#chosen = chosen;
    this.menu.hidden = commands.length === 0;
    fill(this.menu, commands.map(({ name, usage, help }, i) =>
      h("li", { id: `command-${i}`, role: "option", "aria-selected": String(i === chosen), onclick: () => this.write(`/${name} `) },
        h("code", {}, h("b", {}, `/${name}`), usage && ` ${usage}`), h("span", {}, help))));
    this.input.setAttribute("aria-activedescendant", this.menu.hidden ? "" : `command-${chosen}`);
    this.menu.children[chosen]?.scrollIntoView({ block: "nearest" });
  }

  /** @param {KeyboardEvent} event */
  #key(event) {
    const { key, shiftKey, isComposing } = event;
    // On a touch screen Enter makes a new line, as there is no Shift to hold.
    const enter = key === "Enter" && !matchMedia("(pointer: coarse)").matches;
    if (isComposing || shiftKey) return;
    if (this.#menuKey(key, enter)) {
      event.preventDefault();
    } else if (enter) {
      event.preventDefault();
      this.#submit();
    }
  }

  /** Reports whether the command menu took a key. Enter runs a command only if its whole name has been written. @param {string} key @param {boolean} enter */
  #menuKey(key, enter) {
    const count = this.#offered.length;
    if (count === 0) return false;
    const command = `/${this.#offered[this.#chosen].name}`;
    if (key === "ArrowDown") this.#offer(this.#offered, (this.#chosen + 1) % count);
    else if (key === "ArrowUp") this.#offer(this.#offered, (this.#chosen + count - 1) % count);
    else if (key === "Escape") this.#offer([]);
    else if (key === "Tab" || (enter && command !== this.input.value.toLowerCase())) this.write(`${command} `);
    else return false;
    return true;
  }
}
