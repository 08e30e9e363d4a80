// SPDX-License-Identifier: MIT
// The lower part of the side panel: what is selected, measured and found.
import {NO_SEARCH, highlightName, highlightRow, showItem, zoomTo} from './actions.js';
import {subjectOf} from './calls.js';
import {openRequest, pathThrough, showInTimeline, wayToCause} from './cause.js';
import {button, byId, link, make, table} from './dom.js';
import {ROLE, facts} from './facts.js';
import {showFlameOf} from './flame_pane.js';
import {memo} from './memo.js';
import {openStep, requestNamed} from './requests.js';
import {rowTree} from './rows.js';
import {matches} from './search.js';
import {describeSamples, describeStack, describeStacks} from './stacks.js';
import {change, state, threadKey} from './state.js';
import {items, lengthOf, shapeOf, threadOf} from './trace.js';
import {countOf, formatDuration, formatExactDuration, formatNumber, formatTime} from './units.js';
import {describe, describeRequest, detailsOf, detailsOfStep} from './words.js';

/** @typedef {import('./search.js').Tally} Tally */

const MAX_NAMES_LISTED = 8;
const TALLY_TITLES = {
  calls: 'System calls',
  unsure: 'Calls whose start was not recorded',
  faults: 'Faults',
  run: 'On a CPU',
  wait: 'Waiting',
  interval: 'Intervals',
  pin: 'Events',
};

/**
 * The first button is there even if it can do nothing, so that the others keep their places.
 * @param {import('./facts.js').Thread} thread
 * @param {number[]} stretch
 * @param {HTMLElement} shower
 */
function actionsFor(thread, stretch, shower) {
  const way = wayToCause();
  const cause = button(way ? way.label : 'Go to cause', () => way?.go(), 'Key: f');
  cause.toggleAttribute('disabled', !way);
  const actions = make('p.actions', cause);
  if (stretch[1] > stretch[0]) actions.append(shower);
  if (stretch[1] > stretch[0] && thread.tid) {
    actions.append(button('Flame graph', () => showFlameOf(stretch, [threadKey(thread)])));
  }
  return actions;
}

/** @param {import('./paths.js').Step} step */
function describeStep(step) {
  const thread = facts.threads[step.thread];
  const stretch = [step.start, step.end];
  const samples = step.isRunning && step.stack === undefined;
  return [
    make('h2', step.isCause ? make('span.tag', 'the cause') : '', facts.words[step.label]),
    table(detailsOfStep(step)),
    actionsFor(thread, stretch, button('Timeline', showInTimeline, 'Show it there')),
    ...samples ? describeSamples(thread, stretch) : describeStack('Its stack', step.stack),
  ];
}

/** @param {number} item */
function describeItem(item) {
  const subject = subjectOf(item);
  const thread = threadOf(item);
  const [from, to] = [items.start[subject], items.end[subject]];
  const request = pathThrough(item)?.path.request ?? -1;
  return [
    make('h2', describe(subject)),
    table([...detailsOf(item), ...request < 0 ? []
      : [['Part of', link(describeRequest(request), () => openRequest(request))]]]),
    actionsFor(thread, [from, to], button('Zoom to it', () => zoomTo(from, to), 'Key: z')),
    make('p.links', link('Highlight name', () => highlightName(shapeOf(subject).name)),
      thread.tid ? link('Highlight thread', () => highlightRow(threadKey(thread))) : ''),
    ...describeStacks(item),
  ];
}

function describeSelection() {
  const step = openStep();
  return step ? describeStep(step) : state.selected < 0 ? [] : describeItem(state.selected);
}

function describeMeasure() {
  const [from, to] = state.measure;
  if (!(to > from)) return [];
  return [
    make('h2', 'Measure'),
    table([['Length', formatExactDuration(to - from)], ['From', formatTime(from)],
      ['To', formatTime(to)],
      ...state.threads.length ? [['Across', countOf(state.threads.length, 'thread')]] : []]),
    make('p.actions', button('Zoom to it', () => zoomTo(from, to)),
      button('Flame graph', () => showFlameOf(state.measure, state.threads)),
      button('Clear', () => change({measure: [], threads: []}))),
  ];
}

