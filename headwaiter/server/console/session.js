/** Who is signed in, and the two ways to reach the server: its WebSocket module, and HTTP. */

import { Headwaiter, HeadwaiterError } from "../headwaiter.js";
import { parse } from "./json.js";

const ROLES = ["token", "client", "reviewer", "admin"];
const ROOT = new URL("..", import.meta.url);
const STORED = "headwaiter.key";

/** The connection, and the answer to `GET /v1/me`. Both are set by `signIn`. */
export let team, me;

export const isAtLeast = (role) => ROLES.indexOf(me.role) >= ROLES.indexOf(role);

/** The key is kept for this tab alone, so closing the last one signs out. */
export const storedKey = () => sessionStorage.getItem(STORED);
export const forgetKey = () => sessionStorage.removeItem(STORED);
export const storeKey = (key) => sessionStorage.setItem(STORED, key);

export const keyInLink = () => new URLSearchParams(location.hash.slice(1)).get("key");

export async function signIn() {
  // Over HTTP first: it fails at once, where a WebSocket would keep trying.
  me = await get("v1/me");
  team = new Headwaiter({ key: storedKey() });
}

export const get = async (path, query) => parse(await (await ask(path, query)).text());

/** `body` is FormData, or else is sent as JSON. */
export async function post(path, body) {
  const sent =
    body instanceof FormData ? body : new Blob([JSON.stringify(body)], { type: "application/json" });
  return parse(await (await ask(path, {}, { method: "POST", body: sent })).text());
}

/** Resolves to the response, or rejects with a `HeadwaiterError`. */
export async function ask(path, query = {}, options = {}) {
  const url = new URL(path, ROOT);
  url.search = searchOf(query);
  const headers = { Authorization: `Bearer ${storedKey()}` };
  const response = await fetch(url, { ...options, headers }).catch(() => {
    throw new HeadwaiterError({ code: "unavailable", detail: "The server cannot be reached." });
  });
  if (response.ok) return response;
  const { status } = response;
  throw new HeadwaiterError(
    await response.json().catch(() => ({ status, detail: `The server answered ${status}.` })),
  );
}

/** A query string, less the fields that are blank. */
export const searchOf = (query) =>
  new URLSearchParams(Object.entries(query).filter(([, value]) => (value ?? "") !== ""));
