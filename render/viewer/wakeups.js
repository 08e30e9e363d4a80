// SPDX-License-Identifier: MIT
// Who woke whom: the arrows, and the way back from a thread to its waker.
import {peerOf} from './calls.js';
import {cssColour} from './dom.js';
import {CLASS, ROLE, facts} from './facts.js';
import {scrollOf} from './layout.js';
import {countBefore, spansOfTask, wakeupsOfTask, wakeupsOnHost} from './lists.js';
import {openThreads} from './requests.js';
import {rowTree} from './rows.js';
import {palette, state, threadKey} from './state.js';
import {plot} from './surface.js';
import {fieldOf, items, taskOf, taskOfThread, tasks, shapeOf, threadOf} from './trace.js';
import {NO_ITEM} from './track.js';

/** @typedef {import('./layout.js').Slot} Slot */

const PIXELS_FOR_AN_ARROW = 14;
const ARROW_HEAD = 6;
const MAX_SPANS_SINCE_SENDING = 16;

/**
 * @param {string} key Of a row with one lane.
 * @param {number} time
 */
function itemInRow(key, time) {
  const row = rowTree().byKey.get(key);
  return row && row.tracks ? row.tracks()[0].itemAt(time) : NO_ITEM;
}

/**
 * The wakeup that ended a sleep, or the last before any other span of a thread.
 * @param {number} item
 */
export function wakeupBehind(item) {
  const {role, cls, kind} = shapeOf(item);
  if (role > ROLE.pin || kind === 'irq' || kind === 'softirq') return NO_ITEM;
  const sleeps = role === ROLE.wait && cls !== CLASS.waitCpu;
  const wakeups = wakeupsOfTask(taskOf(item).number);
  const count = countBefore(wakeups, (sleeps ? items.end : items.start)[item] + 0.5);
  if (!count || (sleeps && items.start[wakeups[count - 1]] < items.start[item])) return NO_ITEM;
  return wakeups[count - 1];
}

/**
 * The call in which a local peer sent the data that an interrupt then woke a thread for.
 * @param {number} wakeup
 */
function senderSpan(wakeup) {
  const time = items.start[wakeup];
  const own = spansOfTask(taskOfThread[fieldOf(wakeup, 'other')]);
  const sleep = own[countBefore(own, time) - 1];
  const peer = sleep === undefined ? NaN : peerOf(sleep);
  if (isNaN(peer)) return undefined;
  const spans = spansOfTask(taskOfThread[peer]);
  const count = countBefore(spans, time);
  return [...spans.subarray(Math.max(count - MAX_SPANS_SINCE_SENDING, 0), count)].reverse()
    .find(span => shapeOf(span).kind === 'syscall');
}

/**
 * The span in which a wakeup was made: the waker's or sender's call, or else an interrupt.
 * @param {number} wakeup
 */
export function wakerSpan(wakeup) {
  const sender = shapeOf(wakeup).byInterrupt ? senderSpan(wakeup) : undefined;
  if (sender !== undefined) return sender;
  const candidates = [-0.5, 0].map(nudge =>
    itemInRow(`p${items.place[wakeup]}`, items.start[wakeup] + nudge)).filter(i => i !== NO_ITEM);
  // At the very edge of a span, either neighbour could be meant.
  const likely = shapeOf(wakeup).byInterrupt ? /irq/ : /syscall|kernel/;
  return [...candidates.filter(item => likely.test(shapeOf(item).kind)), ...candidates, NO_ITEM][0];
}

/**
 * The first span on a CPU that a thread began at or after a time.
 * @param {import('./trace.js').Task} task
 * @param {number} time
 */
function nextRun(task, time) {
  const spans = spansOfTask(task.number);
  const first = countBefore(spans, time);
  const found = spans.subarray(first, first + 3).find(item => items.place[item] > 0);
  return found === undefined ? NO_ITEM : found;
}

/** Gathers arrows, to draw them all at once. */
class Arrows {
  constructor() {
    this.lines = new Path2D();
    this.heads = new Path2D();
    /** @type {Set<string>} */
    this.taken = new Set();
  }

