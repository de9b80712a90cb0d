// Draws slices on a canvas. A frame costs as much as its pixels, however many slices there are.

const GUTTER = 170, AXIS = 24, ROW = 26, MOST_HEIGHT = 520;

function duration(us, digits = 3) {
  const [size, unit] = us >= 999500 ? [1e6, "s"] : us >= 999.5 ? [1e3, "ms"] : [1, "µs"];
  return `${Number((us / size).toPrecision(digits))} ${unit}`;
}

const hues = new Map();
function colourOf(name) {
  if (!hues.has(name)) hues.set(name, 70 + ((140 + hues.size * 99.3) % 260));  // never orange
  return `hsl(${hues.get(name)} 48% 68%)`;
}

// The first index at which `isPast` holds.
function bisect(items, isPast) {
  let low = 0, high = items.length;
  while (low < high) {
    const middle = (low + high) >> 1;
    if (isPast(items[middle])) high = middle; else low = middle + 1;
  }
  return low;
}

// Each track gets as many rows as its slices are deep. Within a row they do not overlap.
function stack(slices, trackNames) {
  const tracks = trackNames.map(() => []);
  for (const slice of [...slices].sort((a, b) => a.start - b.start || b.end - a.end)) {
    const rows = tracks[slice.track];
    let row = rows.find(row => row.slices.at(-1).end <= slice.start + 0.002);
    if (!row) rows.push(row = {name: rows.length ? "" : trackNames[slice.track], slices: [], lit: []});
    row.slices.push(slice);
    if (slice.isCritical) row.lit.push(slice);
    slice.row = row;
  }
  const rows = tracks.flat();
  rows.forEach((row, index) => row.index = index);
  return rows;
}

class Timeline {
  constructor(scroller, slices, trackNames, wall, {onSelect, onView}) {
    Object.assign(this, {scroller, onSelect, onView, wall: wall || 1, from: 0, isLit: true, arrows: []});
    this.span = this.wall;
    this.canvas = scroller.querySelector("canvas");
    this.rows = stack(slices, trackNames);
    const full = AXIS + this.rows.length * ROW + 4;
    this.height = Math.min(full, MOST_HEIGHT);
    this.canvas.style.height = `${this.height}px`;
    scroller.lastElementChild.style.height = `${full - this.height}px`;
    this.listen();
    this.draw();
  }

  get width() { return this.canvas.clientWidth - GUTTER; }
  xOf(time) { return GUTTER + (time - this.from) / this.span * this.width; }
  timeAt(x) { return this.from + (x - GUTTER) / this.width * this.span; }
  yOf(row) { return AXIS + row.index * ROW - this.scroller.scrollTop; }

  show(from, span) {
    this.span = Math.min(Math.max(span, 0.5), this.wall);
    this.from = Math.min(Math.max(from, 0), this.wall - this.span);
    this.draw();
  }

  zoom(factor, centre = this.from + this.span / 2) {
    const span = Math.min(Math.max(this.span / factor, 0.5), this.wall);
    this.show(centre - (centre - this.from) * span / this.span, span);
  }

  reveal(slice) {
    const y = this.yOf(slice.row);
    if (y < AXIS || y > this.height - ROW) this.scroller.scrollTop += y - AXIS;
    const isSeen = slice.end >= this.from && slice.start <= this.from + this.span;
    this.show(isSeen ? this.from : slice.start - this.span / 2, this.span);
  }

  sliceAt({offsetX, offsetY}) {
    const row = this.rows[Math.floor((offsetY - AXIS + this.scroller.scrollTop) / ROW)];
    if (!row || offsetX < GUTTER || offsetY < AXIS) return undefined;
    const time = this.timeAt(offsetX), next = bisect(row.slices, slice => slice.end >= time);
    const distance = slice => Math.max(slice.start - time, time - slice.end, 0);
    return row.slices.slice(Math.max(next - 1, 0), next + 1)
      .filter(slice => distance(slice) <= 3 * this.span / this.width)
      .sort((a, b) => distance(a) - distance(b))[0];
  }

  listen() {
    const canvas = this.canvas;
    let drag;
    canvas.addEventListener("wheel", event => {
      if (event.offsetX < GUTTER) return;  // over the names, it scrolls the tracks
      event.preventDefault();
      this.from += event.deltaX / this.width * this.span;
      this.zoom(Math.exp(-event.deltaY * (event.deltaMode ? 0.08 : 0.003)), this.timeAt(event.offsetX));
    }, {passive: false});
    canvas.onpointerdown = event => {
      drag = {x: event.clientX, from: this.from, hasMoved: false};
      canvas.setPointerCapture(event.pointerId);
    };
    canvas.onpointermove = event => {
      if (drag && (drag.hasMoved ||= Math.abs(event.clientX - drag.x) > 3)) {
        this.show(drag.from - (event.clientX - drag.x) / this.width * this.span, this.span);
      }
      const slice = this.sliceAt(event);
      canvas.title = slice ? `${slice.name}: ${duration(slice.end - slice.start)}` : "";
    };
    canvas.onpointerup = event => {
      if (drag && !drag.hasMoved) this.onSelect(this.sliceAt(event));
      drag = undefined;
    };
    canvas.onpointercancel = () => drag = undefined;
    canvas.onkeydown = ({key}) => {
      const step = {ArrowLeft: -0.2, ArrowRight: 0.2}[key] ?? 0;
      this.from += step * this.span;
      this.zoom({"+": 2, "=": 2, "-": 0.5}[key] ?? 1);
    };
    this.scroller.onscroll = () => this.draw();
    new ResizeObserver(() => this.draw()).observe(this.scroller);
    matchMedia("(prefers-color-scheme: dark)").onchange = () => this.draw();
  }

