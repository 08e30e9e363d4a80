// SPDX-License-Identifier: MIT
// Starts the viewer, and draws a frame whenever the state or the window has changed.
import {followAddress} from './address.js';
import {paintAxis, paintOverview, ticks, tintStretches} from './axis.js';
import {findingOpened} from './cause.js';
import {detailUpdates} from './details.js';
import {byId} from './dom.js';
import {setUpFlame, showFlame} from './flame_pane.js';
import {listenToKeys} from './keys.js';
import {paintRow} from './lanes.js';
import {showLatency} from './latency.js';
import {layout, pinnedBottom, scrollOf, visibleSlots} from './layout.js';
import {showLegend} from './legend.js';
import {memo} from './memo.js';
import {showNames} from './names.js';
import {paintPins} from './pins.js';
import {hideTooltip, listenToPointer} from './pointer.js';
import {forgetOldPaint} from './raster.js';
import {setUpRequestList, showRequestList} from './request_list.js';
import {matches} from './search.js';
import {setUpSide, sideUpdates} from './side.js';
import {change, opensAtFinding, palette, shows, state, stateEvents} from './state.js';
import {plot} from './surface.js';
import {setUpToolbar, toolbarUpdates} from './toolbar.js';
import {loadItems} from './trace.js';
import {chooseWakeups, paintWakeups} from './wakeups.js';
import {showWaterfall} from './waterfall.js';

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
  const {wakeups, leftOut} = shows('wakeups') ? chooseWakeups() : {wakeups: [], leftOut: 0};
  /** @param {import('./layout.js').Section} section */
  const paintSection = section => {
    const own = slots.filter(slot => slot.section === section && slot.row.kind !== 'group');
    for (const slot of own) {
      for (const x of xs) {
        plot.box(x, slot.top - scrollOf(slot), 1, slot.bottom - slot.top, palette().grid);
      }
      paintRow(slot, classesSeen);
      paintPins(slot, layersSeen);
    }
    paintWakeups(wakeups, own);
  };

  tintStretches();
  paintSection('all');
  paintSection('open');
  if (pinnedBottom()) {
    plot.box(0, 0, plot.canvas.clientWidth, pinnedBottom(), palette().paper);
    plot.box(0, pinnedBottom() - 1, plot.canvas.clientWidth, 1, palette().stripes);
    tintStretches(pinnedBottom());
    paintSection('pinned');
  }
  showLegend(classesSeen, layersSeen, {drawn: wakeups.length, leftOut});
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

function showTimeline() {
  paintRows();
  paintAxis();
  showNames();
  prepareSoon(PREPARING_DELAY_MS);
}

/** @type {Record<string, () => void>} */
const PANE_UPDATES =
  {path: showWaterfall, requests: showRequestList, timeline: showTimeline, flame: showFlame};

function drawFrame() {
  try {
    forgetOldPaint();
    for (const update of [showLatency, ...toolbarUpdates, fitScroller]) update();
    plot.fit(state.from, state.to);
    PANE_UPDATES[state.pane]();
    for (const update of [paintOverview, hideTooltip, ...sideUpdates, ...detailUpdates]) update();
  } finally {
    isFrameDue = false;
  }
}

function requestFrame() {
  if (!isFrameDue) window.requestAnimationFrame(drawFrame);
  isFrameDue = true;
}

async function startViewer() {
  await loadItems();
  setUpRequestList();
  setUpFlame();
  setUpToolbar();
  setUpSide();
  listenToKeys();
  listenToPointer();
  followAddress(opensAtFinding ? findingOpened(0) : {});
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
