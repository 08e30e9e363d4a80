// SPDX-License-Identifier: MIT
// Lists of items by CPU, thread and so on, each made when it is first needed.
import {ROLE, facts} from './facts.js';
import {once} from './memo.js';
import {fieldOf, itemCount, items, itemsOfRole, taskOfThread} from './trace.js';

/** @typedef {(key: number) => Uint32Array} Grouping */

/**
 * A counting sort, which keeps the items' order within each group.
 * @param {Uint32Array} list
 * @param {Uint16Array | Uint32Array} column A value for each item.
 * @param {Uint32Array} keys The group of each value.
 * @returns {Grouping}
 */
function groupItems(list, column, keys) {
  const firsts = new Uint32Array(keys.reduce((most, key) => Math.max(most, key), 0) + 2);
  for (let i = 0; i < list.length; i++) firsts[keys[column[list[i]]] + 1]++;
  for (let key = 1; key < firsts.length; key++) firsts[key] += firsts[key - 1];
  const next = firsts.slice();
  const sorted = new Uint32Array(list.length);
  for (let i = 0; i < list.length; i++) sorted[next[keys[column[list[i]]]]++] = list[i];
  return key => sorted.subarray(firsts[key] || 0, firsts[key + 1] || 0);
}

/**
 * @param {number} role
 * @param {Uint16Array | Uint32Array} column
 * @param {Uint32Array} keys
 * @returns {Grouping}
 */
function lazyGrouping(role, column, keys) {
  const grouping = once(() => groupItems(itemsOfRole[role], column, keys));
  return key => grouping()(key);
}

/** @param {unknown[]} table */
const ownKeys = table => new Uint32Array(table.length + 1).map((_, key) => key);
/** @param {number} role */
const byPlace = role => lazyGrouping(role, items.place, ownKeys(facts.places));
/** @param {number} role */
const byTask = role => lazyGrouping(role, items.thread, taskOfThread);

export const spansAtPlace = byPlace(ROLE.run);
export const intervalsAtPlace = byPlace(ROLE.interval);
export const pinsAtPlace = byPlace(ROLE.pin);
export const levelsAtPlace = byPlace(ROLE.level);
export const spansOfTask = byTask(ROLE.run);
export const callsOfTask = byTask(ROLE.call);
export const faultsOfTask = byTask(ROLE.fault);
export const pinsOfTask = byTask(ROLE.pin);
export const spansOfRpc = lazyGrouping(ROLE.run, items.rpc, ownKeys(facts.rpcs));
export const wakeupsOnHost = lazyGrouping(ROLE.wakeup, items.thread,
  Uint32Array.from(facts.threads, thread => thread.host));

const usesByTask = byTask(ROLE.use);
/** @type {Set<number>} */
const tasksWithSortedUses = new Set();
/** @type {Grouping} They come in no particular order. */
export const usesOfTask = task => {
  const uses = usesByTask(task);
  if (!tasksWithSortedUses.has(task)) uses.sort((a, b) => items.start[a] - items.start[b]);
  tasksWithSortedUses.add(task);
  return uses;
};

const wakeupsByWoken = once(() => {
  const woken = new Uint32Array(itemCount);
  for (const item of itemsOfRole[ROLE.wakeup]) woken[item] = fieldOf(item, 'other');
  return groupItems(itemsOfRole[ROLE.wakeup], woken, taskOfThread);
});
/** @type {Grouping} */
export const wakeupsOfTask = task => wakeupsByWoken()(task);

/** @param {number} host */
export function spansOnHost(host) {
  const spans = itemsOfRole[ROLE.run];
  /** @param {number} before */
  const count = before => countWhile(spans.length,
    i => facts.threads[items.thread[spans[i]]].host < before);
  return spans.subarray(count(host), count(host + 1));
}

/**
 * A binary search for how many indexes from 0 pass a test that all later ones fail.
 * @param {number} length
 * @param {(index: number) => boolean} passes
 */
function countWhile(length, passes) {
  let low = 0;
  for (let high = length; low < high;) {
    const middle = (low + high) >>> 1;
    if (passes(middle)) low = middle + 1;
    else high = middle;
  }
  return low;
}

/**
 * How many instants of a list come before a time.
 * @param {Uint32Array} list
 * @param {number} time
 */
export function countBefore(list, time) {
  return countWhile(list.length, i => items.start[list[i]] < time);
}

/**
 * How many of some ascending times are not after a time. It gallops from `known`, which are.
 * @param {Float64Array} times
 * @param {number} time
 */
export function countUpTo(times, time, known = 0) {
  let low = known;
  let stride = 1;
  for (; low + stride <= times.length && times[low + stride - 1] <= time; stride *= 2) {
    low += stride;
  }
  for (stride >>= 1; stride; stride >>= 1) {
    if (low + stride <= times.length && times[low + stride - 1] <= time) low += stride;
  }
  return low;
}
