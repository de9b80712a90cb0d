// Turns the columns that report.py wrote into slices: ops, spans, waits and marks.

const data = JSON.parse(find("#data").textContent), {summary} = data;

const colours = new Map();
function colourOf(name) {
  // Red and orange are kept for failures and the critical path.
  if (!colours.has(name)) colours.set(name, `hsl(${70 + (140 + colours.size * 91.7) % 240} 52% 72%)`);
  return colours.get(name);
}
for (const {name} of summary.ops) colourOf(name);

function slicesOf(group) {
  const {track, start, length, label, labels} = data[group];
  return start.map((from, index) => ({
    group, index, track: track[index], start: from, end: from + length[index],
    name: labels[label[index]].name, kind: labels[label[index]],
    isCritical: false, row: null,
  }));
}

const ops = slicesOf("ops");
const slices = ops.concat(...["spans", "waits", "marks"].map(slicesOf))
  .sort((a, b) => a.start - b.start || b.end - a.end);
const hasFailed = slice => slice.kind.state === "failed";
const failures = ops.filter(hasFailed);
for (const index of data.critical) ops[index].isCritical = true;

const errorOf = op => data.ops.errors[op.index]?.replace(/^failed with /, "");

// The predecessor that held the op up comes first.
function predecessorsOf(op) {
  const {first, distance, reason, reasons} = data.edges, found = [];
  for (let edge = first[op.index]; edge < first[op.index + 1]; edge++) {
    const source = ops[op.index - distance[edge]];
    found.push({op: source, reason: reasons[reason[edge]], hasHeld: distance[edge] === data.ops.held[op.index]});
  }
  return found.sort((a, b) => b.hasHeld - a.hasHeld || b.op.end - a.op.end);
}

const holderOf = op => data.ops.held[op.index] ? ops[op.index - data.ops.held[op.index]] : undefined;

// Many skipped ops have the same causes, so they come in groups.
const causesOf = new Map(), skippedGroups = new Map();
for (const group of data.skips) {
  const causes = group.causes.map(index => ops[index]), skipped = group.ops.map(index => ops[index]);
  for (const op of skipped) causesOf.set(op, causes);
  for (const cause of causes) {
    if (!skippedGroups.has(cause)) skippedGroups.set(cause, []);
    skippedGroups.get(cause).push(skipped);
  }
}
const skippedBy = op => (skippedGroups.get(op) ?? []).flat().sort((a, b) => a.index - b.index);

// A query is part of a name, or of a push site if it looks like one.
function search(query) {
  const wanted = query.toLowerCase(), isSite = /\.py|:\d/.test(wanted);
  const has = text => text?.toLowerCase().includes(wanted);
  return slices.filter(({kind}) => has(kind.name) || isSite && has(kind.site));
}
