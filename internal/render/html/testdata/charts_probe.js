// What charts_test.go asks of a page.
const titleOf = plot => plot.canvas.parentNode.querySelector('h3')?.textContent;
const overTime = title => Plot.all.find(plot => plot.x.scale === 'time' && titleOf(plot) === title);
const nextFrame = () => new Promise(done => requestAnimationFrame(() => setTimeout(done)));
const tips = () => [...document.querySelectorAll('.tip:not([hidden])')].map(tip => tip.textContent);

async function spotOf(plot, x, y) {
  plot.canvas.scrollIntoView({block: 'center'});
  await nextFrame();
  const {left, top} = plot.canvas.getBoundingClientRect();
  return {X: left + plot.px(x), Y: top + plot.py(y)};
}

// Returns the [x, y] of every pixel of a colour, even half transparent, in the units of the axes.
function painted(plot, name) {
  const {width, height} = plot.canvas, {data} = plot.canvas.getContext('2d').getImageData(0, 0, width, height);
  const want = parseInt(colour(name).slice(1), 16), found = [];
  for (let i = 0; i < data.length; i += 4) {
    if (data[i + 3] > 120 && [16, 8, 0].every((shift, j) => Math.abs(data[i + j] - (want >> shift & 255)) < 8)) {
      found.push([plot.vx(i / 4 % width), plot.vy(Math.floor(i / 4 / width))]);
    }
  }
  return found;
}

// Counts the pixels of a colour within two of the height y.
const paintedAt = (plot, name, y) => painted(plot, name).filter(p => Math.abs(plot.py(p[1]) - plot.py(y)) <= 2).length;

// Returns the text of the tips that stick out of the window or their card.
const cutOff = () => [...document.querySelectorAll('.tip')].filter(e => {
  const box = e.getBoundingClientRect(), card = e.closest('figure').getBoundingClientRect();
  return box.width && (box.left < 0 || box.right > Math.min(card.right, innerWidth));
}).map(e => e.textContent);

// Breaks the page into columns, by the same rules as into sheets, and returns the
// titles that are parted from their chart.
function parted(width, height) {
  document.body.style = `width: ${width}px; height: ${height}px; column-width: ${width}px; column-fill: auto; margin: 0`;
  const sheet = e => Math.floor(e.getClientRects()[0].left / width);
  return [...document.querySelectorAll('canvas')].flatMap(canvas => {
    const section = canvas.closest('section'), first = section.querySelector('figure canvas') === canvas;
    return [canvas.parentNode.querySelector('h3'), first && section.querySelector('h2')].filter(title => title && sheet(title) !== sheet(canvas));
  }).map(title => title.textContent);
}

nextFrame();
