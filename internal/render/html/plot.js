'use strict';

const colour = name => getComputedStyle(document.documentElement).getPropertyValue('--' + name);
const number = v => v.toLocaleString('en', Math.abs(v) >= 1000 ? {maximumFractionDigits: 0} : {maximumSignificantDigits: 4});
const withUnit = (v, unit) => number(v) + (unit ? ' ' + unit : '');
const clamp = (v, low, high) => Math.min(Math.max(v, low), high);
const least = (items, cost) => items.reduce((a, b) => cost(b) < cost(a) ? b : a, items[0]);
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

// A Plot is a canvas with axes, values to point at and zoom. Its subclass gives
// ranges(), paint(context), describe(x, y, reach), which may return {text, marks},
// and stops(). A pointer is [x, y, reach]: it may be off by reach pixels.
class Plot {
  static all = [];
  // The range that the time axes are zoomed to.
  static period = null;
  zoom = null;
  // The pointer that a click, tap or key left behind, in the units of the axes.
  held = null;

  constructor(figure, x, y) {
    const canvas = element(figure, 'canvas', '', ''), tip = element(figure, 'div', 'tip', '');
    Object.assign(this, {x, y, canvas, tip, zoomOut: element(figure, 'button', 'zoom-out', 'Zoom out')});
    const title = (figure.querySelector('h3') ?? figure.closest('section').querySelector('h2')).textContent;
    Object.assign(canvas, {tabIndex: 0, role: 'application', ariaLabel: `${title}. The arrow keys read values.`});
    Object.assign(tip, {tabIndex: -1, role: 'status', hidden: true});

    const at = e => [e.offsetX, e.offsetY, e.pointerType === 'touch' ? 12 : 4];
    canvas.onpointerdown = e => { this.anchor = at(e); canvas.setPointerCapture(e.pointerId); };
    canvas.onpointermove = e => this.hover(at(e));
    canvas.onpointerup = e => this.release(at(e));
    canvas.onpointerleave = canvas.onpointercancel = () => { this.anchor = null; this.draw(); };
    canvas.ondblclick = () => this.setZoom(null);
    canvas.onkeydown = e => { if (!e.ctrlKey && !e.metaKey && !e.altKey && this.press(e.key)) e.preventDefault(); };
    this.zoomOut.onclick = () => { canvas.focus(); this.setZoom(null); };
    figure.addEventListener('focusout', e => { if (![canvas, tip].includes(e.relatedTarget)) this.hold(null); });
    new ResizeObserver(() => this.draw()).observe(canvas);
    for (const media of ['print', '(prefers-color-scheme: dark)']) matchMedia(media).addEventListener('change', () => this.draw());
    Plot.all.push(this);
  }

  px(v) { return this.box.left + (v - this.xs[0]) / (this.xs[1] - this.xs[0]) * this.box.width; }
  py(v) { return this.box.top + (this.ys[1] - v) / (this.ys[1] - this.ys[0]) * this.box.height; }
  vx(p) { return this.xs[0] + (p - this.box.left) / this.box.width * (this.xs[1] - this.xs[0]); }
  vy(p) { return this.ys[1] - (p - this.box.top) / this.box.height * (this.ys[1] - this.ys[0]); }
  xTicks() { return roundTicks(this.xs, Math.max(2, this.box.width / 90)); }
  yTicks() { return roundTicks(this.ys, 5); }

  // Returns the [x, y, trouble] that the arrow keys visit, in order.
  stops() { return []; }

  heldPointer() { return this.held && [this.px(this.held[0]), this.py(this.held[1]), this.held[2]]; }

  hold(pointer) {
    this.held = pointer && [this.vx(pointer[0]), this.vy(pointer[1]), pointer[2]];
    this.draw();
  }

  // A held tip stays while the mouse is on its way to it.
  hover(pointer) {
    const held = this.heldPointer();
    if (this.anchor || held && Math.hypot(held[0] - pointer[0], held[1] - pointer[1]) > 40) this.held = null;
    this.draw(this.heldPointer() ?? pointer);
  }

