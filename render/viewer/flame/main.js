// SPDX-License-Identifier: MIT
// Starts the flame graph's page, and follows the pointer and the keys.
import {byId, inputById} from '../dom.js';
import {boxes, levels, whole} from './graph.js';
import {boxAt, canvas, fitCanvas, isShown, paintBoxes, scrollToBox, scroller} from './paint.js';
import {panelUpdates, showHeading, showTooltip} from './panels.js';
import {matchedLabels, view, viewInAddress, writeViewToAddress} from './view.js';

/** @typedef {import('./graph.js').Box} Box */

const ADDRESS_DELAY_MS = 100;

let isFrameDue = false;
let addressTimer = 0;

function drawFrame() {
  isFrameDue = false;
  for (const update of panelUpdates) update();
  paintBoxes();
}

/** @param {Partial<typeof view>} changes */
function change(changes) {
  Object.assign(view, changes);
  if (!isFrameDue) window.requestAnimationFrame(drawFrame);
  isFrameDue = true;
  window.clearTimeout(addressTimer);
  addressTimer = window.setTimeout(writeViewToAddress, ADDRESS_DELAY_MS);
}

/** @param {Box | undefined} box */
function moveTo(box) {
  if (!box) return;
  change({current: box, zoomed: isShown(box) ? view.zoomed : whole});
  scrollToBox(box);
}

const currentBox = () => view.current || view.zoomed;

function moveUp() {
  const from = currentBox();
  moveTo((levels[from.depth + 1] || []).find(box => box.caller === from && isShown(box)));
}

/** @param {number} step */
function moveSideways(step) {
  const level = levels[currentBox().depth].filter(isShown);
  moveTo(level[level.indexOf(currentBox()) + step]);
}

const allMatches = () => boxes.filter(box => matchedLabels().has(box.label));

/** @param {number} step */
function stepThroughMatches(step) {
  const matches = allMatches();
  if (step < 0) matches.reverse();
  moveTo(matches.find(box => step * (box.index - currentBox().index) > 0) || matches[0]);
}

/** To the nearest caller that is wider, since the others would show the same. */
function zoomOut() {
  let box = view.zoomed;
  while (box.caller && box.time === view.zoomed.time) box = box.caller;
  change({zoomed: box});
}

function reset() {
  change({zoomed: whole, current: undefined, search: ''});
  scrollToBox(whole);
}

/** @type {Record<string, (() => void) | undefined>} */
const ACTIONS = {
  ArrowUp: moveUp,
  ArrowDown: () => moveTo(currentBox().caller),
  ArrowLeft: () => moveSideways(-1),
  ArrowRight: () => moveSideways(1),
  Enter: () => change({zoomed: currentBox()}),
  Backspace: zoomOut,
  Escape: reset,
  0: reset,
  n: () => stepThroughMatches(1),
  N: () => stepThroughMatches(-1),
  '/': () => {
    inputById('search').focus();
    inputById('search').select();
  },
};

/** @param {KeyboardEvent} event */
function pressKey(event) {
  const {key, target} = event;
  const action = ACTIONS[key];
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing || !action) return;
  if (target instanceof HTMLButtonElement && key === 'Enter') return;
  if (target === byId('search')) {
    if (key !== 'Enter' && key !== 'Escape') return;
    canvas.focus({preventScroll: true});
    if (key === 'Enter') moveTo(allMatches().find(isShown));
  } else {
    action();
  }
  event.preventDefault();
  showTooltip(undefined);
}

/** @param {MouseEvent} event */
function pointAt(event) {
  const box = boxAt(event.offsetX, event.offsetY);
  canvas.style.cursor = box ? 'pointer' : '';
  showTooltip(box, event);
  if (box !== view.current) change({current: box});
}

/** @param {MouseEvent} event */
function zoomAt(event) {
  const box = boxAt(event.offsetX, event.offsetY);
  if (box) change({zoomed: box, current: box});
}

function listen() {
  window.addEventListener('keydown', pressKey);
  window.addEventListener('hashchange', () => change(viewInAddress()));
  canvas.addEventListener('pointermove', pointAt);
  canvas.addEventListener('pointerleave', () => showTooltip(undefined));
  canvas.addEventListener('click', zoomAt);
  scroller.addEventListener('scroll', () => change({}));
  inputById('search').addEventListener('input', () => change({search: inputById('search').value}));
  byId('reset').onclick = reset;
  byId('theme').onclick = () => change({theme: view.theme === 'dark' ? 'light' : 'dark'});
  new ResizeObserver(() => {
    fitCanvas();
    scrollToBox(currentBox());
    paintBoxes();
  }).observe(scroller);
}

showHeading();
Object.assign(view, viewInAddress());
fitCanvas();
drawFrame();
listen();
byId('loading').remove();
