// SPDX-License-Identifier: MIT
// Each colour class's exact share of each pixel column, at a cost that follows columns, not spans.
//
// A mix is a list of changes: at some time, one lane turns from one class to another. The time
// spent in a class up to t is then (lanes in that class) * t - (the sum of the times at which
// lanes entered it, less those at which they left it). Both are stored every few changes.
import {CLASS, CLASS_COUNT} from './facts.js';
import {countUpTo} from './lists.js';

const CHANGES_IN_A_BLOCK = 32;
/** In place of a share: the column is just like the one before. */
export const AS_BEFORE = -1;

let mixCount = 0;

export class Mix {
  /**
   * Every lane has CLASS.none at first.
   * @param {Float64Array} times Ascending.
   * @param {Uint8Array} before The colour class that ends at each.
   * @param {Uint8Array} after The colour class that begins.
   */
  constructor(times, before, after) {
    this.serial = mixCount++;
    this.times = times;
    this.before = before;
    this.after = after;
    const seen = new Uint8Array(CLASS_COUNT);
    for (let i = 0; i < after.length; i++) seen[after[i]] = 1;
    /** Those that it has, in stacking order. */
    this.classes = Uint8Array.from(seen.keys()).filter(cls => seen[cls] && cls !== CLASS.none);
    const classes = this.classes;
    const blockCount = Math.floor(times.length / CHANGES_IN_A_BLOCK);
    /** The time of each block's last change, and the counts and sums after it. */
    this.blockEnds = new Float64Array(blockCount);
    this.counts = new Int16Array(classes.length * blockCount);
    this.sums = new Float64Array(this.counts.length);

    const counts = new Int32Array(CLASS_COUNT);
    const sums = new Float64Array(CLASS_COUNT);
    for (let block = 0, at = 0; block < blockCount; block++) {
      const end = (block + 1) * CHANGES_IN_A_BLOCK;
      this.apply(end - CHANGES_IN_A_BLOCK, end, Infinity, counts, sums);
      this.blockEnds[block] = times[end - 1];
      for (let k = 0; k < classes.length; k++, at++) {
        this.counts[at] = counts[classes[k]];
        this.sums[at] = sums[classes[k]];
      }
    }
  }

  /**
   * Applies changes up to an index or a time, and returns the index of the next.
   * @param {number} i
   * @param {number} end
   * @param {number} time
   * @param {Int32Array} counts
   * @param {Float64Array} sums
   */
  apply(i, end, time, counts, sums) {
    const {times, before, after} = this;
    for (; i < end && times[i] <= time; i++) {
      counts[before[i]]--;
      sums[before[i]] -= times[i];
      counts[after[i]]++;
      sums[after[i]] += times[i];
    }
    return i;
  }

  /**
   * Like apply(), but leaps over whole blocks.
   * @param {number} i
   * @param {number} time
   * @param {Int32Array} counts
   * @param {Float64Array} sums
   */
  advance(i, time, counts, sums) {
    const classes = this.classes;
    const blocks = countUpTo(this.blockEnds, time, Math.floor(i / CHANGES_IN_A_BLOCK));
    if (blocks * CHANGES_IN_A_BLOCK > i) {
      for (let k = 0, at = (blocks - 1) * classes.length; k < classes.length; k++, at++) {
        counts[classes[k]] = this.counts[at];
        sums[classes[k]] = this.sums[at];
      }
      i = blocks * CHANGES_IN_A_BLOCK;
    }
    return this.apply(i, this.times.length, time, counts, sums);
  }

  /**
   * The time in each colour class.
   * @param {number} from
   * @param {number} to
   */
  totals(from, to) {
    return this.sweep(from, to - from, 1, new Float32Array(this.classes.length));
  }

  /**
   * Returns the time in each colour class over all the columns.
   * @param {number} from
   * @param {number} step The time in a column.
   * @param {number} columns
   * @param {Float32Array} shares Gets, column by column, a share for each of `classes`; or first
   *     AS_BEFORE, and nothing else.
   */
  sweep(from, step, columns, shares) {
    const {times, classes} = this;
    const counts = new Int32Array(CLASS_COUNT);
    const sums = new Float64Array(CLASS_COUNT);
    let passed = this.advance(0, from, counts, sums);
    const [firstCounts, lastCounts] = [counts.slice(), counts.slice()];
    const [firstSums, lastSums] = [sums.slice(), sums.slice()];
    const perStep = 1 / step;

    for (let column = 0, wasSteady = false; column < columns; column++) {
      const end = from + (column + 1) * step;
      const isSteady = passed === times.length || times[passed] > end;
      if (!isSteady) passed = this.advance(passed, end, counts, sums);
      if (isSteady && wasSteady) {
        shares[column * classes.length] = AS_BEFORE;
        continue;
      }
      wasSteady = isSteady;
      for (let k = 0, at = column * classes.length; k < classes.length; k++, at++) {
        const cls = classes[k];
        // As differences, which stay exact where the times themselves are huge.
        shares[at] = lastCounts[cls] +
          ((counts[cls] - lastCounts[cls]) * end - (sums[cls] - lastSums[cls])) * perStep;
        lastCounts[cls] = counts[cls];
        lastSums[cls] = sums[cls];
      }
    }
    return sums.subarray(0, CLASS.none).map((sum, cls) => firstCounts[cls] * columns * step +
      (counts[cls] - firstCounts[cls]) * (from + columns * step) - (sum - firstSums[cls]));
  }
}