  draw() {
    const {canvas} = this, style = getComputedStyle(canvas);
    const theme = name => style.getPropertyValue(`--${name}`);
    canvas.width = canvas.clientWidth * devicePixelRatio;
    canvas.height = this.height * devicePixelRatio;
    const pen = canvas.getContext("2d");
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = "12px system-ui, sans-serif";
    pen.textBaseline = "middle";
    this.drawAxis(pen, theme);
    const first = Math.floor(this.scroller.scrollTop / ROW);
    const rows = this.rows.slice(first, first + Math.ceil(this.height / ROW));
    clipped(pen, 0, AXIS, GUTTER - 8, this.height, () => {
      pen.fillStyle = theme("ink");
      for (const row of rows) pen.fillText(row.name, 0, this.yOf(row) + ROW / 2);
    });
    clipped(pen, GUTTER, AXIS, this.width, this.height, () => {
      for (const row of rows) this.drawRow(pen, row, theme);
      this.drawSelection(pen, theme);
    });
    this.onView(this.from, this.span);
  }

  drawAxis(pen, theme) {
    const rough = this.span / this.width * 110, power = 10 ** Math.floor(Math.log10(rough));
    const step = power * [1, 2, 5, 10].find(factor => factor * power >= rough);
    for (let n = Math.ceil(this.from / step); n * step <= this.from + this.span; n++) {
      const x = Math.round(this.xOf(n * step));
      pen.fillStyle = theme("line");
      pen.fillRect(x, 4, 1, this.height);
      pen.fillStyle = theme("faint");
      pen.fillText(duration(n * step, 12), x + 4, AXIS / 2);
    }
  }

  // Calls `paint` for the slices in view, skipping those that would fall on a painted pixel.
  eachVisible(slices, paint) {
    let reached = GUTTER;
    while (reached < GUTTER + this.width) {
      const time = this.timeAt(reached);
      const slice = slices[bisect(slices, slice => slice.end >= time)];
      if (!slice) return;
      const left = Math.max(this.xOf(slice.start), GUTTER - 2);
      const right = Math.max(Math.min(this.xOf(slice.end), GUTTER + this.width + 2), left + 1);
      paint(slice, left, right - left);
      reached = Math.max(right, reached + 0.5) + 0.01;
    }
  }

  drawRow(pen, row, theme) {
    const y = this.yOf(row) + 2, height = ROW - 4, [wait, ink, critical] = ["wait", "ink", "critical"].map(theme);
    const paint = (slice, x, width, fill, text) => {
      pen.fillStyle = fill;
      pen.fillRect(x, y, width > 3 ? width - 1 : width, height);
      if (width < 34) return;
      pen.fillStyle = text;
      const name = (slice.hasFailed ? "✕ " : "") + slice.name;
      clipped(pen, x, y, width - 4, height, () => pen.fillText(name, x + 4, y + height / 2 + 1));
    };
    this.eachVisible(row.slices, (slice, x, width) => {
      if (slice.group === "waits") paint(slice, x, width, wait, ink);
      else paint(slice, x, width, slice.hasFailed ? "#f27d8d" : colourOf(slice.name), "#11151c");
    });
    if (this.isLit) this.eachVisible(row.lit, (slice, x, width) => paint(slice, x, width, critical, theme("card")));
  }

  drawSelection(pen, theme) {
    const slice = this.selected;
    if (!slice) return;
    const near = x => Math.min(Math.max(x, -1e4), 1e4);  // canvases misdraw huge coordinates
    const left = near(this.xOf(slice.start)), y = this.yOf(slice.row);
    pen.strokeStyle = theme("ink");
    pen.lineWidth = 2;
    pen.strokeRect(left, y + 2, Math.max(near(this.xOf(slice.end)) - left, 2), ROW - 4);
    pen.lineWidth = 1;
    for (const source of this.arrows) {
      const x = near(this.xOf(source.end)), from = this.yOf(source.row) + ROW / 2;
      pen.beginPath();
      pen.arc(x, from, 2, 0, 7);
      pen.bezierCurveTo(x + 30, from, left - 30, y + ROW / 2, left, y + ROW / 2);
      pen.stroke();
    }
  }
}

function clipped(pen, x, y, width, height, draw) {
  pen.save();
  pen.beginPath();
  pen.rect(x, y, width, height);
  pen.clip();
  draw();
  pen.restore();
}
