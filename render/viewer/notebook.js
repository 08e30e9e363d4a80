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

/** False once the browser has refused to keep a change, as it may for a file. */
let isStored = true;

/** Takes in what other tabs have changed. */
function reloadNotebook() {
  if (isStored) Object.assign(notebook, readNotebook());
  change({});
}

window.addEventListener('storage', ({key}) => key === storageKey && reloadNotebook());

/**
 * Returns whether the browser keeps it.
 * @param {(latest: Notebook) => Partial<Notebook>} edit
 */
export function changeNotebook(edit) {
  reloadNotebook();
  Object.assign(notebook, edit(notebook));
  try {
    localStorage.setItem(storageKey, JSON.stringify(notebook));
    isStored = true;
  } catch (error) {
    isStored = false;
  }
  return isStored;
}

/** @param {Note[]} added Those that it has already are skipped. */
export function addNotes(added) {
  return changeNotebook(({notes}) => {
    const all = new Map([...notes, ...added].map(note => [`${note.time} ${note.text}`, note]));
    return {notes: [...all.values()].sort((a, b) => a.time - b.time)};
  });
}

/** @param {string} parameters The view that the copy opens with. */
export function downloadCopy(parameters) {
  reloadNotebook();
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
