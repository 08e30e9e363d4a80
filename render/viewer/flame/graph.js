// SPDX-License-Identifier: MIT
// What ../../flame/page.c wrote into the page. Times are nanoseconds, and colours are 0xRRGGBB.
import {byId} from '../dom.js';

/**
 * @typedef {object} FlamePalette
 * @property {number} paper
 * @property {number} text
 * @property {number} accent
 * @property {number} bar
 * @property {{fill: number, text: number}[]} shades
 */

/**
 * @typedef {object} Label
 * @property {string[]} names The whole one, and ever shorter ones.
 * @property {string} object
 * @property {number} cls
 * @property {number} shade An index into a palette's.
 */

/**
 * @typedef {object} Graph
 * @property {string} title
 * @property {string} summary
 * @property {string} subtitle
 * @property {string} explanation
 * @property {{text: string, isWarning: boolean}[]} remarks
 * @property {'light' | 'dark'} theme
 * @property {FlamePalette} light
 * @property {FlamePalette} dark
 * @property {string} barMeaning Empty unless boxes show their share on a CPU.
 * @property {{meaning: string, shade: number}[]} classes No meaning if the legend leaves it out.
 * @property {number} narrowClass
 * @property {boolean} cutsStacks
 * @property {Label[]} labels
 * @property {[label: number, depth: number, start: number, time: number, running: number][]} boxes
 *     The first is the whole, and each is followed by all that are above it.
 */

/**
 * @typedef {object} Box
 * @property {number} index
 * @property {Label} label
 * @property {number} depth
 * @property {number} start
 * @property {number} time
 * @property {number} running The part of its time on a CPU.
 * @property {number} own The part that is in no callee.
 * @property {Box | undefined} caller
 * @property {number} after The index that follows all the boxes above it.
 */

/** @type {Graph} */
export const graph = JSON.parse(byId('facts').textContent || '');

/**
 * The boxes at each depth, from left to right.
 * @type {Box[][]}
 */
export const levels = [];

export const boxes = graph.boxes.map(([label, depth, start, time, running], index) => {
  const caller = depth ? levels[depth - 1][levels[depth - 1].length - 1] : undefined;
  /** @type {Box} */
  const box = {index, label: graph.labels[label], depth, start, time, running, own: time, caller,
    after: index + 1};
  if (depth === levels.length) levels.push([]);
  levels[depth].push(box);
  if (caller) caller.own -= time;
  return box;
});
for (const {caller, after} of [...boxes].reverse()) {
  if (caller) caller.after = Math.max(caller.after, after);
}

export const whole = boxes[0];

/** @type {(box: Box, base: Box) => boolean} */
export const isOnOrAbove = (box, base) => box.index >= base.index && box.index < base.after;
