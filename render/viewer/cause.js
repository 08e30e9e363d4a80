// SPDX-License-Identifier: MIT
// Opening findings and requests, and following their paths to the cause.
import {NO_SEARCH, around, followWakeup, revealRow, showItem} from './actions.js';
import {jump} from './address.js';
import {longestWaitDuring, subjectOf} from './calls.js';
import {toast} from './dom.js';
import {ROLE, facts} from './facts.js';
import {causeOf, findings, mainStep, paths, requestPaths, stepTowardsCause, stepsOf}
  from './paths.js';
import {openPath, openStep, openSteps, openStretch} from './requests.js';
import {state, threadKey} from './state.js';
import {items, lengthOf, shapeOf, taskOfThread} from './trace.js';
import {NO_ITEM} from './track.js';
import {wakeupBehind} from './wakeups.js';

/** @typedef {import('./paths.js').Path} Path */
/** @typedef {import('./paths.js').Step} Step */

/** @param {Path | undefined} path */
function startOfReading(path) {
  const cause = path && causeOf(path);
  return {step: cause ? stepsOf(path).indexOf(cause) : -1, selected: -1, scroll: 0,
    toggled: state.toggled.filter(key => key !== 'go'), ...NO_SEARCH};
}

/**
 * The changes that open a finding: as a waterfall if it is of a request, or else in the timeline.
 * @param {number} finding Its rank, from 0.
 */
export function findingOpened(finding) {
  const {view, request, path} = findings[finding];
  return {...startOfReading(request >= 0 ? paths[path] : undefined), from: view[0], to: view[1],
    finding, request, pane: request >= 0 ? 'path' : 'timeline'};
}

/** @param {number} request An item. */
export function openRequest(request) {
  jump({...startOfReading(requestPaths.get(request)), request, pane: 'path',
    finding: findings.findIndex(finding => finding.request === request),
    ...around(items.start[request] + lengthOf(request) / 2, lengthOf(request) * 1.25)});
}

/** The selected step, or else all of what is open. */
export function showInTimeline() {
  const step = openStep();
  const [from, to] = step ? [step.start, step.end] : openStretch();
  jump({pane: 'timeline', ...around((from + to) / 2, (to - from) * 1.25)});
  if (step) revealRow([threadKey(facts.threads[step.thread])]);
}

/**
 * @param {Path} path
 * @param {Step} step
 */
function showStep(path, step) {
  const isOpenNow = openSteps().includes(step);
  const length = step.end - step.start;
  const isInSight = step.end > state.from && step.start < state.to &&
    length > (state.to - state.from) / 50;
  jump({selected: -1, chosen: '', step: (isOpenNow ? openSteps() : stepsOf(path)).indexOf(step),
    ...isOpenNow ? {} : {request: path.request,
      finding: findings.findIndex(finding => paths[finding.path] === path)},
    ...state.pane !== 'timeline' || isInSight ? {} : around(step.start + length / 2, length * 2)});
  if (state.pane === 'timeline') revealRow([threadKey(facts.threads[step.thread])]);
}

/**
 * The path that an item lies on, and the step after it. What is open is preferred, then findings.
 * @param {number} item
 */
export function pathThrough(item) {
  const {role, kind} = shapeOf(item);
  if (kind === 'irq' || role === ROLE.pin) return undefined;
  const subject = subjectOf(item);
  const task = taskOfThread[items.thread[item]];
  const [from, to] = [items.start[subject], items.end[subject]];
  for (const path of [openPath(), ...paths]) {
    if (!path || path.isUsual || path.start >= to || path.end <= from) continue;
    const own = stepsOf(path).filter(step => taskOfThread[step.thread] === task);
    const step = mainStep(own, from, to);
    // A long sleep that a request merely ends is not on that request's path.
    const isOn = step && (role === ROLE.interval || (step.end - step.start) * 2 >= to - from);
    if (step && isOn) return {path, next: stepTowardsCause(path, step) || step};
  }
  return undefined;
}

/**
 * How to get nearer to the cause of what is selected, if there is a way.
 * @returns {{label: string, go: () => void} | undefined}
 */
export function wayToCause() {
  const item = state.selected;
  const [step, open] = [openStep(), openPath()];
  const label = 'Go to cause';
  if (step && open) {
    const path = stepsOf(open).includes(step) ? open : paths[open.usual];
    const next = stepTowardsCause(path, step);
    return next && {label, go: () => showStep(path, next)};
  }
  if (item < 0) return undefined;
  const through = pathThrough(item);
  if (through) return {label, go: () => showStep(through.path, through.next)};
  if (shapeOf(item).role === ROLE.interval || shapeOf(item).role >= ROLE.call) {
    const wait = longestWaitDuring(item);
    return wait === undefined ? undefined
      : {label: 'Go to its longest wait', go: () => showItem(wait)};
  }
  return wakeupBehind(item) === NO_ITEM ? undefined : {label: 'Go to waker', go: followWakeup};
}

export function goToCause() {
  const way = wayToCause();
  if (way) way.go();
  else if (openStep()) toast('The path ends here.');
  else if (state.selected >= 0) toast('This page holds no cause or waker of that.');
  else toast("Click a thread's span or wait, to follow it to its cause.");
}
