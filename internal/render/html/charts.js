
// On the tail scale a position is a number of nines: 2 is the 99th percentile.
const percentileAt = nines => 'p' + +(100 - 100 / 10 ** nines).toFixed(Math.max(0, Math.ceil(nines) - 1));

class Chart extends Plot {
  constructor(figure) {
    const {x, y, lines, breaks} = dataOf(figure);
    if (lines.length > 1) legend(figure, lines);
    super(figure, x, y);
    this.breaks = breaks ?? [];
    this.lines = lines.map(l => ({...l, points: l.x.map((x, i) => ({x, y: l.y[i], note: l.notes?.[i]}))}));
    this.boxZoom = lines.some(l => l.style === 'dots' || l.style === 'marked');
  }

  ranges() {
    const points = this.lines.flatMap(l => l.points), highest = values => values.reduce((a, b) => Math.max(a, b ?? 0), 0);
    const xs = this.zoom?.x ?? [0, this.x.max || highest(points.map(p => p.x)) * (this.boxZoom ? 1.04 : 1) || 1];
    const shown = points.filter(p => p.x >= xs[0] && p.x <= xs[1]);
    return [xs, this.zoom?.y ?? [0, this.y.max || highest(shown.map(p => p.y)) * 1.08 || 1]];
  }

  xTicks() {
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
    for (const line of this.lines) this.paintLine(c, line);
  }

  paintLine(c, {colour: name, style, points}) {
    c.strokeStyle = c.fillStyle = colour(name);
    c.lineWidth = 1.8;
    c.lineJoin = 'round';
    c.setLineDash(style === 'dashed' ? [3, 3] : []);
    c.globalAlpha = style === 'dots' ? 0.5 : 1;
    const path = new Path2D();
    points.forEach((p, i) => {
      if (p.y === null) return;
      const x = this.px(p.x), y = this.py(p.y), joined = j => style !== 'dots' && points[j]?.y != null;
      joined(i - 1) ? path.lineTo(x, y) : path.moveTo(x, y);
      if (style === 'marked' || !joined(i - 1) && !joined(i + 1)) {
        c.beginPath();
        c.arc(x, y, style === 'marked' ? 3.5 : 2.2, 0, 2 * Math.PI);
        c.fill();
      }
    });
    c.stroke(path);
    c.globalAlpha = 1;
  }

  // Scattered points are told one at a time; lines all at once, at the same x.
  describe(x, y) {
    const distance = p => Math.hypot(this.px(p.x) - x, this.boxZoom ? this.py(p.y) - y : 0);
    const nearest = points => points.reduce((a, b) => distance(b) < distance(a) ? b : a);
    let found = this.lines.map(l => ({...nearest(l.points.filter(p => p.y !== null)), name: l.name})).filter(p => distance(p) < 40);
    if (!found.length) return null;
    if (this.boxZoom) found = [nearest(found)];
    const at = nearest(found).x;
    return {
      text: [
        this.x.scale === 'tail' ? percentileAt(at) : `${this.x.label}: ${withUnit(at, this.x.unit)}`,
        ...found.map(p => `${p.name}: ${withUnit(p.y, this.y.unit)}` + (p.note ? '\n' + p.note : '')),
      ],
      marks: found.map(p => [this.px(p.x), this.py(p.y)]),
    };
  }
}

for (const figure of document.querySelectorAll('.chart')) new Chart(figure);
