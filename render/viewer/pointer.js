// SPDX-License-Identifier: MIT
// The mouse, touchpad and touch screen.
import {pan, selecting, zoom, zoomTo} from './actions.js';
import {move} from './address.js';
import {axis, overview} from './axis.js';
import {subjectOf} from './calls.js';
import {byId, make, table} from './dom.js';
import {facts} from './facts.js';
import {scrollOf, visibleSlots} from './layout.js';
import {swatch} from './legend.js';
import {pinNear} from './pins.js';
import {change, state} from './state.js';
import {plot} from './surface.js';
import {items, lengthOf} from './trace.js';
import {NO_ITEM, loads} from './track.js';
import {formatDuration, formatTime, formatValue} from './units.js';
import {describe, detailsOf} from './words.js';

/** A pointer that moves less than this has clicked, and a measure this near an edge takes it. */
const SLACK = 4;
const WHEEL_PIXELS_TO_DOUBLE = 200;
const WHEEL_UNITS = [1, 33, 800];

/** Where the pointer is in the plot, or NaN. Keys zoom around it. */
let pointerX = NaN;

export const timeAtPointer = () => isNaN(pointerX) ? undefined : plot.timeAt(pointerX);

/**
 * @param {number} top This and the next are from the top of the plot.
 * @param {number} bottom
 */
const slotsBetween = (top, bottom) => visibleSlots(plot.height)
  .filter(slot => slot.top - scrollOf(slot) <= bottom && slot.bottom - scrollOf(slot) > top);

/** @param {MouseEvent} event */
function spotOf(event) {
  const corner = plot.canvas.getBoundingClientRect();
  const x = Math.min(Math.max(event.clientX - corner.left, 0), plot.width);
  const down = event.clientY - corner.top;
  const time = plot.timeAt(x);
  const slot = x < plot.width && down >= 0 ? slotsBetween(down, down)[0] : undefined;
  const y = slot ? down + scrollOf(slot) : 0;
  let track;
  let item = NO_ITEM;
  if (slot && y >= slot.laneBottom) {
    item = pinNear(slot, time);
  } else if (slot && slot.row.tracks) {
    track = slot.row.tracks()[Math.max(Math.floor((y - slot.laneTop) / slot.laneHeight), 0)];
    item = track.itemAt(time);
  }
  return {x, time, row: slot && slot.row, track, item};
}

/**
 * @param {import('./mix.js').Mix} mix
 * @param {number} capacity
 * @param {number} time
 */
function describePixel(mix, capacity, time) {
  const shares = new Float32Array(mix.classes.length);
  mix.sweep(time, plot.pixel, 1, shares);
  const lines = [...mix.classes].map((cls, k) => ({cls, percent: 100 * shares[k] / capacity}))
    .filter(({percent}) => percent >= 0.05).sort((a, b) => b.percent - a.percent)
    .map(({cls, percent}) => [`${percent.toFixed(1)}%`,
      make('span', swatch(cls), facts.classMeanings[cls])]);
  if (!lines.length) return [];
  return [make('h3', `The ${formatDuration(plot.pixel)} in this pixel`), table(lines)];
}

/** @param {ReturnType<typeof spotOf>} spot */
function describeSpot({time, row, track, item}) {
  if (row && row.series) {
    const value = row.series().valueAt(time);
    return isNaN(value) ? [] : [make('h3', row.name),
      table([['Value', formatValue(value, row.unit || '')], ['At', formatTime(Math.round(time))]])];
  }
  if (row && row.kind === 'load') {
    return describePixel(loads[row.host].mix(), loads[row.host].cpuCount, time);
  }
  if (item === NO_ITEM) return [];
  return [make('h3', describe(subjectOf(item))), table(detailsOf(item)),
    ...track && lengthOf(item) < plot.pixel ? describePixel(track.mix(), 1, time) : []];
}

export function hideTooltip() {
  byId('tooltip').hidden = true;
}

/**
 * @param {MouseEvent} event
 * @param {HTMLElement[]} content
 */
export function showTooltip(event, content) {
  const tooltip = byId('tooltip');
  tooltip.replaceChildren(...content);
  tooltip.hidden = !tooltip.firstChild;
  /** @type {(at: number, size: number, room: number) => string} */
  const beside = (at, size, room) =>
    `${Math.max(at + 16 + size < room ? at + 16 : at - 12 - size, 0)}px`;
  tooltip.style.left = beside(event.clientX, tooltip.offsetWidth, window.innerWidth);
  tooltip.style.top = beside(event.clientY, tooltip.offsetHeight, window.innerHeight);
}

/** @param {MouseEvent} event */
function hover(event) {
  const spot = spotOf(event);
  pointerX = spot.x;
  showTooltip(event, describeSpot(spot));
}

