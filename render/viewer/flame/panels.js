// SPDX-License-Identifier: MIT
// The words around the boxes: heading, legend, matched share, status line and tooltip.
import {byId, cssColour, inputById, make, table, useColours} from '../dom.js';
import {memo} from '../memo.js';
import {formatDuration, formatShare} from '../units.js';
import {graph, whole} from './graph.js';
import {flamePalette, matchedTime, view} from './view.js';

/** @typedef {import('./graph.js').Box} Box */

const TOOLTIP_OFFSET = 14;

export function showHeading() {
  byId('title').textContent = graph.title;
  byId('summary').textContent = graph.summary;
  byId('subtitle').textContent = graph.subtitle;
  byId('remarks').append(
    ...graph.remarks.map(({text, isWarning}) => make(isWarning ? 'p.alarm' : 'p.faint', text)),
    make('p.faint', graph.explanation));
}

/**
 * @param {string} meaning
 * @param {number} colour
 */
function legendItem(meaning, colour) {
  const swatch = make('span.swatch');
  swatch.style.background = cssColour(colour);
  return meaning ? make('span', swatch, meaning) : '';
}

function showTheme() {
  const palette = flamePalette();
  useColours(palette, view.theme === 'dark');
  byId('legend').replaceChildren(
    ...graph.classes.map(({meaning, shade}) => legendItem(meaning, palette.shades[shade].fill)),
    legendItem(graph.barMeaning, palette.bar));
}

/** @param {number} time */
const timeAndShare = time => `${formatDuration(time)}, ${formatShare(time, whole.time)} of all`;

function describeMatches() {
  if (!view.search) return '';
  const {time, mayBeMore} = matchedTime(whole);
  if (!time) return mayBeMore ? 'No match among the frames that are shown' : 'No match';
  const inView = view.zoomed === whole ? ''
    : `; ${formatShare(matchedTime(view.zoomed).time, view.zoomed.time)} of this view`;
  return `Matches ${mayBeMore ? 'at least ' : ''}${timeAndShare(time)}${inView}`;
}

/** @param {Box} box */
function detailsOf({label, time, running, own, caller}) {
  const hasOwn = own > 0 && own < time;
  const lines = [
    ['Time', timeAndShare(time)],
    ['Of its caller', caller && caller !== whole && formatShare(time, caller.time)],
    ['In itself', hasOwn && timeAndShare(own)],
    ['On a CPU', graph.barMeaning && formatDuration(running)],
    ['Waiting', graph.barMeaning && formatDuration(time - running)],
    ['Kind', graph.classes[label.cls].meaning],
    ['In', label.object],
  ];
  return lines.filter(line => line[1]).map(line => line.map(String));
}

/**
 * @param {Box | undefined} box
 * @param {MouseEvent} [pointer]
 */
export function showTooltip(box, pointer) {
  const tooltip = byId('tooltip');
  tooltip.hidden = !box;
  if (!box || !pointer) return;
  tooltip.replaceChildren(make('h2', box.label.names[0]), table(detailsOf(box)));
  /** @type {(at: number, size: number, room: number) => string} */
  const beside = (at, size, room) => `${at + TOOLTIP_OFFSET + size <= room
    ? at + TOOLTIP_OFFSET : Math.max(at - TOOLTIP_OFFSET - size, 0)}px`;
  tooltip.style.left = beside(pointer.clientX, tooltip.offsetWidth, window.innerWidth);
  tooltip.style.top = beside(pointer.clientY, tooltip.offsetHeight, window.innerHeight);
}

function showStatus() {
  const {label, time} = view.current || view.zoomed;
  byId('status').replaceChildren(make('b', timeAndShare(time)), ` · ${label.names[0]}`,
    make('span.faint', label.object && ` · ${label.object}`));
}

/** Each brings some words in line with the view. */
export const panelUpdates = [
  memo(() => [view.theme], showTheme),
  memo(() => [view.current, view.zoomed], showStatus),
  memo(() => [view.search, view.zoomed], () => {
    if (inputById('search').value !== view.search) inputById('search').value = view.search;
    byId('matched').textContent = describeMatches();
  }),
];
