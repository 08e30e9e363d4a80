// SPDX-License-Identifier: MIT
// Numbers and times, written as on the command line.

export const SECOND = 1e9;
const TIME_UNITS = ['ns', 'µs', 'ms', 's'];
const UNIT_SIZES = new Map([['ns', 1], ['us', 1e3], ['µs', 1e3], ['μs', 1e3], ['ms', 1e6],
  ['s', SECOND], ['m', 60 * SECOND], ['h', 3600 * SECOND]]);

/** @param {number} number A whole one. */
export const formatNumber = number => String(number).replace(/\B(?=(\d{3})+$)/g, ',');

/** @type {(count: number, noun: string) => string} */
export const countOf = (count, noun) => `${formatNumber(count)} ${noun}${count === 1 ? '' : 's'}`;

/**
 * As the pictures write it.
 * @param {number} part
 * @param {number} total
 */
export function formatShare(part, total) {
  const tenths = Math.round(1000 * part / total);
  return part && !tenths ? '<0.1%' : `${(tenths / 10).toFixed(1)}%`;
}

/** @param {number} time */
const unitFor = time => Math.min(Math.floor((String(Math.floor(time)).length - 1) / 3), 3);

/**
 * Three digits and a unit.
 * @param {number} time
 */
export function formatDuration(time) {
  const rounded = time >= 1000 * SECOND ? time : Number(Math.round(time).toPrecision(3));
  const unit = unitFor(rounded);
  const value = rounded / 1000 ** unit;
  return `${unit && value < 1000 ? value.toPrecision(3) : Math.round(value)} ${TIME_UNITS[unit]}`;
}

/**
 * The same, and then every digit if that left any out.
 * @param {number} time
 */
export function formatExactDuration(time) {
  const whole = Math.round(time);
  const exact = Number(whole.toPrecision(3)) === whole;
  return formatDuration(whole) + (exact ? '' : ` (${formatNumber(whole)} ns)`);
}

/**
 * With the digits that multiples of a step need, in the unit that suits the largest time.
 * @param {number} time
 */
export function formatTime(time, step = 1, largest = Math.abs(time)) {
  const unit = unitFor(largest);
  const decimals = Math.max(3 * unit - (String(step).length - 1), 0);
  const digits = (Math.abs(time) / 1000 ** unit).toFixed(decimals);
  return `${time < 0 ? '−' : ''}${digits} ${TIME_UNITS[unit]}`;
}

/**
 * @param {number} value
 * @param {string} unit A place's.
 */
export function formatValue(value, unit) {
  if (unit === 'thousandths') return (value / 1000).toFixed(2);
  if (!unit) return formatNumber(value);
  const base = unit === 'bytes' ? 1024 : 1000;
  const names = unit === 'bytes' ? ['B', 'KiB', 'MiB', 'GiB', 'TiB', 'PiB'] : ['kHz', 'MHz', 'GHz'];
  for (; Math.abs(value) >= 999.5 && names.length > 1; names.shift()) value /= base;
  return `${Number(value.toPrecision(3))} ${names[0]}`;
}

/**
 * NaN if it is not one.
 * @param {string} text Such as "1.5ms". Only 0 needs no unit.
 */
export function parseDuration(text) {
  const parts = /^(\d+\.?\d*|\.\d+)\s*(\S*)$/.exec(text.trim());
  if (parts && !parts[2] && !Number(parts[1])) return 0;
  return parts ? Math.round(Number(parts[1]) * Number(UNIT_SIZES.get(parts[2]))) : NaN;
}

/**
 * Throws a SyntaxError, with words for the reader, if it is no duration.
 * @param {string} typed
 * @param {number} unset What an empty field stands for.
 */
export function parseBound(typed, unset) {
  const text = typed.trim();
  const bound = text ? parseDuration(text) : unset;
  if (!isNaN(bound)) return bound;
  throw new SyntaxError(Number(text) > 0 ? `'${text}' needs a unit, as in ${text}ms or ${text}s`
    : `'${text}' is not a duration: write it like 250us`);
}
