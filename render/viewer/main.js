// SPDX-License-Identifier: MIT
// Starts the viewer, and draws a frame whenever the state or the window has changed.
import {followAddress} from './address.js';
import {paintAxis, paintOverview, ticks, tintMeasure} from './axis.js';
import {byId} from './dom.js';
import {listenToKeys} from './keys.js';
import {paintRow} from './lanes.js';
import {layout, visibleSlots} from './layout.js';
import {showLegend} from './legend.js';
import {memo} from './memo.js';
import {showNames} from './names.js';
import {paintPins} from './pins.js';
import {hideTooltip, listenToPointer} from './pointer.js';
import {forgetOldPaint} from './raster.js';
import {matches} from './search.js';
import {setUpSide, sideUpdates} from './side.js';
import {change, palette, shows, state, stateEvents} from './state.js';
import {plot} from './surface.js';
import {setUpToolbar, toolbarUpdates} from './toolbar.js';
import {loadItems} from './trace.js';
import {paintWakeups} from './wakeups.js';

const PREPARING_DELAY_MS = 50;

const scroller = byId('scroller');
const preparedRows = memo(() => [matches()], () => new Set());
let preparingTimer = 0;
let isFrameDue = false;

/** The canvas stays put, above an empty sheet as tall as all the rows, which gives a scroll bar. */
function fitScroller() {
  const height = layout().height;
  const scroll = Math.max(Math.min(state.scroll, height - scroller.clientHeight), 0);
  byId('sheet').style.height = `${Math.max(height, scroller.clientHeight)}px`;
  byId('screen').style.height = `${scroller.clientHeight}px`;
  byId('above').style.width = `${scroller.clientWidth}px`;
  if (scroll !== state.scroll) change({scroll});
  if (Math.round(scroller.scrollTop) !== scroll) scroller.scrollTop = scroll;
}

function paintRows() {
  plot.begin(state.from, state.to, palette().paper);
  const slots = visibleSlots(plot.height);
  const xs = ticks().times.map(time => Math.min(Math.round(plot.xOf(time)), plot.width - 1));
  /** @type {Set<number>} */
  const classesSeen = new Set();
  /** @type {Set<string>} */
  const layersSeen = new Set();

  tintMeasure();
  for (const slot of slots.filter(each => each.row.kind !== 'group')) {
    for (const x of xs) {
      plot.box(x, slot.top - state.scroll, 1, slot.bottom - slot.top, palette().grid);
    }
    paintRow(slot, classesSeen);
    paintPins(slot, layersSeen);
  }
  showLegend(classesSeen, layersSeen,
    shows('wakeups') ? paintWakeups(slots) : {drawn: 0, leftOut: 0});
}

/** Gets the rows just off the screen ready, one between frames, so that a scroll need not. */
function prepareNearbyRows() {
  const row = visibleSlots(2 * plot.height).map(slot => slot.row)
    .find(each => each.tracks && !preparedRows().has(each));
  if (!row || !row.tracks) return;
  preparedRows().add(row);
  for (const track of row.tracks()) track.mix();
  prepareSoon(0);
}

/** @param {number} delay In milliseconds. */
function prepareSoon(delay) {
  window.clearTimeout(preparingTimer);
  preparingTimer = window.setTimeout(prepareNearbyRows, delay);
}

function drawFrame() {
  try {
    forgetOldPaint();
    fitScroller();
    paintRows();
    paintAxis();
    paintOverview();
    for (const update of [showNames, hideTooltip, ...toolbarUpdates, ...sideUpdates]) update();
  } finally {
    isFrameDue = false;
    prepareSoon(PREPARING_DELAY_MS);
  }
}

function requestFrame() {
  if (!isFrameDue) window.requestAnimationFrame(drawFrame);
  isFrameDue = true;
}

async function startViewer() {
  await loadItems();
  setUpToolbar();
  setUpSide();
  listenToKeys();
  listenToPointer();
  followAddress();
  drawFrame();
  stateEvents.addEventListener('change', requestFrame);
  new ResizeObserver(requestFrame).observe(scroller);
  scroller.addEventListener('scroll', () => {
    const scroll = Math.round(scroller.scrollTop);
    if (scroll !== state.scroll && !isFrameDue) change({scroll});
  });
  byId('loading').remove();
}

startViewer().catch(error => {
  byId('loading').textContent = `This page could not be opened: ${error}. It needs a browser ` +
    'from 2023 or later, and a whole copy of the file. If memory ran out, make it again with ' +
    'a shorter --from and --to.';
  throw error;
});
