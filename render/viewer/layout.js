// SPDX-License-Identifier: MIT
// Where each row goes. Heights are in CSS pixels from the top of the first row.
import {CLASS} from './facts.js';
import {countBefore, spansOfTask} from './lists.js';
import {memo, once} from './memo.js';
import {openThreads, openTitle} from './requests.js';
import {rowTree} from './rows.js';
import {shows, state} from './state.js';
import {plot} from './surface.js';
import {items, shapeOf, tasks} from './trace.js';
import {loads} from './track.js';

/** @typedef {import('./rows.js').Row} Row */

/** @typedef {'pinned' | 'open' | 'all'} Section The first two repeat rows of the last. */

/**
 * @typedef {object} Slot
 * @property {Row} row
 * @property {number} depth
 * @property {Section} section
 * @property {number} top
 * @property {number} bottom
 * @property {number} laneTop Below the strip that names the running thread, if it has one.
 * @property {number} laneHeight
 * @property {number} laneBottom
 * @property {() => Uint32Array} pins Those of the layers that are on.
 */

const MAX_FULL_CPUS = 16;
const OWNER_HEIGHT = 19;
export const PIN_HEIGHT = 14;
/** Pinned rows that would take more of the screen scroll until they do not. */
const MAX_PINNED_SHARE = 0.6;
const NO_PINS = new Uint32Array();

/** @param {Row} row */
export const isOpen = row => state.toggled.includes(row.key) === Boolean(row.collapsed);

/**
 * @param {Row} row
 * @param {number} laneCount
 * @param {boolean} isThin
 */
function laneHeightOf(row, laneCount, isThin) {
  if (row.kind === 'group') return row.parent && !row.layer ? 18 : 24;
  if (row.kind === 'cpu') return isThin ? 14 : 28;
  if (row.kind === 'load') return 48;
  if (row.kind === 'counter') return 36;
  return laneCount > 1 ? 17 : 22;
}

/**
 * @param {Row} row
 * @param {number} depth
 * @param {Section} section
 * @param {number} top
 * @returns {Slot}
 */
function slotFor(row, depth, section, top) {
  const isThin = row.kind === 'cpu' && section === 'all' &&
    loads[row.host].cpuCount > MAX_FULL_CPUS;
  // A thread or a CPU has one lane, and asking would read all its spans.
  const laneCount = row.tracks && !row.pins ? row.tracks().length : 1;
  const allPins = row.pins && !isThin ? row.pins() : NO_PINS;
  /** @param {number} item */
  const isShown = item => shows(shapeOf(item).kind);
  const laneTop = top + (row.kind === 'cpu' && !isThin ? OWNER_HEIGHT : 0);
  const laneHeight = laneHeightOf(row, laneCount, isThin);
  const laneBottom = laneTop + laneCount * laneHeight;
  const bottom = laneBottom + (allPins.some(isShown) ? PIN_HEIGHT : 0) + (isThin ? 2 : 4);
  return {row, depth, section, top, bottom, laneTop, laneHeight, laneBottom,
    pins: once(() => allPins.filter(isShown))};
}

/** @param {number} task */
function runsInView(task) {
  const spans = spansOfTask(task);
  for (let i = Math.max(countBefore(spans, state.from) - 1, 0); i < spans.length; i++) {
    if (items.start[spans[i]] >= state.to) break;
    if (items.end[spans[i]] > state.from && shapeOf(spans[i]).cls <= CLASS.waitCpu) return true;
  }
  return false;
}

/** A digit for each task, as a string so that an equal one causes no new layout; or nothing. */
const activeTasks = memo(() => [state.onlyActive, state.from, state.to],
  () => state.onlyActive ? tasks.map(task => Number(runsInView(task.number))).join('') : '');

/**
 * False for a thread, or a whole group, that the reader has hidden for having nothing to do.
 * @param {Row} row
 * @returns {boolean}
 */
function isActive({task, children}) {
  if (!state.onlyActive) return true;
  return task === undefined ? !children || children.some(isActive) : activeTasks()[task] === '1';
}

function layOut() {
  const {roots, byKey} = rowTree();
  /** @type {Slot[]} */
  const slots = [];
  let height = 2;

  /** @type {(row: Row, depth: number, section: Section) => void} */
  const place = (row, depth, section) => {
    if (row.layer ? !shows(row.layer) : section === 'all' && !isActive(row)) return;
    slots.push(slotFor(row, depth, section, height));
    height = slots[slots.length - 1].bottom;
    const open = isOpen(row);
    for (const child of row.children || []) {
      // The sum stands in for the CPUs' rows when they are collapsed, or too many to read.
      const isSum = child.kind === 'load' && section === 'all';
      if (isSum ? !open || loads[row.host].cpuCount > MAX_FULL_CPUS : open) {
        place(child, depth + 1, section);
      }
    }
  };
  /** @type {(as: Section, key: string, name: string, detail: string, keys: string[]) => void} */
  const repeat = (section, key, name, detail, keys) => {
    const children = keys.flatMap(each => byKey.get(each) || []);
    if (children.length) place({key, kind: 'group', name, host: 0, detail, children}, 0, section);
  };
  repeat('pinned', 'g', 'Pinned', 'these stay in sight', state.pinned);
  const pinnedHeight = slots.length ? height : 0;
  repeat('open', 'go', openTitle(), 'the threads involved', openThreads());
  for (const root of roots) place(root, 0, 'all');
  return {slots, pinnedHeight, height: height + 8};
}

export const layout = memo(
  () => [state.toggled, state.layers, state.pinned, openThreads(), activeTasks()], layOut);

const pinnedScroll = () => Math.min(state.scroll,
  Math.max(Math.round(layout().pinnedHeight - MAX_PINNED_SHARE * plot.height), 0));

/** How much of the top of the screen the pinned rows cover. */
export const pinnedBottom = () => layout().pinnedHeight - pinnedScroll();

/** @param {Slot} slot How far up it has been scrolled. */
export const scrollOf = slot => slot.section === 'pinned' ? pinnedScroll() : state.scroll;

/** @param {number} height Of the part that is on the screen. */
export function visibleSlots(height) {
  const top = state.scroll + pinnedBottom();
  return layout().slots.filter(slot => slot.section === 'pinned' ? slot.bottom > pinnedScroll()
    : slot.bottom > top && slot.top < state.scroll + height);
}
