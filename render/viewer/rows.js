// SPDX-License-Identifier: MIT
// The tree of groups and rows. A row's content is worked out when it is first shown.
import {facts} from './facts.js';
import {intervalsAtPlace, levelsAtPlace, pinsAtPlace, pinsOfTask, spansAtPlace, spansOfTask,
  spansOfRpc} from './lists.js';
import {once} from './memo.js';
import {Series} from './series.js';
import {threadKey} from './state.js';
import {items, tasks} from './trace.js';
import {Track, loads, packIntoTracks} from './track.js';
import {countOf, formatDuration} from './units.js';

/**
 * @typedef {object} Row
 * @property {string} key For URLs: t for a thread, p and a place, r and an RPC, or g for a group.
 * @property {'group' | 'load' | 'cpu' | 'thread' | 'rpc' | 'intervals' | 'counter'} kind
 * @property {string} name
 * @property {number} host
 * @property {string} [detail]
 * @property {string} [layer] The layer that must be on for it to show.
 * @property {Row} [parent]
 * @property {Row[]} [children]
 * @property {boolean} [collapsed] At first.
 * @property {() => Track[]} [tracks]
 * @property {() => Uint32Array} [pins]
 * @property {() => import('./series.js').Series} [series]
 * @property {number} [task]
 * @property {string} [unit]
 * @property {number} [colour]
 */

const MAX_OPEN_CPUS = 48;
const MAX_OPEN_ROWS = 16;
const MAX_RPCS_OF_A_METHOD = 1000;
/** Threads are many, so they come last. */
const LAYER_ORDER = ['cpus', 'frequency', 'ipc', 'idle-states', 'throttling', 'marks', 'locks',
  'queues', 'counters', 'rpcs', 'threads'];

/**
 * In the order in which each key first comes.
 * @template T, K
 * @param {T[]} list
 * @param {(element: T) => K} keyOf
 */
function partition(list, keyOf) {
  /** @type {Map<K, T[]>} */
  const parts = new Map();
  for (const element of list) {
    const part = parts.get(keyOf(element));
    if (part) part.push(element);
    else parts.set(keyOf(element), [element]);
  }
  return [...parts.values()];
}

/**
 * @param {number} host
 * @param {string} layer
 */
function placesIn(host, layer) {
  const order = new Intl.Collator('en', {numeric: true});
  return facts.places.map((place, i) => ({...place, number: i + 1, key: `p${i + 1}`}))
    .filter(place => place.host === host && place.layer === layer)
    .sort((a, b) => order.compare(a.name, b.name));
}

/** @type {(host: number) => Row[]} */
const cpuRows = host => {
  /** @type {Row[]} */
  const rows = placesIn(host, 'cpus').map(({key, name, number}) => ({
    key, kind: 'cpu', name, host,
    tracks: once(() => [new Track(spansAtPlace(number))]),
    pins: () => pinsAtPlace(number),
  }));
  const name = facts.phrases.allCpus;
  return rows.length ? [{key: `a${host}`, kind: 'load', name, host}, ...rows] : [];
};

/** @type {(host: number) => Row[]} */
const ipcRows = host => {
  if (!facts.shapes.some(shape => shape.fields.includes('ipc'))) return [];
  return placesIn(host, 'cpus').map(({name, number}) => ({
    key: `i${number}`, kind: 'counter', name, host, unit: 'thousandths',
    series: once(() => new Series(spansAtPlace(number), 'ipc')),
  }));
};

/** @type {(host: number, layer: string) => Row[]} */
const trackRows = (host, layer) => placesIn(host, layer).map(({key, name, number, unit}) => {
  if (layer === 'counters' || layer === 'frequency') {
    const series = once(() => new Series(levelsAtPlace(number), 'value'));
    return {key, kind: 'counter', name, host, unit, series};
  }
  const tracks = once(() => packIntoTracks(intervalsAtPlace(number)));
  return {key, kind: 'intervals', name, host, tracks};
});

/** @typedef {import('./trace.js').Task} Task */

/**
 * @param {Task[]} members
 * @returns {Row}
 */
function processRow(members) {
  const {host, pid, tid, process, title} = members[0].thread;
  /** @type {Row[]} */
  const children = members.map(({thread, number}) => ({
    key: threadKey(thread), kind: 'thread', name: thread.name, host,
    detail: String(thread.tid), colour: thread.colour, task: number,
    tracks: once(() => [new Track(spansOfTask(number))]),
    pins: () => pinsOfTask(number),
  }));
  const [first] = children;
  if (children.length === 1 && tid === pid) return {...first, name: title || first.name};
  const detail = `process ${pid} · ${countOf(children.length, 'thread')}`;
  return {key: `g${host}.${members[0].number}`, kind: 'group', name: title || process, host, detail,
    children};
}

