// Fills the page. Everything from the trace goes in as text nodes, never as markup.

const MOST_ROWS = 200, MOST_LISTED = 30;
const data = JSON.parse(document.getElementById("data").textContent), {summary} = data;
const find = selector => document.querySelector(selector);

function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

const terms = pairs => pairs.filter(([, value]) => value).map(
  ([term, value]) => make("div", {}, make("dt", {}, term), make("dd", {}, value)));

function fillTable(section, heads, rows, cellsOf) {
  const line = (tag, cells) => make("tr", {}, ...cells.map(cell => make(tag, {}, cell)));
  const more = rows.length > MOST_ROWS ? [line("td", [`and ${rows.length - MOST_ROWS} more`])] : [];
  find(`${section} table`).replaceChildren(
    line("th", heads), ...rows.slice(0, MOST_ROWS).map(row => line("td", cellsOf(row))), ...more);
  find(section).hidden = !rows.length;
}

const meter = share => make("span", {className: "meter", style: `--share: ${100 * share}%`});

function showOps(sortBy) {
  const columns = {count: "count", total: "total_us", mean: "mean_us", min: "min_us", max: "max_us"};
  const heads = Object.keys(columns).map(title => make("button", {onclick: () => showOps(title)}, title));
  const rows = [...summary.ops].sort((a, b) => b[columns[sortBy]] - a[columns[sortBy]]);
  fillTable("#ops", ["name", ...heads], rows, row => [
    make("span", {}, make("span", {className: "swatch", style: `background: ${colourOf(row.name)}`}), row.name),
    row.count.toLocaleString("en"),
    ...[row.total_us, row.mean_us, row.min_us, row.max_us].map(time => duration(time)),
  ]);
  heads.find(head => head.textContent === sortBy).parentElement.ariaSort = "descending";
}

function slicesOf(group) {
  const {track, start, length, label, labels} = data[group];
  return start.map((from, index) => ({
    group, index, track: track[index], start: from, end: from + length[index],
    name: labels[label[index]].name, kind: labels[label[index]],
    hasFailed: labels[label[index]].state === "failed",
  }));
}

function select(slice) {
  const details = find("#details"), {source, target, reason, reasons} = data.edges;
  const edges = [];
  if (slice?.group === "ops") target.forEach((op, edge) => op === slice.index && edges.push(edge));
  Object.assign(timeline, {selected: slice, arrows: edges.slice(0, MOST_LISTED).map(edge => ops[source[edge]])});
  timeline.draw();
  details.hidden = !slice;
  if (!slice) return;

  const facts = [["start", duration(slice.start, 7)], ["duration", duration(slice.end - slice.start)]];
  if (slice.group === "ops") {
    const {kind, index} = slice, [push, ready, cpu] = ["push", "ready", "cpu"].map(key => data.ops[key][index]);
    facts.push(
      ["on the CPU", cpu >= 0 && duration(cpu)],
      ["blocked", ready >= 0 && duration(ready - push)],
      ["queued", ready >= 0 && duration(Math.max(slice.start - ready, 0))],
      ["state", kind.state], ["context", kind.ctx], ["lane", kind.lane],
      ["critical path", slice.isCritical ? "yes" : "no"],
      ["pushed at", kind.site], ["error", data.ops.errors[index]]);
  }
  const after = edges.slice(0, MOST_LISTED).map(edge => {
    const op = ops[source[edge]], onclick = () => { select(op); timeline.reveal(op); };
    return make("li", {}, "after ", make("button", {onclick}, op.name), `: ${reasons[reason[edge]]}`);
  });
  if (edges.length > MOST_LISTED) after.push(make("li", {}, `and ${edges.length - MOST_LISTED} more`));
  details.replaceChildren(make("h2", {}, slice.name), make("dl", {}, ...terms(facts)), make("ul", {}, ...after));
}

const critical = summary.critical_path_us;
find("#figures").append(...terms([
  ["wall time", duration(summary.wall_us)],
  ["work", duration(summary.work_us)],
  ["critical path", critical && duration(critical)],
  ["greatest speed-up", critical && `${(summary.work_us / critical).toFixed(1)}×`],
  ...Object.entries(summary.states ?? {}).map(([state, count]) => [`ops ${state}`, count.toLocaleString("en")]),
]));

const sentences = [...summary.findings.map(({text}) => text), ...summary.warnings.map(text => `Warning: ${text}.`)];
find("#findings ul").append(...sentences.map(text => make("li", {}, text)));
find("#findings").hidden = !sentences.length;

const predicted = Object.entries(summary.predicted_wall_us ?? {});
fillTable("#predicted", ["workers", "time", ""], predicted,
  ([workers, time]) => [workers, duration(time), meter(time / predicted[0][1])]);
fillTable("#use", ["track", "busy", ""], summary.tracks,
  ({name, share}) => [name, `${Math.round(100 * share)}%`, meter(share)]);
showOps("total");

const ops = slicesOf("ops");
for (const index of data.critical) ops[index].isCritical = true;
const timeline = new Timeline(
  find("#scroller"), [ops, ...["spans", "waits", "marks"].map(slicesOf)].flat(), data.tracks, summary.wall_us, {
    onSelect: select,
    onView: (from, span) => find("#range").value = `${duration(span)} from ${duration(from, 6)}`,
  });
find("#zoom-in").onclick = () => timeline.zoom(2);
find("#zoom-out").onclick = () => timeline.zoom(0.5);
find("#zoom-all").onclick = () => timeline.show(0, Infinity);
find("#light").hidden = !data.critical.length;
find("#light input").onchange = ({target}) => { timeline.isLit = target.checked; timeline.draw(); };
