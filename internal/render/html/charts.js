
// On the tail scale a position is a number of nines: 2 is the 99th percentile.
const percentileAt = nines => 'p' + +(100 - 100 / 10 ** nines).toFixed(Math.max(0, Math.ceil(nines) - 1));

const beyondText = 'beyond what was recorded';

function circle(x, y, radius) {
  const path = new Path2D();
  path.arc(x, y, radius, 0, 2 * Math.PI);
  return path;
}

class Chart extends Plot {
  constructor(figure) {
    const {x, y, lines, breaks, limit, beyond} = dataOf(figure);
    if (lines.length > 1) legend(figure, lines);
    super(figure, x, y);
    this.breaks = breaks ?? [];
    this.limit = limit;
    this.beyond = beyond ?? Infinity;
    // A point stands for the x from `from` to `to`.
    this.lines = lines.map(({slice = 0, ...l}) => ({
      ...l,
      points: l.x.map((x, i) => ({
        x, from: x - slice / 2, to: x + slice / 2, y: l.y[i], name: l.name, note: l.notes?.[i], peak: l.peaks?.[i],
        low: l.low?.[i], high: l.high?.[i],
      })),
    }));
    this.boxZoom = lines.some(l => l.style === 'dots' || l.style === 'marked');
  }

  // Returns the points between low and high, and the two ends of a line that crosses either.
  shown([low, high]) {
    return this.lines.flatMap(({points}) => points.filter((p, i) => {
      const reaches = j => !this.boxZoom && p.from === p.to && points[j]?.y != null ? points[j] : p;
      return p.y !== null && reaches(i + 1).to >= low && reaches(i - 1).from <= high;
    }));
  }

  ranges() {
    const highest = values => values.reduce((a, b) => Math.max(a, b), 0);
    const xs = this.zoom?.x ?? [0, this.x.max || highest(this.lines.flatMap(l => l.x)) * (this.boxZoom ? 1.04 : 1) || 1];
    if (this.x.scale === 'log' && !this.zoom) xs[0] = Math.floor(Math.min(...this.lines.flatMap(l => l.x)));
    let top = highest(this.shown(xs).map(p => Math.max(p.y, p.high ?? 0, this.zoom && p.peak?.y || 0)));
    // Past capacity a predicted latency has no bound, and would flatten all that meets the limit.
    if (this.limit && this.lines.some(l => l.high) && !this.zoom) top = Math.min(top, Math.max(4 * this.limit.at, ...this.lines.map(l => 2 * l.y[0])));
    // A limit far above the values would flatten them.
    if (this.limit?.at <= 4 * top) top = Math.max(top, this.limit.at);
    return [xs, this.zoom?.y ?? [0, this.y.max || top * 1.08 || 1]];
  }

  limitText() { return `${this.limit.name} ${withUnit(this.limit.at, this.y.unit)}`; }
  breaksLimit(p) { return Boolean(this.limit) && (this.limit.floor ? p.y < this.limit.at : p.y > this.limit.at); }

  stops() {
    const inside = this.shown(this.xs).filter(p => p.to >= this.xs[0] && p.from <= this.xs[1] && p.y >= this.ys[0] && p.y <= this.ys[1]);
    const stops = new Map();
    for (const p of inside.sort((a, b) => a.x - b.x || a.y - b.y)) {
      // Of the lines at one x, the highest is left.
      stops.set(this.boxZoom ? `${p.x} ${p.y}` : p.x, [this.px(clamp(p.x, ...this.xs)), this.py(p.y), this.breaksLimit(p)]);
    }
    return [...stops.values()];
  }

  xTicks() {
    if (this.x.scale === 'log') {
      const powers = super.xTicks().filter(([v]) => Number.isInteger(v));
      return (powers.length > 1 ? powers : super.xTicks()).map(([v]) => [v, (10 ** v).toLocaleString('en', {notation: 'compact'})]);
    }
    if (this.x.scale !== 'tail') return super.xTicks();
    const ticks = [0, Math.log10(2), Math.log10(4), 1, 2, 3, 4, 5].filter(v => v >= this.xs[0] && v <= this.xs[1]);
    const apart = ticks.filter((v, i) => Number.isInteger(v) || i === 0 || this.px(v) - this.px(ticks[i - 1]) > 28);
    return (apart.length > 1 ? apart : roundTicks(this.xs, 4).map(([v]) => v)).map(v => [v, percentileAt(v)]);
  }

  paint(c) {
    c.strokeStyle = colour('faint');
    c.setLineDash([2, 3]);
    c.beginPath();
    for (const at of this.breaks) {
      c.moveTo(this.px(at), 0);
      c.lineTo(this.px(at), this.py(this.ys[0]));
    }
    c.stroke();
    if (this.limit) this.paintLimit(c, this.limit);
    if (this.beyond < this.xs[1]) this.paintBeyond(c);
    for (const line of this.lines) this.paintBand(c, line);
    for (const line of this.lines) this.paintLine(c, line);
    if (!this.shown(this.xs).length) this.paintNothing(c);
  }

