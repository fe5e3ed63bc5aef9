// Keeps a page current by fetching it again and swapping the parts that are marked data-live.
const INTERVAL_MS = 4000;
const PATIENCE_MS = 20000;
const mode = document.body.dataset.refresh;
const stale = document.getElementById("stale");

async function refresh() {
  const response = await fetch(location.href, { signal: AbortSignal.timeout(PATIENCE_MS) });
  if (response.status === 401 || response.status === 403 || (response.ok && mode === "page")) {
    location.reload();
  } else if (mode === "parts") {
    const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
    if (!response.ok) return fresh.querySelector(".notice p")?.textContent ?? `The server answered ${response.status}.`;
    for (const part of document.querySelectorAll("[data-live]")) swap(part, fresh.getElementById(part.id));
  }
}

function swap(part, fresh) {
  const selection = getSelection();
  if (!fresh || part.isEqualNode(fresh) || (!selection.isCollapsed && part.contains(selection.anchorNode))) return;
  const focused = part.contains(document.activeElement) && document.activeElement.getAttribute("href");
  const scrolled = [...part.querySelectorAll(".scroll")].map((each) => each.scrollLeft);
  part.replaceWith(fresh);
  fresh.querySelectorAll(".scroll").forEach((each, index) => (each.scrollLeft = scrolled[index] ?? 0));
  if (focused) [...fresh.querySelectorAll("a")].find((a) => a.getAttribute("href") === focused)?.focus({ preventScroll: true });
}

async function tick() {
  if (!document.hidden) {
    const problem = await refresh().catch(() => "The scheduler does not answer.");
    stale.hidden = !problem || mode !== "parts";
    stale.textContent = problem ? `${problem} What you see is out of date, and will catch up by itself.` : "";
    document.body.classList.toggle("stale", !stale.hidden);
  }
  setTimeout(tick, INTERVAL_MS);
}

if (mode !== "never") setTimeout(tick, INTERVAL_MS);
