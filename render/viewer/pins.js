// SPDX-License-Identifier: MIT
// Instants, drawn under their rows.
import {cssColour} from './dom.js';
import {PIN_HEIGHT, scrollOf} from './layout.js';
import {countBefore} from './lists.js';
import {matches} from './search.js';
import {palette, state} from './state.js';
import {plot} from './surface.js';
import {items, shapeOf} from './trace.js';
import {NO_ITEM} from './track.js';
import {formatNumber} from './units.js';
import {describe, phrase} from './words.js';

/** A row has at most one pin in this many pixels. */
const PIN_PITCH = 8;

/** The corners of each layer's pin, and the character that stands for it in the legend. */
export const PIN_FORMS = new Map([
  ['marks', {sign: '▲', corners: [[0, -5], [4, 4], [-4, 4]]}],
  ['tracepoints', {sign: '◆', corners: [[0, -5], [4, -0.5], [0, 4], [-4, -0.5]]}],
  ['packets', {sign: '■', corners: [[-2.5, -3], [2.5, -3], [2.5, 2], [-2.5, 2]]}],
  ['samples', {sign: '•', corners: [[-1, -2], [1, -2], [2, 0], [1, 2], [-1, 2], [-2, 0]]}],
]);

/** @param {string} layer */
export function pinColour(layer) {
  const {counter, text, faint} = palette();
  return layer === 'marks' ? counter : layer === 'tracepoints' ? text : faint;
}

/**
 * @param {number} item
 * @param {number} x
 * @param {number} middle
 * @param {boolean} isMuted
 */
function paintPin(item, x, middle, isMuted) {
  const layer = shapeOf(item).kind;
  const form = PIN_FORMS.get(layer);
  const size = item === state.selected ? 1.5 : 1;
  plot.context.beginPath();
  for (const [right, down] of form ? form.corners : []) {
    plot.context.lineTo(x + right * size, middle + down * size);
  }
  plot.context.fillStyle = cssColour(isMuted ? palette().stripes : pinColour(layer));
  plot.context.fill();
}

/**
 * @param {import('./layout.js').Slot} slot
 * @param {Set<string>} layersSeen Gets those that the legend should explain.
 */
export function paintPins(slot, layersSeen) {
  const pins = slot.pins();
  const marks = matches().marks;
  const middle = slot.laneBottom + PIN_HEIGHT / 2 + 1 - scrollOf(slot);
  const end = countBefore(pins, state.to + 0.5);

  for (let i = countBefore(pins, state.from), next; i < end; i = next) {
    const item = pins[i];
    const x = Math.floor(plot.xOf(items.start[item])) + 0.5;
    next = Math.max(Math.min(countBefore(pins, plot.timeAt(x + PIN_PITCH)), end), i + 1);
    const isMuted = marks !== null && !pins.subarray(i, next).some(each => marks[each]);
    paintPin(item, x, middle, isMuted);
    layersSeen.add(shapeOf(item).kind);
    const room = (next < end ? plot.xOf(items.start[pins[next]]) : plot.width) - x - 14;
    if (room < PIN_PITCH) continue;
    const label = next - i > 1 ? phrase('andMore', describe(item), formatNumber(next - i - 1))
      : describe(item);
    if (plot.widthOf(label) > room) continue;
    plot.text(label, x + 7, middle, isMuted ? palette().faint : palette().text);
  }
}

/**
 * @param {import('./layout.js').Slot} slot
 * @param {number} time
 */
export function pinNear(slot, time) {
  const pins = slot.pins();
  const after = countBefore(pins, time);
  /** @param {number} item */
  const distance = item => Math.abs(items.start[item] - time) / plot.pixel;
  const near = [...pins.subarray(Math.max(after - 1, 0), after + 1)]
    .filter(item => distance(item) <= PIN_PITCH).sort((a, b) => distance(a) - distance(b));
  return near.length ? near[0] : NO_ITEM;
}