  paintLimit(c, {at, floor}) {
    const {left, top, width, height} = this.box, y = clamp(this.py(at), top, top + height), above = at > this.ys[1];
    c.fillStyle = colour(above ? 'faint' : 'bad');
    c.textAlign = 'left';
    c.fillText((above ? '↑ ' : '') + this.limitText(), left + 5, y + (y > top + 16 ? -8 : 9));
    if (!above && at >= this.ys[0]) c.fillRect(left, Math.round(y), width, 1);
    c.globalAlpha = 0.06;
    c.fillRect(left, y, width, (floor ? top + height : top) - y);
    c.globalAlpha = 1;
  }

  paintBeyond(c) {
    const {left, top, width, height} = this.box, from = Math.max(this.px(this.beyond), left), right = left + width;
    c.save();
    c.beginPath();
    c.rect(from, top, right - from, height);
    c.clip();
    c.strokeStyle = c.fillStyle = colour('faint');
    c.fillRect(from, top, 1, height);
    c.setLineDash([]);
    c.globalAlpha = 0.25;
    c.beginPath();
    for (let x = from - height; x < right; x += 10) {
      c.moveTo(x, top + height);
      c.lineTo(x + height, top);
    }
    c.stroke();
    c.restore();
    c.fillStyle = colour('faint');
    c.textAlign = 'right';
    c.fillText(beyondText, right - 4, top + height - 9);
  }

  paintBand(c, {colour: name, points}) {
    const bounded = points.filter(p => p.low != null && p.high != null), path = new Path2D();
    for (const p of bounded) path.lineTo(this.px(p.x), this.py(p.high));
    for (const p of bounded.reverse()) path.lineTo(this.px(p.x), this.py(p.low));
    c.fillStyle = colour(name);
    c.globalAlpha = 0.18;
    c.fill(path);
    c.globalAlpha = 1;
  }

  paintLine(c, {colour: name, style, points, peaks}) {
    c.strokeStyle = c.fillStyle = colour(name);
    c.lineWidth = 1.8;
    c.lineJoin = 'round';
    c.setLineDash(style === 'dashed' ? [3, 3] : []);
    c.globalAlpha = style === 'dots' ? 0.5 : 1;
    const path = new Path2D();
    points.forEach((p, i) => {
      if (p.y === null) return;
      const [x, from, to] = [p.x, p.from, p.to].map(v => this.px(v)), y = this.py(p.y);
      const joined = j => style !== 'dots' && points[j]?.y != null;
      joined(i - 1) ? path.lineTo(from, y) : path.moveTo(from, y);
      if (to > from) path.lineTo(to, y);
      if (style === 'marked' || !joined(i - 1) && !joined(i + 1)) c.fill(circle(x, y, style === 'marked' ? 3.5 : 2.2));
    });
    c.stroke(path);
    c.globalAlpha = 1;
    for (const peak of this.zoom && peaks?.filter(Boolean) || []) {
      const x = this.px(peak.x), y = this.py(peak.y);
      c.fillRect(x - 0.2, y, 0.4, this.py(0) - y);
      c.fill(circle(x, y, 2.5));
    }
    c.strokeStyle = colour('bad');
    for (const p of points) {
      if (style === 'marked' && p.y !== null && this.breaksLimit(p)) c.stroke(circle(this.px(p.x), this.py(p.y), 6.5));
    }
  }

  // Scattered points are told one at a time; lines all at once, at the same x.
  describe(x, y) {
    const across = p => Math.abs(clamp(x, this.px(p.from), this.px(p.to)) - x);
    const distance = p => Math.hypot(across(p), this.boxZoom ? this.py(p.y) - y : 0);
    const near = this.lines.map(l => least(l.points.filter(p => p.y !== null), distance)).filter(p => distance(p) < 40);
    const nearest = least(near, distance);
    if (!nearest) return null;
    // A slice that is not under the pointer is of another time.
    const together = p => this.boxZoom ? p.x === nearest.x && p.y === nearest.y : p.from === p.to || across(p) <= across(nearest) + 1;
    const found = near.filter(together);
    return {
      text: [this.position(nearest), ...found.flatMap(p => this.values(p)), ...new Set(found.map(p => p.note)), nearest.x > this.beyond && beyondText].filter(Boolean),
      marks: found.map(p => [this.px(clamp(p.x, ...this.xs)), this.py(p.y)]),
    };
  }

  values(p) {
    const broken = this.breaksLimit(p) ? ` (${this.limitText()})` : '';
    const range = p.low != null && p.high != null ? `, range ${number(p.low)} to ${number(p.high)}` : '';
    return [`${p.name}: ${withUnit(p.y, this.y.unit)}${range}${broken}`, p.peak && `Worst: ${p.peak.id}, ${withUnit(p.peak.y, this.y.unit)}`];
  }

  position({x, from, to}) {
    if (this.x.scale === 'tail') return percentileAt(x);
    if (this.x.scale === 'log') return `${this.x.label}: ${withUnit(+(10 ** x).toPrecision(5), this.x.unit)}`;
    return `${this.x.label}: ${from < to ? number(Math.abs(from.toFixed(4))) + ' to ' : ''}${withUnit(to, this.x.unit)}`;
  }
}

for (const figure of document.querySelectorAll('.chart')) new Chart(figure);
