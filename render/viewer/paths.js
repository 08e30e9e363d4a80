// SPDX-License-Identifier: MIT
// What `kutap explain` says: the findings, and the paths of those and of many requests. It is
// written by page/paths.c. Texts that are numbers are indexes into the facts' words.
import {byId} from './dom.js';

/**
 * A bar of a waterfall. The deeper steps within its time tell what went on during it.
 * @typedef {object} Step
 * @property {number} start
 * @property {number} end
 * @property {number} kind An index into the bars of a palette.
 * @property {number} depth
 * @property {number} thread An index into the facts, as is `culprit`.
 * @property {number} label
 * @property {number} word For a bar that is too short for its label.
 * @property {number} [culprit]
 * @property {number} [peer] The client that its thread was serving.
 * @property {number} [count] How many times it happened, if more than once.
 * @property {number} [stack] Its innermost call.
 * @property {{kind: string, name: string, device: string, limit: string}} [resource]
 * @property {boolean} [isRunning]
 * @property {boolean} [isCause]
 * @property {boolean} [leadsToCause]
 * @property {boolean} [isInferred]
 */

/**
 * @typedef {object} PathRow
 * @property {number} name
 * @property {number} detail
 * @property {number} depth
 * @property {number} main The step that speaks for it, and the next two are of all steps like that.
 * @property {number} mainTime
 * @property {number} mainCount
 * @property {boolean} [hasCause]
 * @property {Step[]} steps
 */

/**
 * @typedef {object} Path
 * @property {number} what These three are sentences, of which the last two may be empty.
 * @property {number} why
 * @property {number} advice
 * @property {number} culprit This and the next two may be empty.
 * @property {number} code
 * @property {number} codeThread Whose code that is, if the culprit is another.
 * @property {number} start
 * @property {number} end
 * @property {number} request An item, or -1.
 * @property {number} usual The index of a usual request's path, or -1.
 * @property {boolean} [isUsual] It is there only to be compared with.
 * @property {PathRow[]} rows
 */

/**
 * @typedef {object} Finding
 * @property {string} title
 * @property {string} verdict
 * @property {{time: number, text: string, isRoot: boolean}[]} parts
 * @property {[number, number]} view
 * @property {[number, number]} shade
 * @property {[number, number]} incident From the first to the last request that it delayed.
 * @property {number[]} tids The victim, and then its culprits.
 * @property {number} host
 * @property {number} request The item of its worst request, or -1.
 * @property {number} path An index, or -1.
 */

/** @type {{summary?: string[], findings?: Finding[], paths?: Path[]}[]} By host. */
export const explanations = JSON.parse(byId('paths').textContent || '');
export const findings = explanations.flatMap(host => host.findings || []);
export const paths = explanations.flatMap(host => host.paths || []);

/** By the request's item. */
export const requestPaths = new Map(paths.filter(path => path.request >= 0 && !path.isUsual)
  .reverse().map(path => [path.request, path]));

/** @type {(path: Path | undefined) => Step[]} */
export const stepsOf = path => path ? path.rows.flatMap(row => row.steps) : [];

/** @type {(step: Step, from: number, to: number) => number} */
export const overlapOf = (step, from, to) => Math.min(step.end, to) - Math.max(step.start, from);

/**
 * Of some steps, the one that matters most in a stretch of time.
 * @param {Step[]} steps
 * @param {number} from
 * @param {number} to
 * @returns {Step | undefined}
 */
export function mainStep(steps, from, to) {
  /** @param {Step} step */
  const leads = step => Number(Boolean(step.isCause || step.leadsToCause));
  return steps.filter(step => overlapOf(step, from, to) > 0).sort((a, b) => leads(b) - leads(a) ||
    overlapOf(b, from, to) - overlapOf(a, from, to))[0];
}

/**
 * The next step on the way to a path's cause: into a wait, or else over to the wait that matters.
 * @param {Path} path
 * @param {Step} step
 */
export function stepTowardsCause(path, step) {
  const steps = stepsOf(path);
  const inner = mainStep(steps.filter(each => each.depth === step.depth + 1), step.start, step.end);
  if (inner || step.isCause || step.leadsToCause) return inner;
  const outer = mainStep(steps.filter(each => !each.depth), path.start, path.end);
  return outer === step ? undefined : outer;
}

/**
 * Where going to the cause ends.
 * @param {Path} path
 */
export function causeOf(path) {
  const row = path.rows.find(each => each.hasCause);
  return row && row.steps[row.main];
}
