// The server draws every page. This sends its forms and keeps it current.
import { follow, refresh } from "./live.js";

const notice = document.getElementById("notice");
let noticeTimer;

function tell(text, isBad = false) {
  notice.textContent = text;
  notice.className = isBad ? "bad" : "";
  clearTimeout(noticeTimer);
  noticeTimer = setTimeout(() => notice.replaceChildren(), 3000 + text.length * 80);
}

class Refusal extends Error {
  constructor(errors) {
    super();
    this.errors = errors;
  }
}

async function post(path, body) {
  const headers = { "X-Console-Key": localStorage.getItem("key") ?? "" };
  const answer = await (await fetch(path, { method: "POST", headers, body })).json();
  if (answer.errors) throw new Refusal(answer.errors);
  return answer;
}

function isChanged(input) {
  if (input.type === "checkbox") return input.checked !== input.defaultChecked;
  return input.options ? !input.selectedOptions[0].defaultSelected : input.value !== input.defaultValue;
}

function valuesOf(form, submitter) {
  const values = new URLSearchParams();
  if ("onlyChanges" in form.dataset) {
    for (const input of [...form.querySelectorAll("[name]")].filter(isChanged)) {
      values.append(input.name, input.type === "checkbox" && !input.checked ? "" : input.value);
    }
  } else {
    for (const [name, value] of new FormData(form, submitter)) values.append(name, value.name ?? value);
  }
  return values;
}

// The request's ID lasts until the form is changed, so a retry after a lost answer makes no second job.
async function submitJob(form, values) {
  values.set("request", (form.dataset.submission ||= crypto.randomUUID()));
  const files = form.querySelector("[name=inputs]").files;
  const upload = crypto.randomUUID();
  try {
    for (const file of files) {
      tell(`Uploading ${file.name}`);
      await post(`/console/uploads?${new URLSearchParams({ upload, name: file.name })}`, file);
      values.set("upload", upload);
    }
    return await post(form.getAttribute("action"), values);
  } finally {
    if (files.length) await post(`/console/uploads/discard?upload=${upload}`);
  }
}

function showErrors(form, errors) {
  const unplaced = { ...errors };
  for (const place of form.querySelectorAll("[data-error]")) {
    const name = place.dataset.error;
    place.textContent = errors[name] ?? "";
    delete unplaced[name];
    if (name) form.querySelector(`[name="${name}"]`).ariaInvalid = name in errors ? "true" : null;
    if (name in errors) place.closest("details")?.setAttribute("open", "");
  }
  form.querySelector("[aria-invalid]")?.focus();
  if (Object.keys(unplaced).length) tell(Object.values(unplaced).join("\n"), true);
}

async function send(form, submitter) {
  const values = valuesOf(form, submitter);
  const answer = await ("submission" in form.dataset ? submitJob(form, values) : post(form.getAttribute("action"), values));
  showErrors(form, {});
  if (answer.key) {
    localStorage.setItem("key", answer.key);
    return /\/(enter|sign-in)$/.test(location.pathname) ? location.replace("/") : location.reload();
  }
  if ("submission" in form.dataset) form.dataset.submission = "";
  if (answer.next && answer.next !== location.pathname) {
    sessionStorage.setItem("notice", answer.notice ?? "");
    return location.assign(answer.next);
  }
  if (!answer.notice) return location.reload();
  tell(answer.notice);
  form.reset();
  await refresh();
}

document.addEventListener("submit", async (event) => {
  const { target: form, submitter } = event;
  if (form.method !== "post") return;
  event.preventDefault();
  const question = submitter?.dataset.confirm ?? form.dataset.confirm;
  if (form.ariaBusy || (question && !confirm(question))) return;
  form.ariaBusy = "true";
  try {
    await send(form, submitter);
  } catch (error) {
    showErrors(form, error instanceof Refusal ? error.errors : { "": "The server did not answer." });
  } finally {
    form.ariaBusy = null;
  }
});

// XML says how it is encoded: by a byte order mark, or in its declaration.
async function xmlText(file) {
  const bytes = new Uint8Array(await file.arrayBuffer());
  const head = String.fromCharCode(...bytes.subarray(0, 200));
  const marked = { "\xff\xfe": "utf-16le", "\xfe\xff": "utf-16be" }[head.slice(0, 2)];
  const declared = /^<\?xml[^>]*encoding\s*=\s*["']([\w-]+)/.exec(head)?.[1];
  return new TextDecoder(marked ?? declared ?? "utf-8", { fatal: true }).decode(bytes);
}

document.addEventListener("input", async ({ target }) => {
  const { form, dataset } = target;
  if (form && "submission" in form.dataset) form.dataset.submission = "";
  if ("pickAll" in dataset) for (const box of form.querySelectorAll("[name=job]")) box.checked = target.checked;
  if (dataset.fills && target.files.length) {
    try {
      document.getElementById(dataset.fills).value = await xmlText(target.files[0]);
    } catch {
      showErrors(form, { document: "This file is not text in the encoding that it declares." });
    }
  }
});

document.addEventListener("click", async ({ target }) => {
  if (!target.matches("[data-copy]")) return;
  await navigator.clipboard.writeText(target.previousElementSibling.textContent);
  tell("Copied");
});

// Enter on a job's checkbox would press the form's first button.
document.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && event.target.matches(".pick input")) event.preventDefault();
});

const readout = Object.assign(document.createElement("div"), { id: "readout", hidden: true });
document.body.append(readout);
document.addEventListener("pointermove", ({ target, clientX, clientY }) => {
  const chart = target.closest("svg[data-counts]");
  readout.hidden = true;
  if (!chart) return;
  const counts = JSON.parse(chart.dataset.counts);
  const { left, width } = chart.getBoundingClientRect();
  const index = Math.floor(((clientX - left) / width) * counts.length);
  if (counts[index] == null) return;
  const ago = (counts.length - 1 - index) * chart.dataset.step;
  const [unit, seconds] = ago < 120 ? ["second", 1] : ago < 7200 ? ["minute", 60] : ["hour", 3600];
  const when = new Intl.RelativeTimeFormat("en", { numeric: "auto" }).format(-Math.round(ago / seconds), unit);
  Object.assign(readout, { hidden: false, textContent: `${counts[index].toLocaleString("en")}, ${when}` });
  Object.assign(readout.style, { left: `${Math.max(clientX, readout.offsetWidth)}px`, top: `${clientY}px` });
});

// A sign-in link hands over the session's key in the fragment, which browsers never send.
if (location.hash.startsWith("#key=")) {
  localStorage.setItem("key", location.hash.slice("#key=".length));
  history.replaceState(null, "", location.pathname);
}
if (sessionStorage.getItem("notice")) tell(sessionStorage.getItem("notice"));
sessionStorage.removeItem("notice");
follow();
