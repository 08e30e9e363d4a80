// SPDX-License-Identifier: MIT
// Keeps the view and the notes in the page's URL, so that it can be shared and Back works.
import {byId} from './dom.js';
import {addNotes, notebook} from './notebook.js';
import {change, state, stateAsParameters, stateEvents, stateFromParameters} from './state.js';

/** @typedef {Partial<import('./state.js').State>} Changes */

/** Browsers limit how often a page may change its URL. */
const ADDRESS_DELAY_MS = 120;
/** More steps than this in such a time, as from a key held down, are one step for Back. */
const MAX_STEPS = 40;
const MAX_STEPS_MS = 10000;
/** Turns of the wheel, and the like, are one step for Back until they pause for this long. */
const GESTURE_PAUSE_MS = 700;

let addressTimer = 0;
let lastMoveMs = -Infinity;
let stepCount = 0;
/** @type {number[]} */
let recentStepsMs = [];

/** Whether Back stays in this page. */
export const canGoBack = () => stepCount > 0;

function currentHash() {
  const parameters = stateAsParameters();
  for (const {time, text} of notebook.notes) parameters.append('note', `${time} ${text}`);
  return `#${String(parameters).replace(/%2C/g, ',')}`;
}

/** Returns the URL, having brought it up to date. */
export function writeAddress() {
  window.clearTimeout(addressTimer);
  if (currentHash() !== (location.hash || '#') || !history.state) {
    history.replaceState({stepCount}, '', currentHash());
  }
  return location.href;
}

/**
 * A change that Back undoes. Returns whether anything changed.
 * @param {Changes} changes
 */
export function jump(changes) {
  const before = currentHash();
  lastMoveMs = -Infinity;
  change(changes);
  if (currentHash() === before) return false;
  recentStepsMs = recentStepsMs.filter(time => performance.now() - time < MAX_STEPS_MS);
  if (recentStepsMs.length === MAX_STEPS) return true;
  recentStepsMs.push(performance.now());
  history.replaceState({stepCount}, '', before);
  history.pushState({stepCount: ++stepCount}, '', currentHash());
  return true;
}

/**
 * One of the many small changes of a gesture, all of which Back undoes at once.
 * @param {Changes} changes
 */
export function move(changes) {
  if (performance.now() - lastMoveMs < GESTURE_PAUSE_MS) change(changes);
  else if (!jump(changes)) return;
  lastMoveMs = performance.now();
}

/**
 * Shows a view from before. How the reader has set the page up since then stays.
 * @param {URLSearchParams} parameters
 */
function goBackTo(parameters) {
  const {theme, layers, pinned, onlyActive} = state;
  change({...stateFromParameters(parameters), theme, layers, pinned, onlyActive});
}

/** @param {URLSearchParams} parameters */
function followLink(parameters) {
  const notes = parameters.getAll('note').flatMap(note => {
    const parts = /^(-?\d+) (.+)$/.exec(note);
    return parts ? {time: Number(parts[1]), text: parts[2]} : [];
  });
  change(stateFromParameters(parameters));
  if (notes.length) addNotes(notes);
}

/** @param {Changes} opening What to show if the URL asks for nothing. */
export function followAddress(opening) {
  const asked = location.hash.slice(1) || byId('page').dataset.parameters;
  stepCount = history.state?.stepCount || 0;
  if (asked) followLink(new URLSearchParams(asked));
  else change(opening);
  writeAddress();
  window.addEventListener('popstate', event => {
    const parameters = new URLSearchParams(location.hash.slice(1));
    lastMoveMs = -Infinity;
    // Only a URL that was pasted in has no state.
    stepCount = event.state ? event.state.stepCount : stepCount + 1;
    if (event.state) goBackTo(parameters);
    else followLink(parameters);
    writeAddress();
  });
  stateEvents.addEventListener('change', () => {
    window.clearTimeout(addressTimer);
    addressTimer = window.setTimeout(writeAddress, ADDRESS_DELAY_MS);
  });
}
