// SPDX-License-Identifier: MIT
// A legend of just what is on the screen.
import {byId, cssColour, make} from './dom.js';
import {CLASS, facts} from './facts.js';
import {PIN_FORMS, pinColour} from './pins.js';
import {palette, state} from './state.js';
import {countOf} from './units.js';

/** @param {number} cls */
export function swatch(cls) {
  const {fills, alarm, stripes} = palette();
  const element = make('i.swatch');
  element.style.backgroundColor = cssColour(fills[cls]);
  if (cls === CLASS.lost || cls === CLASS.unrecorded) {
    const stripe = cssColour(cls === CLASS.lost ? alarm : stripes);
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

window.addEventListener('resize', () => byId('legend').style.minHeight = legendShown = '');

/**
 * @param {Set<number>} classesSeen
 * @param {Set<string>} layersSeen
 * @param {{drawn: number, leftOut: number}} wakeups
 */
export function showLegend(classesSeen, layersSeen, wakeups) {
  const classes = [...classesSeen].sort((a, b) => a - b);
  const content = String([state.theme, classes, [...layersSeen], wakeups.drawn > 0,
    wakeups.leftOut]);
  if (content === legendShown) return;
  legendShown = content;

  /** @param {number} cls */
  const isWait = cls => cls >= CLASS.waitCpu && cls <= CLASS.waitMuted;
  /** @param {number} cls */
  const key = cls => make('span', swatch(cls), facts.classMeanings[cls]);
  const events = [...layersSeen].sort().map(pinKey);
  if (wakeups.drawn) events.push(make('span', make('b', '→'), 'wakeup'));
  if (wakeups.leftOut) {
    events.push(make('span.faint', `zoom in to see ${countOf(wakeups.leftOut, 'wakeup')}`));
  }
  byId('legend-running').replaceChildren(
    ...classes.filter(cls => cls <= CLASS.muted).reverse().map(key),
    ...classes.filter(cls => cls >= CLASS.lost).map(key), ...events);
  byId('legend-waiting').replaceChildren(...classes.filter(isWait).map(key));
  // It only grows: with less room, other rows would show, and so need another legend again.
  byId('legend').style.minHeight = `${byId('legend').offsetHeight}px`;
}
