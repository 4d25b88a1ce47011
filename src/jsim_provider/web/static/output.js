// Follows a job's output as it is written, through its retries and reruns.
import { REFRESH_MILLISECONDS, refresh, sleep, visible } from "./live.js";

const MAX_CHARACTERS = 1_000_000;
const output = document.getElementById("output");
const asked = new URL(location).searchParams;

function append(node) {
  const isAtEnd = output.scrollHeight - output.scrollTop - output.clientHeight < 30;
  output.append(node);
  while (output.textContent.length > MAX_CHARACTERS) output.firstChild.remove();
  if (isAtEnd) output.scrollTop = output.scrollHeight;
}

function appendRemark(textContent) {
  append(Object.assign(document.createElement("i"), { textContent }));
}

function dropUnfinishedLine() {
  while (output.lastChild?.nodeType === Node.TEXT_NODE) {
    const kept = output.lastChild.data.lastIndexOf("\n") + 1;
    if (kept) {
      output.lastChild.data = output.lastChild.data.slice(0, kept);
      return;
    }
    output.lastChild.remove();
  }
}

// A progress bar's return and its next drawing may come in different pieces.
function show(piece) {
  if (piece.skipped) appendRemark(`${piece.skipped.toLocaleString("en")} bytes are left out. The download has them.`);
  if (piece.text) {
    const isAfterReturn = output.hasAttribute("data-after-return") && !piece.text.startsWith("\n");
    if (piece.redraws_line || isAfterReturn) dropUnfinishedLine();
    append(piece.text);
  }
  if (piece.text || piece.ends_in_return) output.toggleAttribute("data-after-return", piece.ends_in_return);
}

// Unless the reader chose the stream: an empty one gives way to the other, and so does any once the job has failed.
function shouldTurn(piece) {
  if (asked.has("stream") || piece.telling_stream === output.dataset.stream) return false;
  if (!output.hasChildNodes()) return true;
  return piece.telling_stream === "stderr" && piece.at_end && piece.is_last_attempt;
}

function turnTo(stream) {
  output.replaceChildren();
  output.removeAttribute("data-after-return");
  output.ariaLabel = stream;
  Object.assign(output.dataset, { stream, offset: 0 });
}

async function nextPiece() {
  const { source, stream, attempt, offset } = output.dataset;
  for (;;) {
    await visible();
    try {
      const response = await fetch(`${source}?${new URLSearchParams({ stream, attempt, offset })}`);
      return await response.json();
    } catch {
      await sleep(REFRESH_MILLISECONDS); // the banner says why
    }
  }
}

// The page's own refreshes tell when a finished job has been run again.
async function untilAttempt(attempt) {
  while (document.getElementById("summary").dataset.attempts < attempt) await sleep(250);
}

async function goToNextAttempt(piece) {
  let attempt = Number(output.dataset.attempt) + 1;
  if (piece.is_last_attempt) {
    attempt = piece.attempts_made + 1;
    await untilAttempt(attempt);
  }
  Object.assign(output.dataset, { attempt, offset: 0 });
  return attempt;
}

export async function followOutput() {
  if (!output) return;
  output.scrollTop = output.scrollHeight;
  for (;;) {
    const piece = await nextPiece();
    if (shouldTurn(piece)) {
      turnTo(piece.telling_stream);
      refresh();
      continue;
    }
    show(piece);
    output.dataset.offset = piece.offset;
    if (piece.at_end && asked.has("attempt")) return refresh();
    if (piece.at_end && piece.is_last_attempt) refresh();
    if (piece.at_end) {
      const attempt = await goToNextAttempt(piece);
      // What a failure said on one stream would hide what its rerun says on the other.
      if (piece.is_last_attempt && !asked.has("stream")) turnTo("stdout");
      else appendRemark(`Attempt ${attempt}`);
    }
    await sleep(250);
  }
}