/** @param {import('./facts.js').Shape} shape */
function tallyTitleOf({role, kind, doubt}) {
  if (doubt === 'unsure') return TALLY_TITLES.unsure;
  if (matches().joinsCalls && kind === 'syscall') return TALLY_TITLES.calls;
  if (matches().joinsCalls && kind === 'fault') return TALLY_TITLES.faults;
  return [TALLY_TITLES.run, TALLY_TITLES.wait, TALLY_TITLES.interval, TALLY_TITLES.pin][role];
}

/** @param {Tally[]} tallies Not none. */
const addTallies = tallies => tallies.reduce((a, b) => ({
  count: a.count + b.count,
  total: a.total + b.total,
  shortest: lengthOf(b.shortest) < lengthOf(a.shortest) ? b.shortest : a.shortest,
  longest: lengthOf(b.longest) > lengthOf(a.longest) ? b.longest : a.longest,
}));

/** @param {Tally[]} tallies */
function describeNames(tallies) {
  /** @type {Map<string, Tally>} */
  const byName = new Map();
  for (const tally of tallies) {
    const name = shapeOf(tally.longest).name;
    const known = byName.get(name);
    byName.set(name, known ? addTallies([known, tally]) : tally);
  }
  const lines = [...byName].sort(([, a], [, b]) => b.total - a.total || b.count - a.count)
    .slice(0, MAX_NAMES_LISTED).map(([name, {count, total}]) => [
      link(name, () => highlightName(name, true), 'Search for just this'), formatNumber(count),
      total ? formatDuration(total) : '']);
  const leftOut = byName.size - lines.length;
  if (leftOut) lines.push([`and ${formatNumber(leftOut)} more`]);
  return byName.size > 1 ? [Object.assign(table(lines), {className: 'figures'})] : [];
}

/** @param {string} title */
function describeTally(title) {
  const tallies = matches().tallies.filter((tally, i) =>
    tally.count && tallyTitleOf(facts.shapes[i]) === title);
  if (!tallies.length) return [];
  const {count, total, shortest, longest} = addTallies(tallies);
  /** @param {number} item */
  const show = item => link(formatExactDuration(lengthOf(item)), () => showItem(item), 'Show it');
  const lengths = shapeOf(longest).role === ROLE.pin ? []
    : [['Total', formatExactDuration(total)], ['Shortest', show(shortest)],
      ['Longest', show(longest)]];
  return [make('h3', title), table([['Count', formatNumber(count)], ...lengths]),
    ...describeNames(tallies)];
}

function describeMatches() {
  const {marks, problem} = matches();
  const row = rowTree().byKey.get(state.focus);
  const request = requestNamed(state.search);
  if (problem) return [make('h2', 'Matches'), make('p.alarm', problem)];
  if (!marks) return [];
  const found = Object.values(TALLY_TITLES).flatMap(describeTally);
  if (request !== undefined) {
    found.unshift(make('p', link(describeRequest(request), () => openRequest(request))));
  }
  return [make('h2', row ? `Matches in ${row.name}` : 'Matches'),
    ...found.length ? found : [make('p', 'Nothing matches.')],
    make('p.actions', button('Clear', () => change(NO_SEARCH)))];
}

/**
 * A section that is hidden while it has nothing to say, and comes into sight when it changes.
 * @param {string} id
 * @param {() => unknown[]} inputs
 * @param {() => HTMLElement[]} content
 */
function detailSection(id, inputs, content) {
  return memo(inputs, () => {
    const [details, element] = [byId('details'), byId(id)];
    element.replaceChildren(...content());
    details.hidden = !details.querySelector('section > *');
    if (!element.firstChild) return;
    const top = element.offsetTop - details.offsetTop;
    const bottom = top + element.offsetHeight - details.clientHeight;
    details.scrollTop = Math.min(Math.max(details.scrollTop, bottom), top);
  });
}

/** Each brings a section in line with the state. */
export const detailUpdates = [
  detailSection('measure', () => [state.measure, state.threads], describeMeasure),
  detailSection('selection', () => [state.selected, openStep(), state.theme], describeSelection),
  detailSection('matches', () => [matches()], describeMatches),
];
