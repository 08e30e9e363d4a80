// SPDX-License-Identifier: MIT
// Items in words. Labels are those of ../words.c.
import {INK, ROLE, facts} from './facts.js';
import {fieldsOf, items, lengthOf, shapeOf, threadOf} from './trace.js';
import {formatClock, formatDuration, formatExactDuration, formatNumber,
  formatTime} from './units.js';

/** @param {import('./facts.js').Thread} thread */
export const nameThread = thread => `${thread.name}/${thread.tid}`;

/** @param {bigint} number */
const hexadecimal = number => `0x${BigInt.asUintN(64, number).toString(16)}`;

/** @param {number} item */
function describeCall(item) {
  const {name, takesDescriptor} = shapeOf(item);
  const {arg, result} = fieldsOf(item);
  const call = `${name}(${!takesDescriptor ? '' : arg === undefined ? '…' : arg})`;
  if (result === undefined) return call;
  const errno = facts.hosts[threadOf(item).host].errnos[String(-result)];
  return `${call} = ${errno ? `-${errno}` : result >> 32n > 0 ? hexadecimal(result) : result}`;
}

/** @param {number} item */
function describeInterval(item) {
  const {name, kind, ink} = shapeOf(item);
  const value = fieldsOf(item).value || 0n;
  if (kind === 'locks') {
    return `${threadOf(item).name} ${ink === INK.interval ? 'holds' : 'waits for'} ${name}`;
  }
  if (kind === 'throttling') return `throttled on CPU ${value}`;
  if (kind === 'idle-states') return `state ${value}`;
  return value ? `${name} #${BigInt.asUintN(64, value)}` : name;
}

/** @param {number} item */
function describePin(item) {
  const name = shapeOf(item).name;
  const {value, bytes, address} = fieldsOf(item);
  if (value !== undefined) return name ? `${name} = ${value}` : String(value);
  if (bytes !== undefined) return `${name}, ${bytes} bytes`;
  return name || (address === undefined ? '' : hexadecimal(address));
}

/**
 * What it is, as in "read(3) = 4096".
 * @param {number} item
 */
export function describe(item) {
  const {name, kind, role, ink, call, phrase, major} = shapeOf(item);
  if (role === ROLE.wait) return `${phrase}${call && ink !== INK.waitCpu ? ` in ${call}` : ''}`;
  if (role === ROLE.interval) return describeInterval(item);
  if (role !== ROLE.run) return describePin(item);
  if (kind === 'syscall') return describeCall(item);
  if (kind === 'user' && ink !== INK.muted) return 'user code';
  if (kind === 'kernel') return 'kernel';
  if (kind === 'unrecorded') return 'not recorded';
  if (kind !== 'lost') return major ? `major ${name}` : name;
  const count = Number(fieldsOf(item).result);
  return count > 0 ? `${formatNumber(count)} events lost` : 'events lost';
}

/**
 * "≥ " if the page's edge cut it off, or "≈ " if it is estimated.
 * @param {number} first
 * @param {number} last
 */
function lengthSign(first, last) {
  const host = facts.hosts[threadOf(first).host];
  if (items.start[first] <= Math.max(facts.from, host.start)) return '≥ ';
  if (items.end[last] >= Math.min(facts.to, host.end)) return '≥ ';
  return shapeOf(last).estimated ? '≈ ' : '';
}

/**
 * Labels for a stretch from one item to another that resumes it, the fullest first.
 * @param {number} first
 * @param {number} last
 * @param {boolean} namesThread Whether the row already says whose it is.
 */
export function labelsFor(first, last, namesThread) {
  const {name, kind, role, phrase, word} = shapeOf(last);
  const length = lengthSign(first, last) + formatDuration(items.end[last] - items.start[first]);
  const isOwnCode = kind === 'user' || kind === 'kernel';
  const what = isOwnCode && !namesThread ? name : describe(last);
  const fullest = `${what} · ${length}`;
  if (role === ROLE.wait) {
    return [fullest, `${phrase} · ${length}`, `${word} · ${length}`, String(word)];
  }
  if (isOwnCode && namesThread) return [fullest, length];
  return [fullest, what, role === ROLE.interval ? length : name];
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
  const {role, ink, kind, estimated} = shapeOf(item);
  const {ipc, llc, address, payload} = fieldsOf(item);
  const thread = threadOf(item);
  const place = facts.places[items.place[item] - 1];
  const rpc = facts.rpcs[items.rpc[item] - 1];
  const isInferred = role === ROLE.wait && ink !== INK.waitCpu && ink !== INK.lost;
  const lines = [
    ['Kind', role === ROLE.run && kind !== 'user' && facts.inkMeanings[ink]],
    ['Lasted', role < ROLE.pin && lengthSign(item, item) + formatExactDuration(lengthOf(item))],
    [role < ROLE.pin ? 'Began' : 'At', formatTime(items.start[item])],
    ['Clock', formatClock(items.start[item], thread.host)],
    ['Host', facts.hosts.length > 1 && facts.hosts[thread.host].name],
    ['On', place && place.name],
    ['Thread', thread.tid && nameThread(thread)],
    ['Process', thread.pid !== thread.tid && `${thread.process}/${thread.pid}`],
    ['Cgroup', thread.cgroup !== '/' && thread.cgroup],
    ['Request', rpc && `${rpc.method} #${rpc.id}`],
    ['Woken by', role === ROLE.wait && describeWaker(item)],
    ['Address', address !== undefined && hexadecimal(address)],
    ['Fields', payload !== undefined && facts.payloads[Number(payload)]],
    ['IPC', ipc !== undefined && (Number(ipc) / 1000).toFixed(2)],
    ['LLC misses', llc !== undefined && formatNumber(Number(llc))],
    ['Note', estimated ? 'estimated, not observed' : isInferred && 'the reason is inferred'],
  ];
  return lines.filter(line => line[1]).map(line => line.map(String));
}
