// Keeps the parts marked data-live current. A hidden tab asks for nothing.
import { isChoosing } from "./choosing.js";

export const REFRESH_MILLISECONDS = 2000;
const DOUBLE_CLICK_MILLISECONDS = 500;
const SET_BY_SCRIPTS = ["aria-invalid", "aria-busy", "aria-disabled"];
const stale = document.getElementById("stale");
const output = document.getElementById("output");
const isLive = document.querySelector("[data-live]:not(#banners)") !== null;
let latestRefresh = 0;

// Tabs share a session. This names the user for whom the page was drawn, so that the server can refuse another's.
export const userHeader = { "X-Console-User": document.querySelector("[data-user]")?.dataset.user ?? "" };

export const sleep = (milliseconds) => new Promise((wake) => setTimeout(wake, milliseconds));
const idOf = (node) => node.getAttribute?.("id") ?? null;

export async function visible() {
  while (document.hidden) {
    await new Promise((wake) => document.addEventListener("visibilitychange", wake, { once: true }));
  }
}

// A press that comes just after a button has changed its meaning was meant for the old one.
async function disableBriefly(button) {
  button.ariaDisabled = "true";
  await sleep(DOUBLE_CLICK_MILLISECONDS);
  button.ariaDisabled = null;
}

// Changes only what differs, so that focus, selection and what was typed all stay.
function update(old, fresh) {
  if (old.isEqualNode(fresh) || old.matches?.("[data-error]")) return;
  if (old.nodeType !== Node.ELEMENT_NODE) {
    old.nodeValue = fresh.nodeValue;
    return;
  }
  if (old.matches("button") && old.textContent !== fresh.textContent) disableBriefly(old);
  updateAttributes(old, fresh);
  updateChildren(old, fresh);
}

function updateAttributes(old, fresh) {
  for (const name of old.getAttributeNames()) {
    if (!fresh.hasAttribute(name) && !SET_BY_SCRIPTS.includes(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
}

// Children that have an ID are paired by it, and the others by position.
function updateChildren(old, fresh) {
  const wanted = [...fresh.childNodes];
  const wantedIds = new Set(wanted.map(idOf));
  for (const child of [...old.children]) {
    if (idOf(child) && !wantedIds.has(idOf(child))) child.remove();
  }
  for (const [index, node] of wanted.entries()) {
    const present = old.childNodes[index] ?? null;
    let match = present;
    if (idOf(node)) match = [...old.children].find((child) => idOf(child) === idOf(node));
    if (match && match.nodeName === node.nodeName && idOf(match) === idOf(node)) {
      if (match !== present) old.insertBefore(match, present);
      update(match, node);
    } else {
      old.insertBefore(node, present);
    }
  }
  while (old.childNodes.length > wanted.length) old.lastChild.remove();
}

function showStale(...reason) {
  stale.hidden = false;
  stale.replaceChildren(...reason);
}

function showSignedOut() {
  if (!stale.hidden && stale.querySelector("a")) return; // replacing the link would take its focus
  const link = Object.assign(document.createElement("a"), { href: "/console/sign-in", textContent: "Sign in" });
  showStale("You are signed out, so this page is out of date. ", link);
}

function showFresh(page) {
  stale.hidden = true;
  document.title = page.title;
  const focused = document.activeElement;
  for (const part of document.querySelectorAll("[data-live]")) update(part, page.getElementById(idOf(part)));
  if (focused.isConnected && focused !== document.activeElement) focused.focus({ preventScroll: true });
}

// Rows must not move under someone who is choosing among them, unless it is to show what their own request did.
export async function refresh({ whileChoosing = false } = {}) {
  const mustWait = () => isChoosing() && !whileChoosing;
  if (!isLive || mustWait()) return;
  latestRefresh += 1;
  const number = latestRefresh;
  const address = new URL(location);
  if (output) address.searchParams.set("stream", output.dataset.stream);
  try {
    const headers = { "X-Console-Refresh": "1", ...userHeader };
    const response = await fetch(address, { headers, signal: AbortSignal.timeout(15000) });
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    if (number !== latestRefresh || mustWait()) return;
    if (response.ok) showFresh(page);
    else if (response.status === 401) showSignedOut();
    else showStale(page.querySelector(".empty p").textContent);
  } catch {
    showStale("The server does not answer, so this page may be out of date.");
  }
}

export async function follow() {
  while (isLive) {
    await sleep(REFRESH_MILLISECONDS);
    await visible();
    await refresh();
  }
}
