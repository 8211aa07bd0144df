// Selecting a step and replaying a run, without leaving the page.

const slider = document.getElementById("at");
// Browsers limit how often the address may change, and a dragged slider would pass that.
const PAUSE_MS = 120;
const LEAST_IN_VIEW_PX = 160;
let wanted = null;
let busy = false;

// Only the latest wish is kept while a page is on its way.
async function select(address, record, reveal = false) {
  wanted = { address, record, reveal };
  if (busy) return;
  busy = true;
  while (wanted) {
    const wish = wanted;
    wanted = null;
    await showRun(wish).catch(() => location.assign(wish.address));
    if (wanted) await new Promise((resume) => setTimeout(resume, PAUSE_MS));
  }
  busy = false;
}

async function showRun({ address, record, reveal }) {
  const page = await fetchPage(address);
  const wasInspecting = document.getElementById("inspector").contains(document.activeElement);
  for (const id of ["rows", "inspector", "switch", "position", "answer"]) {
    if (document.getElementById(id)) takeOver(page, id);
  }
  if (record) history[record](null, "", address);
  if (wanted) return;
  slider.max = page.getElementById("at").max;
  slider.value = page.getElementById("at").value;
  document.getElementById("inspector").scrollTop = 0;
  if (wasInspecting) document.getElementById("inspector").focus({ preventScroll: true });
  showSelected();
  if (reveal) showInspector();
}

// On a narrow screen it stands below the steps, where a tap would seem to have done nothing.
function showInspector() {
  const inspector = document.getElementById("inspector");
  const { top } = inspector.getBoundingClientRect();
  const isBelow = top >= document.getElementById("steps").getBoundingClientRect().bottom;
  if (isBelow || top > innerHeight - LEAST_IN_VIEW_PX) inspector.scrollIntoView();
}

function showSelected() {
  const rows = document.getElementById("rows");
  const row = rows.querySelector("[aria-current]");
  if (!row) return;
  const top = row.offsetTop - rows.scrollTop;
  if (top < 0 || top + row.offsetHeight > rows.clientHeight) rows.scrollTop = row.offsetTop - rows.clientHeight / 2;
}

if (slider) {
  slider.form.querySelector("button").hidden = true;
  slider.addEventListener("input", () => {
    const address = new URL(location.href);
    for (const name of ["step", "span", "page"]) address.searchParams.delete(name);
    address.searchParams.set("at", slider.value);
    select(address.href, "replaceState");
  });
  addEventListener("click", (event) => {
    if (event.target.closest("a.back")) {
      event.preventDefault();
      document.getElementById("steps").scrollIntoView();
      document.querySelector(".entry[aria-current]")?.focus({ preventScroll: true });
    }
    const link = event.target.closest("a[data-select]");
    if (!link || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
    event.preventDefault();
    const address = new URL(link.href);
    if (slider.form.elements.spans) address.searchParams.set("spans", "all");
    select(address.href, "pushState", true);
  });
  addEventListener("popstate", () => select(location.href));
  showSelected();
}
