// What tables_test.go asks of a page.
const texts = (selector, within = document) => [...within.querySelectorAll(selector)].map(e => e.textContent.trim());
const sectionOf = title => [...document.querySelectorAll('h2')].find(h => h.textContent.startsWith(title)).parentNode;
const rowOf = (title, name) => [...sectionOf(title).querySelectorAll('tbody tr')].find(row => row.querySelector('span').textContent === name);
const valuesOf = row => texts('td > span', row).join('|');
const headingOf = name => [...document.querySelectorAll('.sortable th button')].find(b => b.textContent === name);
const firstIDs = n => texts('.sortable .id').slice(0, n).join(' ');
const isRed = e => getComputedStyle(e).color === 'rgb(214, 31, 60)';
const redCells = title => [...sectionOf(title).querySelectorAll('td')].filter(isRed).map(td => td.dataset.heading + ': ' + td.textContent);

async function middleOf(e) {
  e.scrollIntoView({block: 'center'});
  await nextFrame();
  const box = e.getBoundingClientRect();
  return {X: box.left + box.width / 2, Y: box.top + box.height / 2};
}

// Returns each bar of a timeline's row as its class, and where it is drawn in percent.
const barsOf = row => [...row.querySelectorAll('i')].map(bar => {
  const whole = bar.parentNode.getBoundingClientRect(), box = bar.getBoundingClientRect();
  return [bar.className, ...[box.left, box.right].map(x => Math.round(100 * (x - whole.left) / whole.width))].join(' ');
}).join(', ');

// Returns the titles of the tables that are wider than their box or the window.
const tooWide = () => [...document.querySelectorAll('.table')]
  .filter(box => box.scrollWidth > box.clientWidth || box.getBoundingClientRect().right > innerWidth)
  .map(box => box.parentNode.querySelector('h2').textContent);
