// Keeps the parts marked data-live current, and a job's output. A hidden tab asks for nothing.
const REFRESH_MILLISECONDS = 2000;
const MAX_OUTPUT_CHARACTERS = 1_000_000;
const stale = document.getElementById("stale");
const output = document.getElementById("output");
const sleep = (milliseconds) => new Promise((wake) => setTimeout(wake, milliseconds));
let latestRefresh = 0;

async function visible() {
  while (document.hidden) await new Promise((wake) => document.addEventListener("visibilitychange", wake, { once: true }));
}

// Changes only what differs, so that focus, selection and what was typed all stay.
function update(old, fresh) {
  if (old.isEqualNode(fresh) || old.matches?.("[data-error]")) return;
  if (old.nodeType !== Node.ELEMENT_NODE) return void (old.nodeValue = fresh.nodeValue);
  for (const name of old.getAttributeNames()) {
    if (!fresh.hasAttribute(name) && !["aria-invalid", "aria-busy"].includes(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  const idOf = (node) => node.getAttribute?.("id") ?? null;
  const wanted = [...fresh.childNodes];
  const ids = new Set(wanted.map(idOf));
  for (const child of [...old.children]) if (idOf(child) && !ids.has(idOf(child))) child.remove();
  wanted.forEach((node, index) => {
    const present = old.childNodes[index] ?? null;
    const match = idOf(node) ? [...old.children].find((child) => idOf(child) === idOf(node)) : present;
    if (!match || match.nodeName !== node.nodeName || idOf(match) !== idOf(node)) return void old.insertBefore(node, present);
    if (match !== present) old.insertBefore(match, present);
    update(match, node);
  });
  while (old.childNodes.length > wanted.length) old.lastChild.remove();
}

// Rows must not move under someone who is choosing among them.
const isChoosing = () => document.querySelector("[name=job]:checked");

export async function refresh() {
  const number = ++latestRefresh;
  const address = new URL(location);
  if (output) address.searchParams.set("stream", output.dataset.stream);
  try {
    const response = await fetch(address, { headers: { "X-Console-Refresh": "1" }, signal: AbortSignal.timeout(15000) });
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    if (number !== latestRefresh || isChoosing()) return;
    stale.hidden = response.ok;
    if (response.status === 401) {
      const link = Object.assign(document.createElement("a"), { href: "/console/sign-in", textContent: "Sign in" });
      return stale.querySelector("a") ?? stale.replaceChildren("You are signed out, so this page is out of date. ", link);
    }
    if (!response.ok) return stale.replaceChildren(page.querySelector(".empty p").textContent);
    document.title = page.title;
    const focused = document.activeElement;
    for (const part of document.querySelectorAll("[data-live]")) update(part, page.getElementById(part.getAttribute("id")));
    if (focused.isConnected && focused !== document.activeElement) focused.focus({ preventScroll: true });
  } catch {
    stale.hidden = false;
    stale.replaceChildren("The server does not answer, so this page may be out of date.");
  }
}

function append(...nodes) {
  const isAtEnd = output.scrollHeight - output.scrollTop - output.clientHeight < 30;
  output.append(...nodes);
  while (output.textContent.length > MAX_OUTPUT_CHARACTERS) output.firstChild.remove();
  if (isAtEnd) output.scrollTop = output.scrollHeight;
}

const remark = (textContent) => Object.assign(document.createElement("i"), { textContent });

async function followOutput() {
  let { source, stream, attempt, offset } = output.dataset;
  const isOneAttempt = new URL(location).searchParams.has("attempt");
  output.scrollTop = output.scrollHeight;
  for (;;) {
    await visible();
    let piece;
    try {
      piece = await (await fetch(`${source}?${new URLSearchParams({ stream, attempt, offset })}`)).json();
    } catch {
      await sleep(REFRESH_MILLISECONDS); // the banner says why
      continue;
    }
    if (piece.skipped) append(remark(`${piece.skipped.toLocaleString("en")} bytes are left out. The download has them.`));
    if (piece.text) append(piece.text);
    offset = piece.offset;
    if (piece.at_end && (piece.is_last_attempt || isOneAttempt)) return refresh();
    if (piece.at_end) {
      [attempt, offset] = [Number(attempt) + 1, 0];
      append(remark(`Attempt ${attempt}`));
    }
    await sleep(250);
  }
}

export async function follow() {
  if (output) followOutput();
  while (document.querySelector("[data-live]:not(#banners)")) {
    await sleep(REFRESH_MILLISECONDS);
    await visible();
    if (!isChoosing()) await refresh();
  }
}
