// SPDX-License-Identifier: MIT
// All that decides what is shown, and its spelling in a URL. Nothing else outlives a frame.
import {ROLE, facts} from './facts.js';
import {findings} from './paths.js';
import {itemCount, shapeOf} from './trace.js';

/**
 * Arrays are replaced and never changed, so that a change shows by comparing them.
 * @typedef {object} State
 * @property {string} pane
 * @property {number} from
 * @property {number} to
 * @property {number} scroll
 * @property {string[]} toggled The keys of groups that the reader has opened or collapsed.
 * @property {string[]} layers Those that are on.
 * @property {string[]} pinned The keys of rows that are repeated at the top.
 * @property {string} search
 * @property {string} least A duration, as typed.
 * @property {string} most
 * @property {string} among Which role of item to search, or nothing for all.
 * @property {string} focus The key of the highlighted row, or nothing.
 * @property {number[]} measure Two times, or none.
 * @property {string[]} threads The keys of the rows that the flame graph is of; none for all.
 * @property {boolean} onlyActive Threads must run in the view to be shown.
 * @property {number} selected An item, or -1.
 * @property {string} chosen "measure" if that is newer than the selection.
 * @property {number} finding The rank of the open one, or -1.
 * @property {number} request The item of the open one, or -1.
 * @property {number} step The selected step of their path, in place of an item; or -1.
 * @property {string} service The index of the one whose requests are listed, or nothing for all.
 * @property {string} filter
 * @property {string} slower A duration, as typed.
 * @property {boolean} inView
 * @property {string} sort
 * @property {string} flame Its kind, or nothing for the usual.
 * @property {string} theme
 */

const NARROWEST_VIEW = 10;
export const PANES = ['path', 'requests', 'timeline', 'flame'];

/**
 * The keys of the rows of some thread ids, in their order.
 * @param {number[]} tids
 * @param {number} [host]
 */
export function keysOfTids(tids, host) {
  return [...new Set(tids.flatMap(tid => facts.threads
    .filter(thread => tid && thread.tid === tid && (host === undefined || thread.host === host))
    .map(threadKey)))];
}

/** @param {import('./facts.js').Thread} thread */
export const threadKey = thread => `t${thread.host}.${thread.index}`;

/** @type {Readonly<State>} */
const firstState = {
  pane: 'timeline',
  from: facts.from,
  to: facts.to,
  scroll: 0,
  toggled: [],
  layers: facts.layers.filter(layer => layer.on).map(layer => layer.name),
  pinned: keysOfTids(facts.pinned),
  search: facts.highlight,
  least: '',
  most: '',
  among: '',
  focus: '',
  measure: facts.shade || [],
  threads: [],
  onlyActive: false,
  selected: -1,
  chosen: '',
  finding: -1,
  request: -1,
  step: -1,
  service: '',
  filter: '',
  slower: '',
  inView: false,
  sort: '-length',
  flame: '',
  theme: facts.theme,
};

/** @type {Readonly<State>} */
export const state = {...firstState};

/** Sends "change" whenever the state does. */
export const stateEvents = new EventTarget();

/** @param {Partial<State>} changes */
export function change(changes) {
  const next = {...state, ...changes};
  const width = Math.min(Math.max(next.to - next.from, NARROWEST_VIEW), facts.to - facts.from);
  if (next.from < facts.from || next.to > facts.to || width !== next.to - next.from) {
    next.from = Math.max(Math.min((next.from + next.to - width) / 2, facts.to - width), facts.from);
    next.to = next.from + width;
  }
  Object.assign(state, next);
  stateEvents.dispatchEvent(new Event('change'));
}

/** How far the view can be zoomed in from here, as a factor of its width. */
export const leastZoom = () => Math.min(NARROWEST_VIEW / (state.to - state.from), 1);

export const palette = () => state.theme === 'dark' ? facts.dark : facts.light;

/** @param {string} layer */
export const shows = layer => state.layers.includes(layer);

/**
 * @param {string[]} list
 * @param {string} element
 */
export function withToggled(list, element) {
  return list.includes(element) ? list.filter(other => other !== element) : [...list, element];
}

export const opensAtFinding = !facts.wantsTimeline && findings[0]?.request >= 0;

/** Only what differs from the first view. */
export function stateAsParameters() {
  const digits = state.to - state.from < 10000 ? 3 : 0;
  const rounded = {...state, from: +state.from.toFixed(digits), to: +state.to.toFixed(digits)};
  const first = new Map(Object.entries(firstState));
  // A page without any opens at its first finding.
  const isNeeded = (/** @type {string} */ name) => name === 'pane' && opensAtFinding;
  return new URLSearchParams(Object.entries(rounded)
    .filter(([name, value]) => isNeeded(name) || String(value) !== String(first.get(name)))
    .map(([name, value]) => [name, String(value)]));
}

/**
 * What is missing or makes no sense is as in the first view.
 * @param {URLSearchParams} parameters
 * @returns {State}
 */
export function stateFromParameters(parameters) {
  const next = {...firstState};
  for (const [name, first] of Object.entries(firstState)) {
    const text = parameters.get(name);
    if (text === null || (typeof first === 'number' && !isFinite(Number(text)))) continue;
    const value = Array.isArray(first) ? text.split(',').filter(Boolean)
      : typeof first === 'boolean' ? text === 'true' : text;
    Object.assign(next, {[name]: typeof first === 'number' ? Number(text) : value});
  }
  if (!(next.from < next.to)) Object.assign(next, {from: facts.from, to: facts.to});
  const times = next.measure.map(Number).sort((a, b) => a - b);
  next.measure = times.length === 2 && times.every(isFinite) ? times : [];
  /** @type {(item: number) => number} */
  const roleOf = item => Number.isInteger(item) && item >= 0 && item < itemCount
    ? shapeOf(item).role : NaN;
  if (!(roleOf(next.selected) < ROLE.use)) next.selected = -1;
  if (roleOf(next.request) !== ROLE.request) next.request = -1;
  if (!findings[next.finding]) next.finding = -1;
  const hasNoPath = next.pane === 'path' && next.request < 0 && next.finding < 0;
  if (!PANES.includes(next.pane) || hasNoPath) next.pane = firstState.pane;
  if (!['cpu', 'wait', 'wall'].includes(next.flame)) next.flame = '';
  return next;
}
