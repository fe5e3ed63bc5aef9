// A finger cannot hover, so a tap on a chart shows that step's tip. The tip lies outside what a refresh replaces.
const readout = document.getElementById("readout");

document.addEventListener("pointerup", (event) => {
  const chart = event.target.closest(".chart svg");
  readout.hidden = !chart;
  if (!chart) return;
  const box = chart.getBoundingClientRect();
  const tips = chart.querySelectorAll(".tip");
  const step = Math.floor(((event.clientX - box.left) / box.width) * tips.length);
  readout.textContent = tips[Math.max(0, Math.min(step, tips.length - 1))].textContent;
  readout.style.top = `${scrollY + box.bottom + 4}px`;
  readout.style.left = "0";
  const furthest = document.documentElement.clientWidth - readout.offsetWidth - 8;
  readout.style.left = `${Math.max(8, Math.min(event.clientX - readout.offsetWidth / 2, furthest))}px`;
});
