// SPDX-License-Identifier: MIT
// The inside of a row: its lanes with their labels, or its counter, and its summary.
import {isWholeCall, subjectOf, wholeCallOf} from './calls.js';
import {cssColour} from './dom.js';
import {CLASS, CLASS_COUNT, ROLE} from './facts.js';
import {scrollOf} from './layout.js';
import {paintOwners} from './owners.js';
import {Strip, blend, paintMix} from './raster.js';
import {openStep} from './requests.js';
import {classOf, matches} from './search.js';
import {palette, state} from './state.js';
import {plot} from './surface.js';
import {items, servesInterrupts, shapeOf, taskOfThread, tasks} from './trace.js';
import {loads} from './track.js';
import {formatDuration, formatValue} from './units.js';
import {labelsFor, phrase} from './words.js';

/** @typedef {import('./layout.js').Slot} Slot */
/** @typedef {import('./track.js').Track} Track */

/**
 * A span that is wide enough to be seen on its own, with those that resume it.
 * @typedef {{first: number, last: number, cls: number, left: number, right: number}} Block
 */

const MIN_BLOCK_WIDTH = 6;
const MIN_LABEL_ROOM = 18;
const LABEL_PADDING = 3;

/** @type {(a: number, b: number) => boolean} */
const isSameCall = (a, b) => wholeCallOf(a) !== undefined && wholeCallOf(a) === wholeCallOf(b);

/**
 * A block continues in the next if only sub-pixel spans, such as timer ticks, lie between them.
 * @param {Block} block
 * @param {Block} next
 */
function resumes(block, next) {
  const [a, b] = [shapeOf(block.last), shapeOf(next.first)];
  return next.left - block.right < 0.5 && items.start[next.first] > items.end[block.last] &&
    next.cls === block.cls && a.role === ROLE.run && a.name === b.name &&
    items.thread[block.last] === items.thread[next.first] && (a.kind === 'syscall'
    ? isSameCall(block.last, next.first) : !a.fields.includes('result'));
}

/** @param {Track} track */
function blocksOf(track) {
  const marks = matches().marks;
  /** @type {Block[]} */
  const blocks = [];
  for (const i of track.longEntries(state.from, state.to, MIN_BLOCK_WIDTH * plot.pixel)) {
    const item = track.entries[i];
    const next = {first: item, last: item, cls: classOf(item, marks),
      left: plot.clampedX(track.times[i]), right: plot.clampedX(track.times[i + 1])};
    const block = blocks[blocks.length - 1];
    if (block && resumes(block, next)) Object.assign(block, {last: item, right: next.right});
    else blocks.push(next);
  }
  return blocks;
}

/**
 * Where two blocks meet inside a column, the larger takes it all, for a clean edge.
 * @param {Strip} strip
 * @param {Block[]} blocks
 */
function sharpenEdges(strip, blocks) {
  const {fills, paper} = palette();
  blocks.forEach((block, i) => {
    const before = blocks[i - 1];
    if (!before || before.right !== block.left) return;
    const x = block.left * plot.density;
    const cls = x % 1 < 0.5 ? block.cls : before.cls;
    if (cls === CLASS.lost || cls === CLASS.unrecorded || x >= strip.width) return;
    const isSeam = before.cls === block.cls && cls < CLASS.lost;
    strip.bar(Math.floor(x), 0, strip.height, isSeam ? paper : fills[cls]);
  });
}

/**
 * @param {Block} block
 * @param {number} middle
 * @param {boolean} namesThread
 */
function labelBlock({first, last, cls, left, right}, middle, namesThread) {
  const isHatched = cls === CLASS.lost || cls === CLASS.unrecorded;
  // Idle time and ordinary sleeps get a label only where there is plenty of room.
  const room = right - left - 2 * LABEL_PADDING - (cls >= CLASS.waitOther && !isHatched ? 40 : 0);
  if (room < MIN_LABEL_ROOM) return;
  // No character is narrower than this, so a longer label need not be measured.
  const label = labelsFor(first, last, namesThread)
    .find(text => text.length * 3 <= room && plot.widthOf(text) <= room);
  if (!label) return;
  const width = plot.widthOf(label);
  const x = (left + right - width) / 2;
  if (isHatched) {
    plot.box(x - LABEL_PADDING, middle - 7, width + 2 * LABEL_PADDING, 14, palette().fills[cls]);
  }
  plot.text(label, x, middle, palette().labels[cls]);
}

/**
 * In its thread's row, a selected step or whole call; and in any row, the selected span.
 * @param {import('./rows.js').Row} row
 * @param {Track} track
 * @param {number} top
 * @param {number} height
 */
function outlineSelected(row, track, top, height) {
  /** @type {(from: number, to: number) => void} */
  const outline = (from, to) => {
    if (to < state.from || from > state.to) return;
    const left = Math.round(plot.clampedX(from));
    const width = Math.round(plot.clampedX(to)) - left;
    Object.assign(plot.context, {strokeStyle: cssColour(palette().text), lineWidth: 2});
    plot.context.strokeRect(left - 1, top - 1, width + 2, height + 2);
  };
  const [step, item] = [openStep(), state.selected];
  if (step && taskOfThread[step.thread] === row.task) outline(step.start, step.end);
  if (step || item < 0) return;
  const subject = subjectOf(item);
  if (isWholeCall(subject) && taskOfThread[items.thread[item]] === row.task) {
    outline(items.start[subject], items.end[subject]);
  }
  if (track.itemAt(items.end[item] - 0.5) === item) outline(items.start[item], items.end[item]);
}

