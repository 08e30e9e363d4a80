// SPDX-License-Identifier: MIT
// The call stacks of the selected wait or span, from what page/stacks.c wrote.
import {byId, cssColour, make} from './dom.js';
import {CLASS, ROLE} from './facts.js';
import {countBefore, spansAtPlace} from './lists.js';
import {once} from './memo.js';
import {items, shapeOf, threadOf} from './trace.js';
import {formatNumber} from './units.js';

/**
 * A waker's `thread` is the index of the woken one. `call` is the stack's innermost.
 * @typedef {[kind: number, thread: number, start: number, length: number, call: number,
 *     flags: number]} StackRecord
 */

/**
 * @typedef {object} Stacks
 * @property {StackRecord[][]} hosts
 * @property {[frame: number, caller: number][]} calls The outermost has a caller of -1.
 * @property {[name: string, cls: number, object: string, file: string, line: number][]} frames
 * @property {{meaning: string, colour: number}[]} classes
 */

/** These three are as in <kutap/stacks.h>. */
const STACK_KIND = {wait: 0, waker: 1, sample: 2};
const STACK_TRUNCATED = 1;
const STACK_NO_USER = 2;

/** @type {() => Stacks} */
const stacks = once(() => JSON.parse(byId('stacks').textContent || ''));

/** @param {number} frame */
function describeFrame(frame) {
  const [name, cls, object, file, line] = stacks().frames[frame];
  const {meaning, colour} = stacks().classes[cls];
  const swatch = make('span.swatch');
  const element = make('li', swatch, name);
  const source = file && line ? `${file}:${line}` : file;
  swatch.style.background = cssColour(colour);
  element.title = [meaning, object, source].filter(Boolean).join('\n');
  return element;
}

/**
 * @param {string} title
 * @param {StackRecord | undefined} record
 */
function describeStack(title, record) {
  if (!record) return [];
  const [, , , , innermost, flags] = record;
  const list = make('ol.stack');
  for (let call = innermost; call >= 0; call = stacks().calls[call][1]) {
    list.append(describeFrame(stacks().calls[call][0]));
  }
  if (flags & STACK_NO_USER) list.append(make('li.faint', 'Its user code was not recorded.'));
  else if (flags & STACK_TRUNCATED) list.append(make('li.faint', 'Its callers are not known.'));
  return [make('h3', title), list];
}

/**
 * A sample is taken inside the interrupt that ends a span, so that counts as part of the span.
 * @param {number} item
 */
function endWithInterrupt(item) {
  const spans = spansAtPlace(items.place[item]);
  const next = spans[countBefore(spans, items.end[item])];
  return items.end[next !== undefined && shapeOf(next).kind === 'irq' ? next : item];
}

/**
 * @param {number} item
 * @param {StackRecord[]} records Of its thread.
 */
function describeSamples(item, records) {
  const end = endWithInterrupt(item);
  const samples = records.filter(([kind, , time]) =>
    kind === STACK_KIND.sample && time >= items.start[item] && time < end);
  /** @type {Map<number, number>} */
  const counts = new Map();
  let commonest = samples[0];
  let most = 0;
  for (const sample of samples) {
    const count = (counts.get(sample[4]) || 0) + 1;
    counts.set(sample[4], count);
    if (count > most) [commonest, most] = [sample, count];
  }
  return describeStack(samples.length === 1 ? 'Its stack, in one sample'
    : `Its stack, in ${formatNumber(most)} of ${formatNumber(samples.length)} samples`, commonest);
}

/**
 * Headings and lists of frames, the innermost first. None if the item has no stack.
 * @param {number} item
 */
export function describeStacks(item) {
  const {role, cls, kind} = shapeOf(item);
  const {host, index} = threadOf(item);
  if (role > ROLE.wait || kind === 'irq' || cls >= CLASS.lost) return [];
  const records = stacks().hosts[host].filter(record => record[1] === index);
  if (role === ROLE.run) return describeSamples(item, records);
  // Stacks are timed apart from spans, so their edges may differ a little.
  const middle = (items.start[item] + items.end[item]) / 2;
  const during = (/** @type {number} */ wanted) => records.find(([itsKind, , start, length]) =>
    itsKind === wanted && start <= middle && middle < start + length);
  return [...describeStack('Its stack', during(STACK_KIND.wait)),
    ...describeStack("Its waker's stack", during(STACK_KIND.waker))];
}
