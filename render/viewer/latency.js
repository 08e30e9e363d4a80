// SPDX-License-Identifier: MIT
// Latency over the whole page: a strip for each service, with a dot for each request. A dot is
// hollow if its length is in doubt.
import {openRequest} from './cause.js';
import {byId, link, make, table} from './dom.js';
import {CLASS, facts} from './facts.js';
import {memo, once} from './memo.js';
import {findings} from './paths.js';
import {beginChoosingView, hideTooltip, onDrag, showTooltip} from './pointer.js';
import {listRequestsOf} from './request_list.js';
import {services, sumUp} from './requests.js';
import {palette, state} from './state.js';
import {Surface} from './surface.js';
import {items, lengthOf, shapeOf} from './trace.js';
import {SECOND, formatDuration} from './units.js';
import {describeRequest, detailsOfRequest} from './words.js';

const MAX_STRIPS = 30;
/** Requests closer than this many pixels share a dot, which stands for the slowest. */
const CELL = 2;
const DOT_MARGIN = 4;
/** A click this near to a dot is meant for it. */
const REACH = 14;
/** The scale spans at least this factor, so that a healthy service looks flat. */
const LEAST_RANGE = 100;

class LatencyStrip {
  /** @param {import('./requests.js').Service} service */
  constructor(service) {
    const sums = sumUp(service.requests);
    const median = sums.median();
    // A stream's length would flatten all others.
    const scaled = service.requests.filter(item => shapeOf(item).doubt !== 'unsure');
    this.requests = service.requests;
    this.figures = sums.count ? [`max ${formatDuration(sums.longest)}`,
      `median ${formatDuration(median)}`] : ['none measured'];
    const least = scaled.reduce((low, item) => Math.min(low, lengthOf(item)), SECOND);
    const most = scaled.reduce((high, item) => Math.max(high, lengthOf(item)), 1);
    this.low = Math.max(least, (median || 0) / 10, 1);
    this.range = Math.log(Math.max(most / this.low, LEAST_RANGE));
    this.surface = new Surface(make('canvas'));
    this.ring = make('i.ring');
    /** @type {Map<number, number>} The slowest request in each cell. */
    this.dots = new Map();
    this.element = make('div.strip',
      link(service.name, () => listRequestsOf(service), `List the requests: ${service.name}`),
      make('div', this.surface.canvas, this.ring));
    this.listen();
  }

  /** @param {number} item */
  xOf(item) {
    return this.surface.clampedX(items.start[item]);
  }

  /** @param {number} item */
  yOf(item) {
    const share = Math.log(Math.max(lengthOf(item) / this.low, 1)) / this.range;
    return DOT_MARGIN + (1 - Math.min(share, 1)) * (this.surface.height - 2 * DOT_MARGIN - 2);
  }

  /** @param {boolean} numbersFindings */
  paint(numbersFindings) {
    const {surface, dots} = this;
    const {paper, grid, faint, accent, fills} = palette();
    surface.begin(facts.from, facts.to, paper);
    surface.box(0, surface.height - 1, surface.width, 1, grid);
    findings.forEach(({incident, request}, rank) => {
      if (request < 0) return;
      const [left, right] = incident.map(time => surface.clampedX(time));
      surface.box(left, 0, Math.max(right - left, 2), surface.height, accent, 0.09);
      const label = [`finding ${rank + 1}`, `${rank + 1}`]
        .find(text => surface.widthOf(text) + 12 < right - left);
      if (!numbersFindings || !label) return;
      surface.text(label, right - surface.widthOf(label) - 4, 8, accent);
    });
    dots.clear();
    for (const item of this.requests) {
      const cell = Math.floor(this.xOf(item) / CELL) * 256 + Math.floor(this.yOf(item) / CELL);
      if (lengthOf(item) >= lengthOf(dots.get(cell) ?? item)) dots.set(cell, item);
    }
    const size = dots.size < surface.width ? 4 : 3;
    for (const item of dots.values()) {
      const [x, y] = [this.xOf(item), this.yOf(item)].map(at => Math.round(at - size / 2));
      surface.box(x, y, size, size, shapeOf(item).doubt ? faint : fills[CLASS.user], 0.8);
      if (shapeOf(item).doubt) surface.box(x + 1, y + 1, size - 2, size - 2, paper);
    }
    this.figures.forEach((text, i) => surface.text(text, surface.width + 8, 10 + 13 * i, faint));
  }

  showOpenRequest() {
    this.ring.hidden = !this.requests.includes(state.request);
    if (this.ring.hidden) return;
    this.ring.style.left = `${this.xOf(state.request)}px`;
    this.ring.style.top = `${this.yOf(state.request)}px`;
  }

  /** @param {MouseEvent} event */
  requestAt({clientX, clientY}) {
    const {left, top} = this.surface.canvas.getBoundingClientRect();
    let nearest;
    let least = REACH;
    for (const item of this.dots.values()) {
      const distance = Math.hypot(this.xOf(item) + left - clientX, this.yOf(item) + top - clientY);
      if (distance < least) [nearest, least] = [item, distance];
    }
    return nearest;
  }

  listen() {
    const canvas = this.surface.canvas;
    onDrag(canvas, beginChoosingView, event => {
      const item = this.requestAt(event);
      if (item !== undefined) openRequest(item);
    });
    canvas.addEventListener('pointerleave', hideTooltip);
    canvas.addEventListener('pointermove', event => {
      const item = event.buttons ? undefined : this.requestAt(event);
      canvas.style.cursor = item === undefined ? '' : 'pointer';
      showTooltip(event, item === undefined ? []
        : [make('h3', describeRequest(item)), table(detailsOfRequest(item))]);
    });
  }
}

const strips = once(() => {
  const all = services().filter(service => !service.isRepeat).slice(0, MAX_STRIPS)
    .map(service => new LatencyStrip(service));
  byId('latency').append(...all.map(strip => strip.element));
  byId('latency-hint').hidden = !all.length;
  return all;
});

const paintStrips = memo(() => [strips(), palette(), byId('latency').clientWidth, devicePixelRatio],
  () => strips().map((strip, i) => strip.paint(!i)));

export const showLatency = memo(() => [paintStrips(), state.request], () => {
  for (const strip of strips()) strip.showOpenRequest();
});
