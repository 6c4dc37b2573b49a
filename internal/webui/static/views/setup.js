// First-run set-up: a model, Telegram and WhatsApp. The gateway tries each answer before it keeps it.

import { get, post } from "../api.js";
import { explain, fill, h, svg, toast } from "../dom.js";
import { ask, badge, field, form, lead, stack } from "./parts.js";

/** @import { Child } from "../dom.js" */

/** @param {string} title */
function step(title) {
  const [state, body] = [h("span", { role: "status" }), stack()];
  return { state, body, node: h("section", { class: "card stack", "aria-label": title }, h("div", { class: "bar" }, h("h2", {}, title), state), body) };
}

/** @param {string} label */
const submit = (label) => h("button", { class: "primary" }, label);

/** @param {string} label @param {string} name @param {string[][]} options @param {() => void} [onchange] */
const choice = (label, name, options, onchange) => h("label", {}, label, h("select", { name, onchange }, options.map(([value, text]) => h("option", { value }, text))));

/** Asks until the gateway answers, as it restarts to turn a channel on. @param {AbortSignal} signal @param {() => Promise<any>} request */
async function patiently(signal, request) {
  for (let tries = 1; ; tries++) {
    try {
      return await request();
    } catch (error) {
      if (signal.aborted || tries === 40) throw error;
      await new Promise((resolve) => setTimeout(resolve, 500));
    }
  }
}

/** @param {string} current */
function modelStep(current) {
  const { state, body, node } = step("Model");
  const key = field("API key", "key", { type: "password" });
  const url = field("Address", "url", { type: "url", placeholder: "The provider's usual one" });
  const model = field("Model", "model");
  const provider = choice("Provider", "api", [
    ["", "Detect from the key"], ["anthropic", "Anthropic"], ["openai-responses", "OpenAI"], ["gemini", "Gemini"],
    ["ollama", "Ollama"], ["openai", "Another that is OpenAI-compatible"],
  ], fit);
  function fit() {
    const api = provider.querySelector("select")?.value;
    [key.hidden, url.hidden] = [api === "ollama", api === ""];
    model.querySelector("input")?.setAttribute("placeholder", api ? "Its id at the provider" : "Optional");
  }
  fit();
  const settings = form(async (values) => {
    const saved = await post("/web/setup/model", { ...values, key: key.hidden ? "" : values.key });
    fill(state, badge(saved.model, "good"));
    fill(body, lead("The model answered, and is now in use. ", h("a", { href: "#/new" }, "Start chatting"), "."), change);
    settings.reset();
    fit();
  }, provider, key, url, model, submit("Test and save"));
  const open = () => fill(body, lead("Paste a key of Anthropic, OpenAI, Gemini or OpenRouter, or choose another provider."), settings);
  /** @type {HTMLElement} */
  const change = h("button", { onclick: open }, "Use another model");
  fill(state, current ? badge(current, "good") : badge("needed", "busy"));
  if (current) fill(body, change);
  else open();
  return node;
}

/** @param {AbortSignal} signal @param {{up: boolean, state: string}} [health] */
function telegramStep(signal, health) {
  const { state, body, node } = step("Telegram");
  /** @param {string} bot */
  async function pair(bot) {
    const { code } = await patiently(signal, () => post("/web/pair"));
    const href = `https://t.me/${encodeURIComponent(bot)}?text=${encodeURIComponent(`verify ${code}`)}`;
    fill(state, badge("connected", "good"));
    fill(body, lead("Last step: within 5 minutes, send this to ", h("a", { href, target: "_blank", rel: "noopener noreferrer" }, `@${bot}`), ", so that it knows you."),
      h("p", { class: "secret" }, `verify ${code}`));
  }
  const connect = [
    lead("In Telegram, send ", h("code", {}, "/newbot"), " to @BotFather, and paste the token that it gives you."),
    form(async (values) => pair((await post("/web/setup/telegram", values)).bot), field("Bot token", "token", { type: "password", required: true }), submit("Connect")),
  ];
  fill(state, !health ? badge("off") : health.up ? badge("connected", "good") : badge("down", "bad"));
  fill(body, health && !health.up && h("p", { class: "problem" }, health.state), !health?.up ? connect : h("div", { class: "bar" },
    h("button", { onclick: () => get("/web/setup/telegram").then(({ bot }) => pair(bot)).catch(toast) }, "Pair my account"),
    h("button", { onclick: () => fill(body, connect) }, "Use another bot")));
  return node;
}

/** @param {string} text */
async function qrCode(text) {
  /** @type {string[]} */
  const rows = await post("/web/setup/qr", { text });
  const d = rows.flatMap((row, y) => Array.from(row, (dot, x) => (dot === "#" ? `M${x} ${y}h1v1h-1z` : ""))).join("");
  return svg("svg", { class: "qr", role: "img", "aria-label": "QR code", viewBox: `-4 -4 ${rows.length + 8} ${rows.length + 8}` }, svg("path", { d }));
}

/** @typedef {{revision: number, state: string, number?: string, use?: string, problem?: string, qr?: string, code?: string}} Link */

/** @param {AbortSignal} signal */
function whatsAppStep(signal) {
  const { state, body, node } = step("WhatsApp");
  const start = form((values) => post("/whatsapp/link", values),
    lead("Claw links as a device of a WhatsApp account. That is unofficial, and WhatsApp may ban the number."),
    choice("Whose number is it?", "use", [["own", "Mine: I write to myself"], ["bot", "Claw's own: people write to it"]]),
    field("Phone number, to type a code instead of scanning", "phone", { type: "tel", placeholder: "Optional, with country code" }), submit("Link"));
  const unlink = (/** @type {string} */ label) => h("button", { onclick: () => ask("Unlink", "Unlink WhatsApp from Claw?", () => post("/whatsapp/unlink")) }, label);

  /** @param {Link} link @returns {Promise<Child[]>} */
  async function draw({ state: now, number, use, problem, qr, code }) {
    const trouble = now !== "off" && problem && h("p", { class: "problem" }, problem);
    if (now === "off" || now === "unlinked") return [trouble, start];
    if (now === "linking") {
      return [lead(qr || code ? "On the phone, open WhatsApp's Settings, Linked devices, Link a device." : "Asking WhatsApp for a code…"),
        qr && (await qrCode(qr)), code && h("p", { class: "secret" }, code), unlink("Cancel")];
    }
    return [trouble, number && lead(`+${number} is linked. `, use === "own" ? "Talk to Claw in the chat with yourself." : "Pair your own number under Devices."), unlink("Unlink")];
  }
  async function watch() {
    for (let after = ""; !signal.aborted; ) {
      /** @type {Link} */
      const link = await patiently(signal, () => get("/whatsapp", { after }));
      after = String(link.revision);
      fill(state, badge(link.state, link.state === "connected" ? "good" : link.state === "stopped" ? "bad" : ""));
      fill(body, await patiently(signal, () => draw(link)));
    }
  }
  watch().catch((error) => fill(body, h("p", { class: "problem" }, explain(error))));
  return node;
}

/** @param {import("../main.js").Context} context */
export default async function setup({ signal }) {
  /** @type {[import("./health.js").Health, {model: string}]} */
  const [{ channels }, { model }] = await Promise.all([get("/web/health"), get("/sessions/console/status")]);
  return stack(modelStep(model), telegramStep(signal, channels.find(({ name }) => name === "telegram")), whatsAppStep(signal));
}
