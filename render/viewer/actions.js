// SPDX-License-Identifier: MIT
// What the reader can do, whether by key, pointer or button.
import {jump, move} from './address.js';
import {subjectOf} from './calls.js';
import {parseTime} from './clock.js';
import {toast} from './dom.js';
import {ROLE, facts} from './facts.js';
import {isOpen, layout, pinnedBottom} from './layout.js';
import {openStep, openStretch} from './requests.js';
import {rowTree} from './rows.js';
import {nextMatch} from './search.js';
import {change, leastZoom, shows, state, threadKey, withToggled} from './state.js';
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
  move({from: time - (time - state.from) * by, to: time + (state.to - time) * by});
}

/** @param {number} time By how much. */
export function pan(time) {
  move({from: state.from + time, to: state.to + time});
}

/** @type {(time: number, width?: number) => {from: number, to: number}} */
export const around = (time, width = state.to - state.from) => (
  {from: time - width / 2, to: time + width / 2});

export function showAll() {
  jump({from: facts.from, to: facts.to});
}

/**
 * @param {number} from
 * @param {number} to
 */
export function zoomTo(from, to) {
  jump({pane: 'timeline', ...around((from + to) / 2, (to - from) * 1.25)});
}

/** Two times: of the newer of measure and selection, or else of what is open; or none. */
export function chosenStretch() {
  const step = openStep();
  const subject = state.selected < 0 ? NO_ITEM : subjectOf(state.selected);
  const selection = step ? [step.start, step.end]
    : subject === NO_ITEM ? [] : [items.start[subject], items.end[subject]];
  const newer = state.chosen === 'measure' ? state.measure : [];
  return [newer, selection, state.measure, openStretch()].find(times => times.length) || [];
}

export function zoomToChosen() {
  const [from, to] = chosenStretch();
  if (to > from) zoomTo(from, to);
  else if (to === from) centreOn(from);
  else toast('Click a span, or drag along the axis, and then zoom to that.');
}

/** @param {number} time Brings it to the middle, zooming in if the view is too wide for that. */
export function centreOn(time) {
  const width = Math.min(state.to - state.from, (facts.to - facts.from) / 10);
  jump({pane: 'timeline', ...around(time, width)});
}

/**
 * Returns whether it could.
 * @param {string} text A time, or two with a comma.
 */
export function goTo(text) {
  const times = text.split(',').map(parseTime).sort((a, b) => a - b);
  if (times.length > 2 || times.some(isNaN)) {
    toast(`'${text}' is not a time: write it like 1.5s, -20ms, 14:03:07.113 or 1.2s,1.25s`);
    return false;
  }
  if (times[0] > facts.to || times[times.length - 1] < facts.from) {
    toast(`This page holds only ${formatTime(facts.from)} to ${formatTime(facts.to)}.`);
    return false;
  }
  if (times.length === 2) {
    jump({from: times[0], to: times[1]});
  } else {
    centreOn(times[0]);
    change({measure: [times[0], times[0]], chosen: 'measure'});
  }
  return true;
}

/** @param {string[]} keys Unless one is on the screen, opens and scrolls to the first there is. */
export function revealRow(keys) {
  /** @param {import('./layout.js').Slot} slot */
  const isOnScreen = slot => slot.section === 'pinned' ||
    (slot.top >= state.scroll + pinnedBottom() && slot.bottom <= state.scroll + plot.height);
  const [row] = keys.flatMap(key => rowTree().byKey.get(key) || []);
  if (!row || layout().slots.some(slot => keys.includes(slot.row.key) && isOnScreen(slot))) return;
  for (let group = row.parent; group; group = group.parent) {
    if (!isOpen(group)) change({toggled: withToggled(state.toggled, group.key)});
    if (group.layer && !shows(group.layer)) change({layers: [...state.layers, group.layer]});
  }
  if (!layout().slots.some(each => each.row === row)) change({onlyActive: false});
  const [slot] = layout().slots.filter(each => each.row === row);
  const above = pinnedBottom() + (plot.height - pinnedBottom()) / 3;
  if (!isOnScreen(slot)) change({scroll: Math.max(Math.round(slot.top - above), 0)});
}

/** @param {number} item The changes that select it, in place of all else. */
export const selecting = item => ({selected: item, step: -1, chosen: ''});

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
  jump({...view, ...selecting(item), pane: 'timeline'});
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
  const wakeup = wakeupBehind(state.selected);
  const waker = wakeup === NO_ITEM ? NO_ITEM : wakerSpan(wakeup);
  if (waker === NO_ITEM) {
    toast('This page holds no waker of that.');
    return;
  }
  const time = items.start[wakeup];
  const width = Math.min(state.to - state.from, lengthOf(waker) * plot.width / 24);
  const stays = time > state.from && time < state.to && width === state.to - state.from;
  jump({...stays ? {} : around(time, width), ...selecting(waker)});
  const key = threadKey(threadOf(waker));
  const hasRow = !shapeOf(waker).kind.endsWith('irq') && rowTree().byKey.has(key);
  revealRow([hasRow ? key : `p${items.place[waker]}`]);
}

export function toggleOnlyActive() {
  change({onlyActive: !state.onlyActive});
}

/** @param {string} name */
export function highlightName(name, keepsBounds = false) {
  change({...keepsBounds ? {} : NO_SEARCH, pane: 'timeline',
    search: `^${name.replace(/[.*+?^${}()|[\]\\]/g, '\\$&')}$`});
}

/** @param {string} key */
export function highlightRow(key) {
  change({focus: state.focus === key ? '' : key});
}

export const NO_SEARCH = {search: '', least: '', most: '', among: '', focus: ''};

/** The measure and the selection first, then the search, and then what is open in the timeline. */
export function clearChoices() {
  if (state.measure.length || state.selected >= 0 || state.step >= 0) {
    change({measure: [], threads: [], ...selecting(NO_ITEM)});
  } else if (state.search + state.least + state.most + state.among + state.focus) {
    change(NO_SEARCH);
  } else if (state.pane === 'timeline') {
    jump({finding: -1, request: -1});
  }
}
