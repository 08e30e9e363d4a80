// SPDX-License-Identifier: MIT
// What page/facts.c wrote into the page. Times are nanoseconds from the first trace's start,
// and colours are 0xRRGGBB.
import {byId} from './dom.js';

/**
 * @typedef {object} Palette
 * @property {number} paper
 * @property {number} text
 * @property {number} faint
 * @property {number} grid
 * @property {number} alarm
 * @property {number} stripes
 * @property {number} accent
 * @property {number} counter
 * @property {number[]} fills
 * @property {number[]} labels For text on each colour class.
 * @property {{fill: number, text: number}[]} frames By the class of a frame.
 * @property {{fill: number, text: number}[]} bars By the kind of a step in a waterfall.
 */

/**
 * The attributes that many items share.
 * @typedef {object} Shape
 * @property {string} name
 * @property {string} kind A span's or a resource's, a request's side, or a layer's name.
 * @property {number} role
 * @property {number} cls
 * @property {string[]} fields The numbers that each such item has.
 * @property {number} templates An index into those of the facts.
 * @property {string} [call] This and the next are of waits.
 * @property {string} [waker] An interrupt, or what the waking thread was in.
 * @property {'unfinished' | 'unsure'} [doubt] About the length of a whole call or a request.
 * @property {boolean} [estimated]
 * @property {boolean} [byInterrupt]
 */

/**
 * Texts with placeholders, as in "{name}({arg})".
 * @typedef {object} Templates
 * @property {string} description
 * @property {string[]} labels The longest first.
 * @property {string[]} threadRowLabels For a row that already names the thread.
 */

/**
 * A thread as it was at some time. After a rename there is another with the same index.
 * @typedef {object} Thread
 * @property {string} name
 * @property {string} process
 * @property {string} cgroup
 * @property {string} [title] Such as "postgres: walwriter".
 * @property {string} [pod] With its namespace.
 * @property {string} [container]
 * @property {string} [unit]
 * @property {number} index
 * @property {number} tid
 * @property {number} pid
 * @property {number} colour
 * @property {number} host
 */

/**
 * @typedef {object} Host
 * @property {string} name
 * @property {string} facts
 * @property {number} start
 * @property {number} end
 * @property {{from: number, origin: number}[]} [clocks] Its wall clock from its start, and from
 *   each step: `origin` is the time of day that it would have shown at time 0.
 * @property {Record<string, string>} errnos
 * @property {number} [leastWaitWithStack] Absent if it has no stacks.
 */

/**
 * @typedef {object} Facts
 * @property {string} id
 * @property {string} title
 * @property {string} subtitle
 * @property {number} from
 * @property {number} to
 * @property {'light' | 'dark'} theme
 * @property {string} highlight
 * @property {number[]} pinned Thread ids.
 * @property {[number, number]} [shade]
 * @property {Palette} light
 * @property {Palette} dark
 * @property {boolean} wantsTimeline Options chose the first view.
 * @property {string[]} classMeanings
 * @property {string[]} frameMeanings
 * @property {string[]} barMeanings
 * @property {Record<'whole' | 'process' | 'thread' | 'runnable' | 'synthetic',
 *     number>} frameClasses
 * @property {Record<'irq' | 'softirq' | 'user' | 'muted' | 'interval' | 'waitCpu' | 'waitOther' |
 *     'waitMuted' | 'lost' | 'unrecorded' | 'idle' | 'none', number>} classes
 * @property {Record<string, string>} phrases The printf formats of ../picture/words.h.
 * @property {{text: string, isWarning: boolean}[]} remarks
 * @property {{name: string, title: string, meaning: string, on: boolean}[]} layers
 * @property {Host[]} hosts
 * @property {number} bytes Of the items, inflated.
 * @property {number[]} counts Of items, by role.
 * @property {Shape[]} shapes
 * @property {Templates[]} templates
 * @property {{name: string, layer: string, unit: string, host: number}[]} places
 * @property {Thread[]} threads
 * @property {{method: string, id: string, host: number}[]} rpcs
 * @property {string[]} words Texts that items and paths refer to by number.
 */

/** @type {Facts} */
export const facts = JSON.parse(byId('facts').textContent || '');

/** In the order of ../picture/palette.h: running up to `muted`, waiting up to `waitMuted`. */
export const CLASS = facts.classes;
export const CLASS_COUNT = CLASS.none + 1;

export const ROLE = {run: 0, wait: 1, interval: 2, pin: 3, wakeup: 4, level: 5, call: 6,
  fault: 7, use: 8, request: 9};
