"use strict";
// Text from a case reaches the page through textContent alone.
const byId = (id) => document.getElementById(id);
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const { cells, texts, grid } = JSON.parse(byId("data").textContent);

function add(parent, tag, text = "") {
  const child = parent.appendChild(document.createElement(tag));
  child.textContent = text;
  return child;
}

// One cell's details

const dialog = byId("cell");

function addBlock(parent, heading, text) {
  const copy = add(add(parent, "h3", heading), "button", "Copy");
  const block = add(parent, "pre", text);
  block.tabIndex = 0;
  copy.setAttribute("aria-label", `Copy: ${heading}`);
  copy.onclick = async () => {
    getSelection().selectAllChildren(block);
    try {
      await navigator.clipboard.writeText(text);
      copy.textContent = "Copied";
    } catch {
      copy.textContent = "Selected";
    }
  };
  return block;
}

function openCell(index) {
  const cell = cells[index];
  const body = byId("cell-body");
  byId("cell-title").textContent = cell.title;
  body.replaceChildren();
  const facts = add(body, "dl");
  for (const [name, text] of cell.facts.map((fact) => fact.map((at) => texts[at]))) {
    add(facts, "dt", name);
    if (name === "link" && /^https?:\/\//.test(text)) {
      Object.assign(add(add(facts, "dd"), "a", text), { href: text, rel: "noreferrer" });
    } else {
      add(facts, "dd", text);
    }
  }
  if (cell.command !== null) addBlock(body, "Repeat", texts[cell.command]).className = "command";
  for (const [title, stack] of cell.stacks) {
    const heading = cell.stacks.length > 1 ? `Stacks of ${texts[title]}` : "Stacks";
    if (texts[stack]) addBlock(body, heading, texts[stack]);
  }
  const absent = "(Left out to keep this page small. `bisector show` prints it.)";
  const log = addBlock(body, "Log", cell.log === null ? absent : texts[cell.log] || "(empty)");
  if (cell.lock !== null) addBlock(body, "Lock", texts[cell.lock] || "(no packages)");
  if (!dialog.open) dialog.showModal();
  dialog.scrollTop = 0;
  log.scrollTop = log.scrollHeight;
  history.replaceState(null, "", `#cell-${index}`);
}

function openFromAddress() {
  const index = /^#cell-(\d+)$/.exec(location.hash)?.[1];
  if (cells[index]) openCell(index);
}

document.addEventListener("click", ({ target }) => {
  const button = target.closest("[data-cell], [data-open]");
  if (button) openCell(button.dataset.cell ?? button.dataset.open);
  else if (target === dialog) dialog.close();
});
dialog.addEventListener("close", () => history.replaceState(null, "", location.href.split("#")[0]));
addEventListener("hashchange", openFromAddress);

// Each table is one stop for Tab, and the arrow keys move inside it.

const tables = all("details.table").map((section) => ({
  section,
  stop: null,
  rows: all("tbody tr", section).map((row) => ({ row, buttons: all("button", row) })),
}));
const isShown = (button) => button && !button.classList.contains("out");

function setStop(table, button) {
  if (table.stop) table.stop.tabIndex = -1;
  table.stop = button;
  if (button) button.tabIndex = 0;
}

function neighbour(table, button, key) {
  const y = button.closest("tr").sectionRowIndex;
  const row = table.rows[y].buttons;
  const x = row.indexOf(button);
  const column = button.parentElement.cellIndex;
  const below = (rows) => rows.map(({ row }) => row.cells[column].firstElementChild);
  const ways = {
    ArrowRight: () => row.slice(x + 1),
    ArrowLeft: () => row.slice(0, x).reverse(),
    ArrowDown: () => below(table.rows.slice(y + 1)),
    ArrowUp: () => below(table.rows.slice(0, y)).reverse(),
    Home: () => row,
    End: () => [...row].reverse(),
  };
  return ways[key] && (ways[key]().find(isShown) ?? button);
}

for (const table of tables) {
  table.section.addEventListener("focusin", ({ target }) => {
    if (target.dataset.cell) setStop(table, target);
  });
  table.section.addEventListener("keydown", (event) => {
    if (!event.target.dataset.cell || event.altKey || event.metaKey) return;
    const next = neighbour(table, event.target, event.key);
    if (!next) return;
    event.preventDefault();
    next.focus();
  });
}

// Filters

function searchText(cell) {
  cell.search ??= [cell.title, cell.outcome]
    .concat(cell.stacks.map(([title]) => texts[title]))
    .concat(cell.facts.filter(([name]) => texts[name] === "reason").map(([, text]) => texts[text]))
    .join(" ")
    .toLowerCase();
  return cell.search;
}

function filter() {
  const words = byId("search").value.toLowerCase().split(/\s+/).filter(Boolean);
  const outcomes = all("[name=outcome]:checked").map((box) => box.value);
  const letter = byId("failure")?.value;
  const onlyChanged = byId("changed")?.checked;
  const matches = (cell) =>
    outcomes.includes(cell.outcome) &&
    (!letter || cell.letters.includes(letter)) &&
    (!onlyChanged || cell.changed) &&
    words.every((word) => searchText(cell).includes(word));
  let shown = 0;
  for (const table of tables) {
    let first = null;
    for (const { row, buttons } of table.rows) {
      const before = shown;
      for (const button of buttons) {
        const match = matches(cells[button.dataset.cell]);
        button.classList.toggle("out", !match);
        if (match) first ??= button;
        if (match) shown += 1;
      }
      row.hidden = shown === before;
    }
    table.section.hidden = !first;
    setStop(table, first);
  }
  byId("shown").value = `${shown.toLocaleString("en")} of ${grid.toLocaleString("en")} cells`;
}

if (grid) {
  byId("filters").addEventListener("input", filter);
  document.addEventListener("keydown", (event) => {
    if (event.key !== "/" || dialog.open || event.target.matches("input, select")) return;
    event.preventDefault();
    byId("search").focus();
  });
  filter();
}

byId("theme").onclick = () => {
  const { dataset } = document.documentElement;
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  dataset.theme = (dataset.theme ?? system) === "dark" ? "light" : "dark";
};
openFromAddress();
