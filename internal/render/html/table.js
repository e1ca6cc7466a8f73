
// A heading sorts its table by that column: the largest first, and then the smallest.
// Rows without a value stay last either way.
function sortBy(table, heading) {
  const sign = heading.ariaSort === 'descending' ? 1 : -1, body = table.tBodies[0];
  for (const other of heading.parentNode.cells) other.ariaSort = null;
  heading.ariaSort = sign > 0 ? 'ascending' : 'descending';
  const text = row => row.cells[heading.cellIndex].firstElementChild.textContent;
  const order = (a, b) => isNaN(a - b) ? a.localeCompare(b, 'en', {numeric: true}) : a - b;
  body.append(...[...body.rows].sort((a, b) => !text(a) - !text(b) || sign * order(text(a), text(b))));
}

for (const button of document.querySelectorAll('.sortable th button')) {
  button.onclick = () => sortBy(button.closest('table'), button.parentNode);
}

// Without a clipboard, as over plain HTTP, the text is left selected.
for (const button of document.querySelectorAll('.copy')) {
  button.onclick = () => {
    getSelection().selectAllChildren(button.previousElementSibling);
    navigator.clipboard?.writeText(button.previousElementSibling.textContent).then(() => { button.textContent = 'copied'; }, () => {});
  };
  button.onblur = () => { button.textContent = 'copy'; };
}
