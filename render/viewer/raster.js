// SPDX-License-Identifier: MIT
// Whatever has a value for every column is painted pixel by pixel, which is many times faster
// than asking the canvas for a rectangle each.
import {CLASS, CLASS_COUNT} from './facts.js';
import {AS_BEFORE} from './mix.js';
import {palette} from './state.js';

/** @typedef {import('./mix.js').Mix} Mix */
/** @typedef {import('./surface.js').Surface} Surface */

/** Heights are in these parts of a pixel. */
const FINE = 256;
const STRIPE_PITCH = 7;
/** Less than this is rounding, not time. */
const LEAST_SHARE = 1e-9;

/** @param {number} colour As a pixel of an ImageData, on a little-endian machine. */
const pixelOf = colour => 0xff000000 | (colour & 0xff) << 16 | colour & 0xff00 | colour >> 16;

/** @type {(from: number, to: number, share: number) => number} */
export const blend = (from, to, share) => [0, 8, 16].reduce((colour, shift) => colour | Math.round(
  (from >> shift & 255) * (1 - share) + (to >> shift & 255) * share) << shift, 0);

let stripImage = new ImageData(1, 1);
let columnShares = new Float32Array();

/** The pixels of a strip across the plot. Only one is in use at a time. */
export class Strip {
  /**
   * @param {Surface} surface
   * @param {number} top
   * @param {number} height
   * @param {number} ground
   */
  constructor(surface, top, height, ground) {
    this.surface = surface;
    this.top = Math.round(top * surface.density);
    this.height = Math.round(height * surface.density);
    this.width = surface.columns;
    this.ground = ground;
    if (stripImage.width !== this.width || stripImage.height < this.height) {
      stripImage = new ImageData(this.width, this.height);
    }
    this.pixels = new Int32Array(stripImage.data.buffer, 0, this.width * this.height);
    this.pixels.fill(pixelOf(ground));
  }

  /**
   * @param {number} column
   * @param {number} low Counted from the bottom.
   * @param {number} high
   * @param {number} colour
   */
  bar(column, low, high, colour) {
    const {pixels, width} = this;
    const pixel = pixelOf(colour);
    for (let y = low, at = (this.height - 1 - low) * width + column; y < high; y++, at -= width) {
      pixels[at] = pixel;
    }
  }

  /**
   * @param {number} column
   * @param {number} low
   * @param {number} high
   * @param {number} colour
   */
  stripe(column, low, high, colour) {
    const density = Math.round(this.surface.density) || 1;
    for (let y = low; y < high; y++) {
      const phase = (column + Math.abs(this.top + this.height - y)) % (STRIPE_PITCH * density);
      if (phase < density) this.bar(column, y, y + 1, colour);
    }
  }

  /**
   * Repeats a column over those that follow it.
   * @param {number} column
   * @param {number} end
   */
  repeat(column, end) {
    const {pixels, width} = this;
    for (let row = 0; row < pixels.length; row += width) {
      pixels.fill(pixels[row + column], row + column + 1, row + end);
    }
  }

  show() {
    this.surface.context.putImageData(stripImage, 0, this.top, 0, 0, this.width, this.height);
  }
}

/**
 * Stacks one column's colours. A pixel that they share gets their mixture, so that the amount of
 * each colour is true even where it is less than a pixel.
 * @param {Strip} strip
 * @param {number} column
 * @param {Int32Array} tops The height of each colour class with those beneath it, in fine parts.
 * @param {Int32Array} colours Of each, as pixels. The last is the ground, and reaches the top.
 */
function stackColumn({pixels, width, height}, column, tops, colours) {
  let at = (height - 1) * width + column;
  // Two channels are mixed at once, in the two halves of a number.
  let redAndBlue = 0;
  let green = 0;
  for (let k = 0, level = 0; k < tops.length; k++) {
    const top = tops[k];
    const colour = colours[k];
    while (level < top) {
      if (level % FINE === 0 && level + FINE <= top) {
        if (k === tops.length - 1) return;
        for (; level + FINE <= top; level += FINE, at -= width) pixels[at] = colour;
        continue;
      }
      const part = Math.min(top - level, FINE - level % FINE);
      redAndBlue = redAndBlue + Math.imul(colour & 0xff00ff, part) | 0;
      green += (colour & 0xff00) * part;
      level += part;
      if (level % FINE) break;
      pixels[at] = 0xff000000 | redAndBlue >>> 8 & 0xff00ff | green >> 8 & 0xff00;
      at -= width;
      redAndBlue = green = 0;
    }
  }
}

