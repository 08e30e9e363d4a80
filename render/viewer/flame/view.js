// SPDX-License-Identifier: MIT
// What the reader has chosen, and the boxes that the search matches.
import {memo} from '../memo.js';
import {boxes, graph, whole} from './graph.js';

/** @typedef {import('./graph.js').Box} Box */

export const view = {
  /** The box that fills the width. */
  zoomed: whole,
  /** @type {Box | undefined} Under the pointer, or chosen by keys. */
  current: undefined,
  search: '',
  theme: graph.theme,
};

export const flamePalette = () => graph[view.theme];

/**
 * Names are full of brackets, so the search is a regular expression only if no name contains it.
 * @param {string} search
 */
function findLabels(search) {
  const labels = graph.labels.filter(
    label => search && label !== whole.label && label.cls !== graph.narrowClass);
  const found = labels.filter(({names}) => names[0].toLowerCase().includes(search.toLowerCase()));
  try {
    const pattern = new RegExp(search, 'i');
    return found.length ? found : labels.filter(({names}) => pattern.test(names[0]));
  } catch (error) {
    return found;
  }
}

export const matchedLabels = memo(() => [view.search], () => new Set(findLabels(view.search)));

/**
 * The time in a box for which any frame on the stack matches, so recursion counts once.
 * @param {Box} base
 */
export function matchedTime(base) {
  const matched = matchedLabels();
  let time = 0;
  let mayBeMore = false;
  for (let box = base.caller; box; box = box.caller) {
    if (matched.has(box.label)) return {time: base.time, mayBeMore};
  }
  for (let i = base.index; i < base.after;) {
    const box = boxes[i];
    if (matched.has(box.label)) time += box.time;
    else if (graph.cutsStacks || box.label.cls === graph.narrowClass) mayBeMore = true;
    i = matched.has(box.label) ? box.after : i + 1;
  }
  return {time, mayBeMore};
}

/** The address holds the zoom and the search, so that a link opens the same view. */
export function writeViewToAddress() {
  const parameters = new URLSearchParams();
  if (view.zoomed !== whole) parameters.set('zoom', String(view.zoomed.index));
  if (view.search) parameters.set('search', view.search);
  if (location.hash.slice(1) === String(parameters)) return;
  history.replaceState(null, '', `#${parameters}`);
}

export function viewInAddress() {
  const parameters = new URLSearchParams(location.hash.slice(1));
  return {zoomed: boxes[Number(parameters.get('zoom'))] || whole,
    search: parameters.get('search') || ''};
}
