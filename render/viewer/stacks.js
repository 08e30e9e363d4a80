// SPDX-License-Identifier: MIT
// Call stacks, from what page/stacks.c wrote, and those of the selected wait, call or span.
import {isWholeCall, longestWaitDuring, subjectOf} from './calls.js';
import {byId, cssColour, make} from './dom.js';
import {CLASS, ROLE, facts} from './facts.js';
import {countBefore, spansOfTask} from './lists.js';
import {once} from './memo.js';
import {palette} from './state.js';
import {items, shapeOf, taskOf, threadOf} from './trace.js';
import {formatNumber} from './units.js';

/**
 * A waker's `thread` is the index of the woken one. `call` is the stack's innermost.
 * @typedef {[kind: number, thread: number, start: number, length: number, call: number,
 *     flags: number]} StackRecord
 */

/** @typedef {[name: string, cls: number, object: string, file: string, line: number]} Frame */

/**
 * @typedef {object} Stacks
 * @property {StackRecord[][]} hosts
 * @property {[frame: number, caller: number][]} calls The outermost has a caller of -1.
 * @property {Frame[]} frames
 */

/** These three are as in <kutap/stacks.h>. */
const STACK_KINDS = /** @type {const} */ (['waits', 'wakers', 'samples']);
export const STACK_TRUNCATED = 1;
export const STACK_NO_USER = 2;

/** @type {() => Stacks} */
const stacks = once(() => JSON.parse(byId('stacks').textContent || ''));

/** @returns {Record<typeof STACK_KINDS[number], StackRecord[]>} */
const noRecords = () => ({waits: [], wakers: [], samples: []});

const recordsByThread = once(() => stacks().hosts.map(records => {
  /** @type {Map<number, ReturnType<noRecords>>} */
  const byIndex = new Map();
  for (const record of records.sort((a, b) => a[2] - b[2])) {
    const own = byIndex.get(record[1]) || noRecords();
    byIndex.set(record[1], own);
    own[STACK_KINDS[record[0]]].push(record);
  }
  return byIndex;
}));

/**
 * Each kind is in the order of time.
 * @param {import('./facts.js').Thread} thread
 */
export const recordsOf = ({host, index}) => recordsByThread()[host].get(index) || noRecords();

/** @param {number} innermost A call. Its frame comes first. */
export function framesOf(innermost) {
  const {frames, calls} = stacks();
  const found = [];
  for (let call = innermost; call >= 0; call = calls[call][1]) found.push(frames[calls[call][0]]);
  return found;
}

/**
 * @param {Frame} frame
 * @param {number} count How many times in a row it comes, as in recursion or code without names.
 */
function describeFrame([name, cls, object, file, line], count) {
  const swatch = make('span.swatch');
  const element = make('li', swatch, name, count > 1 ? make('span.faint', ` × ${count}`) : '');
  const source = file && line ? `${file}:${line}` : file;
  swatch.style.background = cssColour(palette().frames[cls].fill);
  element.title = [facts.frameMeanings[cls], object, source].filter(Boolean).join('\n');
  return element;
}

/**
 * A heading and a list of frames, the innermost first.
 * @param {string} title
 * @param {number | undefined} innermost
 */
export function describeStack(title, innermost, flags = 0) {
  if (innermost === undefined) return [];
  const frames = framesOf(innermost);
  const list = make('ol.stack');
  for (let i = 0, next = 1; i < frames.length; i = next++) {
    while (next < frames.length && frames[next][0] === frames[i][0]) next++;
    list.append(describeFrame(frames[i], next - i));
  }
  if (flags & STACK_NO_USER) list.append(make('li.faint', 'Its user code was not recorded.'));
  else if (flags & STACK_TRUNCATED) list.append(make('li.faint', 'Its callers are not known.'));
  return [make('h3', title), list];
}

/**
 * The time through which a thread went on with the same thing, but for interrupts. Samples are
 * taken in those, and are fewer than the spans between them.
 * @param {number} item
 */
function stretchOfWork(item) {
  const spans = spansOfTask(taskOf(item).number);
  const isOwnCode = ['user', 'undivided', 'kernel'].includes(shapeOf(item).kind);
  /** @param {number | undefined} span */
  const goesOn = span => span !== undefined && (/irq$/.test(shapeOf(span).kind) ||
    (isOwnCode && shapeOf(span).kind === shapeOf(item).kind));
  let [from, to] = [items.start[item], items.end[item]];
  for (let i = countBefore(spans, from) - 1; isOwnCode && goesOn(spans[i]); i--) {
    if (shapeOf(spans[i]).kind === shapeOf(item).kind) from = items.start[spans[i]];
  }
  for (let i = countBefore(spans, to); goesOn(spans[i]); i++) to = items.end[spans[i]];
  return [from, to];
}

/**
 * The commonest of a thread's samples in a stretch of time.
 * @param {import('./facts.js').Thread} thread
 * @param {number[]} stretch
 */
export function describeSamples(thread, [from, to]) {
  const samples = recordsOf(thread).samples.filter(([, , time]) => time >= from && time < to);
  /** @type {Map<number, number>} */
  const counts = new Map();
  let commonest = samples[0];
  let most = 0;
  for (const sample of samples) {
    const count = (counts.get(sample[4]) || 0) + 1;
    counts.set(sample[4], count);
    if (count > most) [commonest, most] = [sample, count];
  }
  const title = samples.length === 1 ? 'Its stack, in one sample'
    : `Its stack, in ${formatNumber(most)} of ${formatNumber(samples.length)} samples`;
  return describeStack(title, commonest?.[4], commonest?.[5]);
}

/**
 * @param {number} wait
 * @param {string} title
 */
function describeWait(wait, title) {
  const {waits, wakers} = recordsOf(threadOf(wait));
  // Stacks are timed apart from spans, so their edges may differ a little.
  const middle = (items.start[wait] + items.end[wait]) / 2;
  const [own, waker] = [waits, wakers].map(records =>
    records.find(([, , start, length]) => start <= middle && middle < start + length));
  return [...describeStack(title, own?.[4], own?.[5]),
    ...describeStack("Its waker's stack", waker?.[4], waker?.[5])];
}

/**
 * None if the item has no stack.
 * @param {number} item
 */
export function describeStacks(item) {
  const {role, cls, kind} = shapeOf(item);
  const subject = subjectOf(item);
  if ((role > ROLE.wait && !isWholeCall(item)) || kind === 'irq' || cls >= CLASS.lost) return [];
  const own = role === ROLE.wait ? describeWait(item, 'Its stack') : [];
  if (own.length || (role === ROLE.wait && subject === item)) return own;
  const wait = isWholeCall(subject) ? longestWaitDuring(subject) : undefined;
  const asleep = wait === undefined ? [] : describeWait(wait, 'Its stack, in its longest wait');
  return asleep.length ? asleep : describeSamples(threadOf(item), stretchOfWork(subject));
}
