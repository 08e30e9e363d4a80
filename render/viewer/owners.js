// SPDX-License-Identifier: MIT
// The line above a CPU's row, which says what thread was running.
import {facts} from './facts.js';
import {countUpTo} from './lists.js';
import {Strip} from './raster.js';
import {palette} from './state.js';
import {plot} from './surface.js';
import {items} from './trace.js';
import {NO_ITEM} from './track.js';

/** @typedef {import('./track.js').Track} Track */
/** @typedef {{times: Float64Array, threads: Int32Array}} Slices */

const NOBODY = -1;
const SHARED = -2;
const MANY_THREADS = {name: facts.phrases.manyThreads, colour: 0x98a2ae};
const BAR_HEIGHT = 3;
const MAX_VOTES = 24;
const MIN_OWNED_SHARE = 0.1;
const MIN_LEAD = 0.15;
/** After idle time, a thread is labelled again if its last label is this many pixels away. */
const NAME_AGAIN = 160;

/** @type {WeakMap<Track, Slices>} */
const slicesOfTracks = new WeakMap();
const ownerOfThread = Int32Array.from(facts.threads, (thread, i) => thread.tid ? i : NOBODY);

/** @param {Track} track */
function slicesOf(track) {
  const known = slicesOfTracks.get(track);
  if (known) return known;
  const times = new Float64Array(track.times.length + 1);
  const threads = new Int32Array(times.length);
  let count = 1;
  times[0] = -Infinity;
  threads[0] = NOBODY;
  for (let i = 0; i < track.entries.length; i++) {
    const item = track.entries[i];
    const thread = item === NO_ITEM ? NOBODY : ownerOfThread[items.thread[item]];
    if (thread === threads[count - 1]) continue;
    times[count] = track.times[i];
    threads[count++] = thread;
  }
  const slices = {times: times.subarray(0, count), threads};
  slicesOfTracks.set(track, slices);
  return slices;
}

/**
 * Who had most of each column, by a weighted majority vote among its slices or a sample of them.
 * @param {Slices} slices
 */
function ownersOfColumns({times, threads}) {
  const {from, step, columns} = plot;
  const owners = new Int32Array(columns);
  for (let column = 0, first = countUpTo(times, from) - 1; column < columns; column++) {
    const left = from + column * step;
    const end = countUpTo(times, left + step, first);
    // Odd, so that it does not see only the idle time between slices.
    const stride = Math.floor((end - first) / MAX_VOTES) | 1;
    let owner = NOBODY;
    let lead = 0;
    let busy = 0;
    for (let i = first; i < end; i += stride) {
      if (threads[i] === NOBODY) continue;
      const weight = (i + 1 < end ? times[i + 1] : left + step) - Math.max(times[i], left);
      busy += weight;
      lead += threads[i] === owner ? weight : -weight;
      if (lead < 0) {
        owner = threads[i];
        lead = -lead;
      }
    }
    owners[column] = busy * stride < step * MIN_OWNED_SHARE ? NOBODY
      : lead < busy * MIN_LEAD ? SHARED : owner;
    first = end - 1;
  }
  return owners;
}

/**
 * How far a name may reach: over idle time, and over other threads' brief slices.
 * @param {Int32Array} owners
 * @param {number} first
 */
function endOfLabel(owners, first) {
  let held = 0;
  let others = 0;
  let run = 0;
  for (let column = first; column < owners.length; column++) {
    if (owners[column] === owners[first]) {
      const isFar = column - first > NAME_AGAIN * plot.density;
      if (isFar && owners[column - 1] === NOBODY) return column;
      held++;
      run = 0;
    } else if (owners[column] !== NOBODY && (++run > 3 || ++others * 4 > held)) {
      return column - run + 1;
    }
  }
  return owners.length;
}

/**
 * @param {Track} track
 * @param {number} laneTop
 */
export function paintOwners(track, laneTop) {
  const owners = ownersOfColumns(slicesOf(track));
  const strip = new Strip(plot, laneTop - BAR_HEIGHT - 1, BAR_HEIGHT, palette().paper);
  for (let column = 0, named = 0; column < owners.length; column++) {
    const owner = owners[column];
    if (owner === NOBODY) continue;
    const {name, colour} = owner === SHARED ? MANY_THREADS : facts.threads[owner];
    strip.bar(column, 0, strip.height, colour);
    if (column < named || owners[column - 1] === owner) continue;
    const end = endOfLabel(owners, column);
    const room = (end - column) / plot.density - 4;
    if (room < 12 || owners[column + 1] !== owner || plot.widthOf(name) > room) continue;
    plot.text(name, column / plot.density, laneTop - BAR_HEIGHT - 8, palette().text);
    named = end;
  }
  strip.show();
}
