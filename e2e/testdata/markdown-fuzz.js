// Checks the page's Markdown renderer on seeded random texts and on floods. It is evaluated in the page, and returns the first fault or "".
async (seed, count) => {
  const { markdown } = await import("./static/markdown.js");
  const render = (text) => markdown(document.createElement("div"), text);

  const pieces = [
    "*", "**", "***", "_", "__", "~~", "`", "``", "\n```\n", "\n~~~", "\n", "\n\n", "\r", "\n- ", "\n-", "\n  ", "\n1. ", "\n> ", "\n# ", "\n---\n", "[x] ",
    "  ", " ", "\t", "\u00a0", "\u2028", "\0", "\ud83d", "|", "\n|-|:-:|\n", "\\", "[", "]", "](", "![", "(", ")", "<", ">", '"', ".",
    "https://a.test/", "HTTP://", "mailto:", "javascript:", "java\tscript:", "data:", "//", "<br>", "<script>", "<img src=x onerror=x>", "&#106;", "ж", "ж", "ж",
  ];
  const random = (below) => (seed = (seed * 48271) % 2147483647) % below;
  const draw = (most) => Array.from({ length: 1 + random(most) }, () => pieces[random(pieces.length)]).join("");

  const tags = new Set("p h2 h3 h4 hr blockquote ul ol li div table thead tbody tr th td figure figcaption span pre code a em strong del button svg path".split(" "));
  const attributes = new Set("dir class tabindex start href title target rel type aria-label aria-hidden viewBox d".split(" "));
  const letters = (text) => text.split("ж").length;

  function fault(text) {
    const whole = render(text);
    for (const element of whole.querySelectorAll("*")) {
      if (!tags.has(element.localName) || element.getAttributeNames().some((name) => !attributes.has(name))) return `it makes ${element.outerHTML}`;
    }
    for (const link of whole.querySelectorAll("a")) {
      if (!/^(https?:\/\/|mailto:)/i.test(link.getAttribute("href")) || !link.rel.includes("noopener")) return `it links to ${link.href}`;
      if (link.querySelector("a")) return "a link holds another, with an address of its own";
    }
    if (!text.includes("](") && letters(whole.textContent) !== letters(text)) return "letters are lost"; // a link shows only its label
    if (markdown(render(text.slice(0, random(text.length))), text).innerHTML !== whole.innerHTML) return "it differs when it is streamed";
  }

  // Time that grew with the square of a flood's size would be many minutes, which no test waits for.
  const size = 200_000;
  const flood = (unit, length = size) => unit.repeat(Math.ceil(length / unit.length));
  const floods = [
    ...["> ", "- ", "*ж ", "[", "**ж", "`", "` ", "_ж ", "[ж](", "http://", "|", "ж|\n", " ", "\n"].map((unit) => `${flood(unit)}ж`),
    `-${flood(" ")}ж`, `${flood("`")}\n${flood("\n")}`, `${flood("|")}\n${flood("-|")}ж`,
  ];
  const texts = [...floods, ...Array.from({ length: count }, () => draw(30)), ...Array.from({ length: count / 100 }, () => draw(2) + flood(draw(4), 3000) + draw(2))];
  for (const text of texts) {
    try {
      const found = fault(text);
      if (found) return `${JSON.stringify(text.slice(0, 300))}: ${found}`;
    } catch (error) {
      return `${JSON.stringify(text.slice(0, 300))}: ${error}`;
    }
  }
  return "";
}
