// The count and the time under the pointer, on the overview's charts.
const readout = Object.assign(document.createElement("div"), { id: "readout", hidden: true });

function timeAgo(seconds) {
  const words = new Intl.RelativeTimeFormat("en", { numeric: "auto" });
  if (seconds < 120) return words.format(-Math.round(seconds), "second");
  if (seconds < 7200) return words.format(-Math.round(seconds / 60), "minute");
  return words.format(-Math.round(seconds / 3600), "hour");
}

function showReadout({ target, clientX, clientY }) {
  readout.hidden = true;
  const chart = target.closest("svg[data-counts]");
  if (!chart) return;
  const counts = JSON.parse(chart.dataset.counts);
  const { left, width } = chart.getBoundingClientRect();
  const index = Math.floor(((clientX - left) / width) * counts.length);
  if (counts[index] == null) return;
  const secondsAgo = (counts.length - 1 - index) * chart.dataset.step;
  readout.textContent = `${counts[index].toLocaleString("en")}, ${timeAgo(secondsAgo)}`;
  readout.hidden = false;
  readout.style.left = `${Math.max(clientX, readout.offsetWidth)}px`;
  readout.style.top = `${clientY}px`;
}

export function startChartReadout() {
  document.body.append(readout);
  document.addEventListener("pointermove", showReadout);
}
