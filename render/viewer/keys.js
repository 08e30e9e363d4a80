// SPDX-License-Identifier: MIT
// The keyboard, and the help that lists it.
import {clearChoices, pan, showAll, stepThroughMatches, toggleOnlyActive, zoom,
  zoomToChosen} from './actions.js';
import {goToCause} from './cause.js';
import {byId, inputById, make, table} from './dom.js';
import {timeAtPointer} from './pointer.js';
import {change, state} from './state.js';
import {plot} from './surface.js';

/** @param {string} id */
function typeIn(id) {
  if (byId('side').contains(byId(id))) byId('side').hidden = false;
  if (byId('timeline-pane').contains(byId(id))) {
    // It can take the focus only once it is in sight.
    change({pane: 'timeline'});
    byId('timeline-pane').classList.remove('behind');
  }
  inputById(id).focus();
  inputById(id).select();
}

/** @param {number} share Of the screen. */
const scrollRows = share => change({scroll: Math.round(state.scroll + share * plot.height)});

export function toggleHelp() {
  byId('help').hidden = !byId('help').hidden;
}

/**
 * Returns whether any was open.
 * @param {EventTarget | null} [except] The one that holds this stays open.
 */
export function closeMenus(except) {
  const menus = [...document.querySelectorAll('details[open]')]
    .filter(menu => !(except instanceof Node && menu.contains(except)));
  for (const menu of menus) menu.removeAttribute('open');
  return menus.length > 0;
}

/** @type {[keys: string[], meaning: string, action: () => void][]} */
const BINDINGS = [
  [['w', '+', '='], 'Zoom in, around the pointer', () => zoom(2 / 3, timeAtPointer())],
  [['s', '-'], 'Zoom out', () => zoom(3 / 2, timeAtPointer())],
  [['a', 'ArrowLeft'], 'Earlier', () => pan((state.from - state.to) / 8)],
  [['d', 'ArrowRight'], 'Later', () => pan((state.to - state.from) / 8)],
  [['ArrowUp'], 'Scroll up', () => scrollRows(-0.1)],
  [['ArrowDown'], 'Scroll down', () => scrollRows(0.1)],
  [['PageUp'], 'A screen up', () => scrollRows(-0.9)],
  [['PageDown'], 'A screen down', () => scrollRows(0.9)],
  [['0', 'Home'], 'Show everything', showAll],
  [['z'], 'Zoom to the measure or the selection', zoomToChosen],
  [['o'], 'Show only the threads active in this view, or all', toggleOnlyActive],
  [['f'], 'Follow the selection to its cause', goToCause],
  [['/'], 'Search', () => typeIn(state.pane === 'requests' ? 'filter' : 'search')],
  [['n'], 'Next match', () => stepThroughMatches(1)],
  [['N'], 'Previous match', () => stepThroughMatches(-1)],
  [['g'], 'Go to a time', () => typeIn('time')],
  [['m'], 'Make a note', () => typeIn('note')],
  [['Escape'], 'Close a menu; clear the selection, then the search',
    () => byId('help').hidden ? clearChoices() : toggleHelp()],
  [['?'], 'This help', toggleHelp],
];

/** @param {KeyboardEvent} event */
function pressKey(event) {
  const target = event.target;
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.key === 'Escape' && closeMenus()) return;
  if (target instanceof HTMLElement && target.matches('input:not([type=checkbox]), select')) {
    if (event.key !== 'Escape') return;
    // Or the browser would also empty the search.
    event.preventDefault();
    target.blur();
    return;
  }
  const binding = BINDINGS.find(([keys]) => keys.includes(event.key));
  // In the other panes, these scroll as they do in any page.
  if (!binding || (state.pane !== 'timeline' && /^(Arrow|Page|Home)/.test(event.key))) return;
  event.preventDefault();
  binding[2]();
}

export function listenToKeys() {
  window.addEventListener('keydown', pressKey);
  byId('keys').append(table(BINDINGS.map(([keys, meaning]) =>
    [make('span', ...keys.map(key => make('kbd', key.replace('Arrow', '')))), meaning])));
}
