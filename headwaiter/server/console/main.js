/** Signs in, by a link, this tab's key, another tab's or the form, and then shows the console. */

import { forgetKey, keyInLink, signIn, storedKey, storeKey, team } from "./session.js";
import { shell } from "./shell.js";
import { field, form } from "./ui/controls.js";
import { fill, h } from "./ui/dom.js";
import { loading, problem } from "./ui/states.js";

const app = document.getElementById("app");
const otherTabs = new BroadcastChannel("headwaiter");
const ENDED = "headwaiter.ended";

/** A key in the address is moved out of it, so that it is not bookmarked or shared. */
function takeKeyFromLink() {
  if (!keyInLink()) return;
  storeKey(keyInLink());
  history.replaceState(null, "", location.pathname);
}

async function enter() {
  await signIn();
  team.addEventListener("status", () => team.error && leave("Your key has expired or was revoked."));
  fill(app, shell(signOut));
}

/** Reloading is the sure way to drop all that was shown under the old key. */
function leave(why = "") {
  forgetKey();
  sessionStorage.setItem(ENDED, why);
  location.reload();
}

function signOut() {
  otherTabs.postMessage({ signOut: storedKey() });
  leave();
}

function askForKey(why) {
  const key = h("input", {
    type: "password",
    required: true,
    autocomplete: "current-password",
    pattern: "[ -~]+",
  });
  const submit = async () => {
    storeKey(key.value.trim());
    await enter().catch((error) => {
      forgetKey();
      throw error;
    });
  };
  fill(
    app,
    h(
      "main.door",
      h("img", { src: "console/icon.svg", alt: "", width: 44, height: 44 }),
      h("h1", "Sign in to Headwaiter"),
      h("p.soft", "Open the link that ", h("code", "headwaiter serve"), " printed, or paste a key."),
      why && h("p.note.warn", { role: "alert" }, why),
      form(submit, field("Key", key), h("button.primary", "Sign in")),
      h("p.soft.small", "To make one: ", h("code", "headwaiter keys create")),
    ),
  );
  key.focus();
}

async function begin() {
  if (!storedKey()) {
    askForKey(sessionStorage.getItem(ENDED));
    if (sessionStorage.getItem(ENDED) === null) otherTabs.postMessage({ wantsKey: true });
    return sessionStorage.removeItem(ENDED);
  }
  fill(app, h("main.door", loading()));
  try {
    await enter();
  } catch (error) {
    if (error.status === 401) leave("That key is not valid, or has expired.");
    else fill(app, h("main.door", problem(error, begin)));
  }
}

otherTabs.onmessage = ({ data }) => {
  if (data.wantsKey && team && storedKey()) otherTabs.postMessage({ key: storedKey() });
  if (data.signOut && data.signOut === storedKey()) leave();
  if (data.key && !storedKey()) {
    storeKey(data.key);
    begin();
  }
};
addEventListener("hashchange", () => keyInLink() && location.reload());
takeKeyFromLink();
begin();
