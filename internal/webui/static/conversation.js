// One conversation, kept in step with the gateway. The transcript is the truth and
// the socket brings what happens next; whenever the two may overlap, it is read again.

import { get, randomID, reconnect, socket } from "./api.js";
import { fill, h, newest, toast } from "./dom.js";
import { Answer, attachment, bubble, choices, isQuestion, notice, prose, question, transcript } from "./messages.js";

/** @import { Attachment, Button, Item, Message } from "./messages.js" */
/** @typedef {{text: string, files?: Attachment[]}} Said */
/** @typedef {{text: string, buttons: Button[]}} Question */
/** @typedef {{messages: Message[], before?: number, pending?: (Message & {id: string, steps?: Message[]})[], questions?: Question[]}} Page */
/**
 * @typedef {{type: string, id?: string, content?: string, plain?: boolean, stage?: string, tool?: string, call_id?: string, detail?: string,
 *   level?: string, code?: string, message?: string, buttons?: Button[], file?: Attachment, success?: boolean, mode?: string}} Frame
 */

/** A message whose answer has not ended. */
class Turn {
  answer = new Answer();
  /** Unset while it is not known what was asked. @type {HTMLElement | undefined} */
  asked;
  /** The model has taken it up, so the transcript will hold it. */
  began = false;
  mayBeLogged = false;
}

export class Conversation {
  list = h("div", { class: "messages", role: "log", "aria-label": "Conversation" });
  questions = h("div", { class: "questions", "aria-live": "assertive" });
  /** The page before those shown, or 0. */
  before = 0;
  loaded = false;
  offline = false;

  /** What the transcript holds. @type {Item[]} */
  #logged = [];
  /** What it never will: commands, errors and notices. @type {Item[]} */
  #unlogged = [];
  /** @type {Map<string, Turn>} */
  #turns = new Map();
  /** Messages that the gateway may not have. They outlive a reload, and their ids make it safe to send them again. @type {Map<string, Said>} */
  #unconfirmed;
  /** Button presses, whose answers are only flashed. @type {Set<string>} */
  #pressed = new Set();
  /** @type {WebSocket | undefined} */
  #socket;
  #open = false;
  #reading = false;
  #failures = 0;
  #nextDraw = 0;

