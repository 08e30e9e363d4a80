// SPDX-License-Identifier: MIT
// Finding and making elements. Strings always become text, never markup.

/** @typedef {Node | string} Content */

/** @param {string} id */
export function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/** @param {string} id */
export function inputById(id) {
  return /** @type {HTMLInputElement} */ (byId(id));
}

/**
 * @param {string} tag A tag's name, and its classes after dots, as in "p.faint".
 * @param {Content[]} content
 */
export function make(tag, ...content) {
  const [name, ...classes] = tag.split('.');
  const element = document.createElement(name);
  element.classList.add(...classes);
  element.append(...content);
  return element;
}

/**
 * @param {string} label
 * @param {() => void} action
 * @param {string} [hint] What it does, where the label does not say.
 */
export function button(label, action, hint) {
  const element = make('button', label);
  element.setAttribute('type', 'button');
  element.onclick = action;
  if (hint) element.title = hint;
  return element;
}

/** @type {(label: string, action: () => void, hint?: string) => HTMLElement} */
export const link = (label, action, hint) => {
  const element = button(label, action, hint);
  element.className = 'link';
  return element;
};

/**
 * @param {string} label
 * @param {boolean} checked
 * @param {(checked: boolean) => void} action
 */
export function checkbox(label, checked, action, name = '') {
  const box = Object.assign(document.createElement('input'), {type: 'checkbox', checked, name});
  box.onchange = () => action(box.checked);
  return make('label', box, label);
}

/**
 * @param {string} id
 * @param {(text: string, event: KeyboardEvent) => void} action
 */
export function onEnter(id, action) {
  inputById(id).addEventListener('keydown', event => {
    if (event.key !== 'Enter' || event.isComposing) return;
    // Or it would also press a button that the action gives the focus to.
    event.preventDefault();
    action(inputById(id).value.trim(), event);
  });
}

/** @param {Content[][]} lines */
export function table(lines) {
  return make('table', ...lines.map(cells => make('tr', ...cells.map(cell => make('td', cell)))));
}

/** @param {number} colour */
export const cssColour = colour => `#${colour.toString(16).padStart(6, '0')}`;

/**
 * Gives the style sheets a palette's colours, each by its name.
 * @param {object} colours
 * @param {boolean} isDark
 */
export function useColours(colours, isDark) {
  const style = document.documentElement.style;
  style.colorScheme = isDark ? 'dark' : 'light';
  for (const [name, colour] of Object.entries(colours)) {
    if (typeof colour === 'number') style.setProperty(`--${name}`, cssColour(colour));
  }
}

let toastTimer = 0;

/** @param {string} message Shown for a few seconds. */
export function toast(message) {
  byId('toast').textContent = message;
  window.clearTimeout(toastTimer);
  toastTimer = window.setTimeout(() => byId('toast').replaceChildren(), 5000);
}
