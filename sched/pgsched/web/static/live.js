// Keeps a page current by fetching it again and swapping the parts that are marked data-live.
const INTERVAL_MS = 4000;
const PATIENCE_MS = 20000;
const SELECTING = "Updates are paused while text is selected.";
const mode = document.body.dataset.refresh;
const stale = document.getElementById("stale");
let timer;

// Returns why the page is out of date, if it is.
async function refresh() {
  const response = await fetch(location.href, { signal: AbortSignal.timeout(PATIENCE_MS) });
  const isGone = response.status === 404 && mode === "parts";
  if (response.status === 401 || response.status === 403 || isGone || (response.ok && mode === "page")) {
    location.reload();
  } else if (mode === "parts") {
    const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
    if (fresh.body.dataset.refresh !== "parts") {
      return fresh.querySelector(".notice p")?.textContent ?? `The server answered ${response.status}.`;
    }
    if (isSelecting()) return SELECTING;
    labelCells(fresh);
    for (const part of document.querySelectorAll("[data-live]")) swap(part, fresh.getElementById(part.id));
  }
}

function isSelecting() {
  const selection = getSelection();
  return !selection.isCollapsed && selection.getRangeAt(0).intersectsNode(document.getElementById("content"));
}

function swap(part, fresh) {
  if (!fresh) return;
  for (const opened of part.querySelectorAll("details[open]")) {
    fresh.ownerDocument.getElementById(opened.id)?.setAttribute("open", "");
  }
  if (part.isEqualNode(fresh)) return;
  const focused = part.contains(document.activeElement) && document.activeElement.getAttribute("href");
  const scrolled = [...part.querySelectorAll(".scroll")].map((each) => each.scrollLeft);
  part.replaceWith(fresh);
  fresh.querySelectorAll(".scroll").forEach((each, index) => (each.scrollLeft = scrolled[index] ?? 0));
  if (focused) [...fresh.querySelectorAll("a")].find((a) => a.getAttribute("href") === focused)?.focus({ preventScroll: true });
}

// On a phone a row becomes a block, in which each cell shows its column's title.
function labelCells(page) {
  for (const table of page.querySelectorAll(".scroll table")) {
    const titles = [...table.querySelectorAll("thead th")].map((each) => each.textContent.trim());
    for (const cell of table.querySelectorAll("tbody td")) cell.dataset.label = titles[cell.cellIndex] ?? "";
  }
}

async function tick() {
  if (!document.hidden) {
    const problem = await refresh().catch(() => "This replica of pgsched does not answer.");
    const shown = document.querySelector("#pulse time")?.textContent;
    stale.hidden = !problem || mode !== "parts";
    stale.textContent = stale.hidden ? "" : `${problem} What you see is from ${shown}.`;
    document.body.classList.toggle("stale", !stale.hidden && problem !== SELECTING);
  }
  clearTimeout(timer);
  timer = setTimeout(tick, INTERVAL_MS);
}

labelCells(document);
if (mode !== "never") {
  timer = setTimeout(tick, INTERVAL_MS);
  document.addEventListener("visibilitychange", tick);
}
