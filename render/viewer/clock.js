// SPDX-License-Identifier: MIT
// Times of day, on the clocks of the traces' hosts.
import {facts} from './facts.js';
import {SECOND, parseDuration} from './units.js';

const DAY = 86400 * SECOND;

/** @param {number} time */
function withinDay(time) {
  return (time % DAY + DAY) % DAY;
}

/**
 * The time of day where a host's trace was recorded, or nothing if that is not known.
 * @param {number} time
 * @param {number} host
 */
export function formatClock(time, host) {
  const {clocks} = facts.hosts[host];
  if (!clocks) return '';
  const {origin} = clocks.filter((clock, i) => !i || clock.from <= time).pop() || clocks[0];
  const ofDay = withinDay(origin + Math.round(time));
  const seconds = new Date(Math.floor(ofDay / SECOND) * 1000).toISOString().slice(11, 19);
  return `${seconds}.${String(ofDay % SECOND).padStart(9, '0')}`;
}

/**
 * NaN if it is not one.
 * @param {string} text A duration from the start, a negative one from the end, or a time of day.
 */
export function parseTime(text) {
  const {clocks, end} = facts.hosts[0];
  const parts = /^(\d\d?):(\d\d):(\d\d(?:\.\d+)?)$/.exec(text.trim());
  if (parts && clocks) {
    const minutes = Number(parts[1]) * 60 + Number(parts[2]);
    const ofDay = minutes * 60 * SECOND + Math.round(Number(parts[3]) * SECOND);
    const times = clocks.map(({from, origin}, i) => {
      const first = i ? Math.max(from, facts.from) : facts.from;
      return first + withinDay(ofDay - origin - first);
    });
    // The first period between steps of the clock that holds that time of day.
    return times.filter((time, i) => i === clocks.length - 1 || time < clocks[i + 1].from)[0];
  }
  const [, minus, rest] = /^\s*(-?)(.*)$/s.exec(text) || [];
  return minus ? end - parseDuration(rest) : parseDuration(rest);
}
