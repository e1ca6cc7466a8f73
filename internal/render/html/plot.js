'use strict';

const colour = name => getComputedStyle(document.documentElement).getPropertyValue('--' + name);
const number = v => v.toLocaleString('en', Math.abs(v) >= 1000 ? {maximumFractionDigits: 0} : {maximumSignificantDigits: 4});
const withUnit = (v, unit) => number(v) + (unit ? ' ' + unit : '');
const dataOf = figure => JSON.parse(figure.querySelector('script').textContent);

function element(parent, tag, className, text) {
  const child = parent.appendChild(document.createElement(tag));
  child.className = className;
  child.textContent = text;
  return child;
}

function legend(figure, entries) {
  const box = element(figure, 'div', 'legend', '');
  for (const entry of entries) {
    const item = element(box, 'span', '', '');
    element(item, 'i', entry.style ?? '', '').style.color = `var(--${entry.colour})`;
    item.append(entry.name);
  }
  return box;
}

// Returns [position, label] pairs at round numbers.
function roundTicks([low, high], count) {
  const rough = (high - low) / count, power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find(m => m * power >= rough * 0.999), ticks = [];
  const maximumFractionDigits = Math.min(20, Math.max(0, -Math.floor(Math.log10(step))));
  for (let i = Math.ceil(low / step); i * step <= high; i++) {
    ticks.push([i * step, (i * step + 0).toLocaleString('en', {maximumFractionDigits})]);
  }
  return ticks;
}

// A Plot is a canvas with axes, hover values and zoom. Its subclass gives
// ranges(), paint(context) and describe(x, y), which may return {text, marks}.
class Plot {
  static all = [];
  zoom = null;

  constructor(figure, x, y) {
    Object.assign(this, {x, y, canvas: element(figure, 'canvas', '', ''), tip: element(figure, 'div', 'tip', '')});
    this.tip.hidden = true;
    const at = e => [e.offsetX, e.offsetY];
    this.canvas.onpointerdown = e => { this.anchor = at(e); this.canvas.setPointerCapture(e.pointerId); };
    this.canvas.onpointermove = e => this.draw(at(e));
    this.canvas.onpointerup = e => this.release(at(e));
    this.canvas.onpointerleave = this.canvas.onpointercancel = () => { this.anchor = null; this.draw(); };
    this.canvas.ondblclick = () => this.setZoom(null);
    new ResizeObserver(() => this.draw()).observe(this.canvas);
    matchMedia('(prefers-color-scheme: dark)').addEventListener('change', () => this.draw());
    Plot.all.push(this);
  }

  px(v) { return this.box.left + (v - this.xs[0]) / (this.xs[1] - this.xs[0]) * this.box.width; }
  py(v) { return this.box.top + (this.ys[1] - v) / (this.ys[1] - this.ys[0]) * this.box.height; }
  vx(p) { return this.xs[0] + (p - this.box.left) / this.box.width * (this.xs[1] - this.xs[0]); }
  vy(p) { return this.ys[1] - (p - this.box.top) / this.box.height * (this.ys[1] - this.ys[0]); }
  xTicks() { return roundTicks(this.xs, Math.max(2, this.box.width / 90)); }
  yTicks() { return roundTicks(this.ys, 5); }

  release(to) {
    const from = this.anchor, ascending = (a, b) => a - b;
    this.anchor = null;
    if (!from || Math.abs(to[0] - from[0]) < 6) return this.draw(to);
    const x = [this.vx(from[0]), this.vx(to[0])].sort(ascending), y = [this.vy(from[1]), this.vy(to[1])].sort(ascending);
    if (x[1] - x[0] > 1e-6) this.setZoom({x, y: this.boxZoom && Math.abs(to[1] - from[1]) >= 6 ? y : this.zoom?.y});
  }

  setZoom(zoom) {
    for (const plot of Plot.all) {
      if (plot === this) plot.zoom = zoom;
      else if (this.x.scale === 'time' && plot.x.scale === 'time') plot.zoom = zoom && {x: zoom.x};
      else continue;
      plot.draw();
    }
  }

  draw(pointer) {
    const {canvas} = this, width = canvas.clientWidth, height = canvas.clientHeight, c = canvas.getContext('2d');
    canvas.width = width * devicePixelRatio;
    canvas.height = height * devicePixelRatio;
    c.scale(devicePixelRatio, devicePixelRatio);
    this.box = {left: 66, top: 10, width: width - 82, height: height - 48};
    [this.xs, this.ys] = this.ranges();
    this.paintAxes(c);
    c.beginPath();
    c.rect(this.box.left, this.box.top - 4, this.box.width + 4, this.box.height + 8);
    c.clip();
    this.paint(c);
    this.paintPointer(c, pointer);
  }

  paintAxes(c) {
    const {left, top, width, height} = this.box;
    const label = (text, x, y, align) => { c.fillStyle = colour('faint'); c.textAlign = align; c.fillText(text, x, y); };
    const rule = (...rect) => { c.fillStyle = colour('grid'); c.fillRect(...rect); };
    const title = axis => axis.label + (axis.unit ? ` (${axis.unit})` : '');
    c.font = '11px system-ui, sans-serif';
    c.textBaseline = 'middle';
    for (const [v, text] of this.xTicks()) {
      rule(Math.round(this.px(v)), top, 1, height);
      label(text, this.px(v), top + height + 12, 'center');
    }
    for (const [v, text] of this.yTicks()) {
      rule(left, Math.round(this.py(v)), width, 1);
      label(text, left - 6, this.py(v), 'right');
    }
    label(title(this.x), left + width / 2, top + height + 29, 'center');
    c.save();
    c.rotate(-Math.PI / 2);
    label(title(this.y), -top - height / 2, 7, 'center');
    c.restore();
  }

  paintPointer(c, pointer) {
    const found = pointer && !this.anchor && this.describe(...pointer);
    this.tip.hidden = !found;
    c.fillStyle = colour('text');
    if (pointer && this.anchor) {
      const [top, bottom] = this.boxZoom ? [this.anchor[1], pointer[1]] : [0, this.canvas.clientHeight];
      c.globalAlpha = 0.15;
      c.fillRect(this.anchor[0], top, pointer[0] - this.anchor[0], bottom - top);
    }
    if (!found) return;
    for (const [x, y] of found.marks) c.fillRect(x - 3, y - 3, 6, 6);
    this.tip.textContent = found.text.join('\n');
    const flip = pointer[0] > this.canvas.clientWidth / 2;
    this.tip.style.left = this.canvas.offsetLeft + pointer[0] + (flip ? -14 - this.tip.offsetWidth : 14) + 'px';
    this.tip.style.top = this.canvas.offsetTop + pointer[1] + 14 + 'px';
  }
}
