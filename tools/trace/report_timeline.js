// The timeline's state: which times and rows are in view, what is selected and what is highlighted.

const LEAST_SPAN = 0.05;  // µs
const REACH = 4;  // A click may miss a slice by this many pixels.

const clamp = (value, least, most) => Math.min(Math.max(value, least), most);

// A track's name starts with its process and ends with its number, so a long name loses its middle.
function cutInTheMiddle(name) {
  const letters = [...name], end = letters.length > 16 ? letters.splice(-9) : [];
  return [make("span", {className: "start"}, letters.join("")), end.join("")];
}

class Timeline {
  selected = undefined;
  predecessors = [];
  matches = undefined;  // While slices are highlighted, this has them in order of time.
  showsCritical = true;

  constructor(scroller, rows, failures, onView) {
    Object.assign(this, {scroller, rows, onView});
    this.canvas = scroller.querySelector("canvas");
    this.labels = scroller.querySelector("#tracks");
    this.failures = failures.map(op => ({start: op.end, end: op.end, op})).sort((a, b) => a.end - b.end);
    this.first = this.last = 0;
    for (const {slices, counter} of rows) {
      this.first = Math.min(this.first, slices[0]?.start ?? counter?.times[0] ?? 0);
      this.last = Math.max(this.last, slices.at(-1)?.end ?? counter?.times.at(-1) ?? 0);
    }
    this.whole = Math.max(this.last - this.first, LEAST_SPAN);
    this.from = this.first;
    this.span = this.whole;
    this.labels.style.height = `${rows.length ? rows.at(-1).top + rows.at(-1).height + 2 : 0}px`;
    const letters = rows.reduce((most, {name = "", note = ""}) => Math.max(most, name.length + note.length), 0);
    this.labels.style.setProperty("--letters", letters);
    scroller.onscroll = () => this.draw();
    new ResizeObserver(() => this.resize()).observe(scroller);
    matchMedia("(prefers-color-scheme: dark)").onchange = () => this.draw();
    this.resize();
  }

  xOf(time) { return (time - this.from) / this.span * this.width; }
  timeAt(x) { return this.from + x / this.width * this.span; }
  yOf(row) { return row.top - this.scrolled; }

  resize() {
    this.canvas.style.height = "0";  // Otherwise its old height would keep the scroller from shrinking.
    this.height = this.scroller.clientHeight;
    this.canvas.style.height = `${this.height}px`;
    this.width = this.canvas.clientWidth;
    this.canvas.width = this.width * devicePixelRatio;
    this.canvas.height = this.height * devicePixelRatio;
    this.draw();
  }

  draw() {
    if (!this.width) return;  // A notebook may load the page while its frame is hidden.
    this.scrolled = this.scroller.scrollTop;
    const rows = this.rows.slice(
      bisect(this.rows, row => this.yOf(row) + row.height > AXIS),
      bisect(this.rows, row => this.yOf(row) >= this.height));
    this.label(rows);
    new Painter(this).paint(rows);
    this.onView(this.from, this.span);
  }

  label(rows) {
    const range = `${rows[0]?.index} ${rows.length}`;
    if (range === this.labelled) return;
    this.labelled = range;
    this.labels.replaceChildren(...rows.filter(row => row.name).map(({name, note, top, height}) => make(
      "div", {title: name, style: `top: ${top}px; height: ${height}px`},
      ...cutInTheMiddle(name), hint(note))));
  }

  show(from, span) {
    this.span = clamp(span, LEAST_SPAN, this.whole);
    this.from = clamp(from, this.first, this.first + this.whole - this.span);
    this.draw();
  }

  showAll() { this.show(this.first, this.whole); }

  pan(share) { this.show(this.from + share * this.span, this.span); }

  // The time `fixed` stays where it is on the screen.
  zoomAt(fixed, factor) {
    const span = clamp(this.span / factor, LEAST_SPAN, this.whole);
    this.show(fixed - (fixed - this.from) * span / this.span, span);
  }

  // Centres the view on the selection, so that zooming cannot lose it.
  zoom(factor) {
    const {selected, from} = this, span = clamp(this.span / factor, LEAST_SPAN, this.whole);
    const middle = from + this.span / 2;
    const isInside = selected && selected.end - selected.start > this.span;
    const centre = !selected ? middle
      : isInside ? clamp(middle, selected.start, selected.end) : (selected.start + selected.end) / 2;
    this.show(centre - span / 2, span);
  }

  fit(slice) {
    const span = Math.max(3 * (slice.end - slice.start), 10);
    this.show((slice.start + slice.end - span) / 2, span);
  }

  reveal(slice) {
    const {top, height} = slice.row;
    this.scroller.scrollTop = clamp(this.scroller.scrollTop, top + height + 2 - this.height, top - AXIS);
    const isSeen = slice.end >= this.from && slice.start <= this.from + this.span;
    this.show(isSeen ? this.from : slice.start - this.span / 2, this.span);
  }

  highlight(matches) {
    this.matches = matches;
    for (const row of this.rows) row.matches = [];
    for (const slice of matches ?? []) slice.row.matches.push(slice);
    this.draw();
  }

  rowAt(y) {
    return y < AXIS ? undefined : this.rows[bisect(this.rows, row => this.yOf(row) + row.height > y)];
  }

  // What is painted on top is found first.
  sliceAt(x, y) {
    const time = this.timeAt(x), row = this.rowAt(y);
    const within = (pixels, slices) => {
      const slice = nearest(slices, time);
      return slice && distanceTo(slice, time) <= pixels * this.span / this.width ? slice : undefined;
    };
    if (!row) return y < AXIS ? within(2 * REACH, this.failures)?.op : undefined;
    return within(REACH, row.failed) ?? within(1, row.matches) ?? within(REACH, row.slices);
  }
}
