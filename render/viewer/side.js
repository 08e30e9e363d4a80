// SPDX-License-Identifier: MIT
// The panel at the side: the selection, matches, findings, notes and saved views.
import {NO_SEARCH, centreOn, followWakeup, highlightName, highlightRow, showFinding, showItem,
  stepThroughMatches, zoomTo} from './actions.js';
import {jump} from './address.js';
import {button, byId, inputById, link, make, table, toast} from './dom.js';
import {ROLE, facts, findings} from './facts.js';
import {memo} from './memo.js';
import {addNotes, changeNotebook, downloadCopy, notebook} from './notebook.js';
import {rowTree} from './rows.js';
import {matches} from './search.js';
import {describeStacks} from './stacks.js';
import {change, keysOfTids, state, stateAsParameters, stateFromParameters,
  threadKey} from './state.js';
import {onEnter} from './toolbar.js';
import {items, lengthOf, shapeOf, threadOf} from './trace.js';
import {NO_ITEM} from './track.js';
import {formatDuration, formatExactDuration, formatNumber, formatTime} from './units.js';
import {wakeupBehind} from './wakeups.js';
import {describe, detailsOf} from './words.js';

/** The others have only their title, until they are clicked. */
const FINDINGS_EXPANDED = 3;
const ROLE_TITLES = ['On a CPU', 'Waiting', 'Intervals', 'Events'];

/**
 * A section that is hidden while it has nothing to say.
 * @param {string} id
 * @param {() => unknown[]} inputs
 * @param {() => HTMLElement[]} content
 */
function section(id, inputs, content) {
  return memo(inputs, () => byId(id).replaceChildren(...content()));
}

function describeSelection() {
  const item = state.selected;
  if (item < 0) return [];
  const thread = threadOf(item);
  const actions = make('p.actions');
  if (wakeupBehind(item) !== NO_ITEM) actions.append(button('Go to waker', followWakeup, 'Key: f'));
  if (lengthOf(item)) {
    actions.append(button('Zoom to it', () => zoomTo(items.start[item], items.end[item])));
  }
  actions.append(button('Highlight name', () => highlightName(shapeOf(item).name)));
  if (thread.tid) actions.append(button('Highlight thread', () => highlightRow(threadKey(thread))));
  return [make('h2', describe(item)), table(detailsOf(item)), actions, ...describeStacks(item)];
}

function describeMeasure() {
  const [from, to] = state.measure;
  if (!(to > from)) return [];
  return [
    make('h2', 'Measure'),
    table([['Length', formatExactDuration(to - from)], ['From', formatTime(from)],
      ['To', formatTime(to)]]),
    make('p.actions', button('Zoom to it', () => zoomTo(from, to), 'Key: z'),
      button('Clear', () => change({measure: []}))),
  ];
}

/**
 * @param {import('./search.js').Tally} tally
 * @param {number} role
 */
function describeTally({count, total, shortest, longest}, role) {
  /** @param {number} item */
  const show = item => link(formatExactDuration(lengthOf(item)), () => showItem(item), 'Show it');
  const lengths = [['Total', formatExactDuration(total)], ['Shortest', show(shortest)],
    ['Longest', show(longest)]];
  if (!count) return [];
  return [make('h3', ROLE_TITLES[role]),
    table([['Count', formatNumber(count)], ...role === ROLE.pin ? [] : lengths])];
}

function describeMatches() {
  const {marks, tallies, problem} = matches();
  const row = rowTree().byKey.get(state.focus);
  if (problem) return [make('h2', 'Matches'), make('p.alarm', problem)];
  if (!marks) return [];
  const found = tallies.flatMap(describeTally);
  return [
    make('h2', row ? `Matches in ${row.name}` : 'Matches'),
    ...found.length ? found : [make('p', 'Nothing matches.')],
    make('p.actions', button('Previous', () => stepThroughMatches(-1), 'Key: N'),
      button('Next', () => stepThroughMatches(1), 'Key: n'),
      button('Clear', () => change(NO_SEARCH))),
  ];
}

/**
 * @param {import('./facts.js').Finding} finding
 * @param {number} rank
 */
function describeFinding(finding, rank) {
  const isShown = String(finding.shade) === String(state.measure) &&
    String(keysOfTids(finding.tids, finding.host)) === String(state.pinned);
  const element = make('li', link(finding.title, () => showFinding(finding), finding.verdict));
  if (isShown || rank < FINDINGS_EXPANDED) element.append(make('p', finding.verdict));
  if (isShown) {
    element.append(table(finding.parts.map(({time, text, isRoot}) =>
      [formatDuration(time), isRoot ? `↳ ${text}` : text])));
  }
  return element;
}

/**
 * @param {HTMLElement} opener
 * @param {() => void} remove
 */
const listEntry = (opener, remove) => make('li', opener, link('×', remove, 'Delete'));

/** @param {boolean} isKept */
function warnUnlessKept(isKept) {
  if (!isKept) toast('This browser will not remember it. Download a copy to keep it.');
}

/** @param {string} text */
function addNoteHere(text) {
  const chosen = state.selected >= 0 ? items.start[state.selected] : state.measure[0];
  const isInView = chosen >= state.from && chosen <= state.to;
  const time = Math.round(isInView ? chosen : (state.from + state.to) / 2);
  warnUnlessKept(addNotes([{time, text}]));
}

/** @param {string} name */
function saveView(name) {
  const others = notebook.views.filter(view => view.name !== name);
  warnUnlessKept(changeNotebook(
    {views: [...others, {name, parameters: String(stateAsParameters())}]}));
}

export function setUpSide() {
  for (const [id, action] of Object.entries({note: addNoteHere, 'view-name': saveView})) {
    onEnter(id, text => {
      if (text) action(text);
      inputById(id).value = '';
      inputById(id).blur();
    });
  }
  byId('download').onclick = () => downloadCopy(String(stateAsParameters()));
  byId('findings').before(...facts.hosts.map(({name, summary}) =>
    make('p.faint', facts.hosts.length > 1 && summary ? `${name}: ${summary}` : summary)));
  byId('remarks').append(...facts.remarks.map(
    ({text, isWarning}) => make(isWarning ? 'p.alarm' : 'p.faint', text)));
}

/** Each brings a section in line with the state. */
export const sideUpdates = [
  section('selection', () => [state.selected], describeSelection),
  section('measure', () => [state.measure], describeMeasure),
  section('matches', () => [matches()], describeMatches),
  section('findings', () => [state.measure, state.pinned],
    () => findings.map(describeFinding)),
  section('notes', () => [notebook.notes], () => notebook.notes.map(note => listEntry(
    link(note.text, () => centreOn(note.time), formatTime(note.time)),
    () => changeNotebook({notes: notebook.notes.filter(other => other !== note)})))),
  section('views', () => [notebook.views], () => notebook.views.map(view => listEntry(
    link(view.name, () => jump(stateFromParameters(new URLSearchParams(view.parameters)))),
    () => changeNotebook({views: notebook.views.filter(other => other !== view)})))),
];
