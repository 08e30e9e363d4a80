// SPDX-License-Identifier: MIT
// The upper part of the side panel: findings, notes and saved views.
import {centreOn, chosenStretch} from './actions.js';
import {jump} from './address.js';
import {findingOpened} from './cause.js';
import {byId, inputById, link, make, onEnter, table, toast} from './dom.js';
import {facts} from './facts.js';
import {memo} from './memo.js';
import {addNotes, changeNotebook, downloadCopy, notebook} from './notebook.js';
import {explanations, findings} from './paths.js';
import {state, stateAsParameters, stateFromParameters} from './state.js';
import {formatDuration, formatTime} from './units.js';

/** While none is open. The others have only their title. */
const FINDINGS_EXPANDED = 3;

/**
 * @param {import('./paths.js').Finding} finding
 * @param {number} rank
 */
function describeFinding({title, verdict, parts}, rank) {
  const isOpenNow = rank === state.finding;
  // The waterfall says the same, and more.
  const isDrawn = isOpenNow && state.pane === 'path';
  const element = make(isOpenNow ? 'li.open' : 'li',
    link(title, () => jump(findingOpened(rank)), verdict));
  const isExpanded = state.finding < 0 ? rank < FINDINGS_EXPANDED : isOpenNow && !isDrawn;
  if (isExpanded) element.append(make('p', verdict));
  if (isOpenNow && !isDrawn) {
    element.append(table(parts.map(({time, text, isRoot}) =>
      [formatDuration(time), isRoot ? `↳ ${text}` : text])));
  }
  return element;
}

/** @param {boolean} isKept */
function warnUnlessKept(isKept) {
  if (!isKept) toast('This browser will not remember it. Download a copy to keep it.');
}

/** @param {string} text */
function addNoteHere(text) {
  const [chosen] = chosenStretch();
  const isInView = chosen >= state.from && chosen <= state.to;
  const time = Math.round(isInView ? chosen : (state.from + state.to) / 2);
  warnUnlessKept(addNotes([{time, text}]));
}

/** @param {string} name */
function saveView(name) {
  const saved = {name, parameters: String(stateAsParameters())};
  warnUnlessKept(changeNotebook(({views}) =>
    ({views: [...views.filter(view => view.name !== name), saved]})));
}

/** Keeps a note, or a view's name, that has been typed. */
export function keepWhatIsTyped() {
  for (const [id, keep] of Object.entries({note: addNoteHere, 'view-name': saveView})) {
    const text = inputById(id).value.trim();
    inputById(id).value = '';
    if (text) keep(text);
  }
}

export function setUpSide() {
  for (const id of ['note', 'view-name']) {
    onEnter(id, () => {
      keepWhatIsTyped();
      inputById(id).blur();
    });
  }
  byId('download').onclick = () => {
    keepWhatIsTyped();
    downloadCopy(String(stateAsParameters()));
  };
  byId('findings').after(...explanations.flatMap(({summary = []}, host) => summary.map(text =>
    make('p.faint', explanations.length > 1 ? `${facts.hosts[host].name}: ${text}` : text))));
  byId('remarks').append(...facts.remarks.map(
    ({text, isWarning}) => make(isWarning ? 'p.alarm' : 'p.faint', text)));
}

/**
 * @param {HTMLElement} opener
 * @param {Parameters<changeNotebook>[0]} remove
 */
const listEntry = (opener, remove) =>
  make('li', opener, link('×', () => changeNotebook(remove), 'Delete'));

/** @param {import('./notebook.js').Note} note */
const describeNote = ({time, text}) => listEntry(link(text, () => centreOn(time), formatTime(time)),
  ({notes}) => ({notes: notes.filter(other => other.time !== time || other.text !== text)}));

/** @param {import('./notebook.js').SavedView} view */
const describeView = ({name, parameters}) => listEntry(
  link(name, () => jump(stateFromParameters(new URLSearchParams(parameters)))),
  ({views}) => ({views: views.filter(other => other.name !== name)}));

/** Each brings a list in line with the state. */
export const sideUpdates = [
  memo(() => [state.finding, state.pane],
    () => byId('findings').replaceChildren(...findings.map(describeFinding))),
  memo(() => [notebook.notes],
    () => byId('notes').replaceChildren(...notebook.notes.map(describeNote))),
  memo(() => [notebook.views],
    () => byId('views').replaceChildren(...notebook.views.map(describeView))),
];
