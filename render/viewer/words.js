// SPDX-License-Identifier: MIT
// Items in words. The templates come from ../picture/labels.c, and are only filled in here.
import {isWholeCall, resourceUseOf, subjectOf, wholeCallOf} from './calls.js';
import {formatClock} from './clock.js';
import {CLASS, ROLE, facts} from './facts.js';
import {fieldOf, fieldsOf, items, lengthOf, shapeOf, threadOf} from './trace.js';
import {formatDuration, formatExactDuration, formatNumber, formatTime} from './units.js';

/** @param {import('./facts.js').Thread} thread */
export const nameThread = thread => `${thread.name}/${thread.tid}`;
/** @param {import('./facts.js').Thread} thread */
export const nameProcess = thread => `${thread.process}/${thread.pid}`;

/**
 * The text that a field of an item refers to, or nothing.
 * @param {number} item
 * @param {string} field
 */
export const wordOf = (item, field) => facts.words[fieldOf(item, field)] || '';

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
 * Its own length, even if the page's edge cut it off.
 * @param {number} call
 * @param {(time: number) => string} format
 */
const lengthOfCall = (call, format) =>
  (shapeOf(call).doubt ? phrase('atLeast') : '') + format(fieldOf(call, 'value'));

/**
 * Labels for a stretch from one item to another that resumes it, the fullest first.
 * @param {number} first
 * @param {number} last
 * @param {boolean} namesThread Whether the row already says whose it is.
 */
