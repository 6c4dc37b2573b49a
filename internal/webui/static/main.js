// Starts the page, and shows the view that the address names after its "#".

import { alerts } from "./alerts.js";
import { get, randomID, signedIn } from "./api.js";
import { chat } from "./chat.js";
import { explain, fill, h } from "./dom.js";
import { iconButton } from "./icons.js";
import { Sidebar, views } from "./sidebar.js";

/** @typedef {{name: string, rank: string, owner: boolean, invites: boolean, device: string, views: (keyof typeof views)[]}} Me */
/** @typedef {{me: Promise<Me>, signal: AbortSignal, sidebar: Sidebar, aside: HTMLElement}} Context The signal ends when the view is left. */

function start() {
  /** @type {Promise<Me>} */
  const me = get("/web/me");
  const [title, aside, content] = [h("h1", { dir: "auto" }), h("div", { class: "status" }), h("div", { class: "content" })];
  const sidebar = new Sidebar(me, showTitle);
  const menu = iconButton("menu", "Menu", () => drawer(true));
  const main = h("main", {}, h("header", {}, menu, title, aside), alerts(me), content);
  let leave = new AbortController();

  /** On a phone the sidebar slides over the view. @param {boolean} open */
  function drawer(open) {
    document.body.classList.toggle("drawer", open);
    main.inert = open;
    if (open) sidebar.node.querySelector("a")?.focus();
  }

  function showTitle() {
    const [, view = "", id = ""] = location.hash.split("/");
    title.textContent = Object(views)[view] ?? sidebar.titles.get(id) ?? "New chat";
    document.title = `${title.textContent} · Claw`;
  }

  async function route() {
    if (location.hash.startsWith("#link=")) return location.reload();
    let [, view = "", id = ""] = location.hash.split("/");
    if (!Object.hasOwn(views, view) && !(view === "chat" && /^[\w.-]{1,64}$/.test(id))) {
      [view, id] = ["chat", (view !== "new" && localStorage.getItem("session")) || randomID()];
      history.replaceState(null, "", `#/chat/${id}`);
    }
    leave.abort();
    const { signal } = (leave = new AbortController());
    drawer(false);
    showTitle();
    sidebar.mark();
    fill(aside);
    if (view === "chat") {
      localStorage.setItem("session", id);
      fill(content, chat({ me, signal, sidebar, aside }, id));
      if (matchMedia("not (pointer: coarse)").matches) document.getElementById("message")?.focus();
      return;
    }
    const page = h("div", { class: "page", tabindex: -1, "aria-busy": "true" });
    fill(content, page);
    page.focus();
    try {
      page.append(await (await import(`./views/${view}.js`)).default({ me, signal, sidebar, aside }));
    } catch (error) {
      page.append(h("p", { class: "problem", role: "alert" }, explain(error)));
    }
    page.ariaBusy = "false";
  }

  sidebar.node.addEventListener("click", ({ target }) => target instanceof Element && target.closest("a") && drawer(false));
  addEventListener("keydown", (event) => {
    if (event.key === "Escape" && main.inert) {
      drawer(false);
      menu.focus();
    } else if (event.key === "k" && (event.ctrlKey || event.metaKey)) {
      event.preventDefault();
      drawer(menu.offsetParent !== null);
      sidebar.search.focus();
    }
  });
  addEventListener("resize", () => menu.offsetParent ?? drawer(false));
  addEventListener("hashchange", route);
  addEventListener("storage", ({ key }) => {
    if (key !== null && key !== "key") return;
    sessionStorage.clear(); // another window has signed out, or in as someone else
    location.reload();
  });
  fill(document.body, sidebar.node, h("div", { class: "scrim", onclick: () => drawer(false) }), main, h("div", { id: "toasts", role: "status" }));
  route();
  sidebar.refresh().catch(() => {}); // the view says that the gateway is away
}

if (!signedIn() || location.hash.startsWith("#link=")) await (await import("./signin.js")).signIn();
start();
