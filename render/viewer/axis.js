// SPDX-License-Identifier: MIT
// What is above the rows and across them: the overview, the time axis, the measure and notes.
import {byId} from './dom.js';
import {facts} from './facts.js';
import {paintLoad} from './lanes.js';
import {notebook} from './notebook.js';
import {findings} from './paths.js';
import {openStretch} from './requests.js';
import {palette, state} from './state.js';
import {Surface, plot} from './surface.js';
import {loads} from './track.js';
import {formatDuration, formatExactDuration, formatTime} from './units.js';
import {phrase} from './words.js';

const MIN_TICK_PITCH = 80;
/** Ticks further than this many steps from zero would have too many digits to take in. */
const MAX_PLAIN_STEPS = 2000;
const FLAG_HEIGHT = 16;

export const axis = new Surface(byId('axis'));
export const overview = new Surface(byId('overview'));

/**
 * The round times in a stretch, and their distance.
 * @param {number} from
 * @param {number} to
 * @param {number} pixel The time in one.
 */
export function roundTimes(from, to, pixel) {
  const least = Math.max(MIN_TICK_PITCH * pixel, 1);
  const power = 10 ** Math.floor(Math.log10(least));
  const step = [1, 2, 5, 10].map(factor => factor * power).filter(each => each >= least)[0];
  const times = [];
  for (let time = Math.ceil(from / step) * step; time <= to; time += step) times.push(time);
  return {step, times};
}

export const ticks = () => roundTimes(state.from, state.to, plot.pixel);

/** @param {number[]} taken The ends of a label among the ticks, or none. */
function paintTicks([takenFrom, takenTo]) {
  const {step, times} = ticks();
  const {text, faint} = palette();
  const farthest = Math.max(Math.abs(state.from), Math.abs(state.to));
  const round = 10 ** Math.ceil(Math.log10(10 * step) - 1e-9);
  const base = farthest / step > MAX_PLAIN_STEPS ? Math.floor(state.from / round) * round : 0;
  const largest = Math.max(base ? state.to - base - 1 : farthest - 1, 0);

  const origin = base ? phrase('axisAfter', formatTime(base, round)) : phrase('axis');
  if (byId('origin').textContent !== origin) byId('origin').textContent = origin;
  axis.box(0, axis.height - 1, axis.width, 1, faint);
  for (const time of times) {
    const x = Math.min(Math.round(axis.xOf(time)), axis.width - 1);
    const label = (base ? '+' : '') + formatTime(time - base, step, largest);
    axis.box(x, axis.height - 5, 1, 5, faint);
    const left = Math.max(x - axis.widthOf(label) / 2, 0);
    const isCovered = left < takenTo + 4 && left + axis.widthOf(label) > takenFrom - 4;
    if (!isCovered) axis.text(label, left, axis.height - 13, text);
  }
}

/**
 * A label on a ground of its own. Returns its ends.
 * @param {string} label
 * @param {number} x
 * @param {number} top
 * @param {number} colour
 */
function paintFlag(label, x, top, colour) {
  const width = axis.widthOf(label) + 10;
  const left = Math.max(Math.min(Math.round(x), axis.canvas.clientWidth - width), 0);
  axis.box(left, top, width, FLAG_HEIGHT, colour);
  axis.text(label, left + 5, top + FLAG_HEIGHT / 2, palette().paper);
  return [left, left + width];
}

function paintNotes() {
  const colour = palette().text;
  let taken = 0;
  for (const note of notebook.notes.filter(({time}) => time >= state.from && time <= state.to)) {
    const x = Math.round(plot.xOf(note.time));
    const label = note.text.length > 40 ? `${note.text.slice(0, 39)}…` : note.text;
    for (let y = 0; y < plot.height; y += 6) plot.box(x, y, 1, 3, colour);
    if (x >= taken) taken = paintFlag(label, x, 1, colour)[1] + 2;
  }
}

/** Before the rows, so that their colours stay those of the legend. */
export function tintStretches(height = plot.height) {
  for (const stretch of [openStretch(), state.measure]) {
    const [left, right] = stretch.map(time => Math.round(plot.clampedX(time)));
    if (right > left) plot.box(left, 0, right - left, height, palette().accent, 0.08);
  }
}

/** Its label stands among the ticks, clear of the notes. Returns the label's ends. */
function paintMeasure() {
  const [from, to] = state.measure;
  const colour = palette().accent;
  if (!(to >= state.from && from <= state.to)) return [];
  const [left, right] = [from, to].map(time => Math.round(plot.clampedX(time)));
  const label = to > from ? formatExactDuration(to - from) : formatTime(from);
  if (from >= state.from) plot.box(left, 0, 1, plot.height, colour);
  if (to <= state.to) plot.box(Math.max(right - 1, left), 0, 1, plot.height, colour);
  axis.box(left, axis.height - 3, Math.max(right - left, 1), 3, colour);
  return paintFlag(label, (left + right - axis.widthOf(label) - 10) / 2,
    axis.height - FLAG_HEIGHT - 5, colour);
}

/** After the rows, since it draws across them too. */
export function paintAxis() {
  axis.begin(state.from, state.to, palette().paper);
  paintNotes();
  paintTicks(paintMeasure());
}

/** The load over the whole page, with what is out of view dimmed. */
export function paintOverview() {
  const {paper, text, faint, accent} = palette();
  overview.begin(facts.from, facts.to, paper);
  const height = Math.max(Math.floor((overview.height - 4) / loads.length), 1);
  loads.forEach((_, host) => paintLoad(overview, host * height, height, host));
  const left = Math.min(Math.round(overview.xOf(state.from)), overview.width - 2);
  const right = Math.max(Math.round(overview.xOf(state.to)), left + 2);
  overview.box(0, 0, left, overview.height, paper, 0.6);
  overview.box(right, 0, overview.width - right, overview.height, paper, 0.6);
  for (const x of [left, right - 1]) overview.box(x, 0, 1, overview.height - 4, text);
  for (const {shade} of findings) {
    const [start, end] = shade.map(time => overview.clampedX(time));
    overview.box(start, overview.height - 3, Math.max(end - start, 3), 3, accent);
  }
  overview.text(`${formatDuration(state.to - state.from)} in view`, overview.width + 8,
    overview.height / 2 - 2, faint);
}