export function labelsFor(first, last, namesThread) {
  const {labels, threadRowLabels} = templatesOf(last);
  const length = lengthSign(first, last) + formatDuration(items.end[last] - items.start[first]);
  const call = shapeOf(last).role === ROLE.run ? wholeCallOf(last) : undefined;
  if (call === undefined) {
    return (namesThread ? threadRowLabels : labels).map(label => fillIn(label, last, length));
  }
  const whole = lengthOfCall(call, formatDuration);
  const share = whole === length ? length : `${length} of ${whole}`;
  const {name} = shapeOf(call);
  return [`${describe(call)} · ${share}`, `${name} · ${share}`, describe(call), name];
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

/** @typedef {(string | number | boolean | undefined)[][]} Lines A name and a value, if any. */

/** @param {Lines} lines A thread's cgroup may also be its resource, and is given once. */
const withValues = lines => [...new Map(lines.filter(line => line[1])
  .map(line => [String(line), line.map(String)])).values()];

/** @type {(thread: import('./facts.js').Thread) => Lines} */
const threadLines = thread => [
  ['Host', facts.hosts.length > 1 && facts.hosts[thread.host].name],
  ['Thread', thread.tid && nameThread(thread)],
  ['Process', thread.pid !== thread.tid && nameProcess(thread)],
  ['Title', thread.title],
  ['Container', thread.container],
  ['Pod', thread.pod],
  ['Unit', thread.unit],
  ['Cgroup', !(thread.container || thread.pod || thread.unit || thread.cgroup === '/') &&
    thread.cgroup],
];

/** @type {(resource: import('./paths.js').Step['resource']) => Lines} */
const resourceLines = resource => !resource ? [] : [
  [resource.kind.replace('_', ' ').replace(/^./, first => first.toUpperCase()), resource.name],
  ['Device', resource.device],
  ['Limit', resource.limit],
];

/** @type {(item: number) => Lines} */
const useLines = item => {
  const use = resourceUseOf(item);
  if (use === undefined) return [];
  const [name, device, limit] = ['name', 'device', 'limit'].map(field => wordOf(use, field));
  const [peer, blocker] = ['other', 'blocker'].map(field => facts.threads[fieldOf(use, field)]);
  return [...resourceLines({kind: shapeOf(use).kind, name, device, limit}),
    ['Other end', peer && nameThread(peer)], ['Held up by', blocker && nameThread(blocker)]];
};

/** @type {(item: number) => Lines} Those of the whole call, if it is a piece of one. */
const timeLines = item => {
  const subject = subjectOf(item);
  const isCall = isWholeCall(subject);
  const isInstant = shapeOf(item).role >= ROLE.pin && !isCall;
  const start = items.start[subject];
  const isCut = isCall && start <= facts.from && fieldOf(subject, 'value') > lengthOf(subject);
  const piece = shapeOf(item).role === ROLE.wait ? describe(item).replace(/ in \S+$/, '')
    : 'on a CPU';
  return [
    ['Lasted', isCall ? lengthOfCall(subject, formatExactDuration)
      : !isInstant && lengthSign(item, item) + formatExactDuration(lengthOf(item))],
    ['Ran for', isCall && formatDuration(fieldOf(subject, 'cpuTime'))],
    ['This part', subject !== item && lengthOf(item) < lengthOf(subject) &&
      `${piece} · ${lengthSign(item, item)}${formatDuration(lengthOf(item))}`],
    ...useLines(item),
    [isInstant ? 'At' : 'Began', (isCut ? 'before ' : '') + formatTime(start)],
    ['Clock', !isCut && formatClock(start, threadOf(item).host)],
  ];
};

/**
 * All that is known of it, as names and values.
 * @param {number} item
 */
export function detailsOf(item) {
  const {role, cls, estimated} = shapeOf(item);
  const whole = shapeOf(subjectOf(item));
  const {ipc, llc, address} = fieldsOf(item);
  const place = facts.places[items.place[item] - 1];
  const rpc = facts.rpcs[items.rpc[item] - 1];
  const isInferred = role === ROLE.wait && cls !== CLASS.waitCpu && cls !== CLASS.lost;
  const hasKind = whole.role === ROLE.run ? whole.kind !== 'user' : whole.role >= ROLE.call;
  return withValues([
    ['Kind', hasKind && facts.classMeanings[whole.cls]],
    ...timeLines(item),
    ['On', place && place.name],
    ...threadLines(threadOf(item)),
    ['Request', rpc && `${rpc.method} #${rpc.id}`],
    ['Woken by', role === ROLE.wait && describeWaker(item)],
    ['Address', address !== undefined && hexadecimal(address)],
    ['Fields', wordOf(item, 'payload')],
    ['IPC', ipc !== undefined && (Number(ipc) / 1000).toFixed(2)],
    ['LLC misses', llc !== undefined && formatNumber(Number(llc))],
    ['Note', estimated ? 'estimated, not observed' : isInferred && 'the reason is inferred'],
  ]);
}

/** @param {import('./paths.js').Step} step */
export function detailsOfStep(step) {
  const {start, end, count, thread, culprit, peer, resource, isRunning, isInferred} = step;
  return withValues([
    ['Lasted', formatDuration(end - start)],
    ['Happened', !isRunning && count && `${formatNumber(count)} times`],
    ['Began', formatTime(start, 1000)],
    ...threadLines(facts.threads[thread]),
    ['Client', peer !== undefined && facts.words[peer]],
    ...resourceLines(resource),
    ['Look at', culprit !== undefined && culprit !== thread && nameThread(facts.threads[culprit])],
    ['Note', isInferred && 'inferred, not observed'],
  ]);
}

/** @param {number} request */
export const idOf = request => String(BigInt.asUintN(64, fieldsOf(request).id || 0n));

/** @param {number} request */
export const describeRequest = request => `Request ${idOf(request)} to ${shapeOf(request).name}`;

/** @param {number} request */
export function describeLengthOfRequest(request) {
  const {doubt} = shapeOf(request);
  return (doubt === 'unsure' ? '? ' : doubt ? phrase('atLeast') : '') +
    formatDuration(lengthOf(request));
}

/** @param {number} request */
export function detailsOfRequest(request) {
  const [queued, bytesIn, bytesOut] =
    ['queued', 'bytesIn', 'bytesOut'].map(field => fieldOf(request, field));
  return withValues([
    ['Took', describeLengthOfRequest(request)],
    ['Unread for', queued && formatDuration(queued)],
    ['Main cause', wordOf(request, 'cause')],
    ['Began', formatTime(items.start[request], 1000)],
    ['Clock', formatClock(items.start[request], threadOf(request).host)],
    ['Peer', wordOf(request, 'name')],
    ['Bytes', `${formatNumber(bytesIn)} in, ${formatNumber(bytesOut)} out`],
    ...threadLines(threadOf(request)),
  ]);
}
