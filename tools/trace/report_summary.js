// Fills the parts around the timeline: the figures, failures, findings and tables.

const MOST_ROWS = 25, MOST_FAILURES = 3;
const COLUMNS = {count: "count", total: "total_us", mean: "mean_us", min: "min_us", max: "max_us"};

function showFigures() {
  const {wall_us: wall, work_us: work, critical_path_us: critical, workers, states} = summary;
  const hasOps = workers && ops.length > 0;
  find("#figures").append(...facts([
    ["wall time", wall > 0 && duration(wall)],
    ["work", work > 0 && duration(work)],
    ["critical path", critical && duration(critical)],
    [hasOps && counted(workers.count, "worker"), hasOps && `${percent(workers.busy_share)} busy`],
    ...Object.entries(states ?? {}).map(([state, count]) => [state === "done" ? "ops done" : state, number(count)]),
  ]));
}

function showFailures() {
  find("#failures").hidden = !failures.length;
  find("#failures h2").textContent = `${counted(failures.length, "op")} failed`;
  appendSome(find("#failures ul"), failures, MOST_FAILURES, op => {
    const line = failureLine(op), count = skippedBy(op).length;
    if (count) {
      const isSkipped = slice => causesOf.get(slice)?.includes(op);
      line.append(" ", highlighter(isSkipped, badge(`${counted(count, "op")} skipped`)));
    }
    return line;
  });
}

function showWarnings() {
  find("#warnings").hidden = !summary.warnings.length;
  find("#warnings ul").append(...summary.warnings.map(text => make("li", {}, `${text[0].toUpperCase()}${text.slice(1)}.`)));
}

function showFindings() {
  find("#findings").hidden = !data.findings.length;
  find("#findings ol").append(...data.findings.map(({text, remedy, ops}) => {
    const ids = new Set(ops), isMatch = slice => slice.group === "ops" && ids.has(slice.index);
    return make("li", {},
      ids.size ? highlighter(isMatch, text, " ", hint(`Show ${counted(ids.size, "op")}`)) : text,
      remedy && make("pre", {}, make("code", {}, remedy)));
  }));
}

function fillTable(section, heads, rows, cellsOf) {
  const line = (tag, cells) => make("tr", {}, ...cells.map(cell => make(tag, {}, cell)));
  const body = appendSome(make("tbody", {}), rows, MOST_ROWS, row => line("td", cellsOf(row)),
    button => make("tr", {}, make("td", {colSpan: heads.length}, button)));
  find(`${section} table`).replaceChildren(make("thead", {}, line("th", heads)), body);
}

const opsTable = {sortBy: "total", query: ""};

// A search narrows the table, unless it matches no name.
function showOps(changes) {
  const {sortBy, query} = Object.assign(opsTable, changes), column = COLUMNS[sortBy];
  const found = summary.ops.filter(({name}) => name.toLowerCase().includes(query.toLowerCase()));
  const rows = (found.length ? found : [...summary.ops]).sort((a, b) => b[column] - a[column]);
  const hasWhere = summary.ops.some(row => row.where);
  const heads = Object.keys(COLUMNS).map(title => link(() => {
    showOps({sortBy: title});
    find("#ops [aria-sort] button").focus();
  }, title));
  fillTable("#ops", ["name", ...hasWhere ? ["where"] : [], ...heads], rows, row => [
    highlighter(slice => slice.name === row.name, swatch(colourOf(row.name)), row.name),
    ...hasWhere ? [row.where] : [],
    number(row.count),
    ...[row.total_us, row.mean_us, row.min_us, row.max_us].map(time => duration(time)),
  ]);
  heads.find(head => head.textContent === sortBy).parentElement.ariaSort = "descending";
  find("#ops").classList.toggle("has-where", hasWhere);
  find("#ops").hidden = !rows.length;
}

const meter = share => make("span", {className: "meter", style: `--share: ${100 * share}%`});

function showPredictions() {
  const predicted = Object.entries(summary.predicted_wall_us ?? {});
  const longest = Math.max(...predicted.map(([, time]) => time));
  find("#predicted").hidden = !(longest > 0);
  fillTable("#predicted", ["workers", "time", ""], predicted,
    ([workers, time]) => [workers, duration(time), meter(time / longest)]);
}

function showUses() {
  find("#use").hidden = !summary.tracks.length;
  fillTable("#use", ["track", "busy", ""], summary.tracks,
    ({name, share}) => [name, share ? percent(share) : "idle", meter(share)]);
}
