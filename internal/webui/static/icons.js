import { h, svg, toast } from "./dom.js";

// Strokes on a grid of 24.
const strokes = {
  activity: "M3 12h4l3-7 4 14 3-7h4",
  attach: "M19 11l-7.5 7.5a4.5 4.5 0 0 1-6.4-6.4L13 4.2a3 3 0 0 1 4.3 4.3L9.5 16.3a1.4 1.4 0 0 1-2-2L14.5 7.3",
  check: "M5 12.5l4.5 4.5L19 7.5",
  chevron: "M9 6l6 6-6 6",
  close: "M6 6l12 12M18 6L6 18",
  copy: "M9 9h11v11H9zM5 15H4V4h11v1",
  devices: "M8 3h8a1 1 0 0 1 1 1v16a1 1 0 0 1-1 1H8a1 1 0 0 1-1-1V4a1 1 0 0 1 1-1zM11 18h2",
  download: "M12 4v11M7 11l5 5 5-5M5 20h14",
  files: "M6 3h8l4 4v14H6zM14 3v4h4",
  health: "M12 20l-7-7a4.5 4.5 0 0 1 7-5.5 4.5 4.5 0 0 1 7 5.5z",
  memory: "M7 4h10v17l-5-4-5 4z",
  menu: "M4 7h16M4 12h16M4 17h16",
  peers: "M21 12a9 9 0 1 1-18 0 9 9 0 0 1 18 0M3 12h18M12 3c-5 5-5 13 0 18 5-5 5-13 0-18",
  plus: "M12 5v14M5 12h14",
  rename: "M4 20l1-4L16 5l3 3L8 19zM14 7l3 3",
  schedules: "M21 12a9 9 0 1 1-18 0 9 9 0 0 1 18 0M12 7v5l3 2",
  send: "M12 19V5M6 11l6-6 6 6",
  setup: "M4 7h9M17 7h3M4 17h3M11 17h9M13 5h4v4h-4zM7 15h4v4H7z",
  signout: "M10 4H5v16h5M10 12h10M16 8l4 4-4 4",
  skills: "M13 3L5 14h6l-1 7 9-11h-6z",
  stop: "M8 8h8v8H8z",
  tasks: "M4 5h10M7 5v13h4M7 12h4M14 12h6M14 18h6",
  trash: "M4 7h16M9 7V4h6v3M6 7l1 13h10l1-13",
  usage: "M5 20v-7M12 20V4M19 20V9",
};

/** @typedef {keyof typeof strokes} Icon */

/** @param {Icon} name */
export const icon = (name) => svg("svg", { class: `icon icon-${name}`, viewBox: "0 0 24 24", "aria-hidden": "true" }, svg("path", { d: strokes[name] }));

/** A button that shows only an icon. @param {Icon} name @param {string} label @param {() => unknown} act Its failure is shown. */
export const iconButton = (name, label, act) =>
  h("button", { type: "button", class: "quiet", title: label, "aria-label": label, onclick: () => Promise.resolve(act()).catch(toast) }, icon(name));

/** Browsers offer the clipboard only over HTTPS and on localhost. @param {() => string} text */
export const copyButton = (text) =>
  isSecureContext &&
  iconButton("copy", "Copy", async () => {
    await navigator.clipboard.writeText(text());
    toast("Copied");
  });
