// The ticks in the list of jobs.
//
// On Back, a browser would restore ticks by their position, though other jobs may stand there by then. So the list
// forbids that (autocomplete="off"), and the history entry keeps the ticked IDs.
const MOST_NAMES_LISTED = 10;
const LONGEST_NAME_LISTED = 60;

const boxes = () => [...document.querySelectorAll(".pick [name=job]")];
const ticked = () => boxes().filter((box) => box.checked);

export const isChoosing = () => ticked().length > 0;

// Ticks these jobs and no others. One that is not on the page is no longer chosen.
export function choose(ids) {
  for (const box of boxes()) box.checked = ids.includes(box.value);
  remember();
}

function remember() {
  const chooseAll = document.querySelector("[data-pick-all]");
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
  let count = `${chosen.length} jobs`;
  if (chosen.length === 1) count = "1 job";
  let which = chosen.map(describe).join("\n");
  if (chosen.length > MOST_NAMES_LISTED) which = chosen.map((box) => box.value).join(", ");
  return `${question.replace("{jobs}", count)}\n\n${which}`;
}

export function startChoosing() {
  choose(history.state?.chosen ?? []);
  document.addEventListener("input", ({ target }) => {
    if (target.matches("[data-pick-all]")) {
      for (const box of boxes()) box.checked = target.checked;
    }
    if (target.matches(".pick input")) remember();
  });
  // Enter on a checkbox would press the form's first button.
  document.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && event.target.matches(".pick input")) event.preventDefault();
  });
}
