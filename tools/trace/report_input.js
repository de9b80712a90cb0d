// What the mouse, the keys and the timeline's buttons do.

const KEYS = {
  arrowleft: () => stepAlongRow(-1),
  arrowright: () => stepAlongRow(1),
  arrowup: () => stepAcrossRows(-1),
  arrowdown: () => stepAcrossRows(1),
  "+": () => timeline.zoom(2),
  "=": () => timeline.zoom(2),
  "-": () => timeline.zoom(0.5),
  0: () => timeline.showAll(),
  a: () => timeline.pan(-0.2),
  d: () => timeline.pan(0.2),
  f: () => timeline.selected && timeline.fit(timeline.selected),
  h: () => timeline.selected?.group === "ops" && select(holderOf(timeline.selected) ?? timeline.selected),
  n: () => stepThroughMatches(1),
  p: () => stepThroughMatches(-1),
  escape: () => timeline.selected ? select(undefined) : clearHighlight(),
};

function listenToKeys() {
  const box = find("#search");
  box.oninput = () => highlightQuery(box.value.trim());
  box.onkeydown = ({key, shiftKey}) => {
    if (key === "Enter") stepThroughMatches(shiftKey ? -1 : 1);
    if (key === "Escape") { clearHighlight(); focusTimeline(); }
  };
  document.onkeydown = event => {
    if (event.target === box || event.ctrlKey || event.metaKey || event.altKey) return;
    const key = event.key.toLowerCase(), action = key === "/" ? () => box.select() : KEYS[key];
    // Away from the canvas, the up and down keys scroll as they do on any page.
    const scrolls = event.target !== timeline.canvas && (key === "arrowup" || key === "arrowdown");
    if (!action || scrolls) return;
    event.preventDefault();
    if (key.startsWith("arrow") || event.target.closest("#details")) focusTimeline();
    if (key === "/") box.focus();
    action();
  };
}

function showTooltip({offsetX, offsetY, clientX, clientY}) {
  const slice = timeline.sliceAt(offsetX, offsetY), counter = timeline.rowAt(offsetY)?.counter;
  const value = counter?.values[bisect(counter.times, time => time > timeline.timeAt(offsetX)) - 1];
  const tooltip = find("#tooltip");
  tooltip.textContent = slice ? captionOf(slice) : value === undefined ? "" : `${counter.name}: ${value}`;
  tooltip.hidden = !tooltip.textContent;
  tooltip.style.left = `${Math.min(clientX + 12, innerWidth - tooltip.offsetWidth - 20)}px`;
  tooltip.style.top = `${Math.min(clientY + 16, innerHeight - tooltip.offsetHeight)}px`;
}

function listenToPointer() {
  const {canvas, scroller} = timeline, hideTooltip = () => { find("#tooltip").hidden = true; };
  let drag;
  canvas.addEventListener("wheel", event => {
    hideTooltip();
    // Where there is nothing left to zoom out of, the wheel scrolls the tracks and the page.
    if (event.deltaY > 0 && !event.ctrlKey && timeline.span === timeline.whole) return;
    event.preventDefault();
    timeline.from += event.deltaX / timeline.width * timeline.span;
    timeline.zoomAt(timeline.timeAt(event.offsetX), Math.exp(-event.deltaY * (event.deltaMode ? 0.08 : 0.003)));
  }, {passive: false});
  canvas.onpointerdown = event => {
    if (event.button) return;
    hideTooltip();
    drag = {x: event.clientX, y: event.clientY, from: timeline.from, scrolled: scroller.scrollTop, hasMoved: false};
    canvas.setPointerCapture(event.pointerId);
  };
  canvas.onpointermove = event => {
    if (!drag) return showTooltip(event);
    const across = event.clientX - drag.x, down = event.clientY - drag.y;
    if (!(drag.hasMoved ||= Math.hypot(across, down) > 3)) return;
    scroller.scrollTop = drag.scrolled - down;
    timeline.show(drag.from - across / timeline.width * timeline.span, timeline.span);
  };
  canvas.onpointerup = event => {
    // A click on nothing keeps the selection, which a missed drag would otherwise lose.
    const slice = drag?.hasMoved === false && timeline.sliceAt(event.offsetX, event.offsetY);
    drag = undefined;
    if (slice) select(slice);
  };
  canvas.onpointercancel = () => { drag = undefined; };
  canvas.onpointerleave = hideTooltip;
}

function listenToButtons() {
  find("#zoom-in").onclick = KEYS["+"];
  find("#zoom-out").onclick = KEYS["-"];
  find("#zoom-all").onclick = KEYS[0];
  find("#next").onclick = KEYS.n;
  find("#previous").onclick = KEYS.p;
  find("#clear").onclick = () => { clearHighlight(); focusTimeline(); };
  find("#light input").onchange = ({target}) => { timeline.showsCritical = target.checked; timeline.draw(); };
}
