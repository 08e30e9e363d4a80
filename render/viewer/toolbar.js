// SPDX-License-Identifier: MIT
// The title and the controls along the top.
import {goTo, showAll, stepThroughMatches, toggleOnlyActive, zoom} from './actions.js';
import {writeAddress} from './address.js';
import {byId, inputById, make, toast, useColours} from './dom.js';
import {ROLE, facts} from './facts.js';
import {toggleHelp} from './keys.js';
import {memo} from './memo.js';
import {rowTree} from './rows.js';
import {change, palette, shows, state, withToggled} from './state.js';

/** Each is both an input's id and a member of the state. */
const SEARCH_FIELDS = /** @type {const} */ (['search', 'least', 'most', 'among']);
const TYPING_DELAY_MS = 200;

let typingTimer = 0;

function takeSearch() {
  window.clearTimeout(typingTimer);
  change(Object.fromEntries(SEARCH_FIELDS.map(id => [id, inputById(id).value])));
}

/**
 * @param {string} id
 * @param {(text: string, event: KeyboardEvent) => void} action
 */
export function onEnter(id, action) {
  inputById(id).addEventListener('keydown', event => {
    if (event.key === 'Enter' && !event.isComposing) action(inputById(id).value.trim(), event);
  });
}

function addLayerSwitches() {
  const present = new Set([...rowTree().byKey.values()].map(row => row.layer));
  for (const shape of facts.shapes) if (shape.role > ROLE.wait) present.add(shape.kind);
  for (const {name, title} of facts.layers.filter(layer => present.has(layer.name))) {
    const box = Object.assign(document.createElement('input'), {type: 'checkbox', name});
    box.onchange = () => change({layers: withToggled(state.layers, name)});
    byId('layer-list').append(make('label', box, title));
  }
  window.addEventListener('pointerdown', ({target}) => {
    if (target instanceof Node && !byId('layers').contains(target)) {
      byId('layers').removeAttribute('open');
    }
  });
}

async function copyLink() {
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
  byId('subtitle').textContent = facts.subtitle;
  for (const id of SEARCH_FIELDS) {
    inputById(id).addEventListener('input', () => {
      window.clearTimeout(typingTimer);
      typingTimer = window.setTimeout(takeSearch, TYPING_DELAY_MS);
    });
    onEnter(id, (_, event) => {
      takeSearch();
      stepThroughMatches(event.shiftKey ? -1 : 1);
    });
  }
  onEnter('time', goTo);
  byId('zoom-in').onclick = () => zoom(1 / 2);
  byId('zoom-out').onclick = () => zoom(2);
  byId('zoom-all').onclick = showAll;
  byId('only-active').onclick = toggleOnlyActive;
  byId('theme').onclick = () => change({theme: state.theme === 'dark' ? 'light' : 'dark'});
  byId('copy-link').onclick = copyLink;
  byId('toggle-side').onclick = () => byId('side').hidden = !byId('side').hidden;
  byId('toggle-help').onclick = byId('close-help').onclick = toggleHelp;
  addLayerSwitches();
}

/** Each brings some controls in line with the state. */
export const toolbarUpdates = [
  ...SEARCH_FIELDS.map(id => memo(() => [state[id]], () => {
    if (inputById(id).value !== state[id]) inputById(id).value = state[id];
  })),
  memo(() => [state.active], () => {
    byId('only-active').setAttribute('aria-pressed', String(state.active.length > 0));
  }),
  memo(() => [state.layers], () => {
    byId('layer-list').querySelectorAll('input').forEach(box => box.checked = shows(box.name));
  }),
  memo(() => [palette()], () => useColours(palette(), palette() === facts.dark)),
];
