// SPDX-License-Identifier: MIT
// What the text of a search names. It is a regular expression, or anything as the page prints it.
import {subjectOf} from './calls.js';
import {ROLE, facts} from './facts.js';
import {countBefore, spansOfRpc, spansOfTask} from './lists.js';
import {fieldOf, items, itemsOfRole, shapeOf, taskOf} from './trace.js';
import {describe, nameProcess, nameThread} from './words.js';

/** How a shape or a thread fits a search. */
export const EXCLUDED = 0;
export const UNNAMED = 1;
/** That depends on each item's own numbers. */
export const AS_PRINTED = 2;
export const NAMED = 3;

/** So that an expression for --highlight means the same here. */
const POSIX_CLASSES = new Map([['alnum', 'A-Za-z0-9'], ['alpha', 'A-Za-z'], ['digit', '0-9'],
  ['lower', 'a-z'], ['space', '\\s'], ['upper', 'A-Z'], ['xdigit', '0-9A-Fa-f']]);

/**
 * Case matters only if it has a capital. Text that is no regular expression is taken literally.
 * @param {string} text
 */
export function compileSearch(text) {
  const source = text.replace(/\[:(\w+):\]/g, (whole, name) => POSIX_CLASSES.get(name) || whole);
  /** @type {RegExp | undefined} */
  let pattern;
  let problem = '';
  try {
    pattern = new RegExp(source, /[A-Z]|\[:(upper|lower):\]/.test(text) ? '' : 'i');
  } catch (error) {
    problem = error instanceof Error ? error.message : '';
  }
  /** @param {string | undefined} name */
  const test = name => !text || Boolean(name && (name.includes(text) || pattern?.test(name)));
  return {test, problem};
}

/**
 * "request #2" begins "request #2 = 7", but not "request #22".
 * @param {string} description
 * @param {string} text
 */
const beginsWith = (description, text) => description.startsWith(text) &&
  !/^\w\w/.test(text.slice(-1) + description.slice(text.length));

/**
 * @param {import('./facts.js').Shape} shape
 * @param {string} text
 */
function fitAsPrinted({name, call = '', templates}, text) {
  if (!/[\s(#]/.test(text)) return UNNAMED;
  const template = facts.templates[templates].description;
  if (/\{(?!name|call)/.test(template)) return text.includes(name) ? AS_PRINTED : UNNAMED;
  const description = template.replace(/\{(\w+)\}/g, (_, key) => key === 'name' ? name : call);
  return beginsWith(description, text) ? NAMED : UNNAMED;
}

/**
 * @param {string} text
 * @param {(name: string | undefined) => boolean} test
 */
function fitThreads(text, test) {
  const nameOne = facts.threads.some(thread => nameThread(thread) === text) ? nameThread
    : nameProcess;
  return Uint8Array.from(facts.threads, thread => thread.tid && (nameOne(thread) === text ||
    [thread.name, thread.title, thread.pod, thread.container].some(test)) ? NAMED : UNNAMED);
}

/**
 * The spans of an RPC that is given by its id, and the sleeps and calls for a resource.
 * @param {string} text
 * @param {(name: string) => boolean} test
 */
function findOthers(text, test) {
  /** @type {Set<number>} */
  const found = new Set();
  facts.rpcs.forEach(({method, id}, i) => {
    if (text !== `#${id}` && text !== `${method} #${id}`) return;
    for (const span of spansOfRpc(i + 1)) found.add(span).add(subjectOf(span));
  });
  // A plain word is likelier to mean a call or a thread than a part of some path.
  const words = facts.words.map(word => /[/:.]/.test(text) ? test(word) : word === text);
  for (const use of text && words.includes(true) ? itemsOfRole[ROLE.use] : []) {
    if (!words[fieldOf(use, 'name')]) continue;
    const spans = spansOfTask(taskOf(use).number);
    // A moment may lie at either edge of its call.
    const span = [0.5, 0].map(nudge => spans[countBefore(spans, items.start[use] + nudge) - 1])
      .find(each => each !== undefined && /syscall|wait/.test(shapeOf(each).kind));
    if (span !== undefined) found.add(span).add(subjectOf(span));
  }
  return found.size ? found : undefined;
}

/**
 * An item is named if its shape or its thread is, or if it is among the others.
 * @param {string} typed
 * @param {boolean} namesWaitsByCall
 */
export function readQuery(typed, namesWaitsByCall) {
  const text = typed.trim();
  const {test, problem} = compileSearch(text);
  return {
    shapes: Uint8Array.from(facts.shapes, shape =>
      test(shape.name) || (namesWaitsByCall && test(shape.call)) ? NAMED
        : fitAsPrinted(shape, text)),
    threads: fitThreads(text, test),
    others: findOthers(text, test),
    isPrinted: (/** @type {number} */ item) => beginsWith(describe(item), text),
    problem,
  };
}
