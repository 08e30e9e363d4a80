// SPDX-License-Identifier: MIT
// A canvas with a stretch of time across it. Its lengths are CSS pixels; its columns are the
// screen's own.
import {byId, cssColour} from './dom.js';

/** To the right of the plot, for each row's summary. */
const SUMMARY_WIDTH = 112;
const FONT = '11px "DejaVu Sans", Helvetica, Arial, sans-serif';
const MAX_KEPT_WIDTHS = 20000;

/** @type {Map<string, number>} */
const textWidths = new Map();

export class Surface {
  /** @param {HTMLElement} canvas */
  constructor(canvas) {
    this.canvas = /** @type {HTMLCanvasElement} */ (canvas);
    this.context = /** @type {CanvasRenderingContext2D} */ (
      this.canvas.getContext('2d', {alpha: false}));
    this.context.font = FONT;
    this.density = 1;
    /** Of the plot. */
    this.width = 1;
    this.height = 1;
    this.columns = 1;
    this.from = 0;
    /** The time in one CSS pixel. */
    this.pixel = 1;
  }

  /**
   * Takes its size and its stretch of time, which is enough to work out positions.
   * @param {number} from
   * @param {number} to
   */
  fit(from, to) {
    this.density = window.devicePixelRatio;
    this.width = Math.max(this.canvas.clientWidth - SUMMARY_WIDTH, 10);
    this.height = this.canvas.clientHeight;
    this.columns = Math.round(this.width * this.density);
    this.from = from;
    this.pixel = (to - from) / this.width;
  }

  /**
   * Clears it for a frame.
   * @param {number} from
   * @param {number} to
   * @param {number} paper
   */
  begin(from, to, paper) {
    const {canvas, context} = this;
    this.fit(from, to);
    const width = Math.round(canvas.clientWidth * this.density);
    const height = Math.round(canvas.clientHeight * this.density);
    if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, {width, height});
    context.setTransform(this.density, 0, 0, this.density, 0, 0);
    context.font = FONT;
    context.textBaseline = 'middle';
    this.box(0, 0, canvas.clientWidth + 1, this.height + 1, paper);
  }

  /** The time in one column. */
  get step() {
    return this.pixel * this.width / this.columns;
  }

  /** @param {number} x */
  timeAt(x) {
    return this.from + x * this.pixel;
  }

  /** @param {number} time */
  xOf(time) {
    return (time - this.from) / this.pixel;
  }

  /** @param {number} time */
  clampedX(time) {
    return Math.min(Math.max(this.xOf(time), 0), this.width);
  }

  /**
   * @param {number} x
   * @param {number} y
   * @param {number} width
   * @param {number} height
   * @param {number} colour
   */
  box(x, y, width, height, colour, opacity = 1) {
    this.context.fillStyle = cssColour(colour);
    this.context.globalAlpha = opacity;
    this.context.fillRect(x, y, width, height);
    this.context.globalAlpha = 1;
  }

  /**
   * @param {string} text
   * @param {number} x Of its left end.
   * @param {number} middle
   * @param {number} colour
   */
  text(text, x, middle, colour) {
    this.context.fillStyle = cssColour(colour);
    this.context.fillText(text, Math.round(x), Math.round(middle) + 0.5);
  }

  /** @param {string} text */
  widthOf(text) {
    let width = textWidths.get(text);
    if (width === undefined) {
      if (textWidths.size === MAX_KEPT_WIDTHS) textWidths.clear();
      textWidths.set(text, width = this.context.measureText(text).width);
    }
    return width;
  }
}

export const plot = new Surface(byId('plot'));
