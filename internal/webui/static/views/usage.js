import { get } from "../api.js";
import { h, svg } from "../dom.js";
import { dollars } from "../format.js";
import { lead, row, rows, stack } from "./parts.js";

/** @typedef {{name: string, spent: number, cap: number}} Budget */
/** @typedef {{day: string, model: string, purpose: string, calls: number, cost?: number}} Line Its cost is in billionths of a dollar. */

/** @param {Line[]} lines */
const total = (lines) => lines.reduce((sum, { cost = 0 }) => sum + cost, 0) / 1e9;

/** @param {string} day */
const date = (day) => new Date(`${day}T12:00`).toLocaleDateString(undefined, { month: "short", day: "numeric" });

/** @param {Budget} budget */
const gauge = ({ name, spent, cap }) =>
  h("div", { class: "card" }, lead(name), h("b", {}, dollars(spent)), h("small", {}, ` of ${dollars(cap)}`),
    svg("svg", { class: "gauge", "aria-hidden": "true" }, svg("rect", { height: "100%", width: `${Math.min(100, (100 * spent) / cap) || 0}%` })));

/** A bar for each day, under a line at the cap. @param {string[]} days @param {Line[]} ledger @param {number} cap */
function chart(days, ledger, cap) {
  const spent = days.map((day) => total(ledger.filter((line) => line.day === day)));
  const [top, floor, slot] = [20, 170, 100 / days.length];
  /** @param {number} usd */
  const height = (usd) => (usd > 0 ? Math.max(2, ((floor - top) * usd) / Math.max(cap, ...spent)) : 0);
  /** @param {number} y @param {string} [kind] */
  const level = (y, kind) => svg("line", { class: kind, x1: 0, x2: "100%", y1: y, y2: y });
  return svg("svg", { class: "chart", role: "img", "aria-label": `Spend by day: at most ${dollars(Math.max(...spent))}, against a cap of ${dollars(cap)}` },
    spent.map((usd, i) =>
      svg("rect", { x: `${(i + 0.15) * slot}%`, width: `${0.7 * slot}%`, y: floor - height(usd), height: height(usd), rx: 2 }, svg("title", {}, `${date(days[i])}: ${dollars(usd)}`))),
    level(floor), level(floor - height(cap), "cap"),
    svg("text", { y: floor - height(cap) - 7 }, `Daily cap, ${dollars(cap)}`),
    svg("text", { y: floor + 19 }, date(days[0])),
    svg("text", { y: floor + 19, x: "50%", "text-anchor": "middle" }, date(days[days.length >> 1])),
    svg("text", { y: floor + 19, x: "100%", "text-anchor": "end" }, "Today"));
}

export default async function usage() {
  /** @type {{budgets: Budget[], granted: number, days: string[], ledger: Line[]}} */
  const { budgets, granted, days, ledger } = await get("/web/usage");
  const kinds = [...new Set(ledger.map(({ model, purpose }) => `${model} ${purpose}`))]
    .map((kind) => ledger.filter(({ model, purpose }) => `${model} ${purpose}` === kind))
    .sort((a, b) => total(b) - total(a));
  return stack(
    h("div", { class: "budgets" }, budgets.map(gauge)),
    granted > 0 && lead(`Beyond the daily cap you have ${dollars(granted)} that the owner granted.`),
    h("h2", {}, `${dollars(total(ledger))} in the last ${days.length} days`),
    h("div", { class: "card" }, chart(days, ledger, budgets[0].cap)),
    h("h2", {}, "By model and purpose"),
    rows(kinds.map((lines) => {
      const calls = lines.reduce((sum, line) => sum + line.calls, 0);
      return row({ title: lines[0].model, facts: [lines[0].purpose.replaceAll("_", " "), `${calls.toLocaleString()} ${calls === 1 ? "call" : "calls"}`] }, h("b", { class: "sum" }, dollars(total(lines))));
    }), "No model has been called yet."));
}
