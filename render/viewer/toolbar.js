// SPDX-License-Identifier: MIT
// The title, the tabs, and the controls above each pane.
import {goTo, showAll, stepThroughMatches, toggleOnlyActive, zoom} from './actions.js';
import {canGoBack, jump, writeAddress} from './address.js';
import {openRequest} from './cause.js';
import {byId, checkbox, inputById, onEnter, toast, useColours} from './dom.js';
import {ROLE, facts} from './facts.js';
import {closeMenus, toggleHelp} from './keys.js';
import {memo} from './memo.js';
import {openTitle, requestNamed} from './requests.js';
import {rowTree} from './rows.js';
import {matchNumber, matches} from './search.js';
import {keepWhatIsTyped} from './side.js';
import {PANES, change, palette, shows, state, withToggled} from './state.js';
import {formatNumber} from './units.js';

/** Each is both an input's id and a member of the state. */
const SEARCH_FIELDS = /** @type {const} */ (['search', 'least', 'most', 'among']);
const FIELDS = /** @type {const} */ ([...SEARCH_FIELDS, 'filter', 'slower', 'service']);
const TYPING_DELAY_MS = 200;

let typingTimer = 0;

function takeFields() {
  window.clearTimeout(typingTimer);
  change(Object.fromEntries(FIELDS.map(id => [id, inputById(id).value])));
}

/** @param {{shiftKey: boolean}} event */
function goToMatch({shiftKey}) {
  const request = matches().count ? undefined : requestNamed(state.search);
  if (request === undefined) stepThroughMatches(shiftKey ? -1 : 1);
  else openRequest(request);
}

function setUpFields() {
  for (const id of FIELDS) {
    inputById(id).addEventListener('input', () => {
      window.clearTimeout(typingTimer);
      typingTimer = window.setTimeout(takeFields, TYPING_DELAY_MS);
    });
    onEnter(id, takeFields);
  }
  for (const id of SEARCH_FIELDS) {
    onEnter(id, (_, event) => {
      goToMatch(event);
      // There Enter steps on, and so do the other keys.
      if (matches().count) byId('next').focus();
    });
  }
  byId('next').onclick = goToMatch;
  byId('previous').onclick = () => stepThroughMatches(-1);
  onEnter('time', text => goTo(text) && byId('time').blur());
}

function addLayerSwitches() {
  const present = new Set([...rowTree().byKey.values()].map(row => row.layer));
  for (const {role, kind} of facts.shapes) {
    if (role > ROLE.wait && role < ROLE.call) present.add(kind);
  }
  byId('layer-list').append(...facts.layers.filter(({name}) => present.has(name))
    .map(({name, title}) => checkbox(title, false,
      () => change({layers: withToggled(state.layers, name)}), name)));
}

async function copyLink() {
  keepWhatIsTyped();
  const address = writeAddress();
  try {
    await navigator.clipboard.writeText(address);
    toast('Copied. The part from # on also works with any copy of this file.');
  } catch (error) {
    toast('Copy it from the address bar, which always holds the current view.');
  }
}

export function setUpToolbar() {
  byId('title').textContent = facts.title;
  byId('subtitle').textContent = byId('subtitle').title = facts.subtitle;
  for (const pane of PANES) byId(`${pane}-tab`).onclick = () => jump({pane});
  byId('requests-tab').hidden = !facts.counts[ROLE.request];
  byId('back').onclick = () => history.back();
  byId('zoom-in').onclick = () => zoom(1 / 2);
  byId('zoom-out').onclick = () => zoom(2);
  byId('zoom-all').onclick = showAll;
  byId('only-active').onclick = toggleOnlyActive;
  byId('theme').onclick = () => change({theme: state.theme === 'dark' ? 'light' : 'dark'});
  byId('copy-link').onclick = copyLink;
  byId('toggle-side').onclick = () => byId('side').hidden = !byId('side').hidden;
  byId('toggle-help').onclick = byId('close-help').onclick = toggleHelp;
  window.addEventListener('pointerdown', ({target}) => closeMenus(target));
  setUpFields();
  addLayerSwitches();
}

function showTabs() {
  for (const pane of PANES) {
    byId(`${pane}-tab`).setAttribute('aria-selected', String(pane === state.pane));
    byId(`${pane}-pane`).classList.toggle('behind', pane !== state.pane);
  }
  byId('path-tab').textContent = openTitle();
  byId('path-tab').hidden = !openTitle();
}

function showMatchNumber() {
  const {marks, count, problem} = matches();
  const place = matchNumber() ? `${formatNumber(matchNumber())} of ${formatNumber(count)}`
    : `${formatNumber(count)} found`;
  byId('match-number').textContent = byId('match-number').title = marks ? place : '';
  byId('search').closest('.cluster')?.classList.toggle('wrong', Boolean(problem));
}

/** Each brings some controls in line with the state. */
export const toolbarUpdates = [
  ...FIELDS.map(id => memo(() => [state[id]], () => {
    if (inputById(id).value !== state[id]) inputById(id).value = state[id];
  })),
  memo(() => [state.pane, state.finding, state.request], showTabs),
  memo(() => [matches(), matchNumber()], showMatchNumber),
  memo(() => [canGoBack()], () => byId('back').toggleAttribute('disabled', !canGoBack())),
  memo(() => [state.onlyActive],
    () => byId('only-active').setAttribute('aria-pressed', String(state.onlyActive))),
  memo(() => [state.layers], () => {
    byId('layer-list').querySelectorAll('input').forEach(box => box.checked = shows(box.name));
  }),
  memo(() => [palette()], () => useColours(palette(), palette() === facts.dark)),
];
