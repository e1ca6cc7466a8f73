// Uses the page as a reader would, and leaves what it saw in an output element.
const seen = {Errors: []};
addEventListener('error', e => seen.Errors.push(e.message));
addEventListener('load', () => {
  try {
    look();
  } finally {
    document.body.appendChild(document.createElement('output')).textContent = JSON.stringify(seen);
  }
});

function point(plot, type, x, y) {
  const box = plot.canvas.getBoundingClientRect();
  plot.canvas.dispatchEvent(new PointerEvent(type, {pointerId: 1, clientX: box.left + x, clientY: box.top + y}));
  return plot.tip.hidden ? '' : plot.tip.textContent;
}

function pixelsOf(plot, name) {
  const {data} = plot.canvas.getContext('2d').getImageData(0, 0, plot.canvas.width, plot.canvas.height);
  const want = parseInt(colour(name).slice(1), 16);
  let count = 0;
  for (let i = 0; i < data.length; i += 4) {
    const near = [16, 8, 0].every((shift, j) => Math.abs(data[i + j] - (want >> shift & 255)) < 8);
    if (near && data[i + 3] > 0) count++;
  }
  return count;
}

function look() {
  // Nothing has been rendered yet, so no chart has been told its size.
  for (const plot of Plot.all) plot.draw();
  seen.Images = document.images.length;
  seen.Background = getComputedStyle(document.body).backgroundColor;
  seen.Charts = Plot.all.length;
  seen.Blank = Plot.all.filter(plot => pixelsOf(plot, 'first') + pixelsOf(plot, 'second') === 0).length;
  seen.ChartTip = point(Plot.all[0], 'pointermove', 200, 100);

  const fall = Plot.all.at(-1), chart = Plot.all.find(plot => plot.x.scale === 'time');
  seen.RowTip = point(fall, 'pointermove', 200, fall.py(-9.5));
  seen.StallPixels = pixelsOf(fall, 'bad');

  seen.Whole = chart.xs;
  point(chart, 'pointerdown', 150, 100);
  point(chart, 'pointerup', 300, 100);
  [seen.Zoomed, seen.Linked] = [chart.xs, fall.xs];
  point(chart, 'dblclick', 150, 100);
  seen.AfterUndo = chart.xs;
}
