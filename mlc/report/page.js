"use strict";

const ROW_HEIGHT = 18; // pixels, as in the style sheet
const TOKEN = /("(?:[^"\\]|\\.)*")|([%@^][\w$.-]+)|(\b[a-z]+\.[a-z_][\w.]*)/g;
const TOKEN_CLASSES = ["string", "value", "op"];
const CHANGE_CLASSES = { "+": "added", "-": "removed" };

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
let stageNumber = 0;
let allRows = []; // of the stage, with the removed ones
let selected = 0; // the number of a source line, or 0

function element(tag, className, text = "") {
  return Object.assign(document.createElement(tag), { className, textContent: text });
}

/** A scrolling list that builds only the rows in view, so that its length does not matter. */
class Lines {
  constructor(id, { isCode }) {
    this.box = byId(id);
    this.isCode = isCode;
    this.content = this.box.appendChild(element("div", ""));
    this.rows = [];
    this.found = -1;
    this.box.addEventListener("scroll", () => this.draw());
    this.box.addEventListener("click", (event) => {
      const source = Number(event.target.closest(".has-source")?.dataset.source);
      if (source && getSelection().isCollapsed) select(source, this);
    });
    new ResizeObserver(() => this.draw()).observe(this.box);
  }

  show(rows) {
    this.rows = rows;
    this.found = -1;
    this.content.style.height = `${rows.length * ROW_HEIGHT}px`;
    this.content.style.paddingTop = "0";
    this.draw();
  }

  draw() {
    const first = Math.floor(this.box.scrollTop / ROW_HEIGHT);
    const inView = this.rows.slice(first, first + Math.ceil(this.box.clientHeight / ROW_HEIGHT) + 1);
    this.content.style.paddingTop = `${first * ROW_HEIGHT}px`;
    this.content.replaceChildren(...inView.map((row, offset) => this.rowElement(row, first + offset)));
  }

  rowElement({ label, text, source }, position) {
    const row = element("div", "row", this.isCode ? "" : text);
    if (this.isCode) row.append(...coloured(text));
    Object.assign(row.dataset, { label, source });
    if (label in CHANGE_CLASSES) row.classList.add(CHANGE_CLASSES[label]);
    row.classList.toggle("has-source", source !== 0);
    row.classList.toggle("linked", source !== 0 && source === selected && label !== "-");
    row.classList.toggle("found", position === this.found);
    return row;
  }

  /** Scroll to the next row that passes a test, going round at the end. Says whether there is one. */
  goToNext(test) {
    const isNext = (row, position) => position > this.found && test(row, position);
    const next = this.rows.findIndex(isNext);
    this.found = next >= 0 ? next : this.rows.findIndex(test);
    if (this.found >= 0) this.box.scrollTop = this.found * ROW_HEIGHT - this.box.clientHeight / 3;
    this.draw();
    return this.found >= 0;
  }
}

function coloured(text) {
  const parts = [];
  let end = 0;
  for (const match of text.matchAll(TOKEN)) {
    const kind = TOKEN_CLASSES[match.slice(1).findIndex(Boolean)];
    parts.push(text.slice(end, match.index), element("span", kind, match[0]));
    end = match.index + match[0].length;
  }
  return [...parts, text.slice(end)];
}

const source = new Lines("source", { isCode: false });
const code = new Lines("code", { isCode: true });

const isLinked = (row) => selected !== 0 && row.source === selected && row.label !== "-";
const isChanged = (row) => row !== undefined && row.label in CHANGE_CLASSES;

/** A test for the first row of each run of rows that pass another. */
const startOfRun = (test) => (row, position) => test(row) && (position === 0 || !test(code.rows[position - 1]));

/** Mark a source line and what comes from it, and bring it into view in the list that was not clicked. */
function select(number, clicked) {
  selected = number;
  const other = clicked === source ? code : source;
  source.found = code.found = -1;
  other.goToNext(isLinked);
  clicked.draw();
  countLinked();
}

function countLinked() {
  const count = code.rows.filter(isLinked).length;
  byId("next-linked").disabled = count === 0;
  if (selected) byId("linked").textContent = `${count} ${count === 1 ? "line comes" : "lines come"} from this one.`;
}

async function unpack(listing) {
  const bytes = Uint8Array.from(atob(listing), (character) => character.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  const rows = await new Response(stream).json();
  return rows.map(([label, text, source]) => ({ label, text, source }));
}

async function showStage(number) {
  stageNumber = number;
  const stage = data.stages[number];
  const rows = await unpack(data.listings[stage.listing]);
  if (number !== stageNumber) return; // another has been chosen meanwhile
  allRows = rows;
  buttons.forEach((button, position) => button.setAttribute("aria-current", position === number));
  byId("stage").textContent = stage.name;
  byId("description").textContent = stage.description;
  showRows();
}

function showRows() {
  code.box.scrollTop = 0;
  code.show(byId("show-removed").checked ? allRows : allRows.filter((row) => row.label !== "-"));
  code.goToNext(isLinked) || code.goToNext(isChanged);
  byId("next-change").disabled = !code.rows.some(isChanged);
  countLinked();
}

function milliseconds(seconds) {
  return seconds === null ? "" : `${(seconds * 1000).toFixed(seconds < 0.1 ? 1 : 0)} ms`;
}

function passButton(stage, number) {
  const isIdle = stage.isPass && stage.added + stage.removed === 0;
  const changes = stage.added + stage.removed ? `+${stage.added} −${stage.removed}` : "";
  const button = element("button", isIdle ? "idle" : "");
  button.append(...[stage.name, changes, milliseconds(stage.seconds)].map((text) => element("span", "", text)));
  button.title = stage.description;
  button.style.setProperty("--share", `${(100 * stage.seconds) / slowest}%`);
  button.addEventListener("click", () => showStage(number));
  return button;
}

function hideIdlePasses() {
  for (const button of buttons) button.hidden = button.classList.contains("idle") && !byId("show-idle").checked;
}

const times = data.stages.map((stage) => stage.seconds ?? 0);
const slowest = Math.max(...times);
const buttons = data.stages.map(passButton);

byId("passes").append(...buttons);
byId("passes").addEventListener("keydown", (event) => {
  const shown = buttons.filter((button) => !button.hidden);
  const step = { ArrowUp: -1, ArrowDown: 1 }[event.key];
  const neighbour = step && shown[shown.indexOf(event.target) + step];
  if (!neighbour) return;
  event.preventDefault();
  neighbour.focus();
  neighbour.click();
});
byId("show-idle").addEventListener("change", hideIdlePasses);
byId("show-removed").addEventListener("change", showRows);
byId("next-change").addEventListener("click", () => code.goToNext(startOfRun(isChanged)));
byId("next-linked").addEventListener("click", () => code.goToNext(startOfRun(isLinked)));
byId("find").addEventListener("keydown", ({ key, target }) => {
  if (key === "Enter" && target.value) code.goToNext((row) => row.text.includes(target.value));
});

document.title = `${data.title} · mlc`;
byId("title").textContent = data.title;
byId("total").textContent = `${milliseconds(times.reduce((sum, seconds) => sum + seconds))} in all`;
source.show(data.source);
hideIdlePasses();
showStage(0);
