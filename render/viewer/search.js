// SPDX-License-Identifier: MIT
// Which items match the search and the highlighted row. The others are drawn grey.
import {CLASS, CLASS_COUNT, ROLE, facts} from './facts.js';
import {memo} from './memo.js';
import {state, threadKey} from './state.js';
import {classOfShape, itemCount, items, roleOfShape} from './trace.js';
import {parseDuration} from './units.js';

/**
 * @typedef {object} Tally
 * @property {number} count
 * @property {number} total
 * @property {number} shortest An item.
 * @property {number} longest
 */

/**
 * @typedef {object} Matches
 * @property {Uint8Array | null} marks By item; null if nothing is looked for.
 * @property {Tally[]} tallies By role.
 * @property {string} problem With what was typed.
 */

/** So that an expression for --highlight means the same here. */
const POSIX_CLASSES = new Map([['alnum', 'A-Za-z0-9'], ['alpha', 'A-Za-z'], ['digit', '0-9'],
  ['lower', 'a-z'], ['space', '\\s'], ['upper', 'A-Z'], ['xdigit', '0-9A-Fa-f']]);

const MUTED_CLASSES = Uint8Array.from({length: CLASS_COUNT}, (_, cls) =>
  cls <= CLASS.interval ? CLASS.muted : cls < CLASS.lost ? CLASS.waitMuted : cls);

/**
 * @param {number} item
 * @param {Uint8Array | null} marks
 */
export function classOf(item, marks) {
  const cls = classOfShape[items.shape[item]];
  return marks === null || marks[item] ? cls : MUTED_CLASSES[cls];
}

/**
 * Case matters only if it has a capital.
 * @param {string} text
 */
function compileSearch(text) {
  const source = text.replace(/\[:(\w+):\]/g, (whole, name) => POSIX_CLASSES.get(name) || whole);
  return new RegExp(source, /[A-Z]|\[:(upper|lower):\]/.test(text) ? '' : 'i');
}

/**
 * @param {string} text
 * @param {number} unset
 */
function parseBound(text, unset) {
  const bound = text.trim() ? parseDuration(text) : unset;
  if (isNaN(bound)) throw new SyntaxError(`'${text}' is not a duration: write it like 250us`);
  return bound;
}

const EXCLUDED = 0;
const ALLOWED = 1;
const NAMED = 2;

/**
 * An item matches if neither its shape nor its thread is excluded, and either matches by name.
 * @param {RegExp} pattern
 */
function matchNames(pattern) {
  const focus = state.focus;
  return {
    shapes: Uint8Array.from(facts.shapes, shape => {
      if (shape.role > ROLE.pin || shape.cls >= CLASS.unrecorded) return EXCLUDED;
      if (shape.kind === 'idle-states') return EXCLUDED;
      if (state.among && state.among !== Object.keys(ROLE)[shape.role]) return EXCLUDED;
      const named = pattern.test(shape.name) || (shape.call && pattern.test(shape.call));
      return named ? NAMED : ALLOWED;
    }),
    threads: Uint8Array.from(facts.threads, thread => {
      if (focus.startsWith('t') && threadKey(thread) !== focus) return EXCLUDED;
      return thread.tid && pattern.test(thread.name) ? NAMED : ALLOWED;
    }),
  };
}

/**
 * @param {RegExp} pattern
 * @param {number} least
 * @param {number} most
 * @returns {Matches}
 */
function findMatches(pattern, least, most) {
  const {start, end, shape, thread} = items;
  const {shapes, threads} = matchNames(pattern);
  const column = state.focus[0] === 'p' ? items.place : state.focus[0] === 'r' ? items.rpc : null;
  const wanted = Number(state.focus.slice(1));
  const marks = new Uint8Array(itemCount);
  const tallies = facts.counts.map(() => ({count: 0, total: 0, shortest: -1, longest: -1}));

  for (let item = 0; item < itemCount; item++) {
    if (shapes[shape[item]] * threads[thread[item]] < NAMED) continue;
    const length = end[item] - start[item];
    if (length < least || length > most || (column !== null && column[item] !== wanted)) continue;
    const tally = tallies[roleOfShape[shape[item]]];
    if (!tally.count++) tally.shortest = tally.longest = item;
    if (length < end[tally.shortest] - start[tally.shortest]) tally.shortest = item;
    if (length > end[tally.longest] - start[tally.longest]) tally.longest = item;
    tally.total += length;
    marks[item] = 1;
  }
  return {marks, tallies, problem: ''};
}

/** @type {() => Matches} */
export const matches = memo(
  () => [state.search, state.least, state.most, state.among, state.focus],
  () => {
    const nothing = {marks: null, tallies: [], problem: ''};
    if (!(state.search + state.least + state.most + state.among + state.focus)) return nothing;
    try {
      return findMatches(compileSearch(state.search), parseBound(state.least, 0),
        parseBound(state.most, Infinity));
    } catch (error) {
      if (!(error instanceof SyntaxError)) throw error;
      return {...nothing, problem: error.message};
    }
  });

/**
 * The next match by start after the selected one, or else from the view's edge. It wraps around.
 * @param {1 | -1} direction
 */
export function nextMatch(direction) {
  const marks = matches().marks;
  const start = items.start;
  const current = state.selected >= 0 && marks && marks[state.selected] ? state.selected : -1;
  const edge = direction > 0 ? state.from - 0.5 : state.to + 0.5;
  const now = current >= 0 ? start[current] : edge;
  let next = -1;
  let first = -1;
  /** @type {(a: number, b: number) => boolean} */
  const precedes = (a, b) => b < 0 || direction * (start[a] - start[b] || a - b) < 0;

  for (let item = 0; marks && item < itemCount; item++) {
    if (!marks[item]) continue;
    if (precedes(item, first)) first = item;
    if (direction * (start[item] - now || item - current) > 0 && precedes(item, next)) next = item;
  }
  return next >= 0 ? next : first;
}
