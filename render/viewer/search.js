// SPDX-License-Identifier: MIT
// Which items match the search and the highlighted row. The others are drawn grey.
import {wholeCalls} from './calls.js';
import {CLASS, CLASS_COUNT, ROLE, facts} from './facts.js';
import {memo} from './memo.js';
import {AS_PRINTED, EXCLUDED, NAMED, readQuery} from './query.js';
import {state, threadKey} from './state.js';
import {classOfShape, itemCount, items, itemsOfRole, roleOfShape} from './trace.js';
import {parseBound} from './units.js';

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
 * @property {Tally[]} tallies By shape.
 * @property {number} count
 * @property {boolean} joinsCalls Whether calls were taken whole, rather than span by span.
 * @property {string} problem With what was typed.
 */

const MATCH = 1;
const PIECE_OF_A_MATCH = 2;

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
 * @param {import('./facts.js').Shape} shape
 * @param {boolean} joinsCalls
 */
function isSearched({role, kind, cls}, joinsCalls) {
  if (role === ROLE.call || role === ROLE.fault) {
    return joinsCalls && (!state.among || role === ROLE.call);
  }
  if (role > ROLE.pin || cls >= CLASS.unrecorded || kind === 'idle-states') return false;
  if (state.among === 'call') return kind === 'syscall';
  return !state.among || state.among === Object.keys(ROLE)[role];
}

/** A call may cross CPUs and requests, so the row of one of those shows just its own spans. */
function shouldJoinCalls() {
  if (state.among || state.focus[0] === 'r') return state.among === 'call';
  return state.focus[0] !== 'p' || Boolean(state.search + state.least + state.most);
}

/**
 * @param {number} least
 * @param {number} most
 * @returns {Matches}
 */
function findMatches(least, most) {
  const {start, end, shape, thread} = items;
  const joinsCalls = shouldJoinCalls();
  const query = readQuery(state.search, !joinsCalls);
  const shapes = query.shapes.map((fit, i) =>
    isSearched(facts.shapes[i], joinsCalls) ? fit : EXCLUDED);
  const threads = query.threads.map((fit, i) =>
    state.focus[0] === 't' && threadKey(facts.threads[i]) !== state.focus ? EXCLUDED : fit);
  const column = state.focus[0] === 'p' ? items.place : state.focus[0] === 'r' ? items.rpc : null;
  const wanted = Number(state.focus.slice(1));
  const calls = joinsCalls ? wholeCalls() : null;
  const marks = new Uint8Array(itemCount);
  const tallies = facts.shapes.map(() => ({count: 0, total: 0, shortest: -1, longest: -1}));

  /** @param {number} item */
  const judge = item => {
    const [byShape, byThread] = [shapes[shape[item]], threads[thread[item]]];
    if (byShape === EXCLUDED || byThread === EXCLUDED) return;
    const length = end[item] - start[item];
    if (length < least || length > most || (column !== null && column[item] !== wanted)) return;
    if (byShape !== NAMED && byThread !== NAMED && !query.others?.has(item) &&
      !(byShape === AS_PRINTED && query.isPrinted(item))) return;
    const tally = tallies[shape[item]];
    if (!tally.count++) tally.shortest = tally.longest = item;
    if (length < end[tally.shortest] - start[tally.shortest]) tally.shortest = item;
    if (length > end[tally.longest] - start[tally.longest]) tally.longest = item;
    tally.total += length;
    marks[item] = MATCH;
  };
  for (const role of [ROLE.call, ROLE.fault, ROLE.interval, ROLE.pin]) {
    itemsOfRole[role].forEach(judge);
  }
  itemsOfRole[ROLE.run].forEach(item => {
    const call = calls === null ? 0 : calls[item];
    if (call && marks[call - 1]) marks[item] = PIECE_OF_A_MATCH;
    else if (!call || roleOfShape[shape[item]] === ROLE.wait) judge(item);
  });
  const count = tallies.reduce((sum, tally) => sum + tally.count, 0);
  return {marks, tallies, count, joinsCalls, problem: count ? '' : query.problem};
}

/** @type {() => Matches} */
export const matches = memo(
  () => [state.search, state.least, state.most, state.among, state.focus],
  () => {
    const nothing = {marks: null, tallies: [], count: 0, joinsCalls: true, problem: ''};
    if (!(state.search + state.least + state.most + state.among + state.focus)) return nothing;
    try {
      const found = findMatches(parseBound(state.least, 0), parseBound(state.most, Infinity));
      return found.problem ? {...nothing, problem: found.problem} : found;
    } catch (error) {
      if (!(error instanceof SyntaxError)) throw error;
      return {...nothing, problem: error.message};
    }
  });

/** The match that is selected, or that the selection is a piece of; or -1. */
function currentMatch() {
  const mark = matches().marks?.[state.selected];
  return mark === PIECE_OF_A_MATCH ? wholeCalls()[state.selected] - 1 : mark ? state.selected : -1;
}

/** Its place among the matches by start, from 1; or 0. */
export const matchNumber = memo(() => [matches(), state.selected], () => {
  const {marks} = matches();
  const start = items.start;
  const current = currentMatch();
  let number = 0;
  for (let item = 0; marks && current >= 0 && item < itemCount; item++) {
    if (marks[item] === MATCH && (start[item] - start[current] || item - current) <= 0) number++;
  }
  return number;
});

/**
 * The next match by start after the selected one, or else from the view's edge. It wraps around.
 * @param {1 | -1} direction
 */
export function nextMatch(direction) {
  const marks = matches().marks;
  const start = items.start;
  const current = currentMatch();
  const edge = direction > 0 ? state.from - 0.5 : state.to + 0.5;
  const now = current >= 0 ? start[current] : edge;
  let next = -1;
  let first = -1;
  /** @type {(a: number, b: number) => boolean} */
  const precedes = (a, b) => b < 0 || direction * (start[a] - start[b] || a - b) < 0;

  for (let item = 0; marks && item < itemCount; item++) {
    if (marks[item] !== MATCH) continue;
    if (precedes(item, first)) first = item;
    if (direction * (start[item] - now || item - current) > 0 && precedes(item, next)) next = item;
  }
  return next >= 0 ? next : first;
}
