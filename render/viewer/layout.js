// SPDX-License-Identifier: MIT
// Where each row goes. Heights are in CSS pixels from the top of the first row.
import {CLASS} from './facts.js';
import {countBefore, spansOfTask} from './lists.js';
import {memo, once} from './memo.js';
import {rowTree} from './rows.js';
import {shows, state} from './state.js';
import {items, shapeOf} from './trace.js';
import {loads} from './track.js';

/** @typedef {import('./rows.js').Row} Row */

/**
 * @typedef {object} Slot
 * @property {Row} row
 * @property {number} depth
 * @property {boolean} pinned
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
 * @param {boolean} pinned
 * @param {number} top
 * @returns {Slot}
 */
function slotFor(row, depth, pinned, top) {
  const isThin = row.kind === 'cpu' && !pinned && loads[row.host].cpuCount > MAX_FULL_CPUS;
  // A thread or a CPU has one lane, and asking would read all its spans.
  const laneCount = row.tracks && !row.pins ? row.tracks().length : 1;
  const allPins = row.pins && !isThin ? row.pins() : NO_PINS;
  /** @param {number} item */
  const isShown = item => shows(shapeOf(item).kind);
  const laneTop = top + (row.kind === 'cpu' && !isThin ? OWNER_HEIGHT : 0);
  const laneHeight = laneHeightOf(row, laneCount, isThin);
  const laneBottom = laneTop + laneCount * laneHeight;
  const bottom = laneBottom + (allPins.some(isShown) ? PIN_HEIGHT : 0) + (isThin ? 2 : 4);
  return {row, depth, pinned, top, bottom, laneTop, laneHeight, laneBottom,
    pins: once(() => allPins.filter(isShown))};
}

/**
 * False for a thread, or a whole process, that the reader has hidden for having nothing to do.
 * @param {Row} row
 * @returns {boolean}
 */
function isActive({task, children}) {
  const [from, to] = state.active;
  if (!state.active.length || task === undefined) return !children || children.some(isActive);
  const spans = spansOfTask(task);
  return spans.subarray(Math.max(countBefore(spans, from) - 1, 0), countBefore(spans, to))
    .some(item => items.end[item] > from && shapeOf(item).cls <= CLASS.waitCpu);
}

export const layout = memo(() => [state.toggled, state.layers, state.pinned, state.active], () => {
  const {roots, byKey} = rowTree();
  /** @type {Slot[]} */
  const slots = [];
  let height = 2;

  /** @type {(row: Row, depth: number, pinned: boolean) => void} */
  const place = (row, depth, pinned) => {
    if (row.layer ? !shows(row.layer) : !pinned && !isActive(row)) return;
    slots.push(slotFor(row, depth, pinned, height));
    height = slots[slots.length - 1].bottom;
    const open = isOpen(row);
    for (const child of row.children || []) {
      // The sum stands in for the CPUs' rows when they are collapsed, or too many to read.
      const isSum = child.kind === 'load';
      if (isSum ? !open || loads[row.host].cpuCount > MAX_FULL_CPUS : open) {
        place(child, depth + 1, pinned);
      }
    }
  };
  const children = state.pinned.flatMap(key => byKey.get(key) || []);
  if (children.length) {
    const detail = 'kept together, to compare them';
    place({key: 'g', kind: 'group', name: 'Pinned', host: 0, detail, children}, 0, true);
  }
  for (const root of roots) place(root, 0, false);
  return {slots, height: height + 8};
});

/** @param {number} height Of the part that is on the screen. */
export function visibleSlots(height) {
  return layout().slots.filter(slot => slot.bottom > state.scroll &&
    slot.top < state.scroll + height);
}