/**
 * @param {Strip} strip
 * @param {number} first
 * @param {number} end
 * @param {Int32Array} tops
 * @param {Uint8Array} classes
 */
function hatchColumns(strip, first, end, tops, classes) {
  const {alarm, stripes} = palette();
  for (let k = 0; k < tops.length - 1; k++) {
    if (classes[k] < CLASS.lost || columnShares[first * classes.length + k] < LEAST_SHARE) continue;
    const low = k ? Math.ceil(tops[k - 1] / FINE) : 0;
    const flagHeight = classes[k] === CLASS.lost ? Math.round(2 * strip.surface.density) : 0;
    for (let column = first; column < end; column++) {
      strip.stripe(column, low, Math.floor(tops[k] / FINE), flagHeight ? alarm : stripes);
      // A loss too short for its hatching to show must still be seen.
      strip.bar(column, strip.height - flagHeight, strip.height, alarm);
    }
  }
}

/**
 * @param {Strip} strip
 * @param {Mix} mix
 * @param {number} capacity
 */
function stackColumns(strip, mix, capacity) {
  const {from, step, columns, density} = strip.surface;
  const classes = mix.classes;
  const stacked = [...classes].filter(cls => cls < CLASS.idle);
  const strongCount = stacked.filter(cls => cls <= CLASS.interval).length;
  const colours = Int32Array.from([...stacked.map(cls => palette().fills[cls]), strip.ground],
    pixelOf);
  const full = strip.height * FINE;
  const tops = new Int32Array(colours.length).fill(full);
  const hasHatching = stacked.some(cls => cls >= CLASS.lost);
  if (columnShares.length < columns * CLASS_COUNT) {
    columnShares = new Float32Array(columns * CLASS_COUNT);
  }
  const shares = columnShares;
  const totals = mix.sweep(from, step, columns, shares);

  for (let column = 0, end = 1; stacked.length && column < columns; column = end++) {
    const first = column * classes.length;
    let strong = 0;
    for (let k = 0; k < strongCount; k++) strong += shares[first + k];
    // Any running time gets at least one pixel, so that it is not mistaken for idle.
    const strongScale = strong < LEAST_SHARE ? 0
      : Math.max(full / capacity, density * FINE / strong);
    for (let k = 0, level = 0.5; k < stacked.length; k++) {
      level += shares[first + k] * (k < strongCount ? strongScale : full / capacity);
      tops[k] = level < full ? level : full;
    }
    stackColumn(strip, column, tops, colours);
    while (end < columns && shares[end * classes.length] === AS_BEFORE) end++;
    if (end > column + 8) strip.repeat(column, end);
    else for (let next = column + 1; next < end; next++) stackColumn(strip, next, tops, colours);
    if (hasHatching) hatchColumns(strip, column, end, tops, classes);
  }
  return totals;
}

/** @typedef {{look: string, pixels: Int32Array, totals: Float64Array}} Painted */

/** @type {Map<string, Painted>} Those of the last frame, which a scroll mostly repeats. */
let paintedBefore = new Map();
/** @type {typeof paintedBefore} */
let paintedNow = new Map();

export function forgetOldPaint() {
  paintedBefore = paintedNow;
  paintedNow = new Map();
}

/**
 * Returns the time in each colour class.
 * @param {Strip} strip
 * @param {Mix} mix
 * @param {number} capacity How many lanes it sums.
 */
export function paintMix(strip, mix, capacity) {
  const look = String([strip.surface.from, strip.surface.step, strip.ground, strip.width]);
  const key = `${mix.serial} ${strip.height}`;
  const old = paintedBefore.get(key);
  if (old && old.look === look) {
    strip.pixels.set(old.pixels);
    paintedNow.set(key, old);
    return old.totals;
  }
  const totals = stackColumns(strip, mix, capacity);
  const pixels = old && old.pixels.length === strip.pixels.length
    ? old.pixels : new Int32Array(strip.pixels.length);
  pixels.set(strip.pixels);
  paintedBefore.delete(key);
  paintedNow.set(key, {look, pixels, totals});
  return totals;
}