/**
 * @param {Task[]} members
 * @param {('pod' | 'container')[]} levels What to group them by, before their processes.
 * @returns {Row[]}
 */
function groupThreads(members, levels) {
  const [level, ...inner] = levels;
  /** @param {Task} task The outermost group that it is in. */
  const groupOf = ({thread}) => level === 'pod' && thread.pod ? `pod ${thread.pod}`
    : level && thread.container ? `container ${thread.container}` : thread.pid;
  return partition(members, groupOf).map(part => {
    const {thread, number} = part[0];
    const kind = levels.find(each => thread[each]);
    if (!kind) return processRow(part);
    return {key: `g${thread.host}.${kind}${number}`, kind: 'group', name: String(thread[kind]),
      host: thread.host, detail: `${kind} · ${countOf(part.length, 'thread')}`,
      children: groupThreads(part, kind === 'pod' ? inner : [])};
  });
}

/**
 * The heaviest thread comes first, and brings the others of its process, container and pod with it.
 * @param {number} host
 */
function threadRows(host) {
  return groupThreads(tasks
    .filter(({thread}) => thread.host === host && thread.tid)
    .filter(task => task.weight || spansOfTask(task.number).some(item => !items.place[item]))
    .sort((a, b) => b.weight - a.weight), ['pod', 'container']);
}

/**
 * @param {Row[]} rows
 * @returns {Row[]}
 */
export function threadRowsIn(rows) {
  return rows.flatMap(row => row.kind === 'thread' ? row : threadRowsIn(row.children || []));
}

/**
 * By method, and the longest first.
 * @param {number} host
 * @returns {Row[]}
 */
function rpcRows(host) {
  const rpcs = facts.rpcs.map((rpc, i) => {
    const spans = spansOfRpc(i + 1);
    const start = spans.reduce((least, item) => Math.min(least, items.start[item]), Infinity);
    return {rpc, number: i + 1, length: items.end[spans[spans.length - 1]] - start};
  }).filter(({rpc, length}) => rpc.host === host && length > 0).sort((a, b) => b.length - a.length);

  return partition(rpcs, ({rpc}) => rpc.method).map((all, index) => ({
    key: `g${host}.rpc${index}`, kind: 'group', name: all[0].rpc.method, host,
    detail: `${countOf(all.length, 'request')} · up to ${formatDuration(all[0].length)}` +
      (all.length > MAX_RPCS_OF_A_METHOD ? ` · the ${MAX_RPCS_OF_A_METHOD} longest have rows` : ''),
    collapsed: rpcs.length > MAX_OPEN_ROWS,
    children: all.slice(0, MAX_RPCS_OF_A_METHOD).map(({rpc, number, length}) => ({
      key: `r${number}`, kind: 'rpc', name: `#${rpc.id}`, host, detail: formatDuration(length),
      tracks: once(() => packIntoTracks(spansOfRpc(number))),
    })),
  }));
}

/** @type {Partial<Record<string, (host: number) => Row[]>>} */
const ROW_MAKERS = {cpus: cpuRows, ipc: ipcRows, rpcs: rpcRows, threads: threadRows};

/**
 * @param {number} host
 * @returns {Row[]}
 */
function layerGroups(host) {
  return LAYER_ORDER.flatMap(layer => {
    const {title, meaning} = facts.layers.filter(each => each.name === layer)[0];
    const children = (ROW_MAKERS[layer] || trackRows)(host, layer);
    const collapsed = layer === 'cpus' ? loads[host].cpuCount > MAX_OPEN_CPUS
      : !ROW_MAKERS[layer] && children.length > MAX_OPEN_ROWS;
    if (!children.length) return [];
    return {key: `g${host}.${layer}`, kind: 'group', name: title, host, detail: meaning, layer,
      children, collapsed};
  });
}

export const rowTree = once(() => {
  /** @type {Row[]} */
  const roots = facts.hosts.length === 1 ? layerGroups(0) : facts.hosts.map((each, host) => ({
    key: `g${host}`, kind: 'group', name: each.name, host, detail: each.facts,
    children: layerGroups(host),
  }));
  /** @type {Map<string, Row>} */
  const byKey = new Map();
  /** @type {(rows: Row[], parent?: Row) => void} */
  const linkParents = (rows, parent) => rows.forEach(row => {
    row.parent = parent;
    byKey.set(row.key, row);
    linkParents(row.children || [], row);
  });
  linkParents(roots);
  return {roots, byKey};
});
