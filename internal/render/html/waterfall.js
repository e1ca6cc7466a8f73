
// A Waterfall has a row for each request, the first on top. Row i lies between
// -i and -i - 1 on the y axis.
class Waterfall extends Plot {
  boxZoom = true;

  constructor(figure) {
    const key = legend(figure, [
      {name: 'waiting for output', colour: 'waiting'}, {name: 'chunks', colour: 'first'}, {name: 'stall', colour: 'bad'},
      {name: 'failed here', colour: 'second'}, {name: 'client left here', colour: 'left'},
    ]);
    super(figure, null, {label: 'Requests, in order of start'});
    this.rows = dataOf(figure).rows;

    const label = element(key, 'label', '', ''), box = element(label, 'input', '', '');
    label.append(' line up the starts');
    box.type = 'checkbox';
    // In a long run a request is too short to see on the run's own time axis.
    const lengths = this.rows.map(r => r.end / 1000).sort((a, b) => a - b);
    box.checked = this.rows.at(-1).start > 25 * lengths[lengths.length >> 1];
    box.onchange = () => { this.align(box.checked); this.draw(); };
    this.align(box.checked);
  }

  align(aligned) {
    this.zoom = null;
    this.origin = row => aligned ? 0 : row.start;
    this.x = aligned ? {label: 'Time from the start of each request', unit: 's'} : {label: 'Time', unit: 's', scale: 'time'};
  }

  ranges() {
    const end = Math.max(...this.rows.map(r => this.origin(r) + r.end / 1000));
    return [this.zoom?.x ?? [0, end || 1], this.zoom?.y ?? [-Math.max(this.rows.length, 12), 0]];
  }

  yTicks() { return []; }

  paint(c) {
    const pitch = this.py(0) - this.py(1), thickness = pitch > 3 ? pitch - 1 : Math.max(pitch, 1);
    const each = (name, draw) => {
      c.fillStyle = colour(name);
      this.rows.forEach((row, i) => draw(row, (from, to, least = 1) => {
        const [x0, x1] = [from, to].map(ms => this.px(this.origin(row) + ms / 1000));
        c.fillRect(x0, this.py(-i), Math.max(x1 - x0, least), Math.max(thickness, least));
      }));
    };
    each('waiting', (row, bar) => bar(0, row.end));
    each('flowing', (row, bar) => row.events && bar(row.ticks[0], row.ticks.at(-1)));
    each('first', (row, bar) => row.ticks.forEach(at => bar(at, at)));
    // Trouble goes on top, and is never too small to see.
    each('bad', (row, bar) => row.stalls.forEach(([from, length]) => bar(from, from + length, 2)));
    each('left', (row, bar) => row.outcome === 'cancelled' && bar(row.end, row.end, 4));
    each('second', (row, bar) => row.outcome !== 'ok' && row.outcome !== 'cancelled' && bar(row.end, row.end, 4));
  }

  describe(x, y) {
    const i = Math.floor(-this.vy(y)), row = this.rows[i];
    if (!row) return null;
    const text = [`Request ${row.number}: ${row.outcome}`, row.model, `Start: ${withUnit(row.start, 's')}`];
    if (row.events) text.push(`First output: ${withUnit(row.ticks[0], 'ms')}`, `Output events: ${number(row.events)}`);
    if (row.stalls.length) text.push(`Longest stall: ${withUnit(row.stalls[0][1], 'ms')}`);
    if (row.heldBack) text.push('The client held this stream back');
    text.push(`End: ${withUnit(row.end, 'ms')}`);
    return {text: text.filter(Boolean), marks: [[this.px(this.origin(row)), this.py(-i - 0.5)]]};
  }
}

for (const figure of document.querySelectorAll('.waterfall')) new Waterfall(figure);
