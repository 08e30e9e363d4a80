// SPDX-License-Identifier: MIT
// What the reader can do, whether by key, pointer or button.
import {jump} from './address.js';
import {parseTime} from './clock.js';
import {toast} from './dom.js';
import {ROLE, facts} from './facts.js';
import {isOpen, layout} from './layout.js';
import {rowTree} from './rows.js';
import {nextMatch} from './search.js';
import {change, keysOfTids, leastZoom, shows, state, threadKey, withToggled} from './state.js';
import {plot} from './surface.js';
import {items, lengthOf, shapeOf, threadOf} from './trace.js';
import {NO_ITEM} from './track.js';
import {formatTime} from './units.js';
import {wakerSpan, wakeupBehind} from './wakeups.js';

/**
 * @param {number} factor Below 1 to zoom in.
 * @param {number} time What stays in its place.
 */
export function zoom(factor, time = (state.from + state.to) / 2) {
  const by = Math.max(factor, leastZoom());
  change({from: time - (time - state.from) * by, to: time + (state.to - time) * by});
}

/** @param {number} time By how much. */
export function pan(time) {
  change({from: state.from + time, to: state.to + time});
}

/** @type {(time: number, width?: number) => {from: number, to: number}} */
const around = (time, width = state.to - state.from) => (
  {from: time - width / 2, to: time + width / 2});

export function showAll() {
  jump({from: facts.from, to: facts.to});
}

/** @type {(from: number, to: number) => void} */
export const zoomTo = (from, to) => jump(around((from + to) / 2, (to - from) * 1.25));

export function zoomToChosen() {
  const [from, to] = state.measure;
  if (to > from) zoomTo(from, to);
  else if (state.selected >= 0) zoomTo(items.start[state.selected], items.end[state.selected]);
  else toast('Click a span, or drag along the axis, and then zoom to that.');
}

/** @param {number} time Brings it to the middle, zooming in if the view is too wide for that. */
export function centreOn(time) {
  const width = Math.min(state.to - state.from, (facts.to - facts.from) / 10);
  jump(around(time, width));
}

/** @param {string} text A time, or two with a comma. */
export function goTo(text) {
  const times = text.split(',').map(parseTime).sort((a, b) => a - b);
  if (times.length > 2 || times.some(isNaN)) {
    toast(`'${text}' is not a time: write it like 1.5s, -20ms, 14:03:07.113 or 1.2s,1.25s`);
  } else if (times[0] > facts.to || times[times.length - 1] < facts.from) {
    toast(`This page holds only ${formatTime(facts.from)} to ${formatTime(facts.to)}.`);
  } else if (times.length === 2) {
    jump({from: times[0], to: times[1]});
  } else {
    centreOn(times[0]);
    change({measure: [times[0], times[0]]});
  }
}

/** @param {string[]} keys Unless one is on the screen, opens and scrolls to the first there is. */
function revealRow(keys) {
  /** @param {import('./layout.js').Slot} slot */
  const isOnScreen = slot => slot.top >= state.scroll && slot.bottom <= state.scroll + plot.height;
  const [row] = keys.flatMap(key => rowTree().byKey.get(key) || []);
  if (!row || layout().slots.some(slot => keys.includes(slot.row.key) && isOnScreen(slot))) return;
  for (let group = row.parent; group; group = group.parent) {
    if (!isOpen(group)) change({toggled: withToggled(state.toggled, group.key)});
    if (group.layer && !shows(group.layer)) change({layers: [...state.layers, group.layer]});
  }
  if (!layout().slots.some(each => each.row === row)) change({active: []});
  const [slot] = layout().slots.filter(each => each.row === row);
  if (!isOnScreen(slot)) change({scroll: Math.max(Math.round(slot.top - plot.height / 3), 0)});
}

/**
 * Selects it, and moves no more than it takes to make it out.
 * @param {number} item
 */
export function showItem(item) {
  const {role, kind} = shapeOf(item);
  const length = lengthOf(item);
  const middle = items.start[item] + length / 2;
  let view = {};
  if (length && (length < 12 * plot.pixel || length > state.to - state.from)) {
    view = around(middle, length * 4);
  } else if (items.start[item] < state.from || items.end[item] > state.to) {
    view = around(middle);
  }
  jump({...view, selected: item});
  if (role === ROLE.pin && !shows(kind)) change({layers: [...state.layers, kind]});
  const place = `p${items.place[item]}`;
  revealRow(role === ROLE.interval ? [place] : [threadKey(threadOf(item)), place]);
}

/** @param {1 | -1} direction */
export function stepThroughMatches(direction) {
  const item = nextMatch(direction);
  if (item >= 0) showItem(item);
  else toast('Nothing matches.');
}

export function followWakeup() {
  const wakeup = state.selected < 0 ? NO_ITEM : wakeupBehind(state.selected);
  const waker = wakeup === NO_ITEM ? NO_ITEM : wakerSpan(wakeup);
  if (waker === NO_ITEM) {
    toast(state.selected < 0 ? "Click a thread's span or wait, to follow it to its waker."
      : 'This page holds no waker of that.');
    return;
  }
  const time = items.start[wakeup];
  const width = Math.min(state.to - state.from, lengthOf(waker) * plot.width / 24);
  const stays = time > state.from && time < state.to && width === state.to - state.from;
  jump({...stays ? {} : around(time, width), selected: waker});
  const key = threadKey(threadOf(waker));
  const hasRow = !shapeOf(wakeup).byInterrupt && rowTree().byKey.has(key);
  revealRow([hasRow ? key : `p${items.place[waker]}`]);
}

/** @param {import('./facts.js').Finding} finding */
export function showFinding({view, shade, tids, host}) {
  jump({from: view[0], to: view[1], measure: shade, pinned: keysOfTids(tids, host), scroll: 0,
    toggled: state.toggled.filter(key => key !== 'g'), selected: -1, ...NO_SEARCH});
}

export function toggleOnlyActive() {
  change({active: state.active.length ? [] : [Math.floor(state.from), Math.ceil(state.to)]});
}

/** @param {string} name */
export function highlightName(name) {
  change({...NO_SEARCH, search: `^${name.replace(/[.*+?^${}()|[\]\\]/g, '\\$&')}$`});
}

/** @param {string} key */
export function highlightRow(key) {
  change({focus: state.focus === key ? '' : key});
}

export const NO_SEARCH = {search: '', least: '', most: '', among: '', focus: ''};

/** The measure and the selection first, and then the search. */
export function clearChoices() {
  change(state.measure.length || state.selected >= 0 ? {measure: [], selected: -1} : NO_SEARCH);
}
