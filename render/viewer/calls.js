// SPDX-License-Identifier: MIT
// Whole system calls and faults, the spans that they are split into, and their resources.
import {ROLE, facts} from './facts.js';
import {callsOfTask, countBefore, faultsOfTask, spansOfTask, usesOfTask} from './lists.js';
import {once} from './memo.js';
import {fieldOf, itemCount, items, itemsOfRole, lengthOf, roleOfShape, shapeOf, taskOfThread}
  from './trace.js';

/** @param {number} item */
const taskNumberOf = item => taskOfThread[items.thread[item]];

/** @param {number} item */
export const isWholeCall = item =>
  roleOfShape[items.shape[item]] === ROLE.call || roleOfShape[items.shape[item]] === ROLE.fault;

/** By shape: the name of the call or fault that its spans may be pieces of. */
const callNames = facts.shapes.map(({role, kind, name, call}) =>
  role === ROLE.wait ? call : kind === 'syscall' || kind === 'fault' ? name : '');

/**
 * The system call or fault that a span or wait is a piece of, if interrupts or sleeps split it.
 * @param {number} item
 */
export function wholeCallOf(item) {
  const name = callNames[items.shape[item]];
  if (!name || isWholeCall(item)) return undefined;
  return [callsOfTask, faultsOfTask].map(grouping => {
    const calls = grouping(taskNumberOf(item));
    return calls[countBefore(calls, items.start[item] + 0.5) - 1];
  }).find(call => items.end[call] >= items.end[item] && shapeOf(call).name === name);
}

/**
 * What the reader means by pointing at an item: a whole call, rather than a piece of it.
 * @param {number} item
 */
export const subjectOf = item => wholeCallOf(item) ?? item;

/**
 * The spans and waits of an item's thread that begin during it.
 * @param {number} item
 */
export function spansDuring(item) {
  const spans = spansOfTask(taskNumberOf(item));
  return spans.subarray(countBefore(spans, items.start[item]), countBefore(spans, items.end[item]));
}

/**
 * Undefined if its thread never left the CPU meanwhile.
 * @param {number} item
 * @returns {number | undefined}
 */
export function longestWaitDuring(item) {
  const waits = spansDuring(item).filter(span => roleOfShape[items.shape[span]] === ROLE.wait);
  return waits.length ? waits.reduce((a, b) => lengthOf(b) > lengthOf(a) ? b : a) : undefined;
}

/** As wholeCallOf(), for all items at once: 1 + the call, or 0. */
export const wholeCalls = once(() => {
  const calls = new Uint32Array(itemCount);
  for (const call of [...itemsOfRole[ROLE.call], ...itemsOfRole[ROLE.fault]]) {
    const name = shapeOf(call).name;
    for (const span of spansDuring(call)) {
      if (callNames[items.shape[span]] === name) calls[span] = 1 + call;
    }
  }
  return calls;
});

/**
 * The item that names what a sleep, or else its call, was for.
 * @param {number} item
 * @returns {number | undefined}
 */
export function resourceUseOf(item) {
  const uses = usesOfTask(taskNumberOf(item));
  /** @param {number} each Of the uses within it, the longest. */
  const within = each => {
    const list = uses.subarray(countBefore(uses, items.start[each]),
      countBefore(uses, items.end[each] + 0.5)).filter(use => items.end[use] <= items.end[each]);
    return list.length ? list.reduce((a, b) => lengthOf(b) > lengthOf(a) ? b : a) : undefined;
  };
  const isWait = shapeOf(item).role === ROLE.wait;
  return (isWait ? within(item) : undefined) ??
    (callNames[items.shape[item]] ? within(subjectOf(item)) : undefined);
}

/**
 * The thread at the other end of the socket or pipe that an item used.
 * @param {number} item
 * @returns {number} An index into the facts, or NaN.
 */
export function peerOf(item) {
  const use = resourceUseOf(item);
  return use === undefined ? NaN : fieldOf(use, 'other');
}
