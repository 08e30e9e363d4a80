// SPDX-License-Identifier: MIT
// The column of names to the left of the rows. Only those on the screen exist.
import {highlightRow} from './actions.js';
import {button, byId, cssColour, make} from './dom.js';
import {isOpen, layout, pinnedBottom, scrollOf, visibleSlots} from './layout.js';
import {memo} from './memo.js';
import {change, state, withToggled} from './state.js';
import {plot} from './surface.js';

/** @typedef {import('./rows.js').Row} Row */

const INDENT = 10;

/** @param {Row} row */
function headingOf(row) {
  const toggle = button(row.name, () => change({toggled: withToggled(state.toggled, row.key)}));
  toggle.setAttribute('aria-expanded', String(isOpen(row)));
  return make(row.parent && !row.layer ? 'div.heading.minor' : 'div.heading', toggle,
    make('span.faint', row.detail || ''));
}

/** @param {Row} row */
function nameOf(row) {
  const canFocus = row.tracks !== undefined;
  const name = canFocus
    ? button(row.name, () => highlightRow(row.key), `${row.name}: click to highlight it`)
    : Object.assign(make('span', row.name), {title: row.name});
  const isPinned = state.pinned.includes(row.key);
  const pin = button(isPinned ? '×' : '↑',
    () => change({pinned: withToggled(state.pinned, row.key)}),
    isPinned ? 'Unpin' : 'Pin at the top');
  const element = make('div.name', name, pin, make('span.faint', row.detail || ''));
  pin.className = 'pin';
  if (canFocus) name.setAttribute('aria-pressed', String(state.focus === row.key));
  if (row.colour !== undefined) name.style.borderLeft = `4px solid ${cssColour(row.colour)}`;
  return element;
}

/** @param {import('./layout.js').Slot} slot */
function elementOf(slot) {
  const element = slot.row.kind === 'group' ? headingOf(slot.row) : nameOf(slot.row);
  element.dataset.key = slot.row.key;
  element.style.height = `${slot.laneBottom - slot.laneTop}px`;
  element.style.paddingLeft = `${8 + slot.depth * INDENT}px`;
  return element;
}

/** @type {() => Map<import('./layout.js').Slot, HTMLElement>} Those that a scroll can reuse. */
const nameElements = memo(() => [layout(), state.focus], () => new Map());

export const showNames = memo(() => [nameElements(), state.scroll, plot.height], () => {
  const names = byId('names');
  const elements = nameElements();
  const slots = visibleSlots(plot.height);
  const active = document.activeElement && document.activeElement.closest('#names [data-key]');
  if (!elements.size) for (const part of names.children) part.replaceChildren();
  for (const [slot, element] of elements) {
    if (!slots.includes(slot) && elements.delete(slot)) element.remove();
  }
  const pinnedCount = slots.filter(slot => slot.section === 'pinned').length;
  slots.forEach((slot, i) => {
    const element = elements.get(slot) || elementOf(slot);
    const [part, place] = i < pinnedCount ? [byId('pinned-names'), i]
      : [byId('other-names'), i - pinnedCount];
    element.style.top = `${slot.laneTop - scrollOf(slot)}px`;
    if (!elements.has(slot)) part.insertBefore(element, part.children[place] || null);
    elements.set(slot, element);
  });
  byId('other-names').style.clipPath = `inset(${pinnedBottom()}px 0 0)`;
  // Whoever uses the keyboard must not lose their place.
  const again = active instanceof HTMLElement && !active.isConnected &&
    names.querySelector(`[data-key="${active.dataset.key}"] button`);
  if (again instanceof HTMLElement) again.focus({preventScroll: true});
});
