// The gateway's /cli/v1. A request is signed by the cookie together with a key that only this origin holds.

const root = new URL("cli/v1", location.href).href;

export const signedIn = () => localStorage.getItem("key") !== null;

/** @param {string} key */
export const keepKey = (key) => localStorage.setItem("key", key);

/** Drops all that the page kept of its user, and starts again. */
export function forget() {
  localStorage.clear();
  sessionStorage.clear();
  location.reload();
}

/** @param {string} method @param {string} path @param {unknown} [body] */
async function request(method, path, body) {
  const key = localStorage.getItem("key");
  const response = await fetch(root + path, {
    method,
    headers: key ? { Authorization: `Bearer ${key}` } : {},
    body: body instanceof FormData || body === undefined ? (body ?? null) : JSON.stringify(body),
  }).catch((cause) => {
    throw new Error("Claw does not answer. Is it running?", { cause });
  });
  if (response.ok) return response;
  if (response.status === 401 && key === localStorage.getItem("key")) forget();
  const problem = await response.json().catch(() => ({}));
  throw new Error(problem.message ?? `The request failed (${response.status}).`);
}

/** @param {string} method @param {string} path @param {unknown} [body] @returns {Promise<any>} */
export async function call(method, path, body) {
  const text = await (await request(method, path, body)).text();
  return text && JSON.parse(text);
}

/** @param {string} path @param {Record<string, string>} [query] */
export const get = (path, query) => call("GET", query ? `${path}?${new URLSearchParams(query)}` : path);

/** @param {string} path @param {unknown} [body] */
export const post = (path, body = {}) => call("POST", path, body);

/** @param {string} path @param {Record<string, string>} query */
export const socket = (path, query) =>
  new WebSocket(`${root.replace(/^http/, "ws")}${path}?${new URLSearchParams(query)}`, `bearer.${localStorage.getItem("key")}`);

/** Calls back after a wait that grows with the failures so far. @param {number} failures @param {() => void} connect */
export function reconnect(failures, connect) {
  get("/web/me").catch(() => {}); // a socket does not say when it was refused for a sign-out
  setTimeout(connect, Math.min(5000, 200 * 2 ** failures));
}

/**
 * Keeps a socket open until the signal ends.
 * @param {string} path @param {Record<string, string>} query @param {(frame: any, link: WebSocket) => void} hear @param {AbortSignal} [signal]
 */
export function listen(path, query, hear, signal, failures = 0) {
  if (signal?.aborted) return;
  const link = socket(path, query);
  const close = () => link.close();
  signal?.addEventListener("abort", close);
  link.onopen = () => (failures = 0);
  link.onmessage = ({ data }) => hear(JSON.parse(data), link);
  link.onclose = () => {
    signal?.removeEventListener("abort", close);
    if (!signal?.aborted) reconnect(failures, () => listen(path, query, hear, signal, failures + 1));
  };
}

/** An address for a file of the user's workspace. Its type makes browsers save it, never run it. @param {string} path */
export async function fileAddress(path) {
  const response = await request("GET", `/web/workspace?${new URLSearchParams({ path })}`);
  return URL.createObjectURL(await response.blob());
}

/** @param {File} file @returns {Promise<{path: string}>} */
export async function upload(file) {
  if (file.size > 20 << 20) throw new Error(`${file.name} is larger than 20 MB.`);
  const form = new FormData();
  form.append("file", file);
  return post("/files/upload", form);
}

/** crypto.randomUUID is missing over plain HTTP. */
export const randomID = () => Array.from(crypto.getRandomValues(new Uint8Array(12)), (byte) => byte.toString(16).padStart(2, "0")).join("");
