// The list of runs follows the store.

const live = document.querySelector("[data-live]");
const POLL_MS = 1000;
// A costly query may keep the server busy for at most one part in this many.
const REST_FACTOR = 10;

async function refresh() {
  const reply = await fetch("version");
  if (!reply.ok) throw new Error(`${reply.status} for the store's version`);
  if ((await reply.text()) === document.body.dataset.version) return;
  const page = await fetchPage(location.href);
  // Rows hold still under the pointer, so that a click opens the run that it was aimed at.
  if (live.querySelector("tbody a:hover")) return;
  if (page.getElementById(live.id)) takeOver(page, live.id);
  else location.reload();
  document.body.dataset.version = page.body.dataset.version;
}

async function follow() {
  const connection = document.getElementById("connection");
  const began = performance.now();
  let state = "Live";
  if (!document.hidden) await refresh().catch(() => (state = "Not connected"));
  if (connection.textContent !== state) connection.textContent = state;
  connection.classList.toggle("live", state === "Live");
  setTimeout(follow, Math.max(POLL_MS, REST_FACTOR * (performance.now() - began)));
}

if (live) follow();
