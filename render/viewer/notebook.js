// SPDX-License-Identifier: MIT
// The reader's notes and saved views. The browser keeps them, and a copy of the page can hold them.
import {byId} from './dom.js';
import {facts} from './facts.js';
import {change} from './state.js';

/** @typedef {{time: number, text: string}} Note */
/** @typedef {{name: string, parameters: string}} SavedView */
/** @typedef {{notes: Note[], views: SavedView[]}} Notebook */

const untouchedPage = /** @type {HTMLElement} */ (byId('page').cloneNode(true));
/** Each copy has its own, or what the browser kept for the original would hide its notes. */
const storageKey = `kutap ${facts.id} ${byId('page').dataset.copy || ''}`;

/** @returns {Notebook} */
function readNotebook() {
  const inPage = byId('page').dataset.notebook || '{"notes": [], "views": []}';
  try {
    return JSON.parse(localStorage.getItem(storageKey) || inPage);
  } catch (error) {
    return JSON.parse(inPage);
  }
}

/** @type {Readonly<Notebook>} */
export const notebook = readNotebook();

/**
 * Returns false if the browser refuses to keep them, as it may for a file.
 * @param {Partial<Notebook>} changes
 */
export function changeNotebook(changes) {
  Object.assign(notebook, changes);
  change({});
  try {
    localStorage.setItem(storageKey, JSON.stringify(notebook));
    return true;
  } catch (error) {
    return false;
  }
}

/** @param {Note[]} notes Those that it has already are skipped. */
export function addNotes(notes) {
  const all = new Map([...notebook.notes, ...notes].map(note => [note.time + note.text, note]));
  return changeNotebook({notes: [...all.values()].sort((a, b) => a.time - b.time)});
}

/** @param {string} parameters The view that the copy opens with. */
export function downloadCopy(parameters) {
  const copy = /** @type {HTMLElement} */ (document.documentElement.cloneNode(true));
  const page = /** @type {HTMLElement} */ (untouchedPage.cloneNode(true));
  Object.assign(page.dataset, {copy: Date.now(), notebook: JSON.stringify(notebook), parameters});
  copy.querySelectorAll('#page').forEach(used => used.replaceWith(page));
  const anchor = document.createElement('a');
  const file = new Blob(['<!DOCTYPE html>\n', copy.outerHTML], {type: 'text/html'});
  anchor.href = URL.createObjectURL(file);
  anchor.download = decodeURIComponent(location.pathname).replace(/.*\/|\.html$/g, '') +
    '-notes.html';
  anchor.click();
  window.setTimeout(() => URL.revokeObjectURL(anchor.href), 60000);
}
