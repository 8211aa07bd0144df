// Moving between the differences of a comparison. The page works without this.
"use strict";

function reveal(row) {
  for (let fold = row.parentElement.closest("details"); fold; fold = fold.parentElement.closest("details")) {
    fold.open = true;
  }
  row.querySelector("summary").focus({ preventScroll: true });
  row.scrollIntoView({ block: "center" });
}

function revealTarget() {
  const target = document.getElementById(location.hash.slice(1));
  if (target?.matches(".context")) target.open = true;
  if (target?.matches(".row")) reveal(target);
}

function isPlainKey(event) {
  const typing = event.target.matches("input:not([type=range]), select, textarea");
  return !(typing || event.ctrlKey || event.metaKey || event.altKey);
}

addEventListener("keydown", (event) => {
  if (!isPlainKey(event) || !["n", "p"].includes(event.key)) return;
  const rows = [...document.querySelectorAll(".row:is(.failing, .suspect, .harmless):not(.fold:not([open]) > *)")];
  const here = document.activeElement.closest(".row") ?? document.activeElement;
  const lies = (side) => (row) => here.compareDocumentPosition(row) & side;
  const row =
    event.key === "n"
      ? rows.find(lies(Node.DOCUMENT_POSITION_FOLLOWING))
      : rows.findLast(lies(Node.DOCUMENT_POSITION_PRECEDING));
  if (row) reveal(row);
});

// Paper cannot be unfolded, so every finding and failing context is printed.
addEventListener("beforeprint", () => {
  const closed = [...document.querySelectorAll(".more, .context:has(.outcome.regression)")].filter((fold) => !fold.open);
  for (const fold of closed) fold.open = true;
  addEventListener("afterprint", () => closed.forEach((fold) => (fold.open = false)), { once: true });
});

addEventListener("hashchange", revealTarget);
revealTarget();
for (const hint of document.querySelectorAll(".keys")) hint.hidden = false;
