// SPDX-License-Identifier: MIT
// Lanes of spans, and the sum of a host's CPUs.
import {CLASS, ROLE, facts} from './facts.js';
import {countUpTo, spansOnHost} from './lists.js';
import {memo, once} from './memo.js';
import {Mix} from './mix.js';
import {classOf, matches} from './search.js';
import {items, roleOfShape} from './trace.js';

const MAX_LANES = 6;
export const NO_ITEM = -1;

/** Spans that do not overlap. Entry i lasts from times[i] to times[i + 1]. */
export class Track {
  /** @param {Uint32Array} list In the order of their ends. One that starts too early is cut. */
  constructor(list) {
    const {start, end} = items;
    let count = 0;
    let last = -Infinity;
    // Room for a gap after each. What stays unused is never touched, and so costs nothing.
    const times = new Float64Array(2 * list.length);
    const entries = new Int32Array(times.length);

    for (let i = 0; i < list.length; i++) {
      const item = list[i];
      if (end[item] <= last) continue;
      if (count && start[item] <= last) count--;
      else times[count] = start[item];
      entries[count++] = item;
      times[count] = last = end[item];
      entries[count++] = NO_ITEM;
    }
    this.times = times.subarray(0, count);
    this.entries = entries.subarray(0, count);
    /** @param {Uint8Array | null} marks */
    const mixOf = marks => {
      const classes = classesOfEntries(this.entries, marks);
      return new Mix(this.times, classes, classes.subarray(1));
    };
    /** As it is without a search. */
    this.plainMix = once(() => mixOf(null));
    this.mix = memo(() => [matches().marks],
      () => matches().marks ? mixOf(matches().marks) : this.plainMix());
  }

  /** @param {number} time */
  itemAt(time) {
    const count = countUpTo(this.times, time);
    return count ? this.entries[count - 1] : NO_ITEM;
  }

  /**
   * The entries in a window that hold an item and last at least so long.
   * @param {number} from
   * @param {number} to
   * @param {number} least
   */
  longEntries(from, to, least) {
    const {times, entries} = this;
    const found = [];
    for (let i = Math.max(countUpTo(times, from) - 1, 0); i < times.length - 1 && times[i] < to;) {
      if (entries[i] !== NO_ITEM && times[i + 1] - times[i] >= least) found.push(i);
      i = Math.max(i + 1, countUpTo(times, times[i] + least, i) - 1);
    }
    return found;
  }
}

/**
 * With one more in front, for the time before the first.
 * @param {Int32Array} entries
 * @param {Uint8Array | null} marks
 */
function classesOfEntries(entries, marks) {
  const classes = new Uint8Array(entries.length + 1).fill(CLASS.none);
  for (let i = 0; i < entries.length; i++) {
    if (entries[i] !== NO_ITEM) classes[i + 1] = classOf(entries[i], marks);
  }
  return classes;
}

/**
 * Gives each span the first lane that was free when it began, or else the last.
 * @param {Uint32Array} list
 */
export function packIntoTracks(list) {
  /** @type {number[][]} */
  const lanes = [[]];
  const ends = [-Infinity];
  for (const item of list) {
    let lane = 0;
    while (lane < MAX_LANES - 1 && ends[lane] > items.start[item]) lane++;
    if (lane === lanes.length) lanes.push([]);
    lanes[lane].push(item);
    ends[lane] = items.end[item];
  }
  return lanes.map(lane => new Track(Uint32Array.from(lane)));
}

/**
 * The changes on all of a host's CPUs. It goes backwards, so as to know each span's successor.
 * @param {number} host
 */
function mixOfCpus(host) {
  const {start, end, shape, place} = items;
  const marks = matches().marks;
  const spans = spansOnHost(host);
  const times = new Float64Array(spans.length + facts.places.length);
  const before = new Uint8Array(times.length);
  const after = new Uint8Array(times.length);
  const nextItems = new Int32Array(facts.places.length + 1).fill(NO_ITEM);
  const nextClasses = new Uint8Array(nextItems.length).fill(CLASS.none);
  let first = times.length;

  /** @type {(at: number, time: number, ending: number, beginning: number) => void} */
  const insert = (at, time, ending, beginning) => {
    // Items are in order but for a rare few, such as those around a loss.
    for (; at + 1 < times.length && times[at + 1] < time; at++) {
      times[at] = times[at + 1];
      before[at] = before[at + 1];
      after[at] = after[at + 1];
    }
    times[at] = time;
    before[at] = ending;
    after[at] = beginning;
  };
  for (let i = spans.length - 1; i >= 0; i--) {
    const item = spans[i];
    if (roleOfShape[shape[item]] !== ROLE.run) continue;
    const cls = classOf(item, marks);
    insert(--first, end[item], cls, nextClasses[place[item]]);
    nextItems[place[item]] = item;
    nextClasses[place[item]] = cls;
  }
  nextItems.forEach((item, at) => {
    if (item !== NO_ITEM) insert(--first, start[item], CLASS.none, nextClasses[at]);
  });
  return new Mix(times.subarray(first), before.subarray(first), after.subarray(first));
}

/** For each host, what its CPUs did together. */
export const loads = facts.hosts.map((_, host) => ({
  cpuCount: facts.places.filter(place => place.layer === 'cpus' && place.host === host).length,
  mix: memo(() => [matches().marks], () => mixOfCpus(host)),
}));
