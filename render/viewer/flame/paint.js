// SPDX-License-Identifier: MIT
// The boxes on the canvas, which is as tall as the window and stays put while the page scrolls.
import {byId, cssColour} from '../dom.js';
import {formatDuration, formatShare} from '../units.js';
import {graph, isOnOrAbove, levels, whole} from './graph.js';
import {flamePalette, matchedLabels, view} from './view.js';

/** @typedef {import('./graph.js').Box} Box */

/** As in ../../flame/draw.c. */
const ROW_HEIGHT = 19;
const BAR_HEIGHT = 2;
const PADDING = 4;
const MIN_LABEL_ROOM = 26;
const FIGURES_GAP = 14;

export const scroller = byId('scroller');
export const canvas = /** @type {HTMLCanvasElement} */ (byId('plot'));
const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext('2d'));

const sheetHeight = () => Math.max((levels.length + 1) * ROW_HEIGHT, scroller.clientHeight);
/** @param {number} depth */
const topOf = depth => sheetHeight() - (depth + 1) * ROW_HEIGHT - Math.round(scroller.scrollTop);

export function fitCanvas() {
  byId('sheet').style.height = `${sheetHeight()}px`;
  canvas.style.height = `${scroller.clientHeight}px`;
  canvas.width = Math.round(canvas.clientWidth * window.devicePixelRatio);
  canvas.height = Math.round(scroller.clientHeight * window.devicePixelRatio);
  context.scale(window.devicePixelRatio, window.devicePixelRatio);
  context.font = '11px "DejaVu Sans", Helvetica, Arial, sans-serif';
}

/** @param {Box} box */
export const isShown = box => isOnOrAbove(box, view.zoomed) || isOnOrAbove(view.zoomed, box);

/**
 * Its left and right edges. The callers of the zoomed box are cut to the canvas.
 * @param {Box} box
 * @param {number} width
 */
function edgesOf(box, width) {
  return [box.start, box.start + box.time].map(time =>
    Math.round(width * Math.min(Math.max((time - view.zoomed.start) / view.zoomed.time, 0), 1)));
}

/**
 * @param {number} x From the canvas's corner.
 * @param {number} y
 */
export function boxAt(x, y) {
  const time = view.zoomed.start + view.zoomed.time * x / canvas.clientWidth;
  const level = levels[Math.ceil((topOf(0) - y) / ROW_HEIGHT)] || [];
  return level.find(box => box.start <= time && time < box.start + box.time && isShown(box));
}

/** @param {Box} box */
export function scrollToBox(box) {
  const top = topOf(box.depth);
  scroller.scrollTop += Math.min(top, 0) + Math.max(top + ROW_HEIGHT - scroller.clientHeight, 0);
}

/** @param {string} text */
const widthOf = text => context.measureText(text).width;

/**
 * The longest name that fits, or else the start of the shortest.
 * @param {string[]} names
 * @param {number} room
 */
function fitName(names, room) {
  const fitting = names.find(name => name.length < room / 2 && widthOf(name) <= room);
  if (fitting !== undefined) return fitting;
  const characters = [...names[names.length - 1].slice(0, room / 2)];
  const shortened = (/** @type {number} */ count) => `${characters.slice(0, count).join('')}…`;
  let count = 0;
  for (let tooMany = characters.length + 1; tooMany - count > 1;) {
    const middle = (count + tooMany) >> 1;
    if (widthOf(shortened(middle)) > room) tooMany = middle;
    else count = middle;
  }
  return shortened(count);
}

/** @type {(box: Box, x: number, baseline: number, room: number) => void} */
function paintWords(box, x, baseline, room) {
  const name = fitName(box.label.names, room);
  const share = formatShare(box.time, whole.time);
  context.fillText(name, x, baseline);
  if (box.caller && box.caller.time === box.time && box.own < box.time) return;
  const left = room - widthOf(name) - FIGURES_GAP;
  const figures = [`${formatDuration(box.time)} · ${share}`, share].find(
    text => left >= MIN_LABEL_ROOM && widthOf(text) <= left);
  if (figures) context.fillText(figures, x + room - widthOf(figures), baseline);
}

/** @type {(box: Box, x: number, top: number, width: number) => void} */
function paintBox(box, x, top, width) {
  const palette = flamePalette();
  const {fill, text} = matchedLabels().has(box.label)
    ? {fill: palette.accent, text: palette.paper} : palette.shades[box.label.shade];
  const barHeight = graph.barMeaning ? BAR_HEIGHT : 0;
  context.globalAlpha = box.depth < view.zoomed.depth ? 0.6 : 1;
  context.fillStyle = cssColour(fill);
  context.fillRect(x, top, width, ROW_HEIGHT - 1);
  if (barHeight) {
    context.fillStyle = cssColour(palette.bar);
    context.fillRect(x, top + ROW_HEIGHT - 1 - barHeight,
      Math.round(width * box.running / box.time), barHeight);
  }
  context.globalAlpha = 1;
  if (width - 2 * PADDING < MIN_LABEL_ROOM) return;
  context.fillStyle = cssColour(text);
  paintWords(box, x + PADDING, top + (barHeight ? 12 : 13), width - 2 * PADDING);
}

export function paintBoxes() {
  const {clientWidth: width, clientHeight: height} = canvas;
  const lowestTop = topOf(0);
  context.clearRect(0, 0, width, height);
  levels.forEach((level, depth) => {
    const top = lowestTop - depth * ROW_HEIGHT;
    if (top < -ROW_HEIGHT || top > height) return;
    for (const box of level.filter(isShown)) {
      const [left, right] = edgesOf(box, width);
      // A match shows however narrow it is.
      if (right > left || matchedLabels().has(box.label)) {
        paintBox(box, left, top, Math.max(right - left - 1, 1));
      }
    }
  });
  if (!view.current || !isShown(view.current)) return;
  const [left, right] = edgesOf(view.current, width);
  context.strokeStyle = cssColour(flamePalette().text);
  context.lineWidth = 2;
  const top = topOf(view.current.depth);
  context.strokeRect(left, top, Math.max(right - left - 1, 1), ROW_HEIGHT - 1);
}