/**
 * The pointer's time, or that of a span's edge or a pin close by.
 * @param {MouseEvent} event
 */
function snappedTime(event) {
  const {time, item} = spotOf(event);
  const edges = item === NO_ITEM ? [] : [items.start[item], items.end[item]];
  const near = edges.filter(edge => Math.abs(edge - time) <= SLACK * plot.pixel)
    .sort((a, b) => Math.abs(a - time) - Math.abs(b - time));
  return near.length ? near[0] : Math.round(time);
}

/**
 * @param {HTMLElement} element
 * @param {(down: PointerEvent) => (now: PointerEvent) => void} begin
 * @param {(event: PointerEvent) => void} click
 */
export function onDrag(element, begin, click) {
  element.addEventListener('pointerdown', down => {
    if (down.button !== 0 || !down.isPrimary) return;
    const drag = begin(down);
    let hasMoved = false;
    element.setPointerCapture(down.pointerId);
    element.onpointermove = now => {
      if (Math.hypot(now.clientX - down.clientX, now.clientY - down.clientY) > SLACK) {
        hasMoved = true;
      }
      if (hasMoved && now.isPrimary) drag(now);
    };
    element.onpointerup = up => hasMoved || click(up);
    element.onlostpointercapture = () => element.onpointermove = element.onpointerup = null;
  });
}

/** @type {Parameters<typeof onDrag>[1]} */
const beginMeasure = down => {
  const first = snappedTime(down);
  const top = plot.canvas.getBoundingClientRect().top;
  return now => {
    const [upper, lower] = [down, now].map(event => event.clientY - top).sort((a, b) => a - b);
    const slots = down.target === plot.canvas ? slotsBetween(upper, lower) : [];
    const rows = slots.map(slot => slot.row);
    change({measure: [first, snappedTime(now)].sort((a, b) => a - b), chosen: 'measure',
      threads: [...new Set(rows.filter(row => row.kind === 'thread').map(row => row.key))]});
  };
};

/** @type {Parameters<typeof onDrag>[1]} */
const beginPan = down => {
  const {from, scroll} = state;
  return now => {
    pan(from - (now.clientX - down.clientX) * plot.pixel - state.from);
    change({scroll: Math.round(scroll - (now.clientY - down.clientY))});
  };
};

/** @param {MouseEvent} event */
const overviewTime = event => overview.timeAt(
  event.clientX - overview.canvas.getBoundingClientRect().left);

/** @type {Parameters<typeof onDrag>[1]} */
export const beginChoosingView = down => now => {
  const [from, to] = [down, now].map(overviewTime).sort((a, b) => a - b);
  move({from: Math.max(from, facts.from), to: Math.min(to, facts.to), ...{
    // Each pane then shows that time.
    path: {pane: 'requests', inView: true}, requests: {inView: true}, flame: {measure: []},
  }[state.pane]});
};

/** @param {WheelEvent} event */
function turnWheel(event) {
  const [across, down] = [event.deltaX, event.deltaY].map(by => by * WHEEL_UNITS[event.deltaMode]);
  const width = state.to - state.from;
  event.preventDefault();
  if (event.altKey) {
    change({scroll: Math.round(state.scroll + down)});
  } else if (event.shiftKey || Math.abs(across) > Math.abs(down)) {
    pan((across || down) * width / plot.width);
  } else {
    // A pinch comes as a wheel with Ctrl, in small steps.
    const pixels = event.ctrlKey && Math.abs(down) < 50 ? down * 4 : down;
    zoom(2 ** (pixels / WHEEL_PIXELS_TO_DOUBLE), state.from + spotOf(event).x / plot.width * width);
  }
}

export function listenToPointer() {
  onDrag(plot.canvas, down => down.shiftKey ? beginMeasure(down) : beginPan(down),
    event => change(selecting(spotOf(event).item)));
  onDrag(axis.canvas, beginMeasure, () => change({measure: [], threads: []}));
  onDrag(overview.canvas, beginChoosingView,
    event => pan(overviewTime(event) - (state.from + state.to) / 2));
  for (const {canvas} of [plot, axis]) {
    canvas.addEventListener('wheel', turnWheel, {passive: false});
  }
  plot.canvas.addEventListener('pointermove', event => event.buttons || hover(event));
  plot.canvas.addEventListener('pointerleave', () => {
    pointerX = NaN;
    hideTooltip();
  });
  plot.canvas.addEventListener('dblclick', event => {
    const {item} = spotOf(event);
    if (item === NO_ITEM || !lengthOf(item)) return;
    zoomTo(items.start[subjectOf(item)], items.end[subjectOf(item)]);
  });
}
