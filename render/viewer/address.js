// SPDX-License-Identifier: MIT
// Keeps the view and the notes in the page's URL, so that it can be shared and Back works.
import {byId} from './dom.js';
import {addNotes, notebook} from './notebook.js';
import {change, stateAsParameters, stateEvents, stateFromParameters} from './state.js';

/** Browsers limit how often a page may change its URL. */
const ADDRESS_DELAY_MS = 120;
/** Tells a step through the history from a URL that was pasted in. */
const OUR_ENTRY = 'kutap';

let addressTimer = 0;

function currentHash() {
  const parameters = stateAsParameters();
  for (const {time, text} of notebook.notes) parameters.append('note', `${time} ${text}`);
  return `#${String(parameters).replace(/%2C/g, ',')}`;
}

/** Returns the URL, having brought it up to date. */
export function writeAddress() {
  window.clearTimeout(addressTimer);
  if (currentHash() !== (location.hash || '#')) history.replaceState(OUR_ENTRY, '', currentHash());
  return location.href;
}

/**
 * A change that Back undoes.
 * @param {Partial<import('./state.js').State>} changes
 */
export function jump(changes) {
  writeAddress();
  history.pushState(OUR_ENTRY, '', location.href);
  change(changes);
}

/** @param {string} text */
function readAddress(text) {
  const parameters = new URLSearchParams(text);
  const notes = parameters.getAll('note').flatMap(note => {
    const parts = /^(-?\d+) (.+)$/.exec(note);
    return parts ? {time: Number(parts[1]), text: parts[2]} : [];
  });
  change(stateFromParameters(parameters));
  return notes;
}

export function followAddress() {
  const notes = readAddress(location.hash.slice(1) || byId('page').dataset.parameters || '');
  if (notes.length) addNotes(notes);
  writeAddress();
  window.addEventListener('popstate', event => {
    const linked = readAddress(location.hash.slice(1));
    // Going back must not bring back a note that was deleted since.
    if (event.state !== OUR_ENTRY && linked.length) addNotes(linked);
  });
  stateEvents.addEventListener('change', () => {
    window.clearTimeout(addressTimer);
    addressTimer = window.setTimeout(writeAddress, ADDRESS_DELAY_MS);
  });
}
