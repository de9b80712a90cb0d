// Paints one frame of the timeline. It paints no more slices than it has pixels.

const MOST_ARROWS = 30;
const ON_COLOUR = "#11151c";  // The slices' colours are light in both themes.
const THEME = ["card", "ink", "faint", "line", "counter", "critical", "failed", "wait"];

class Painter {
  constructor(view) {
    this.view = view;
    this.pen = view.canvas.getContext("2d");
    const style = getComputedStyle(view.canvas);
    this.theme = Object.fromEntries(THEME.map(name => [name, style.getPropertyValue(`--${name}`)]));
  }

  paint(rows) {
    const {pen, view} = this;
    pen.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
    pen.font = "12px system-ui, sans-serif";
    pen.textBaseline = "middle";
    this.box(this.theme.card, 0, 0, view.width, view.height);
    const ticks = this.ticks();
    for (const {x} of ticks) this.box(this.theme.line, x, AXIS, 1, view.height);
    for (const row of rows) row.counter ? this.counter(row) : this.row(row);
    if (view.selected) this.selection(view.selected);
    this.axis(ticks);
  }

  box(colour, x, y, width, height) {
    if (colour !== this.colour) this.pen.fillStyle = this.colour = colour;
    this.pen.fillRect(x, y, width, height);
  }

  // Text that is too long ends in an ellipsis. The tooltip has all of it.
  text(colour, text, x, y, room) {
    const {pen} = this, fits = text => pen.measureText(text).width <= room;
    if (!fits(text)) {
      const letters = [...text.slice(0, room)], cut = count => `${letters.slice(0, count).join("")}…`;
      const count = bisect([...letters.keys()], index => !fits(cut(index + 1)));
      if (count < 3) return;
      text = cut(count);
    }
    pen.fillStyle = this.colour = colour;
    pen.fillText(text, x, y);
  }

  ticks() {
    const {view} = this, rough = view.span / view.width * 100, power = 10 ** Math.floor(Math.log10(rough));
    const step = power * [1, 2, 5, 10].find(factor => factor * power >= rough), first = Math.ceil(view.from / step);
    return Array.from({length: Math.min(view.span / step + 1, view.width)}, (_, n) => (first + n) * step)
      .map(time => ({x: Math.round(view.xOf(time)), label: duration(time, 12)}));
  }

  // Failures are marked here too, since their row may be scrolled out of view.
  axis(ticks) {
    const {pen, view, theme} = this;
    this.box(theme.card, 0, 0, view.width, AXIS);
    for (const {x, label} of ticks) {
      this.box(theme.line, x, 2, 1, AXIS - 2);
      if (x + 4 + pen.measureText(label).width < view.width) this.text(theme.faint, label, x + 4, 10, Infinity);
    }
    pen.fillStyle = this.colour = theme.failed;
    this.eachVisible(view.failures, (_, x) => {
      pen.beginPath();
      for (const [across, up] of [[-7, 12], [7, 12], [0, 0]]) pen.lineTo(x + across, AXIS - up);
      pen.fill();
    });
  }

  // Calls `paint` for the slices in view, skipping those that would fall on a painted pixel.
  eachVisible(slices, paint) {
    const {view} = this;
    for (let reached = -1; reached <= view.width;) {
      const time = view.timeAt(reached), slice = slices[bisect(slices, slice => slice.end >= time)];
      if (!slice || view.xOf(slice.start) > view.width + 1) return;
      const left = clamp(Math.round(view.xOf(slice.start)), -2, view.width - 1);
      const right = Math.max(Math.min(Math.round(view.xOf(slice.end)), view.width + 2), left + 1);
      paint(slice, left, right - left);
      reached = Math.max(Math.min(view.xOf(slice.end), view.width + 1) + 0.01, left + 1, reached + 0.5);
    }
  }

  row(row) {
    const {pen, view, theme} = this, y = view.yOf(row) + 2, height = row.height - 3;
    const paint = (slice, x, width, least = 1) => {
      const isFaint = slice.group === "waits" || slice.kind.ran === false;
      const colour = slice.group === "waits" ? theme.wait : isFaint ? theme.faint
        : slice.group === "marks" ? theme.ink : colourOf(slice.name);
      // A slice without a duration gets a width at which it can be seen and clicked.
      if (slice.start === slice.end) return this.box(colour, x - 1, y, 3, height);
      this.box(colour, x, y, width > 3 ? width - 1 : Math.max(width, least), height);
      if (width > 30) this.text(isFaint ? theme.ink : ON_COLOUR, slice.name, x + 4, y + height / 2, width - 7);
    };
    const underline = Math.round(height / 5);
    const paintCritical = (_, x, width) => this.box(theme.critical, x, y + height - underline, width, underline + 1);

    this.eachVisible(row.slices, paint);
    if (view.showsCritical) this.eachVisible(row.critical, paintCritical);
    if (view.matches) {
      pen.globalAlpha = 0.82;
      this.box(theme.card, 0, y, view.width, height + 1);
      pen.globalAlpha = 1;
      this.eachVisible(row.matches, (slice, x, width) => {
        paint(slice, x, width, 2);
        if (view.showsCritical && slice.isCritical) paintCritical(slice, x, width);
      });
    }
    this.eachVisible(row.failed, (slice, x, width) => {
      const shown = Math.max(width, 6);
      this.box(theme.failed, x - Math.round((shown - width) / 2), y - 1, shown, height + 2);
      if (width > 30) this.text(theme.card, `✕ ${slice.name}`, x + 4, y + height / 2, width - 7);
    });
  }

  // Each column of pixels shows the greatest value that the counter had in it.
  counter(row) {
    const {view} = this, {times, values, low, high} = row.counter;
    const bottom = view.yOf(row) + row.height - 2, scale = (row.height - 7) / (high / 2 - low / 2 || 1);
    let next = bisect(times, time => time > view.from);
    for (let x = 0; x < view.width; x++) {
      let most = values[next - 1] ?? -Infinity;
      for (const until = view.timeAt(x + 1.01); times[next] <= until; next++) most = Math.max(most, values[next]);
      if (most === -Infinity) continue;
      const height = Math.round((most / 2 - low / 2) * scale) + 1;
      this.box(this.theme.counter, x, bottom - height, 1, height);
    }
  }

  selection(slice) {
    const {pen, view, theme} = this;
    const xOf = time => clamp(view.xOf(time), -1e4, 1e4);  // Canvases misdraw huge coordinates.
    const middleOf = ({row}) => view.yOf(row) + row.height / 2;
    const left = xOf(slice.start), y = middleOf(slice);
    pen.strokeStyle = theme.ink;
    for (const {op, hasHeld} of view.predecessors.slice(0, MOST_ARROWS)) {
      const x = xOf(op.end);
      pen.lineWidth = hasHeld ? 2 : 1;
      pen.setLineDash(hasHeld ? [] : [3, 3]);
      pen.beginPath();
      pen.arc(x, middleOf(op), 2, 0, 7);
      pen.bezierCurveTo(x + 30, middleOf(op), left - 30, y, left, y);
      pen.stroke();
    }
    pen.lineWidth = 2;
    pen.setLineDash([]);
    const width = xOf(slice.end) - left, margin = Math.max(10 - width, 0) / 2;
    pen.strokeRect(left - margin, view.yOf(slice.row) + 1, width + 2 * margin, slice.row.height - 1);
  }
}