  /**
   * @param {string} id
   * @param {AbortSignal} signal Ends the connection.
   * @param {{drawn: () => void, answered: () => void}} on
   */
  constructor(id, signal, on) {
    this.id = id;
    this.path = `/sessions/${id}`;
    this.signal = signal;
    this.on = on;
    this.#unconfirmed = new Map(JSON.parse(sessionStorage.getItem(`unsent ${id}`) ?? "[]"));
    for (const [key, said] of this.#unconfirmed) this.#turn(key).asked = bubble(said);
    signal.addEventListener("abort", () => this.#socket?.close());
    this.#connect();
  }

  get busy() {
    return [...this.#turns.values()].some((turn) => turn.asked);
  }

  /** @param {Said} said */
  send(said, id = randomID()) {
    if (!this.#pressed.has(id)) this.#turn(id).asked = bubble(said);
    this.#unconfirmed.set(id, said);
    this.#saveUnconfirmed();
    if (this.#open) this.#write(id, said);
    else if (!this.#socket) this.#connect();
    this.#draw();
  }

  stop() {
    if (this.#open) this.#socket?.send(JSON.stringify({ action: "stop" }));
  }

  async loadOlder() {
    const { before } = this;
    /** @type {Page} */
    const page = await get(`${this.path}/messages`, { before: String(before) });
    if (before !== this.before) return;
    this.before = page.before ?? 0;
    this.#logged.unshift(...transcript(page.messages));
    this.#draw();
  }

  /** @param {string} id @param {Said} said */
  #write(id, { text, files = [] }) {
    this.#socket?.send(JSON.stringify({ action: "message", id, content: text, files: files.map((file) => file.path) }));
  }

  #saveUnconfirmed() {
    sessionStorage.setItem(`unsent ${this.id}`, JSON.stringify([...this.#unconfirmed]));
  }

  /** @param {string} id */
  #turn(id) {
    const turn = this.#turns.get(id) ?? new Turn();
    this.#turns.set(id, turn);
    return turn;
  }

  #connect() {
    if (this.signal.aborted) return;
    const link = (this.#socket = socket("/ws", { session_id: this.id, follow: "1" }));
    link.onmessage = ({ data }) => this.#receive(JSON.parse(data));
    link.onclose = ({ code }) => {
      this.#open = false;
      if (this.signal.aborted) return;
      if (code === 1000) return void (this.#socket = undefined); // after "exit", until the user writes again
      this.offline = true;
      this.#draw();
      reconnect(this.#failures++, () => this.#connect());
    };
  }

  async #connected() {
    const link = this.#socket;
    for (const { answer } of this.#turns.values()) answer.streamed = ""; // it comes again from its start
    await this.#read();
    if (link?.readyState !== WebSocket.OPEN) return;
    this.#open = true;
    this.offline = false;
    this.#failures = 0;
    for (const [id, said] of this.#unconfirmed) this.#write(id, said);
    this.#draw();
  }

  #fetch = newest(() => get(`${this.path}/messages`), (page) => this.#show(page));

  #read() {
    this.#reading = true;
    return this.#fetch().catch(() => this.#socket?.close(4000));
  }

  /** @param {Page} page */
  #show({ messages, before = 0, pending = [], questions = [] }) {
    this.#logged = transcript(messages);
    this.before = before;
    this.loaded = true;
    this.#reading = false;
    const others = this.#turns;
    this.#turns = new Map();
    for (const message of pending) {
      const turn = others.get(message.id) ?? new Turn();
      turn.asked ??= bubble(message);
      turn.answer.load(message.steps ?? []);
      this.#turns.set(message.id, turn);
      others.delete(message.id);
      if (this.#unconfirmed.delete(message.id)) this.#saveUnconfirmed();
    }
    for (const [id, turn] of others) {
      // One that the gateway has had and that no longer waits has ended, perhaps for another window.
      if (!this.#unconfirmed.has(id)) turn.asked = undefined;
      turn.mayBeLogged = true;
      this.#turns.set(id, turn);
    }
    this.#showQuestions(questions);
    this.#draw();
  }

  #readQuestions = newest(() => get(`${this.path}/messages`, { limit: "1" }), (page) => this.#showQuestions(page.questions ?? []));

  /** @param {Question[]} questions */
  #showQuestions(questions) {
    fill(this.questions, questions.map(({ text, buttons }) =>
      h("section", { class: "question", "aria-label": "Approval needed" }, h("h2", {}, "Claw asks"), question(text, buttons), choices(buttons, this.#press))));
  }

  #press = (/** @type {string} */ command) => {
    const id = randomID();
    this.#pressed.add(id);
    this.send({ text: command }, id);
  };

  /** @param {Frame} frame */
  #receive(frame) {
    const { type, id, content = "", message = "", buttons = [] } = frame;
    if (type === "connected") return void this.#connected();
    if (frame.level === "alert") return; // the terminal's copy: the browser gets its own
    if (isQuestion(buttons)) return void this.#readQuestions().catch(toast);
    if (id && this.#unconfirmed.delete(id)) this.#saveUnconfirmed();
    if (!id) {
      const parts = [message && prose(message, frame.plain), frame.file && attachment(frame.file), buttons.length > 0 && choices(buttons, this.#press)];
      this.#showUnlogged(notice(type === "error" ? "bad" : "", ...parts), message);
    } else if (this.#pressed.has(id)) {
      if (content || message) toast(content || new Error(message));
      this.#readQuestions().catch(toast);
    } else if (type === "complete" || type === "error") {
      this.#end(id, frame);
    } else {
      this.#advance(this.#turn(id), frame);
    }
    this.#nextDraw ||= requestAnimationFrame(() => this.#draw());
  }

  /** @param {Turn} turn @param {Frame} frame */
  #advance(turn, { type, stage, content = "", plain = false, buttons, call_id = "", tool = "", detail = "" }) {
    const { answer } = turn;
    if (type === "assistant_text") {
      answer.streamed += content;
      answer.plain = plain;
      if (buttons) answer.extras.push(choices(buttons, this.#press));
    } else if (type === "warning") {
      answer.streamed = content;
    } else if (stage === "began") {
      turn.began = true;
      if (!turn.asked || this.#reading) this.#read(); // a reading under way may be older than the message
    } else if (stage === "tool_began") {
      answer.begin({ call_id, tool, args: detail });
    } else if (stage) {
      answer.end(call_id, detail, stage === "tool_failed");
    }
  }

  /** @param {string} id @param {Frame} frame */
  #end(id, { type, code, mode, success, message = "" }) {
    const { asked, answer, began, mayBeLogged } = this.#turn(id);
    this.#turns.delete(id);
    if (code === "ALREADY_ANSWERED") return void this.#read();
    const logged = began || (type === "complete" && mode !== "command");
    for (const node of [asked, answer.draw(false)]) {
      if (node && !logged) this.#showUnlogged(node);
      else if (node && asked) this.#logged.push({ at: this.#now(), node });
    }
    if (!success) this.#showUnlogged(type === "error" ? notice("bad", prose(message, true)) : notice("faint", "Stopped."));
    // A command may have changed the transcript, and only it knows where a message joined a turn.
    if (!began || !asked || mayBeLogged || this.#reading || answer.steps.some(({ call }) => !call.ended)) this.#read();
    else if (this.questions.firstChild) this.#readQuestions().catch(toast);
    this.on.answered();
  }

  /** A time after all that is shown, even if this clock is behind the gateway's. */
  #now() {
    return Math.max(Date.now(), ...[this.#logged, this.#unlogged].map((items) => (items.at(-1)?.at ?? 0) + 1));
  }

  /** @param {HTMLElement} node */
  #showUnlogged(node, note = "") {
    this.#unlogged.push({ at: this.#now(), node, note });
  }

  #draw() {
    cancelAnimationFrame(this.#nextDraw);
    this.#nextDraw = 0;
    const logged = [...this.#logged];
    for (const { note: sent } of this.#unlogged) {
      // A result of background work comes as a notice, and the transcript notes its start too.
      const twin = sent ? logged.findLastIndex(({ note }) => note && sent.startsWith(note)) : -1;
      if (twin >= 0) logged.splice(twin, 1);
    }
    const ended = [...logged, ...this.#unlogged].sort((a, b) => a.at - b.at).map((item) => item.node);
    const waiting = [...this.#turns.values()].filter((turn) => turn.asked);
    fill(this.list, ended, waiting.flatMap(({ asked, answer, began }, i) => [asked, (i === 0 || began) && answer.draw(true)]));
    this.on.drawn();
  }
}
