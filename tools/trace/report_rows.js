// Lays out the timeline's rows. The slices of a row are in order of time and do not overlap.

const AXIS = 30;
const ROUNDING = 0.002;  // Times are rounded to 0.001 µs, so neighbours can seem to overlap.

// The first index at which `isPast` holds.
function bisect(items, isPast) {
  let low = 0, high = items.length;
  while (low < high) {
    const middle = (low + high) >> 1;
    if (isPast(items[middle])) high = middle; else low = middle + 1;
  }
  return low;
}

const distanceTo = (slice, time) => Math.max(slice.start - time, time - slice.end, 0);

function nearest(slices, time) {
  const next = bisect(slices, slice => slice.end >= time);
  return slices.slice(Math.max(next - 1, 0), next + 1).sort((a, b) => distanceTo(a, time) - distanceTo(b, time))[0];
}

// Puts each slice on the first level that is free. A binary tree keeps deep stacks quick: each leaf
// holds the time at which a level ends, and each other node holds the least time below it.
function stack(slices) {
  const leaves = 2 ** Math.ceil(Math.log2(slices.length + 1)), levels = [];
  const ends = new Float64Array(2 * leaves).fill(-Infinity);
  for (const slice of slices) {
    let node = 1;
    while (node < leaves) node = 2 * node + (ends[2 * node] > slice.start + ROUNDING ? 1 : 0);
    (levels[node - leaves] ??= []).push(slice);
    ends[node] = slice.end;
    while (node >>= 1) ends[node] = Math.min(ends[2 * node], ends[2 * node + 1]);
  }
  return levels;
}

// A track has a row for each level. An idle worker has an empty row, and a counter has a tall one.
function layOut(slices, trackNames, uses, counters) {
  const shares = new Map(uses.map(({name, share}) => [name, share])), known = new Set();
  // The summary knows tracks only by name, so a share cannot be matched to a name that is repeated.
  for (const name of trackNames) known.has(name) ? shares.delete(name) : known.add(name);
  const names = trackNames.concat([...shares.keys()].filter(name => !known.has(name)));
  const tracks = names.map(() => []);
  for (const slice of slices) tracks[slice.track].push(slice);

  const rows = names.flatMap((name, track) => {
    const share = shares.get(name);
    if (!tracks[track].length) return share === undefined ? [] : [{name, note: "idle", slices: []}];
    const note = share === undefined ? "" : percent(share);
    return stack(tracks[track]).map((slices, level) => level ? {slices} : {name, note, slices});
  }).concat(counters.map(counter => {
    const low = counter.values.reduce((a, b) => Math.min(a, b), 0);
    const high = counter.values.reduce((a, b) => Math.max(a, b));
    const note = [low, high].map(value => Math.abs(value) >= 1000 && Math.abs(value) < 1e9
      ? number(Math.round(value)) : Number(value.toPrecision(3))).join(" to ");
    return {name: counter.name, note, slices: [], counter: {...counter, low, high}};
  }));

  let top = AXIS;
  rows.forEach((row, index) => {
    Object.assign(row, {
      index, top, height: row.counter ? 34 : rows.length > 12 ? 18 : 26,
      critical: row.slices.filter(slice => slice.isCritical), failed: row.slices.filter(hasFailed), matches: [],
    });
    top += row.height;
    for (const slice of row.slices) slice.row = row;
  });
  return rows;
}
