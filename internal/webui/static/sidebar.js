// The list of conversations, and the way to the other views.

import { forget, get, post } from "./api.js";
import { fill, h, newest, searchBox } from "./dom.js";
import { relative } from "./format.js";
import { icon, iconButton } from "./icons.js";

/** @import { Me } from "./main.js" */
/** @typedef {{session_id: string, title: string, updated_at: string, match?: string}} Session */

/** The views besides the chat. Each is a module of views/, loaded when it is opened. */
export const views = {
  activity: "Activity", usage: "Usage", schedules: "Schedules", tasks: "Tasks", files: "Files", memory: "Memory",
  skills: "Skills", devices: "Devices", peers: "Peers", health: "Health", setup: "Set-up",
};

export class Sidebar {
  /** @type {Session[]} */
  #sessions = [];
  #limit = 100;
  /** Titles by session, also of those that a search hides. @type {Map<string, string>} */
  titles = new Map();
  /** The session that was listed before the gateway had it. It never will, if its message was a command. */
  #guessed = "";

  /** @param {Promise<Me>} me @param {() => void} changed */
  constructor(me, changed) {
    this.changed = changed;
    this.search = searchBox("Search conversations", () => this.refresh());
    this.list = h("nav", { class: "sessions", "aria-label": "Conversations" });
    const links = h("nav", { class: "views", "aria-label": "Views" });
    const account = h("footer");
    this.node = h("aside", { id: "sidebar" },
      h("header", {}, h("img", { src: "static/icon.svg", alt: "" }), h("b", {}, "Claw"), h("a", { class: "button", href: "#/new" }, icon("plus"), "New chat")),
      this.search, this.list, links, account);
    me.then(({ name, rank, views: allowed }) => {
      fill(links, allowed.map((view) => h("a", { href: `#/${view}` }, icon(view), views[view])));
      fill(account, h("span", {}, name), h("small", {}, rank), iconButton("signout", "Sign out", () => post("/auth/logout").then(forget)));
      this.mark();
    }, () => {});
  }

  refresh = newest(() => get("/sessions", { q: this.search.value, limit: String(this.#limit) }), ({ sessions }) => {
    this.#sessions = sessions;
    this.titles.delete(this.#guessed);
    this.#guessed = "";
    this.#draw();
  });

  /** Lists a new conversation before the gateway does. @param {string} id @param {string} text */
  used(id, text) {
    if (this.titles.has(id) || text.startsWith("/")) return;
    this.#guessed = id;
    this.#sessions.unshift({ session_id: id, title: text.slice(0, 80) || "Untitled", updated_at: new Date().toISOString() });
    this.#draw();
  }

  /** Marks the link to what is open. */
  mark() {
    for (const link of this.node.querySelectorAll("a")) link.ariaCurrent = link.hash === location.hash ? "page" : null;
  }

  #draw() {
    const more = () => {
      this.#limit = Math.min(10_000, 4 * this.#limit);
      this.refresh();
    };
    for (const { session_id, title } of this.#sessions) this.titles.set(session_id, title);
    fill(this.list,
      this.#sessions.map(({ session_id, title, updated_at, match }) =>
        h("a", { href: `#/chat/${session_id}` }, h("span", { dir: "auto" }, title),
          h("small", {}, match ?? (session_id === "console" ? "Terminal · " : "") + relative(updated_at)))),
      this.#sessions.length === 0 && h("p", {}, this.search.value ? "Nothing found." : "Your conversations will be listed here."),
      this.#sessions.length >= this.#limit && h("button", { type: "button", onclick: more }, "Show more"));
    this.mark();
    this.changed();
  }
}
