// The short message at the foot of the page that says what a request did.
const notice = document.getElementById("notice");
let timer;

// Shows the text for about as long as it takes to read.
export function tell(text, { isBad = false } = {}) {
  notice.textContent = text;
  notice.classList.toggle("bad", isBad);
  clearTimeout(timer);
  timer = setTimeout(() => notice.replaceChildren(), 3000 + text.length * 80);
}

export function leaveForNextPage(text) {
  sessionStorage.setItem("notice", text);
}

export function tellWhatLastPageLeft() {
  const text = sessionStorage.getItem("notice");
  sessionStorage.removeItem("notice");
  if (text) tell(text);
}
