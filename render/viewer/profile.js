// SPDX-License-Identifier: MIT
// Threads' time in a stretch, summed by call stack. It follows lib/analyze/profile/scan.c, which
// a page cannot call for each selection.
import {CLASS, ROLE, facts} from './facts.js';
import {countBefore, spansOfTask} from './lists.js';
import {STACK_NO_USER, STACK_TRUNCATED, framesOf, recordsOf} from './stacks.js';
import {items, lengthOf, servesInterrupts, shapeOf} from './trace.js';
import {nameProcess} from './words.js';

/** @typedef {import('./stacks.js').StackRecord} StackRecord */
/** @typedef {import('./trace.js').Task} Task */

/**
 * A box of a flame graph.
 * @typedef {object} Sum
 * @property {string} name
 * @property {number} cls
 * @property {string} object
 * @property {number} time
 * @property {Sum | undefined} caller
 * @property {Map<string, Sum>} callees
 */

/** @typedef {(record: StackRecord | undefined, label: string, time: number) => void} AddTime */

const CPU_WAIT_LABEL = '[waiting for a CPU]';

/**
 * If chance does not explain how few the samples are, they stand only for their own periods.
 * @param {number} running
 * @param {StackRecord[]} samples
 * @param {AddTime} add
 */
function shareRunning(running, samples, add) {
  const count = samples.length;
  const periods = samples.reduce((sum, sample) => sum + sample[3], 0);
  const areEnough = running * count <= periods * (count + 4 * Math.ceil(Math.sqrt(count)) + 4);
  const shared = count && areEnough ? running : periods;
  for (const sample of samples) add(sample, '', shared * sample[3] / periods);
  add(undefined, '[not sampled]', running - shared);
}

/**
 * @param {Task} task
 * @param {Uint32Array} spans
 * @param {number} from
 * @param {number} to
 * @param {AddTime} add
 */
function sumRunning({thread}, spans, from, to, add) {
  const {samples} = recordsOf(thread);
  const counted = [];
  let running = 0;
  let next = 0;
  let inSoftirq = false;
  for (const span of spans) {
    const {role, kind, name, cls} = shapeOf(span);
    const [start, end] = [Math.max(items.start[span], from), Math.min(items.end[span], to)];
    if (role !== ROLE.run || cls >= CLASS.lost || end <= start) continue;
    if (kind !== 'irq') inSoftirq = kind === 'softirq' && !servesInterrupts(thread);
    // A sample is taken in an interrupt, and shows what that interrupted.
    for (; next < samples.length && samples[next][2] < end; next++) {
      if (samples[next][2] >= start && !inSoftirq) counted.push(samples[next]);
    }
    if (kind === 'irq' || inSoftirq) add(undefined, `[${kind} ${name}]`, end - start);
    else running += end - start;
  }
  shareRunning(running, counted, add);
}

/**
 * @param {number} wait
 * @param {number} host
 */
function labelWithoutStack(wait, host) {
  const {cls, call, estimated} = shapeOf(wait);
  const within = call ? ` in ${call}` : '';
  if (cls === CLASS.lost || (cls === CLASS.waitCpu && estimated)) return '[not recorded]';
  if (cls === CLASS.waitCpu) return CPU_WAIT_LABEL;
  return lengthOf(wait) < (facts.hosts[host].leastWaitWithStack || 0) ? `[short waits${within}]`
    : `[waits${within} without a stack]`;
}

/** @type {typeof sumRunning} */
const sumWaiting = ({thread}, spans, from, to, add) => {
  const {waits} = recordsOf(thread);
  let next = 0;
  for (const span of spans) {
    let start = Math.max(items.start[span], from);
    const end = Math.min(items.end[span], to);
    let stackless = end - start;
    if (shapeOf(span).role !== ROLE.wait || stackless <= 0) continue;
    // A stack lasts through a sleep and the wait for a CPU after it.
    for (; next < waits.length && waits[next][2] < end; next++) {
      const [, , itsStart, length] = waits[next];
      const time = Math.min(itsStart + length, end) - Math.max(itsStart, start);
      if (time > 0) {
        add(waits[next], shapeOf(span).cls === CLASS.waitCpu ? CPU_WAIT_LABEL : '', time);
        stackless -= time;
        start = Math.min(itsStart + length, end);
      }
      if (itsStart + length > end) break;
    }
    add(undefined, labelWithoutStack(span, thread.host), stackless);
  }
};

/**
 * From the outermost box to the innermost.
 * @param {import('./facts.js').Thread} thread
 * @param {StackRecord | undefined} record
 * @param {string} label
 * @returns {import('./stacks.js').Frame[]}
 */
function boxesOf(thread, record, label) {
  const {process, thread: threadClass, synthetic, runnable} = facts.frameClasses;
  const flags = record ? record[5] : 0;
  const outer = flags & STACK_NO_USER ? '[user code]' : flags & STACK_TRUNCATED
    ? '[unknown callers]' : '';
  /** @type {(name: string, cls: number) => import('./stacks.js').Frame[]} */
  const box = (name, cls) => name ? [[name, cls, '', '', 0]] : [];
  return [...box(nameProcess(thread), process),
    ...box(thread.name === thread.process ? '' : thread.name, threadClass),
    ...box(outer, synthetic), ...record ? framesOf(record[4]).reverse() : [],
    ...box(label, label === CPU_WAIT_LABEL ? runnable : synthetic)];
}

/**
 * @param {Task[]} chosen
 * @param {number} from
 * @param {number} to
 * @param {string} kind "cpu", "wait" or "wall".
 */
export function sumByStack(chosen, from, to, kind) {
  /** @type {Sum} */
  const root = {name: 'all', cls: facts.frameClasses.whole, object: '', time: 0, caller: undefined,
    callees: new Map()};
  for (const task of chosen) {
    /** @type {Map<string, {record?: StackRecord, label: string, time: number}>} */
    const totals = new Map();
    /** @type {AddTime} */
    const add = (record, label, time) => {
      const key = record ? `${record[4]} ${record[5]} ${label}` : label;
      const total = totals.get(key);
      if (total) total.time += time;
      else if (time > 0) totals.set(key, {record, label, time});
    };
    const all = spansOfTask(task.number);
    const spans = all.subarray(Math.max(countBefore(all, from) - 1, 0), countBefore(all, to));
    if (kind !== 'wait') sumRunning(task, spans, from, to, add);
    if (kind !== 'cpu') sumWaiting(task, spans, from, to, add);

    for (const {record, label, time} of totals.values()) {
      let sum = root;
      root.time += time;
      for (const [name, cls, object] of boxesOf(task.thread, record, label)) {
        const key = `${name} ${cls} ${object}`;
        const callee = sum.callees.get(key) ||
          {name, cls, object, time: 0, caller: sum, callees: new Map()};
        sum.callees.set(key, callee);
        callee.time += time;
        sum = callee;
      }
    }
  }
  return root;
}
