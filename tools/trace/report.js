// Starts the page. report.py puts this file after the others.

const isEmpty = !slices.length && !data.counters.length;
find("#empty").hidden = !isEmpty;
find("#timeline").hidden = isEmpty;
find("#terms").hidden = !ops.length;
find("#light").hidden = !data.critical.length;

showFigures();
showFailures();
showWarnings();
showFindings();
showOps({});
showPredictions();
showUses();

const timeline = new Timeline(
  find("#scroller"), layOut(slices, data.tracks, summary.tracks, data.counters), failures,
  (from, span) => { find("#range").textContent = `${duration(span)} from ${duration(from, 6)}`; });
// A mark or a counter far outside the run would otherwise squeeze the run into a few pixels.
if (summary.wall_us > 0 && timeline.whole > 2 * summary.wall_us) timeline.show(0, summary.wall_us);
if (!isEmpty) {
  listenToKeys();
  listenToPointer();
  listenToButtons();
}
