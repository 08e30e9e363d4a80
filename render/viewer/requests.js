// SPDX-License-Identifier: MIT
// The requests, by service, and which of them is open.
import {ROLE, facts} from './facts.js';
import {memo, once} from './memo.js';
import {findings, paths, requestPaths, stepsOf} from './paths.js';
import {keysOfTids, state, threadKey} from './state.js';
import {fieldOf, items, itemsOfRole, lengthOf, shapeOf, threadOf} from './trace.js';
import {idOf} from './words.js';

/**
 * @typedef {object} Service
 * @property {string} name
 * @property {boolean} isRepeat These are calls to a service whose own side is here too.
 * @property {number[]} requests Items, by start.
 */

/** In the order of `kutap stats --by service`, except that those with findings come first. */
export const services = once(() => {
  /** @type {Map<string, Service>} */
  const byKey = new Map();
  /** @type {(Service | undefined)[][]} */
  const byHostAndShape = facts.hosts.map(() => []);
  for (const item of itemsOfRole[ROLE.request]) {
    const host = threadOf(item).host;
    let service = byHostAndShape[host][items.shape[item]];
    if (!service) {
      const {name, kind} = shapeOf(item);
      const key = `${kind} ${host} ${name}`;
      const where = facts.hosts.length > 1 ? ` on ${facts.hosts[host].name}` : '';
      service = byKey.get(key) || {name: (kind === 'client' ? 'calls to ' : '') + name + where,
        isRepeat: false, requests: []};
      byKey.set(key, byHostAndShape[host][items.shape[item]] = service);
    }
    service.requests.push(item);
  }
  return [...byKey].map(([key, service]) => {
    const rank = findings.findIndex(({request}) => service.requests.includes(request));
    service.isRepeat = key.startsWith('client') && byKey.has(key.replace('client', 'server'));
    return {service, rank: rank < 0 ? findings.length : rank, ...sumUp(service.requests)};
  }).sort((a, b) => a.rank - b.rank || b.total - a.total).map(({service}) => service);
});

/**
 * The figures of `kutap stats`, which leaves out requests whose length is in doubt.
 * @param {number[]} requests
 */
export function sumUp(requests) {
  const lengths = new Float64Array(requests.length);
  const sums = {count: 0, total: 0, longest: 0, unfinished: 0, unsure: 0};
  for (const item of requests) {
    const doubt = shapeOf(item).doubt;
    if (doubt) {
      sums[doubt]++;
    } else {
      sums.total += lengths[sums.count++] = lengthOf(item);
      sums.longest = Math.max(sums.longest, lengthOf(item));
    }
  }
  return {...sums, median: () => lengths.subarray(0, sums.count).sort()[(sums.count - 1) >> 1]};
}

/**
 * The request that a text such as "request #22" names.
 * @param {string} text
 */
export function requestNamed(text) {
  const [, id] = /^\s*(?:request\s*#?|#)(\d+)\s*$/i.exec(text) || [];
  return id === undefined ? undefined : itemsOfRole[ROLE.request].find(item =>
    Math.abs(fieldOf(item, 'id') / Number(id) - 1) < 1e-9 && idOf(item) === id);
}

/** @returns {import('./paths.js').Path | undefined} */
export function openPath() {
  return state.finding >= 0 ? paths[findings[state.finding].path] : requestPaths.get(state.request);
}

/** Those that `state.step` counts: the open path's, and then the usual request's. */
export const openSteps = memo(() => [openPath()], () => {
  const path = openPath();
  return [...stepsOf(path), ...stepsOf(path && paths[path.usual])];
});

/** @returns {import('./paths.js').Step | undefined} */
export const openStep = () => openSteps()[state.step];

/** The time of the open finding or request: two times, or none. */
export function openStretch() {
  if (state.finding >= 0) return findings[state.finding].shade;
  return state.request >= 0 ? [items.start[state.request], items.end[state.request]] : [];
}

export function openTitle() {
  if (state.request >= 0) return `Request ${idOf(state.request)}`;
  return state.finding >= 0 ? `Finding ${state.finding + 1}` : '';
}

/** The keys of the rows of the threads that the open finding or request involves. */
export const openThreads = memo(() => [state.finding, state.request], () => {
  const finding = findings[state.finding];
  const onPath = state.request < 0 ? [] : [items.thread[state.request],
    ...stepsOf(openPath()).filter(step => step.isCause || step.leadsToCause)
      .flatMap(step => [step.thread, step.culprit ?? step.thread])];
  return [...new Set([
    ...onPath.map(i => facts.threads[i]).filter(thread => thread.tid).map(threadKey),
    ...finding ? keysOfTids(finding.tids, finding.host) : []])];
});