  /** @type {(fromX: number, fromY: number, toX: number, toY: number) => void} */
  add(fromX, fromY, toX, toY) {
    // Of a dense burst between the same rows, a few say as much as all would.
    const spot = `${Math.floor(toX / ARROW_HEAD)} ${fromY} ${toY}`;
    if (this.taken.has(spot)) return;
    this.taken.add(spot);
    const angle = Math.atan2(toY - fromY, toX - fromX);
    this.lines.moveTo(fromX, fromY);
    this.lines.lineTo(toX, toY);
    this.heads.moveTo(toX, toY);
    for (const side of [angle - 0.5, angle + 0.5]) {
      this.heads.lineTo(toX - ARROW_HEAD * Math.cos(side), toY - ARROW_HEAD * Math.sin(side));
    }
    this.heads.moveTo(fromX, fromY);
    this.heads.arc(fromX, fromY, 2, 0, 2 * Math.PI);
  }

  /**
   * From just inside one row's near edge to just inside the other's, clear of their labels.
   * @type {(from: Slot, fromX: number, to: Slot, toX: number) => void}
   */
  join(from, fromX, to, toX) {
    if (from.top < to.top) this.add(fromX, from.laneBottom - 3, toX, to.laneTop + 5);
    else if (from !== to) this.add(fromX, from.laneTop + 3, toX, to.laneBottom - 5);
  }

  /** @param {number} scroll */
  paint(scroll) {
    const context = plot.context;
    context.save();
    context.translate(0, -scroll);
    context.strokeStyle = `${cssColour(palette().paper)}8c`;
    context.lineWidth = 2.5;
    context.stroke(this.lines);
    context.strokeStyle = `${cssColour(palette().text)}b3`;
    context.lineWidth = 1;
    context.stroke(this.lines);
    context.fillStyle = cssColour(palette().text);
    context.fill(this.heads);
    context.restore();
  }
}

/**
 * @param {Arrows} arrows
 * @param {number} wakeup
 * @param {Map<string, Slot>} slots By key.
 */
function addWakeup(arrows, wakeup, slots) {
  const woken = tasks[taskOfThread[fieldOf(wakeup, 'other')]];
  const x = Math.floor(plot.xOf(items.start[wakeup])) + 0.5;
  const from = !shapeOf(wakeup).byInterrupt && slots.get(threadKey(threadOf(wakeup)));
  const to = slots.get(threadKey(woken.thread));
  if (from && to) arrows.join(from, x, to, x);
  else if (to) arrows.add(x, to.laneTop - 2, x, to.laneTop + 8);

  const run = nextRun(woken, items.start[wakeup]);
  if (run === NO_ITEM || items.start[run] > state.to) return;
  const [fromCpu, toCpu] = [wakeup, run].map(item => slots.get(`p${items.place[item]}`));
  if (fromCpu && toCpu) arrows.join(fromCpu, x, toCpu, plot.xOf(items.start[run]));
}

/** @param {Uint32Array} list */
const inView = list => list.subarray(countBefore(list, state.from), countBefore(list, state.to));

/** Where they are too many to follow, only those of the threads that the reader has picked out. */
export function chooseWakeups() {
  const room = plot.width / PIXELS_FOR_AN_ARROW;
  let lists = facts.hosts.map((_, host) => inView(wakeupsOnHost(host)));
  const count = lists.reduce((sum, list) => sum + list.length, 0);
  if (count > room) {
    const keys = [state.focus, ...state.pinned, ...openThreads()];
    if (state.selected >= 0) keys.push(threadKey(threadOf(state.selected)));
    lists = !keys.some(Boolean) ? [] : tasks.filter(task => keys.includes(threadKey(task.thread)))
      .map(task => inView(wakeupsOfTask(task.number))).filter(list => list.length <= room);
  }
  const wakeups = lists.flatMap(list => [...list]);
  return {wakeups, leftOut: count - wakeups.length};
}

/**
 * @param {number[]} wakeups
 * @param {Slot[]} slots Of one section.
 */
export function paintWakeups(wakeups, slots) {
  if (!slots.length) return;
  const arrows = new Arrows();
  const byKey = new Map(slots.map(slot => [slot.row.key, slot]));
  for (const wakeup of wakeups) addWakeup(arrows, wakeup, byKey);
  arrows.paint(scrollOf(slots[0]));
}
