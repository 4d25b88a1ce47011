// The server draws every page. These modules send its forms and keep it current.
import { startChartReadout } from "./chart.js";
import { startChoosing } from "./choosing.js";
import { startForms } from "./forms.js";
import { follow } from "./live.js";
import { tell, tellWhatLastPageLeft } from "./notice.js";
import { followOutput } from "./output.js";

// A sign-in link hands over the session's key in the fragment, which browsers never send.
if (location.hash.startsWith("#key=")) {
  localStorage.setItem("key", location.hash.slice("#key=".length));
  history.replaceState(null, "", location.pathname);
}

document.addEventListener("click", async ({ target }) => {
  if (!target.matches("[data-copy]")) return;
  await navigator.clipboard.writeText(target.previousElementSibling.textContent);
  tell("Copied");
});

startForms();
startChoosing();
startChartReadout();
tellWhatLastPageLeft();
follow();
followOutput();
