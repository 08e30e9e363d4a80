// SPDX-License-Identifier: MIT
// Items in words. The templates come from ../picture/labels.c, and are only filled in here.
import {formatClock} from './clock.js';
import {CLASS, ROLE, facts} from './facts.js';
import {wholeCallOf} from './lists.js';
import {fieldsOf, items, lengthOf, shapeOf, threadOf} from './trace.js';
import {formatDuration, formatExactDuration, formatNumber, formatTime} from './units.js';

/** @param {import('./facts.js').Thread} thread */
const nameThread = thread => `${thread.name}/${thread.tid}`;

/** @param {bigint} number */
const hexadecimal = number => `0x${BigInt.asUintN(64, number).toString(16)}`;

/**
 * @param {string} key Of one of the facts' phrases.
 * @param {(string | number)[]} values
 */
export const phrase = (key, ...values) => facts.phrases[key]
  .replace(/%(%|s|\.0f)/g, (_, type) => type === '%' ? type : String(values.shift()));

/**
 * @param {string} template
 * @param {number} item
 */
function fillIn(template, item, duration = '') {
  const {name, call} = shapeOf(item);
  const {arg, result = 0n, value = 0n, address = 0n} = fieldsOf(item);
  const errno = facts.hosts[threadOf(item).host].errnos[String(-result)];
  /** @type {Record<string, unknown>} */
  const values = {
    name, call, arg, value, duration,
    thread: threadOf(item).name,
    result: errno ? `-${errno}` : result >> 32n > 0 ? hexadecimal(result) : result,
    count: formatNumber(Number(result)),
    id: BigInt.asUintN(64, value),
    address: hexadecimal(address),
  };
  return template.replace(/\{(\w+)\}/g, (_, key) => String(values[key]));
}

/** @param {number} item */
const templatesOf = item => facts.templates[shapeOf(item).templates];

/**
 * What it is, as in "read(3) = 4096".
 * @param {number} item
 */
export const describe = item => fillIn(templatesOf(item).description, item);

/**
 * "≥ " if the page's edge cut it off, or "≈ " if it is estimated.
 * @param {number} first
 * @param {number} last
 */
function lengthSign(first, last) {
  const host = facts.hosts[threadOf(first).host];
  if (items.start[first] <= Math.max(facts.from, host.start)) return phrase('atLeast');
  if (items.end[last] >= Math.min(facts.to, host.end)) return phrase('atLeast');
  return shapeOf(last).estimated ? phrase('about') : '';
}

/**
 * Labels for a stretch from one item to another that resumes it, the fullest first.
 * @param {number} first
 * @param {number} last
 * @param {boolean} namesThread Whether the row already says whose it is.
 */
export function labelsFor(first, last, namesThread) {
  const {labels, threadRowLabels} = templatesOf(last);
  const length = lengthSign(first, last) + formatDuration(items.end[last] - items.start[first]);
  return (namesThread ? threadRowLabels : labels).map(label => fillIn(label, last, length));
}

/** @param {number} item */
function describeWholeCall(item) {
  const call = wholeCallOf(item);
  if (call === undefined) return '';
  const {value, cpuTime} = fieldsOf(call);
  const sign = shapeOf(call).isLowerBound ? phrase('atLeast') : '';
  return `${describe(call)} · ${sign}${formatExactDuration(Number(value))} · ` +
    phrase('ran', formatDuration(Number(cpuTime)));
}

/** @param {number} item */
function describeWaker(item) {
  const {other, wakerCpu} = fieldsOf(item);
  const within = shapeOf(item).waker;
  if (other === undefined) return within ? `the interrupt ${within}, on CPU ${wakerCpu}` : '';
  const waker = facts.threads[Number(other)];
  const call = within && within !== waker.name ? ` in ${within}` : '';
  return `${nameThread(waker)}${call}, on CPU ${wakerCpu}`;
}

/**
 * All that is known of it, as names and values.
 * @param {number} item
 */
export function detailsOf(item) {
  const {role, cls, kind, estimated} = shapeOf(item);
  const {ipc, llc, address, payload} = fieldsOf(item);
  const thread = threadOf(item);
  const place = facts.places[items.place[item] - 1];
  const rpc = facts.rpcs[items.rpc[item] - 1];
  const isInferred = role === ROLE.wait && cls !== CLASS.waitCpu && cls !== CLASS.lost;
  const lines = [
    ['Kind', role === ROLE.run && kind !== 'user' && facts.classMeanings[cls]],
    ['Lasted', role < ROLE.pin && lengthSign(item, item) + formatExactDuration(lengthOf(item))],
    [role < ROLE.pin ? 'Began' : 'At', formatTime(items.start[item])],
    ['Clock', formatClock(items.start[item], thread.host)],
    ['Host', facts.hosts.length > 1 && facts.hosts[thread.host].name],
    ['On', place && place.name],
    ['Thread', thread.tid && nameThread(thread)],
    ['Process', thread.pid !== thread.tid && `${thread.process}/${thread.pid}`],
    ['Cgroup', thread.cgroup !== '/' && thread.cgroup],
    ['Request', rpc && `${rpc.method} #${rpc.id}`],
    ['Whole call', describeWholeCall(item)],
    ['Woken by', role === ROLE.wait && describeWaker(item)],
    ['Address', address !== undefined && hexadecimal(address)],
    ['Fields', payload !== undefined && facts.payloads[Number(payload)]],
    ['IPC', ipc !== undefined && (Number(ipc) / 1000).toFixed(2)],
    ['LLC misses', llc !== undefined && formatNumber(Number(llc))],
    ['Note', estimated ? 'estimated, not observed' : isInferred && 'the reason is inferred'],
  ];
  return lines.filter(line => line[1]).map(line => line.map(String));
}
