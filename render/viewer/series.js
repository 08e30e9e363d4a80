// SPDX-License-Identifier: MIT
// A counter's values over time.
import {countUpTo} from './lists.js';
import {fieldOf, items} from './trace.js';

const LEVELS_IN_A_BLOCK = 64;

export class Series {
  /**
   * @param {Uint32Array} list
   * @param {string} field Which of each item's holds the value from its start on.
   */
  constructor(list, field) {
    const values = this.values = Float64Array.from(list, item => fieldOf(item, field));
    this.times = Float64Array.from(list, item => items.start[item]);
    this.lows = new Float64Array(Math.ceil(values.length / LEVELS_IN_A_BLOCK)).fill(Infinity);
    this.highs = new Float64Array(this.lows.length).fill(-Infinity);
    values.forEach((value, i) => {
      const block = Math.floor(i / LEVELS_IN_A_BLOCK);
      if (value < this.lows[block]) this.lows[block] = value;
      if (value > this.highs[block]) this.highs[block] = value;
    });
    this.least = this.lows.reduce((a, b) => Math.min(a, b), 0);
    this.peak = this.highs.reduce((a, b) => Math.max(a, b), 0);
  }

  /** @param {number} time */
  valueAt(time) {
    const count = countUpTo(this.times, time);
    return count ? this.values[count - 1] : NaN;
  }

  /**
   * The least and the most that it was in each column. Where it had no value, low is above high.
   * @param {number} from
   * @param {number} step
   * @param {number} columns
   */
  ranges(from, step, columns) {
    const lows = new Float64Array(columns).fill(Infinity);
    const highs = new Float64Array(columns).fill(-Infinity);
    for (let column = 0, passed = countUpTo(this.times, from); column < columns; column++) {
      const next = countUpTo(this.times, from + (column + 1) * step, passed);
      for (let i = Math.max(passed - 1, 0); i < next;) {
        const whole = i % LEVELS_IN_A_BLOCK === 0 && i + LEVELS_IN_A_BLOCK <= next;
        const low = whole ? this.lows[i / LEVELS_IN_A_BLOCK] : this.values[i];
        const high = whole ? this.highs[i / LEVELS_IN_A_BLOCK] : low;
        if (low < lows[column]) lows[column] = low;
        if (high > highs[column]) highs[column] = high;
        i += whole ? LEVELS_IN_A_BLOCK : 1;
      }
      passed = next;
    }
    return {lows, highs};
  }
}
