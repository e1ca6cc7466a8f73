
// A Waterfall has a row for each request, the first on top. Row i lies between
// -i and -i - 1 on the y axis. The waterfalls of a page share their scales.
class Waterfall extends Plot {
  static all = [];
  boxZoom = true;

  constructor(figure) {
    const key = legend(figure, [
      {name: 'waiting for output', colour: 'waiting'}, {name: 'chunks', colour: 'first'}, {name: 'stall', colour: 'bad'},
      {name: 'failed here', colour: 'second'}, {name: 'client left here', colour: 'left'},
    ]);
    super(figure, null, {});
    this.rows = dataOf(figure).rows;

    const label = element(key, 'label', '', '');
    this.checkbox = Object.assign(element(label, 'input', '', ''), {type: 'checkbox'});
    this.checkbox.onchange = () => Waterfall.align(this.checkbox.checked);
    label.append(' line up the starts');
    Waterfall.all.push(this);
  }

  static align(aligned) {
    for (const fall of Waterfall.all) {
      fall.checkbox.checked = aligned;
      fall.origin = row => aligned ? 0 : row.start;
      fall.x = aligned ? {label: 'Time from the start of each request', unit: 's', scale: 'elapsed'} : {label: 'Time', unit: 's', scale: 'time'};
      fall.zoom = !aligned && Plot.period ? {x: Plot.period} : null;
      fall.held = null;
    }
    for (const fall of Waterfall.all) fall.draw();
  }

  // In a long run a request is too short to see on the run's own time axis.
  isLong() {
    const lengths = this.rows.map(r => r.end / 1000).sort((a, b) => a - b);
    return this.rows.at(-1).start > 25 * lengths[lengths.length >> 1];
  }

  // Returns the numbers of the rows that were open in the period zoomed to.
  open() {
    const [from, to] = Plot.period ?? [0, Infinity];
    return this.rows.flatMap((r, i) => r.start <= to && r.start + r.end / 1000 >= from ? [i] : []);
  }

  ranges() {
    let end = 0, count = 12;
    for (const fall of Waterfall.all) {
      const open = fall.open();
      end = Math.max(end, ...open.map(i => fall.origin(fall.rows[i]) + fall.rows[i].end / 1000));
      if (open.length) count = Math.max(count, open.at(-1) - open[0] + 1);
    }
    this.y.label = `Requests${Plot.period ? ` open from ${Plot.period.map(number).join(' to ')} s` : ''}, in order of start`;
    const first = this.open()[0] ?? this.rows.length;
    return [this.zoom?.x ?? [0, end || 1], this.zoom?.y ?? [-first - count, -first]];
  }

  yTicks() { return []; }

  // Returns the rectangle of a time in row i, no smaller than `smallest` either way.
  bar(i, from, to, smallest = 1) {
    const pitch = this.py(0) - this.py(1), [x0, x1] = [from, to].map(ms => this.px(this.origin(this.rows[i]) + ms / 1000));
    return [x0, this.py(-i), Math.max(x1 - x0, smallest), Math.max(pitch > 3 ? pitch - 1 : pitch, smallest)];
  }

  // Returns the marks of row i's stalls and of its bad end, which are never too small to see.
  troubles(i) {
    const {stalls, outcome, end} = this.rows[i];
    const marks = stalls.map(stall => ({i, stall, colour: 'bad', rect: this.bar(i, stall[0], stall[0] + stall[1], 2)}));
    return outcome === 'ok' ? marks : [...marks, {i, colour: outcome === 'cancelled' ? 'left' : 'second', rect: this.bar(i, end, end, 4)}];
  }

  paint(c) {
    const each = (name, spans) => {
      c.fillStyle = colour(name);
      this.rows.forEach((row, i) => spans(row).forEach(([from, to]) => c.fillRect(...this.bar(i, from, to))));
    };
    each('waiting', row => [[0, row.end]]);
    each('flowing', row => row.events ? [[row.ticks[0], row.ticks.at(-1)]] : []);
    each('first', row => row.ticks.map(at => [at, at]));
    const troubles = this.rows.flatMap((_, i) => this.troubles(i));
    for (const name of ['bad', 'left', 'second']) {
      c.fillStyle = colour(name);
      for (const mark of troubles) if (mark.colour === name) c.fillRect(...mark.rect);
    }
    if (!this.open().length) this.paintNothing(c);
  }

  stops() {
    return this.open().filter(i => -i - 0.5 >= this.ys[0] && -i - 0.5 <= this.ys[1]).map(i => {
      const [trouble] = this.troubles(i), [x] = trouble?.rect ?? this.bar(i, 0, 0);
      return [clamp(x, ...this.xs.map(v => this.px(v))), this.py(-i - 0.5), Boolean(trouble)];
    });
  }

  // Rows can be thinner than a pixel, so the one under the pointer may not be the one meant.
  // Trouble within reach comes first, and then the nearest bar.
  pick(x, y, reach) {
    const under = Math.floor(-this.vy(y)), thin = this.py(0) - this.py(1) < 2 * reach;
    const rows = [...this.rows.keys()].filter(i => thin || i === under);
    const off = ({rect: [left, top, width, height]}) => Math.hypot(clamp(x, left, left + width) - x, clamp(y, top, top + height) - y);
    const nearest = marks => least(marks.filter(m => off(m) <= reach), m => off(m) + Math.abs(this.py(-m.i - 0.5) - y) / 100);
    return nearest(rows.flatMap(i => this.troubles(i))) ?? nearest(rows.map(i => ({i, rect: this.bar(i, 0, this.rows[i].end)}))) ?? {i: under};
  }

  describe(x, y, reach) {
    const {i, stall, rect} = this.pick(x, y, reach), row = this.rows[i];
    if (!row) return null;
    const text = [row.id, `Outcome: ${row.outcome}`, row.model, row.prompt && `Prompt: ${row.prompt}`, `Start: ${withUnit(row.start, 's')}`];
    const where = ([from, length, after]) => `${withUnit(length, 'ms')}, from ${withUnit(from, 'ms')}, after event ${number(after)}`;
    if (row.events) text.push(`First output: ${withUnit(row.ticks[0], 'ms')}`, `Output events: ${number(row.events)}`);
    if (stall && stall !== row.stalls[0]) text.push(`This stall: ${where(stall)}`);
    if (row.stalls.length) text.push(`Longest stall: ${where(row.stalls[0])}`);
    if (row.heldBack) text.push('The client held this stream back');
    text.push(`End: ${withUnit(row.end, 'ms')}`);
    return {text: text.filter(Boolean), marks: [[Math.max((rect ?? this.bar(i, 0, 0))[0], this.box.left), this.py(-i - 0.5)]]};
  }
}

for (const figure of document.querySelectorAll('.waterfall')) new Waterfall(figure);
Waterfall.align(Waterfall.all.some(fall => fall.isLong()));
