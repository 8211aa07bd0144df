// Buttons that copy an element's text (data-copy) or a whole payload from the server (data-copy-from).
// A browser has a clipboard only on HTTPS and loopback. Elsewhere the buttons stay hidden.

async function textToCopy({ copy, copyFrom }) {
  if (copy) return document.getElementById(copy).textContent;
  const reply = await fetch(copyFrom);
  if (!reply.ok) throw new Error(`${reply.status} for ${copyFrom}`);
  return reply.text();
}

// Safari allows a write only during the click, so the clipboard gets a promise of the text.
function writeToClipboard(text) {
  if (!window.ClipboardItem) return text.then((whole) => navigator.clipboard.writeText(whole));
  const blob = text.then((whole) => new Blob([whole], { type: "text/plain" }));
  return navigator.clipboard.write([new ClipboardItem({ "text/plain": blob })]);
}

if (navigator.clipboard) {
  document.documentElement.classList.add("can-copy");
  addEventListener("click", (event) => {
    const button = event.target.closest("button.copy");
    if (!button) return;
    writeToClipboard(textToCopy(button.dataset)).then(
      () => (button.textContent = "Copied"),
      () => (button.textContent = "Not copied"),
    );
  });
}
