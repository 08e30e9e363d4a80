// SPDX-License-Identifier: MIT
// The open request's or finding's path as a waterfall, and a usual request to compare it with.
import {roundTimes} from './axis.js';
import {showInTimeline} from './cause.js';
import {button, byId, cssColour, make, table} from './dom.js';
import {facts} from './facts.js';
import {showFlameOf} from './flame_pane.js';
import {memo} from './memo.js';
import {paths} from './paths.js';
import {openPath, openStep, openSteps, openStretch, openThreads} from './requests.js';
import {change, palette, state} from './state.js';
import {plot} from './surface.js';
import {formatDuration, formatNumber, formatTime} from './units.js';
import {describeRequest, detailsOfRequest, idOf} from './words.js';

/** @typedef {import('./paths.js').Path} Path */
/** @typedef {import('./paths.js').PathRow} PathRow */
/** @typedef {import('./paths.js').Step} Step */

/** What the names and margins leave of the pane's width for the bars, as in page.css. */
const BESIDE_BARS = 232;
const BAR_PADDING = 12;
/** A usual request narrower than this share of the slow one is also shown magnified. */
const LEAST_READABLE = 0.25;

/** @type {Map<Step, HTMLElement>} */
const barElements = new Map();

const barsWidth = () => byId('path-pane').clientWidth - BESIDE_BARS;

/** @param {number} share */
const percent = share => `${100 * share}%`;

/**
 * @param {Step} step
 * @param {Path} path
 * @param {number} scale The time across the width.
 * @param {string[]} labels The first that fits is written on it.
 */
function barOf(step, path, scale, labels) {
  const share = (step.end - step.start) / scale;
  const label = labels.find(text => plot.widthOf(text) + BAR_PADDING < share * barsWidth());
  const {fill, text} = palette().bars[step.kind];
  const bar = button(label || '', () => change({step: openSteps().indexOf(step), selected: -1,
    chosen: ''}), labels[0]);
  bar.setAttribute('aria-label', labels[0]);
  Object.assign(bar.style, {left: percent((step.start - path.start) / scale), width: percent(share),
    background: cssColour(fill), color: cssColour(text)});
  barElements.set(step, bar);
  return bar;
}

/** @param {Path} path */
function describeCulprit(path) {
  const [culprit, code, thread] =
    [path.culprit, path.code, path.codeThread].map(word => facts.words[word]);
  const line = make('p.culprit');
  if (culprit) line.append(make('span.tag', 'culprit'), make('b', culprit), ' ');
  if (thread) line.append(`· ${thread} was `);
  if (code) line.append(Object.assign(make('code', `in ${code}`), {title: code}));
  return line;
}

/**
 * @param {PathRow} row
 * @param {Path} path
 * @param {number} scale
 */
function waterfallRow(row, path, scale) {
  const {words} = facts;
  const main = row.steps[row.main];
  const summary = `${words[main.label]} · ${formatDuration(row.mainTime)}` +
    (row.mainCount > 1 ? `, in ${formatNumber(row.mainCount)} parts` : '');
  const bars = row.steps.map(step => {
    const length = formatDuration(step.end - step.start);
    const full = step === main && row.mainCount === 1 ? summary
      : `${words[step.label]} · ${length}`;
    return barOf(step, path, scale, [full, `${words[step.word]} · ${length}`, words[step.word]]);
  });
  const name = make('div.who', make('b', words[row.name]), make('span.faint', words[row.detail]));
  const track = make('div', make('div.bars', ...bars));
  name.style.paddingLeft = `${12 * Math.min(row.depth, 5)}px`;
  name.title = `${words[row.name]}\n${words[row.detail]}`;
  if (!path.isUsual && bars[row.main].textContent !== summary) track.append(make('p', summary));
  if (row.hasCause) track.append(describeCulprit(path));
  return make('div.hop', name, track);
}

/**
 * @param {string} title
 * @param {number} scale
 */
function rulerOf(title, scale) {
  const {step, times} = roundTimes(0, scale, scale / barsWidth());
  return make('div.hop.ruler', make('h3', title), make('div', ...times.map(time => {
    const tick = make('span.faint', time > 0.94 * scale ? '' : time ? formatTime(time, step, scale)
      : '0');
    tick.style.left = percent(time / scale);
    return tick;
  })));
}

/**
 * @param {Path} usual
 * @param {number} scale
 */
function describeUsual(usual, scale) {
  const length = usual.end - usual.start;
  const title = `A usual one · ${formatDuration(length)}`;
  if (length >= LEAST_READABLE * scale) {
    return [rulerOf(title, scale), ...usual.rows.map(row => waterfallRow(row, usual, scale))];
  }
  const speck = make('i');
  speck.style.width = percent(length / scale);
  return [
    make('div.hop.usual', make('h3', title),
      make('div', speck, make('span.faint', 'on the same scale'))),
    rulerOf(`Magnified ${formatNumber(Math.round(scale / length))} times`, length),
    ...usual.rows.map(row => waterfallRow(row, usual, length)),
  ];
}

function pathActions() {
  const showAllOfIt = () => {
    change({step: -1});
    showInTimeline();
  };
  return make('p.actions', button('Show in the timeline', showAllOfIt),
    button('Flame graph of its threads', () => showFlameOf(openStretch(), openThreads())));
}

/** @param {Path} path */
function describePath(path) {
  const usual = paths[path.usual];
  const length = path.end - path.start;
  const scale = Math.max(length, usual ? usual.end - usual.start : 0, 1);
  const title = `${path.request >= 0 ? 'This request' : 'This stall'} · ${formatDuration(length)}`;
  const content = [
    make('h2', facts.words[path.what]),
    ...[path.why, path.advice].map(word => make('p.sentence', facts.words[word])),
    rulerOf(title, scale), ...path.rows.map(row => waterfallRow(row, path, scale)),
    ...usual ? describeUsual(usual, scale) : [],
  ];
  const keys = [...new Set([...barElements.keys()].map(step => step.kind))].sort().map(kind => {
    const sample = make('i.swatch');
    sample.style.background = cssColour(palette().bars[kind].fill);
    return make('span', sample, facts.barMeanings[kind]);
  });
  return [...content, make('p.keys', ...keys, make('span.faint', 'Click a bar for its details.'))];
}

/** @param {number} request */
function describeWithoutPath(request) {
  return [make('h2', describeRequest(request)), table(detailsOfRequest(request)),
    make('p.faint', 'This page has room for the paths of only the slower requests. For this one: '),
    make('p', make('code', `kutap explain FILE --request ${idOf(request)}`))];
}

const showRows = memo(() => [state.finding, state.request, palette(), barsWidth()], () => {
  const path = openPath();
  const content = [];
  barElements.clear();
  if (path) content.push(...describePath(path));
  else if (state.request >= 0) content.push(...describeWithoutPath(state.request));
  byId('waterfall').replaceChildren(...content, pathActions());
  return content;
});

export const showWaterfall = memo(() => [showRows(), openStep()], () => {
  for (const [step, bar] of barElements) bar.setAttribute('aria-pressed', `${step === openStep()}`);
});
