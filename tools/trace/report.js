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
if (!isEmpty) {
  listenToKeys();
  listenToPointer();
  listenToButtons();
}
