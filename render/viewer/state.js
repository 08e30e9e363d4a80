// SPDX-License-Identifier: MIT
// All that decides what is shown, and its spelling in a URL. Nothing else outlives a frame.
import {facts} from './facts.js';
import {itemCount} from './trace.js';

/**
 * Arrays are replaced and never changed, so that a change shows by comparing them.
 * @typedef {object} State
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
 * @property {number[]} active Two times, between which a thread must run to be shown; or none.
 * @property {number} selected An item, or -1.
 * @property {string} theme
 */

const NARROWEST_VIEW = 10;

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
  active: [],
  selected: -1,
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

/** Only what differs from the first view. */
export function stateAsParameters() {
  const digits = state.to - state.from < 10000 ? 3 : 0;
  const rounded = {...state, from: +state.from.toFixed(digits), to: +state.to.toFixed(digits)};
  const first = new Map(Object.entries(firstState));
  return new URLSearchParams(Object.entries(rounded)
    .filter(([name, value]) => String(value) !== String(first.get(name)))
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
    const value = Array.isArray(first) ? text.split(',').filter(Boolean) : text;
    Object.assign(next, {[name]: typeof first === 'number' ? Number(text) : value});
  }
  if (!(next.from < next.to)) Object.assign(next, {from: facts.from, to: facts.to});
  for (const name of /** @type {const} */ (['measure', 'active'])) {
    const times = next[name].map(Number).sort((a, b) => a - b);
    next[name] = times.length === 2 && times.every(isFinite) ? times : [];
  }
  if (!Number.isInteger(next.selected) || next.selected < 0 || next.selected >= itemCount) {
    next.selected = -1;
  }
  return next;
}
