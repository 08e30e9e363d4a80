// SPDX-License-Identifier: MIT
// The spans and instants, which are called items. An item is a number: its index in the columns
// here. Each host's items are together, in the order of their ends. page/items.c packs them.
import {NumberReader, inflate} from './bytes.js';
import {byId} from './dom.js';
import {CLASS, ROLE, facts} from './facts.js';

/**
 * A thread through all its renames.
 * @typedef {object} Task
 * @property {number} number
 * @property {import('./facts.js').Thread} thread As it was last.
 * @property {number} weight How long it ran or waited for a CPU.
 */

const HAS_LENGTH = 1;
const HAS_THREAD = 2;
const HAS_RPC = 4;

export const itemCount = facts.counts.reduce((sum, count) => sum + count);

/** Opening a page costs mostly the memory that it touches. */
const columnFor = (/** @type {unknown[]} */ table) =>
  table.length < 0xffff ? new Uint16Array(itemCount) : new Uint32Array(itemCount);

export const items = {
  start: new Float64Array(itemCount),
  end: new Float64Array(itemCount),
  shape: columnFor(facts.shapes),
  thread: columnFor(facts.threads),
  /** This and the next are 1 + an index into the facts, or 0 for none. */
  place: columnFor(facts.places),
  rpc: columnFor(facts.rpcs),
  fieldsAt: new Uint32Array(itemCount),
};

/** The items of each role. Waits are with the runs, so that a thread's stay in order. */
export const itemsOfRole = facts.counts.map((count, role) => new Uint32Array(
  role === ROLE.wait ? 0 : count + (role === ROLE.run ? facts.counts[ROLE.wait] : 0)));

export const classOfShape = Uint8Array.from(facts.shapes, shape => shape.cls);
export const roleOfShape = Uint8Array.from(facts.shapes, shape => shape.role);

/** @type {Task[]} */
export const tasks = [];
/** @type {Map<string, number>} */
const taskNumbers = new Map();
export const taskOfThread = Uint32Array.from(facts.threads, thread => {
  const key = `${thread.host} ${thread.index}`;
  if (!taskNumbers.has(key)) taskNumbers.set(key, tasks.length);
  const number = Number(taskNumbers.get(key));
  tasks[number] = {number, thread, weight: 0};
  return number;
});

const packedItems = new Uint8Array(facts.bytes);

function unpackItems() {
  const {start, end, shape, thread, place, rpc, fieldsAt} = items;
  const reader = new NumberReader(packedItems, 0);
  const fieldCounts = Uint8Array.from(facts.shapes, each => each.fields.length);
  const lastEnd = new Float64Array(facts.places.length + 1);
  const lastThread = new Uint32Array(lastEnd.length);
  const lastRpc = new Uint32Array(lastEnd.length);
  const weights = new Float64Array(facts.threads.length);
  const listed = new Uint32Array(itemsOfRole.length);
  let now = 0;

  for (let item = 0; item < itemCount; item++) {
    const itsShape = shape[item] = reader.unsigned();
    const has = reader.unsigned();
    const at = place[item] = has >> 3;
    end[item] = now += reader.signed();
    start[item] = has & HAS_LENGTH ? now - reader.unsigned() : lastEnd[at];
    thread[item] = has & HAS_THREAD ? reader.unsigned() : lastThread[at];
    const itsRpc = has & HAS_RPC ? reader.unsigned() : lastRpc[at];
    // A column that is never written takes no memory.
    if (itsRpc) rpc[item] = itsRpc;
    fieldsAt[item] = reader.at;
    reader.skip(fieldCounts[itsShape]);

    const role = roleOfShape[itsShape];
    if (role === ROLE.run) {
      lastEnd[at] = now;
      lastThread[at] = thread[item];
      lastRpc[at] = itsRpc;
    }
    if (role === ROLE.run ? classOfShape[itsShape] < CLASS.muted
      : classOfShape[itsShape] === CLASS.waitCpu) weights[thread[item]] += now - start[item];
    const list = role === ROLE.wait ? ROLE.run : role;
    itemsOfRole[list][listed[list]++] = item;
  }
  weights.forEach((weight, number) => tasks[taskOfThread[number]].weight += weight);
}

export async function loadItems() {
  await inflate(byId('items').textContent || '', packedItems);
  unpackItems();
}

/** @param {number} item */
export const shapeOf = item => facts.shapes[items.shape[item]];
/** @param {number} item */
export const threadOf = item => facts.threads[items.thread[item]];
/** @param {number} item */
export const taskOf = item => tasks[taskOfThread[items.thread[item]]];
/** @param {number} item */
export const lengthOf = item => items.end[item] - items.start[item];

/** @param {import('./facts.js').Thread} thread Whether soft interrupts are its own work. */
export const servesInterrupts = thread => /^(ksoftirqd|ktimers|irq|rcuc)\//.test(thread.name);

/** @param {number} item */
export function fieldsOf(item) {
  const reader = new NumberReader(packedItems, items.fieldsAt[item]);
  /** @type {Partial<Record<string, bigint>>} */
  const fields = {};
  for (const name of shapeOf(item).fields) fields[name] = reader.exact();
  return fields;
}

/**
 * Faster than fieldsOf(), for drawing. NaN if the item has no such field.
 * @param {number} item
 * @param {string} name
 */
export function fieldOf(item, name) {
  const position = shapeOf(item).fields.indexOf(name);
  if (position < 0) return NaN;
  const reader = new NumberReader(packedItems, items.fieldsAt[item]);
  reader.skip(position);
  return reader.signed();
}
