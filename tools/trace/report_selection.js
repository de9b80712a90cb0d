// Selects one slice, and highlights many.

// Scrolls only this page, where `scrollIntoView` would also move a notebook around it.
function bringTimelineIntoView() {
  const {top, bottom} = find("#timeline").getBoundingClientRect();
  scrollBy(0, Math.min(Math.max(bottom + 8 - innerHeight, 0), top - 8));
}

const focusTimeline = () => timeline.canvas.focus({preventScroll: true});

function select(slice) {
  timeline.selected = slice;
  timeline.predecessors = slice?.group === "ops" ? predecessorsOf(slice) : [];
  showDetails(slice, timeline.predecessors);
  showCount();
  timeline.resize();
  if (!slice) return;
  timeline.reveal(slice);
  bringTimelineIntoView();
}

// The button that was pressed may be replaced or scrolled away, so the timeline takes the focus.
function goTo(slice) {
  select(slice);
  focusTimeline();
}

let highlighted;  // This says in words what the matches are.

function highlight(matches, description) {
  highlighted = description;
  find("[aria-pressed=true]")?.setAttribute("aria-pressed", "false");
  find("#matches").hidden = !matches;
  timeline.highlight(matches);
  showCount();
  const isSeen = slice => distanceTo(slice, timeline.from + timeline.span / 2) <= timeline.span / 2
    && timeline.yOf(slice.row) >= AXIS && timeline.yOf(slice.row) < timeline.height;
  if (matches?.length && !matches.some(isSeen)) timeline.reveal(matches[0]);
}

function showCount() {
  const {matches, selected} = timeline, place = matches?.indexOf(selected) + 1;
  find("#count").value = !matches ? "" : !matches.length ? "No matches"
    : `${place ? `${number(place)} of ` : ""}${number(matches.length)} ${highlighted}`;
}

function highlightQuery(query) {
  highlight(query ? search(query) : undefined, "found");
  showOps({query});
}

function clearHighlight() {
  if (find("#search").value) showOps({query: find("#search").value = ""});
  highlight(undefined);
}

// A button that highlights the slices for which `isMatch` holds, until it is pressed again.
function highlighter(isMatch, ...children) {
  const button = link(() => {
    if (button.ariaPressed === "true") return highlightQuery(find("#search").value.trim());
    highlight(slices.filter(isMatch), "highlighted");
    button.ariaPressed = "true";
    bringTimelineIntoView();
    focusTimeline();
  }, ...children);
  button.ariaPressed = "false";
  return button;
}

function stepThroughMatches(step) {
  const {matches, selected} = timeline;
  if (!matches?.length) return;
  const place = matches.indexOf(selected);
  select(matches.at(place < 0 ? Math.min(step, 0) : (place + step) % matches.length));
}

function selectFirstInView() {
  const isSeen = slice => slice.end >= timeline.from;
  select(slices.find(slice => slice.group === "ops" && isSeen(slice)) ?? slices.find(isSeen));
}

function stepAlongRow(step) {
  const {selected} = timeline;
  if (!selected) return selectFirstInView();
  select(selected.row.slices[selected.row.slices.indexOf(selected) + step] ?? selected);
}

function stepAcrossRows(step) {
  const {selected, rows, from, span} = timeline;
  if (!selected) return selectFirstInView();
  let index = selected.row.index + step;
  while (rows[index]?.slices.length === 0) index += step;
  const time = clamp((selected.start + selected.end) / 2, from, from + span);
  if (rows[index]) select(nearest(rows[index].slices, time));
  else timeline.scroller.scrollTop += step * timeline.height;  // Idle workers and counters lie there.
}
