import { keepKey, post, signedIn } from "./api.js";
import { explain, fill, h } from "./dom.js";

/** Signs in by the link that opened the page, or else asks for a code. @returns {Promise<void>} */
export async function signIn() {
  const problem = h("p", { class: "problem", role: "alert" });
  /** @param {{link: string} | {code: string}} proof */
  const attempt = (proof) =>
    post("/web/sign-in", proof).then(({ key }) => {
      if (!key) return; // it was signed in already
      localStorage.removeItem("session"); // it may be someone else's
      sessionStorage.clear();
      keepKey(key);
    }, (error) => fill(problem, explain(error)));

  const [, link] = location.hash.split("#link=");
  if (link !== undefined) {
    history.replaceState(null, "", location.pathname);
    await attempt({ link });
  }
  if (signedIn()) return;
  return new Promise((resolve) => {
    const code = h("input", { id: "code", inputmode: "numeric", autocomplete: "one-time-code", placeholder: "000000", required: true });
    const onsubmit = async (/** @type {Event} */ event) => {
      event.preventDefault();
      await attempt({ code: code.value });
      if (signedIn()) resolve();
      else code.select();
    };
    fill(document.body, h("main", { class: "signin" }, h("form", { onsubmit },
      h("img", { src: "static/icon.svg", alt: "" }), h("h1", {}, "Sign in to Claw"),
      h("label", { for: "code" }, "Send ", h("code", {}, "pair"), " to Claw in a chat where it knows you, or use the code of your invitation."),
      code, problem, h("button", { class: "primary" }, "Sign in"),
      h("small", {}, "On Claw's own computer, ", h("code", {}, "claw web"), " gives you a link instead."))));
    code.focus();
  });
}
