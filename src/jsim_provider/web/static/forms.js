// Sends the console's forms, and shows the answers. A form says how it is sent:
//
//   data-settings="changed"  only the fields that the user changed, so that it undoes nobody else's change
//   data-settings="all"      every field, unticked boxes too
//   data-submission          it submits a job: files are uploaded first, and the request has an ID
//   data-confirm             a question to ask first; also on a button
import { askAboutChosen, choose } from "./choosing.js";
import { refresh, userHeader } from "./live.js";
import { leaveForNextPage, tell } from "./notice.js";
import { chosenFiles, looksExecutable } from "./uploading.js";

const NO_ANSWER = "The server did not answer, so this may or may not have been done. It is safe to try again.";

// The server may have saved these although no answer said so. Their first values no longer tell what it holds.
const sentBefore = new WeakSet();

class Refusal extends Error {
  constructor({ errors, refused }) {
    super();
    this.errors = errors; // by field; "" is the whole form
    this.refusedJobs = refused; // where a request was about several jobs
  }
}

async function post(path, body) {
  const headers = { "X-Console-Key": localStorage.getItem("key") ?? "", ...userHeader };
  const response = await fetch(path, { method: "POST", headers, body });
  const answer = await response.json();
  if (answer.errors) throw new Refusal(answer);
  return answer;
}

function isChanged(input) {
  if (input.type === "checkbox") return input.checked !== input.defaultChecked;
  if (input.options) return !input.selectedOptions[0].defaultSelected;
  // A browser cleans the value that it is given: a field of one line drops line breaks.
  const untouched = input.cloneNode();
  untouched.value = input.defaultValue;
  return input.value !== untouched.value;
}

function settingsOf(form) {
  const values = new URLSearchParams();
  for (const input of form.querySelectorAll("[name]")) {
    if (form.dataset.settings === "changed" && !isChanged(input) && !sentBefore.has(input)) continue;
    sentBefore.add(input);
    if (input.type === "checkbox" && !input.checked) values.append(input.name, "");
    else values.append(input.name, input.value);
  }
  return values;
}

function valuesOf(form, submitter) {
  if ("settings" in form.dataset) return settingsOf(form);
  const values = new URLSearchParams();
  for (const [name, value] of new FormData(form, submitter)) {
    if (!(value instanceof File)) values.append(name, value);
  }
  return values;
}

// The request's ID lasts until the form is changed, so a retry after a lost answer makes no second job.
async function submitJob(form, values) {
  form.dataset.submission ||= crypto.randomUUID();
  values.set("request", form.dataset.submission);
  const files = chosenFiles(form);
  values.set("inputs", [...files.keys()].join("\n"));
  const upload = crypto.randomUUID();
  try {
    for (const [name, file] of files) {
      tell(`Uploading ${name}`);
      const query = new URLSearchParams({ upload, name });
      if (await looksExecutable(file)) query.set("executable", "on");
      await post(`/console/uploads?${query}`, file);
      values.set("upload", upload);
    }
    return await post(form.getAttribute("action"), values);
  } finally {
    if (files.size) await post(`/console/uploads/discard?upload=${upload}`);
  }
}

async function send(form, submitter) {
  const values = valuesOf(form, submitter);
  if (!("submission" in form.dataset)) return post(form.getAttribute("action"), values);
  const answer = await submitJob(form, values);
  form.dataset.submission = "";
  return answer;
}

function showErrors(form, errors) {
  const unplaced = { ...errors };
  for (const place of form.querySelectorAll("[data-error]")) {
    const name = place.dataset.error;
    const input = form.querySelector(`[name="${name}"]`);
    place.textContent = errors[name] ?? "";
    delete unplaced[name];
    input?.removeAttribute("aria-invalid");
    if (name in errors) {
      input?.setAttribute("aria-invalid", "true");
      place.closest("details")?.setAttribute("open", "");
    }
  }
  form.querySelector("[aria-invalid]")?.focus();
  if (Object.keys(unplaced).length) tell(Object.values(unplaced).join("\n"), { isBad: true });
}

// Goes to the page that the answer calls for. False if this one stays.
function leave(answer) {
  if (answer.key) {
    localStorage.setItem("key", answer.key);
    if (/\/(enter|sign-in)$/.test(location.pathname)) location.replace("/");
    else location.reload();
    return true;
  }
  if (answer.next && answer.next !== location.pathname) {
    leaveForNextPage(answer.notice ?? "");
    location.assign(answer.next);
    return true;
  }
  if (!answer.notice) {
    location.reload();
    return true;
  }
  return false;
}

function showFailure(form, error) {
  if (error instanceof Refusal) {
    showErrors(form, error.errors);
    if (error.refusedJobs) choose(error.refusedJobs);
  } else {
    showErrors(form, { "": NO_ANSWER });
  }
  refresh({ whileChoosing: true }); // a part may have been done, or the page was out of date
}

async function onSubmit(event) {
  const { target: form, submitter } = event;
  if (form.method !== "post") return;
  event.preventDefault();
  if (form.ariaBusy || submitter?.ariaDisabled) return;
  const question = submitter?.dataset.confirm ?? form.dataset.confirm;
  if (question && !confirm(askAboutChosen(question))) return;
  form.ariaBusy = "true";
  try {
    const answer = await send(form, submitter);
    showErrors(form, {});
    if (leave(answer)) return; // still busy, or it could be sent again while the next page loads
    tell(answer.notice);
    form.reset();
    choose([]);
    await refresh();
  } catch (error) {
    showFailure(form, error);
  }
  form.ariaBusy = null;
}

// A file is UTF-8 unless it says otherwise: by a byte order mark, or in an XML declaration.
async function textOf(file) {
  const bytes = new Uint8Array(await file.arrayBuffer());
  const head = String.fromCharCode(...bytes.subarray(0, 200));
  const marked = { "\xff\xfe": "utf-16le", "\xfe\xff": "utf-16be" }[head.slice(0, 2)];
  const declared = /^<\?xml[^>]*encoding\s*=\s*["']([\w-]+)/.exec(head)?.[1];
  return new TextDecoder(marked ?? declared ?? "utf-8", { fatal: true }).decode(bytes);
}

async function fillFromFile(picker) {
  const field = document.getElementById(picker.dataset.fills);
  field.value = ""; // or an earlier file's text would be submitted under this one's name
  try {
    field.value = await textOf(picker.files[0]);
  } catch {
    showErrors(picker.form, { [field.name]: "This file is not text in UTF-8, or in an encoding that it declares." });
  }
}

export function startForms() {
  document.addEventListener("submit", onSubmit);
  // By the second click of a double click, the button may ask for the opposite, or be another one.
  document.addEventListener("click", (event) => {
    if (event.detail > 1 && event.target.closest("form[method=post] button")) event.preventDefault();
  });
  document.addEventListener("input", ({ target }) => {
    if (target.form && "submission" in target.form.dataset) target.form.dataset.submission = "";
    if (target.dataset.fills && target.files.length) fillFromFile(target);
  });
  // Back may bring this page again just as it was left, with settings that have changed since.
  window.addEventListener("pageshow", ({ persisted }) => {
    if (!persisted) return;
    if (document.querySelector("form[data-settings][autocomplete=off]")) location.reload();
    for (const form of document.forms) form.ariaBusy = null;
    refresh({ whileChoosing: true });
  });
}