/**
 * @param {Slot} slot
 * @param {Track[]} tracks
 */
function paintTracks(slot, tracks) {
  const {fills, paper, grid} = palette();
  const kind = slot.row.kind;
  // No idle background: outside its lifetime a thread or request does not exist.
  const ground = kind === 'thread' || kind === 'rpc' ? paper : fills[CLASS.idle];
  const hasOwners = slot.laneTop > slot.top;
  const height = slot.laneHeight - Number(tracks.length > 1);
  const totals = new Float64Array(CLASS_COUNT);

  if (hasOwners) paintOwners(tracks[0], slot.laneTop - scrollOf(slot));
  tracks.forEach((track, lane) => {
    const top = slot.laneTop + lane * slot.laneHeight - scrollOf(slot);
    const strip = new Strip(plot, top, height, ground);
    const blocks = blocksOf(track);
    paintMix(strip, track.mix(), 1).forEach((time, cls) => totals[cls] += time);
    sharpenEdges(strip, blocks);
    strip.show();
    if (ground === paper) plot.box(0, top + height, plot.width, 1, grid);
    for (const block of blocks) labelBlock(block, top + height / 2, hasOwners || kind === 'thread');
    outlineSelected(slot.row, track, top, height);
  });
  return totals;
}

/**
 * Solid between the minimum and the maximum in each column, and pale below.
 * @param {Slot} slot
 * @param {import('./series.js').Series} series
 */
function paintCounter(slot, series) {
  const {fills, counter} = palette();
  const strip = new Strip(plot, slot.laneTop - scrollOf(slot), slot.laneHeight, fills[CLASS.idle]);
  const {lows, highs} = series.ranges(plot.from, plot.step, plot.columns);
  const thickness = Math.round(2 * plot.density);
  const scale = (strip.height - 2 * thickness) / Math.max(series.peak - series.least, 1);
  const pale = blend(strip.ground, counter, 0.16);
  for (let column = 0; column < plot.columns; column++) {
    if (lows[column] > highs[column]) continue;
    const low = Math.round((lows[column] - series.least) * scale);
    strip.bar(column, 0, low, pale);
    strip.bar(column, low, Math.round((highs[column] - series.least) * scale) + thickness, counter);
  }
  strip.show();
  const [peak, least] = [Math.max(...highs), Math.min(...lows)];
  const unit = slot.row.unit || '';
  if (!isFinite(peak)) return [];
  return [phrase('peak', formatValue(peak, unit)), `least ${formatValue(least, unit)}`];
}

/** @param {Track[]} tracks */
const plainTotals = tracks => tracks.map(track => track.plainMix().totals(state.from, state.to))
  .reduce((sums, totals) => sums.map((time, cls) => time + totals[cls]));

/**
 * The text to the right of a row, about the time in view.
 * @param {import('./rows.js').Row} row
 * @param {Float64Array} totals
 */
function summarise({kind, task}, totals) {
  const ran = totals.subarray(0, CLASS.muted + 1).reduce((sum, time) => sum + time);
  if (kind === 'intervals') {
    const total = totals[CLASS.interval];
    return total >= 0.5 ? [`${formatDuration(total)} in all`] : [];
  }
  if (kind === 'thread' || kind === 'rpc') {
    const queued = totals[CLASS.waitCpu];
    // As in the statistics, the interrupts that landed on a thread are not its own time.
    const own = ran - totals[CLASS.irq] -
      (task !== undefined && servesInterrupts(tasks[task].thread) ? 0 : totals[CLASS.softirq]);
    return [own >= 0.5 ? phrase('ran', formatDuration(own)) : '',
      queued >= 0.5 && queued > ran / 10 ? phrase('noCpu', formatDuration(queued)) : ''];
  }
  // As a share of the time that is known, so that a loss does not pass for idleness.
  const percent = 100 * ran / (ran + totals[CLASS.idle]);
  if (isNaN(percent)) return [];
  return [ran >= 0.5 && percent < 1 ? phrase('nearlyIdle') : phrase('busy', Math.round(percent))];
}

/**
 * @param {Slot} slot
 * @param {Set<number>} classesSeen Gets those that the legend should explain.
 */
export function paintRow(slot, classesSeen) {
  const {row, laneTop, laneHeight, laneBottom} = slot;
  let lines;
  if (row.series) {
    lines = paintCounter(slot, row.series());
  } else {
    const totals = row.tracks ? paintTracks(slot, row.tracks())
      : paintLoad(plot, laneTop - scrollOf(slot), laneHeight, row.host);
    totals.forEach((time, cls) => time >= 0.01 && row.kind !== 'intervals' && classesSeen.add(cls));
    // A search changes the colours, and must not change the figures.
    lines = summarise(row, row.tracks && matches().marks ? plainTotals(row.tracks()) : totals);
  }
  const middle = (laneTop + laneBottom) / 2 - scrollOf(slot);
  lines.filter(Boolean).forEach((line, i, all) => plot.text(line, plot.width + 8,
    middle + 12 * (i - (all.length - 1) / 2), palette().faint));
}

/** @type {(surface: typeof plot, top: number, height: number, host: number) => Float64Array} */
export const paintLoad = (surface, top, height, host) => {
  const strip = new Strip(surface, top, height, palette().fills[CLASS.idle]);
  const totals = paintMix(strip, loads[host].mix(), loads[host].cpuCount);
  strip.show();
  return totals;
};
