// Describes the selected slice.

const MOST_LISTED = 5;

// Many ops have one name, so each is shown with its id.
const idOf = op => hint(` #${op.index}`);
const opLink = op => make("span", {}, link(() => goTo(op), op.name), idOf(op));
const list = (title, items, elementOf) => items.length > 0 && make(
  "div", {}, make("h3", {}, title), appendSome(make("ul", {}), items, MOST_LISTED, elementOf));

function factsOf(slice) {
  const {kind, index} = slice, hasRun = kind.ran !== false;
  const common = [
    ["start", hasRun && duration(slice.start, 7)],
    ["duration", hasRun && slice.group !== "marks" && duration(slice.end - slice.start)],
  ];
  const track = ["track", hasRun && data.tracks[slice.track]];
  if (slice.group !== "ops") return [...common, track, ["category", kind.category]];
  const [push, ready, cpu, gil] = ["push", "ready", "cpu", "gil"].map(key => data.ops[key][index]);
  return [
    ...common,
    ["on the CPU", cpu >= 0 && duration(cpu)],
    ["holding the GIL", gil >= 0 && duration(gil)],
    ["blocked", ready >= 0 && duration(Math.max(ready - push, 0)), "by predecessors"],
    ["queued", ready >= 0 && hasRun && duration(Math.max(slice.start - ready, 0)), "for its lane"],
    ["lane", kind.lane], ["context", kind.ctx], track, ["pushed at", siteOf(kind)],
  ];
}

function failureLine(op) {
  const site = siteOf(op.kind), error = hasFailed(op) ? errorOf(op) ?? "failed" : "cancelled";
  return make("li", {}, opLink(op), site && ", pushed at ", site, ": ", make("span", {className: "error"}, error));
}

function listsOf(op, predecessors) {
  const causes = causesOf.get(op), skipped = skippedBy(op);
  const isFree = predecessors.length > 0 && !predecessors[0].hasHeld;
  return [
    causes?.length === 0 && make("h3", {}, "Skipped because of a failure that is not in this trace"),
    list("Skipped because of", causes ?? [], failureLine),
    list(`Caused ${counted(skipped.length, "op")} to be skipped`, skipped,
      op => make("li", {}, opLink(op), op.kind.site && ", pushed at ", siteOf(op.kind))),
    list(isFree ? "Predecessors, all finished before its push" : "Predecessors", predecessors,
      ({op, reason, hasHeld}) => make("li", {}, opLink(op), `: ${reason}`, hasHeld && badge("held it up"))),
  ];
}

function showDetails(slice, predecessors) {
  const details = find("#details");
  details.hidden = !slice;
  find("#spoken").textContent = slice ? captionOf(slice) : "";
  if (!slice) return;
  const isOp = slice.group === "ops", {state} = slice.kind, error = isOp && errorOf(slice);
  details.replaceChildren(make(
    "div", {},
    make("h2", {}, make("span", {className: "name"}, slice.name), isOp && idOf(slice),
      isOp && state !== "done" && badge(state, hasFailed(slice) ? "failed" : ""), slice.isCritical && badge("on the critical path")),
    error && hasFailed(slice) && make("p", {className: "error"}, error),
    make("dl", {}, ...facts(factsOf(slice))),
    isOp && make("div", {className: "lists"}, ...listsOf(slice, predecessors))));
  details.scrollTop = 0;
}

// One line, for the tooltip and for screen readers.
function captionOf(slice) {
  const {state = "done", ran} = slice.kind, isTimed = ran !== false && slice.group !== "marks";
  return [slice.name, state !== "done" && state, isTimed && duration(slice.end - slice.start),
    `at ${duration(slice.start, 6)}`].filter(Boolean).join(", ");
}
