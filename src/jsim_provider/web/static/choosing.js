// The ticks in the list of jobs.
//
// On Back, a browser would restore ticks by their position, though other jobs may stand there by then. So the list
// forbids that (autocomplete="off"), and the history entry keeps the ticked IDs.
import { tell } from "./notice.js";

const MOST_NAMES_LISTED = 10;
const LONGEST_NAME_LISTED = 60;

const boxes = () => [...document.querySelectorAll(".pick [name=job]")];
const ticked = () => boxes().filter((box) => box.checked);

const spansField = () => document.querySelector("[name=spans]");
let matchingCount = 0; // of the jobs in that field, which stand in for the ticks while it has any

export const isChoosing = () => ticked().length > 0;

// Ticks these jobs and no others. One that is not on the page is no longer chosen.
export function choose(ids) {
  for (const box of boxes()) box.checked = ids.includes(box.value);
  remember();
}

// A ticked array counts for each of its jobs.
function chosenJobs() {
  let count = ticked().reduce((sum, box) => sum + Number(box.dataset.count), 0);
  if (spansField().value) count = matchingCount;
  if (count === 1) return "1 job";
  return `${count.toLocaleString("en")} jobs`;
}

function showCount() {
  document.getElementById("chosen-count").textContent = `${chosenJobs()} chosen`;
  document.querySelector("[data-pick-matching]").hidden = spansField().value !== "";
}

// The server gives their IDs, so that no job which comes to match later is among them.
async function chooseMatching(button) {
  let matching;
  try {
    matching = await (await fetch(button.dataset.pickMatching)).json();
  } catch {
    tell("The server did not say which jobs match.", { isBad: true });
    return;
  }
  if (!matching.count) {
    choose([]);
    tell("No job that you may control matches any more.");
    return;
  }
  choose(boxes().map((box) => box.value));
  spansField().value = matching.spans;
  matchingCount = matching.count;
  showCount();
}

function remember() {
  const chooseAll = document.querySelector("[data-pick-all]");
  if (!spansField()) return;
  spansField().value = "";
  showCount();
  if (!chooseAll) return;
  chooseAll.checked = isChoosing() && ticked().length === boxes().length;
  history.replaceState({ chosen: ticked().map((box) => box.value) }, "");
}

function describe(box) {
  const name = box.closest("tr").querySelector("bdi").textContent.replace(/\s+/g, " ");
  return `${box.value}: ${name.slice(0, LONGEST_NAME_LISTED)}`;
}

// Fills in the question's {jobs} with how many are ticked, and adds which.
export function askAboutChosen(question) {
  if (!question.includes("{jobs}")) return question;
  const chosen = ticked();
  let which = chosen.map(describe).join("\n");
  if (chosen.length > MOST_NAMES_LISTED) which = chosen.map((box) => box.value).join(", ");
  if (spansField().value) which = "All that match the filter, on every page.";
  return `${question.replace("{jobs}", chosenJobs())}\n\n${which}`;
}

export function startChoosing() {
  choose(history.state?.chosen ?? []);
  document.addEventListener("input", ({ target }) => {
    if (target.matches("[data-pick-all]")) {
      for (const box of boxes()) box.checked = target.checked;
    }
    if (target.matches(".pick input")) remember();
  });
  document.addEventListener("click", ({ target }) => {
    if (target.dataset.pickMatching) chooseMatching(target);
  });
  // Enter on a checkbox would press the form's first button.
  document.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && event.target.matches(".pick input")) event.preventDefault();
  });
}