  release(to) {
    const from = this.anchor;
    this.anchor = null;
    if (!from || Math.abs(to[0] - from[0]) < 6) return this.hold(to);
    const within = (range, ...values) => values.map(v => clamp(v, ...range)).sort((a, b) => a - b);
    const x = within(this.xs, this.vx(from[0]), this.vx(to[0])), y = within(this.ys, this.vy(from[1]), this.vy(to[1]));
    this.setZoom({x, y: this.boxZoom && this.py(y[0]) - this.py(y[1]) >= 6 ? y : this.zoom?.y});
  }

  // Returns whether the key was one of ours.
  press(key) {
    if (key === '-' || key === 'Escape') {
      this.held = null;
      this.setZoom(null);
      return true;
    }
    if (key === '+' || key === '=') {
      const centre = this.held?.[0] ?? (this.xs[0] + this.xs[1]) / 2;
      this.setZoom({...this.zoom, x: this.xs.map(v => (v + centre) / 2)});
      return true;
    }
    const stops = this.stops(), held = this.heldPointer();
    const now = held ? stops.indexOf(least(stops, ([x, y]) => Math.hypot(x - held[0], y - held[1]))) : -1;
    const next = stops[now + 1] ?? stops.at(-1), previous = stops[now - 1] ?? stops[0];
    const to = {
      ArrowRight: next, ArrowDown: next, ArrowLeft: previous, ArrowUp: previous, Home: stops[0], End: stops.at(-1),
      PageDown: stops.find((stop, i) => i > now && stop[2]), PageUp: stops.findLast((stop, i) => i < now && stop[2]),
    }[key];
    if (to) this.hold([to[0], to[1], 0]);
    return Boolean(to);
  }

  // Plots on the same named scale of time zoom together.
  setZoom(zoom) {
    if (zoom && zoom.x[1] - zoom.x[0] < 1e-6) return this.draw();
    if (this.x.scale === 'time') Plot.period = zoom?.x;
    for (const plot of Plot.all) {
      if (plot === this) plot.zoom = zoom;
      else if (['time', 'elapsed'].includes(plot.x.scale) && plot.x.scale === this.x.scale) {
        plot.zoom = zoom && {x: zoom.x, y: plot.boxZoom ? zoom.y : null};
      }
    }
    for (const plot of Plot.all) plot.draw();
  }

  draw(pointer) {
    const {canvas} = this, width = canvas.clientWidth, height = canvas.clientHeight, c = canvas.getContext('2d');
    canvas.width = width * devicePixelRatio;
    canvas.height = height * devicePixelRatio;
    c.scale(devicePixelRatio, devicePixelRatio);
    this.box = {left: 66, top: 10, width: width - 82, height: height - 48};
    [this.xs, this.ys] = this.ranges();
    this.zoomOut.hidden = !this.zoom;
    this.paintAxes(c);
    c.beginPath();
    c.rect(this.box.left, this.box.top - 4, this.box.width + 4, this.box.height + 8);
    c.clip();
    this.paint(c);
    this.paintPointer(c, pointer ?? this.heldPointer());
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

  paintNothing(c) {
    c.fillStyle = colour('faint');
    c.textAlign = 'center';
    c.fillText('No values in this range', this.box.left + this.box.width / 2, this.box.top + this.box.height / 2);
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
    this.showTip(found.text.join('\n'), ...pointer);
  }

  showTip(text, x, y) {
    const {tip, canvas} = this;
    // Writing the same text again would drop the reader's selection.
    if (tip.textContent !== text) tip.textContent = text;
    tip.classList.toggle('held', Boolean(this.held));
    const left = x > canvas.clientWidth / 2 ? x - 14 - tip.offsetWidth : x + 14;
    tip.style.left = canvas.offsetLeft + clamp(left, 0, canvas.clientWidth - tip.offsetWidth) + 'px';
    tip.style.top = canvas.offsetTop + y + 14 + 'px';
  }
}
