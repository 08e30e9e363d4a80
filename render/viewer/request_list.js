// SPDX-License-Identifier: MIT
// The list of requests, to sort and filter.
import {jump} from './address.js';
import {openRequest} from './cause.js';
import {button, byId, inputById, link, make} from './dom.js';
import {facts} from './facts.js';
import {memo} from './memo.js';
import {compileSearch} from './query.js';
import {requestNamed, services, sumUp} from './requests.js';
import {change, state} from './state.js';
import {fieldOf, items, lengthOf, shapeOf, threadOf} from './trace.js';
import {countOf, formatDuration, formatExactDuration, formatNumber, formatTime, parseBound}
  from './units.js';
import {describeLengthOfRequest, idOf, nameThread, wordOf} from './words.js';

/**
 * @typedef {object} Column
 * @property {string} key For URLs.
 * @property {string} title
 * @property {(item: number) => string} text
 * @property {(item: number) => number} [number] To sort by, in place of the text.
 * @property {boolean} [largestFirst]
 */

const LINES_AT_A_TIME = 100;

/** @type {Column[]} */
const COLUMNS = [
  {key: 'id', title: 'Request', text: idOf, number: item => fieldOf(item, 'id')},
  {key: 'service', title: 'Service', text: item => shapeOf(item).name},
  {key: 'start', title: 'Began', number: item => items.start[item],
    text: item => formatTime(items.start[item], 1e6, 1e9)},
  {key: 'length', title: 'Took', text: describeLengthOfRequest, number: lengthOf,
    largestFirst: true},
  {key: 'queued', title: 'Unread', text: item => formatDuration(fieldOf(item, 'queued')),
    number: item => fieldOf(item, 'queued'), largestFirst: true},
  {key: 'peer', title: 'Peer', text: item => wordOf(item, 'name')},
  {key: 'thread', title: 'Thread',
    text: item => threadOf(item).tid ? nameThread(threadOf(item)) : ''},
  {key: 'cause', title: 'Main cause', text: item => wordOf(item, 'cause')},
];

/** @param {import('./requests.js').Service} service */
export function listRequestsOf(service) {
  jump({pane: 'requests', service: String(services().indexOf(service))});
}

/** @returns {(item: number) => boolean} */
function readFilter() {
  const text = state.filter.trim();
  const named = requestNamed(/^\d+$/.test(text) ? `#${text}` : text);
  if (named !== undefined) return item => item === named;
  const {test} = compileSearch(text);
  const words = facts.words.map(test);
  const shapes = facts.shapes.map(shape => test(shape.name));
  const threads = facts.threads.map(thread =>
    [nameThread(thread), thread.pod, thread.container].some(test));
  return item => shapes[items.shape[item]] || threads[items.thread[item]] ||
    words[fieldOf(item, 'name')] || words[fieldOf(item, 'cause')];
}

const filtered = memo(
  () => [state.service, state.filter, state.slower, state.inView && `${state.from} ${state.to}`],
  () => {
    const chosen = state.service && services()[Number(state.service)];
    const [from, to] = state.inView ? [state.from, state.to] : [-Infinity, Infinity];
    const passes = readFilter();
    try {
      const least = parseBound(state.slower, 0);
      const requests = (chosen ? [chosen] : services().filter(service => !service.isRepeat))
        .flatMap(service => service.requests.filter(item => lengthOf(item) >= least &&
          items.end[item] >= from && items.start[item] < to && passes(item)));
      return {requests, problem: ''};
    } catch (error) {
      if (!(error instanceof SyntaxError)) throw error;
      return {requests: [], problem: error.message};
    }
  });

/** The state has a column's key, after a minus sign for the largest first. */
const sortOrder = () => ({
  column: COLUMNS.find(({key}) => key === state.sort.replace('-', '')) || COLUMNS[0],
  sign: state.sort.startsWith('-') ? -1 : 1,
});

const sorted = memo(() => [filtered(), state.sort], () => {
  const {column, sign} = sortOrder();
  const {requests} = filtered();
  /** @type {(string | number)[]} */
  const keys = requests.map(item => (column.number || column.text)(item));
  // A length that is in doubt, such as a stream's, must not pass for the slowest.
  const last = requests.map(item => Number(sign < 0 && shapeOf(item).doubt === 'unsure'));
  const order = Uint32Array.from(requests.keys()).sort((a, b) => last[a] - last[b] ||
    sign * (Number(keys[a] > keys[b]) - Number(keys[a] < keys[b])) || a - b);
  return {requests: order.map(i => requests[i]), shownCount: LINES_AT_A_TIME};
});

/** @param {Column} column */
function columnHeading(column) {
  const {column: current, sign} = sortOrder();
  const turnsDown = column === current ? sign > 0 : column.largestFirst;
  const cell = make(`th.${column.key}`,
    link(column.title, () => change({sort: (turnsDown ? '-' : '') + column.key}), 'Sort by it'));
  if (column === current) cell.setAttribute('aria-sort', sign > 0 ? 'ascending' : 'descending');
  return cell;
}

/** @param {number} item */
function requestLine(item) {
  const line = make(item === state.request ? 'tr.open' : 'tr', ...COLUMNS.map(({key, text}) =>
    Object.assign(make(`td.${key}`, key === 'id' ? make('button.link', text(item)) : text(item)),
      {title: text(item)})));
  line.onclick = () => openRequest(item);
  return line;
}

function describeSums() {
  const {requests, problem} = filtered();
  if (problem) return [make('span.alarm', problem)];
  if (!requests.length) return ['No request matches.'];
  const {count, total, longest, median, unfinished, unsure} = sumUp(requests);
  /** @type {(name: string, time: number) => HTMLElement} */
  const figure = (name, time) => Object.assign(make('span', ` · ${name} ${formatDuration(time)}`),
    {title: formatExactDuration(time)});
  const doubts = [unfinished && `${formatNumber(unfinished)} unfinished (≥)`,
    unsure && `${formatNumber(unsure)} of doubtful length (?)`].filter(Boolean);
  return [make('b', countOf(count, 'request')),
    ...count ? [figure('total', total), figure('median', median()), figure('max', longest)] : [],
    make('span.faint', doubts.length ? ` · not counted: ${doubts.join(', ')}` : '')];
}

export function setUpRequestList() {
  byId('service').append(...services().map(({name}, i) => new Option(name, String(i))));
  inputById('in-view').onchange = () => change({inView: inputById('in-view').checked});
}

const showSums = memo(() => [filtered()], () => {
  inputById('in-view').checked = state.inView;
  byId('request-sums').replaceChildren(...describeSums());
});

const scrollToTop = memo(() => [sorted()], () => byId('request-list').scrollTo(0, 0));

const showLines = memo(() => [sorted(), sorted().shownCount, state.request], () => {
  const list = sorted();
  const left = list.requests.length - list.shownCount;
  const showMore = () => {
    list.shownCount *= 2;
    change({});
  };
  byId('request-list').replaceChildren(
    make('table', make('thead', make('tr', ...COLUMNS.map(columnHeading))),
      make('tbody', ...[...list.requests.subarray(0, list.shownCount)].map(requestLine))),
    left > 0 ? make('p', button(`Show more of the other ${formatNumber(left)}`, showMore)) : '');
});

export function showRequestList() {
  showSums();
  scrollToTop();
  showLines();
}
