// SPDX-License-Identifier: MIT
// The flame graph of the measured time, or else of the view, for the chosen threads.
import {jump} from './address.js';
import {button, byId, checkbox, cssColour, inputById, link, make} from './dom.js';
import {facts} from './facts.js';
import {memo} from './memo.js';
import {sumByStack} from './profile.js';
import {compileSearch} from './query.js';
import {rowTree, threadRowsIn} from './rows.js';
import {change, palette, state} from './state.js';
import {tasks} from './trace.js';
import {countOf, formatDuration, formatShare, formatTime} from './units.js';
import {nameThread} from './words.js';

/** @typedef {import('./profile.js').Sum} Sum */
/** @typedef {import('./rows.js').Row} Row */

const BOX_PITCH = 19;
/** As a share of the width. Narrower boxes show after a zoom. */
const LEAST_BOX = 0.001;
const MAX_CHOICES = 300;

/**
 * @param {number[]} measure Two times.
 * @param {string[]} threads The keys of their rows; none for all.
 */
export function showFlameOf(measure, threads) {
  jump({pane: 'flame', measure, threads});
}

const flameStretch = () => state.measure[1] > state.measure[0] ? state.measure
  : [state.from, state.to];

/** Idle threads would drown the rest, so waits count by default only in chosen threads. */
const flameKind = () => state.flame || (state.threads.length ? 'wall' : 'cpu');

/** @param {Row} row */
const taskOfRow = row => tasks[Number(row.task)];

const chosenRows = memo(() => [state.threads], () => threadRowsIn(rowTree().roots)
  .filter(row => !state.threads.length || state.threads.includes(row.key)));

const flame = memo(() => [chosenRows(), ...flameStretch(), flameKind()], () => {
  const [from, to] = flameStretch();
  const root = sumByStack(chosenRows().map(taskOfRow), from, to, flameKind());
  return {root, zoomed: root};
});

/**
 * @param {Sum} sum
 * @param {number} depth
 * @param {number} left This and the next are shares of the width.
 * @param {number} width
 */
function flameBox(sum, depth, left, width) {
  const {fill, text} = palette().frames[sum.cls];
  const figures = `${formatDuration(sum.time)} · ${formatShare(sum.time, flame().root.time)}`;
  const element = button(width > 0.02 ? sum.name : '', () => {
    flame().zoomed = sum;
    change({});
  }, [sum.name, figures, sum.object].filter(Boolean).join('\n'));
  if (width > 0.3) element.append(make('span', ` · ${figures}`));
  Object.assign(element.style, {left: `${100 * left}%`, width: `${100 * width}%`,
    bottom: `${depth * BOX_PITCH}px`, backgroundColor: cssColour(fill), color: cssColour(text)});
  return element;
}

const showBoxes = memo(() => [flame().zoomed, palette()], () => {
  const {root, zoomed} = flame();
  /** @type {Sum[]} */
  const callers = [];
  for (let sum = zoomed.caller; sum; sum = sum.caller) callers.unshift(sum);
  const sheet = make('div', ...callers.map((sum, depth) => flameBox(sum, depth, 0, 1)));
  const classes = new Set();
  let levelCount = 0;
  /** @type {(sum: Sum, depth: number, left: number) => void} */
  const addBoxes = (sum, depth, left) => {
    if (sum.time / zoomed.time < LEAST_BOX) return;
    sheet.append(flameBox(sum, depth, left, sum.time / zoomed.time));
    classes.add(sum.cls);
    levelCount = Math.max(levelCount, depth + 1);
    for (const callee of [...sum.callees.values()].sort((a, b) => b.time - a.time)) {
      addBoxes(callee, depth + 1, left);
      left += callee.time / zoomed.time;
    }
  };
  if (root.time) addBoxes(zoomed, callers.length, 0);
  sheet.style.height = `${levelCount * BOX_PITCH}px`;
  byId('flame-boxes').replaceChildren(root.time ? sheet
    : make('p', 'These threads have no such time in this stretch.'));
  byId('flame-legend').replaceChildren(...facts.frameMeanings.flatMap((meaning, cls) => {
    const sample = make('i.swatch');
    sample.style.background = cssColour(palette().frames[cls].fill);
    return meaning && classes.has(cls) ? make('span', sample, meaning) : [];
  }), make('span.faint', facts.hosts.some(host => 'leastWaitWithStack' in host)
    ? 'Width is time, and callers are below. Click a box to zoom.'
    : 'This trace was recorded without call stacks.'));
});

const showFlameScope = memo(() => [flame()], () => {
  const [from, to] = flameStretch();
  const rows = chosenRows();
  const isMeasured = flameStretch() === state.measure;
  inputById('flame-kind').value = flameKind();
  byId('thread-choice').textContent = !state.threads.length ? 'All threads'
    : rows.length === 1 ? nameThread(taskOfRow(rows[0]).thread) : countOf(rows.length, 'thread');
  byId('flame-scope').replaceChildren(
    `${formatDuration(to - from)} from ${formatTime(from, 1000)}`,
    make('span.faint', isMeasured ? ', as selected. ' : ', as in view. Drag above to change it.'),
    isMeasured ? link('Use the view', () => change({measure: []})) : '');
});

/**
 * A line for a thread, or for a pod, container or process and then for all in it.
 * @param {Row} row
 * @param {number} depth
 * @param {(name: string) => boolean} test
 * @returns {{row: Row, depth: number}[]}
 */
function choicesIn(row, depth, test) {
  const isNamed = test(row.children ? row.name : nameThread(taskOfRow(row).thread));
  const inner = (row.children || [])
    .flatMap(child => choicesIn(child, depth + 1, isNamed ? () => true : test));
  return isNamed || inner.length ? [{row, depth}, ...inner] : [];
}

const showThreadChoices = memo(() => [state.threads, inputById('thread-filter').value], () => {
  const {test} = compileSearch(inputById('thread-filter').value.trim());
  const choices = facts.hosts.flatMap((_, host) =>
    rowTree().byKey.get(`g${host}.threads`)?.children || [])
    .flatMap(row => choicesIn(row, 0, test));
  const lines = choices.slice(0, MAX_CHOICES).map(({row, depth}) => {
    const keys = threadRowsIn([row]).map(each => each.key);
    const others = state.threads.filter(key => !keys.includes(key));
    const line = checkbox(`${row.name} · ${row.detail}`,
      others.length + keys.length === state.threads.length,
      isOn => change({threads: isOn ? [...others, ...keys] : others}));
    line.style.paddingLeft = `${14 * depth}px`;
    return line;
  });
  byId('thread-list').replaceChildren(
    checkbox('All threads', !state.threads.length, () => change({threads: []})), ...lines,
    choices.length > MAX_CHOICES ? make('p.faint', 'Type a name to find the others.') : '');
});

export function setUpFlame() {
  byId('flame-kind').onchange = () => change({flame: inputById('flame-kind').value});
  byId('thread-filter').oninput = () => change({});
}

export function showFlame() {
  showFlameScope();
  showThreadChoices();
  showBoxes();
}
