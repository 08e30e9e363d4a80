// SPDX-License-Identifier: MIT
// A legend of just what is on the screen.
import {byId, make} from './dom.js';
import {INK, facts} from './facts.js';
import {PIN_FORMS, pinColour} from './pins.js';
import {countOf} from './rows.js';
import {palette, state} from './state.js';
import {cssColour} from './surface.js';

/** @param {number} ink */
export function swatch(ink) {
  const {inks, alarm, stripes} = palette();
  const element = make('i.swatch');
  element.style.backgroundColor = cssColour(inks[ink]);
  if (ink === INK.lost || ink === INK.unrecorded) {
    const stripe = cssColour(ink === INK.lost ? alarm : stripes);
    element.style.backgroundImage =
      `repeating-linear-gradient(135deg, ${stripe} 0 1px, transparent 1px 5px)`;
  }
  return element;
}

/** @param {string} layer */
function pinKey(layer) {
  const form = PIN_FORMS.get(layer);
  const sign = make('b', form ? form.sign : '');
  sign.style.color = cssColour(pinColour(layer));
  const [{meaning}] = facts.layers.filter(each => each.name === layer);
  return make('span', sign, layer === 'marks' ? 'mark' : meaning);
}

let legendShown = '';

/**
 * @param {Set<number>} inksSeen
 * @param {Set<string>} layersSeen
 * @param {{drawn: number, leftOut: number}} wakeups
 */
export function showLegend(inksSeen, layersSeen, wakeups) {
  const inks = [...inksSeen].sort((a, b) => a - b);
  const content = String([state.theme, inks, [...layersSeen], wakeups.drawn > 0, wakeups.leftOut]);
  if (content === legendShown) return;
  legendShown = content;

  /** @param {number} ink */
  const isWait = ink => ink >= INK.waitCpu && ink <= INK.waitMuted;
  /** @param {number} ink */
  const key = ink => make('span', swatch(ink), facts.inkMeanings[ink]);
  const events = [...layersSeen].sort().map(pinKey);
  if (wakeups.drawn) events.push(make('span', make('b', '→'), 'wakeup'));
  if (wakeups.leftOut) {
    events.push(make('span.faint', `zoom in to see ${countOf(wakeups.leftOut, 'wakeup')}`));
  }
  byId('legend-running').replaceChildren(
    ...inks.filter(ink => ink <= INK.muted).reverse().map(key),
    ...inks.filter(ink => ink >= INK.lost).map(key), ...events);
  byId('legend-waiting').replaceChildren(...inks.filter(isWait).map(key));
}
