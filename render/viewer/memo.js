// SPDX-License-Identifier: MIT
// Work that is put off until it is needed, and not done twice.

/**
 * Computes again only when an input is no longer the same value or object.
 * @template T
 * @param {() => unknown[]} inputs
 * @param {() => T} compute
 * @returns {() => T}
 */
export function memo(inputs, compute) {
  /** @type {{inputs: unknown[], result: T} | undefined} */
  let last;
  return () => {
    const now = inputs();
    if (!last || last.inputs.some((input, i) => input !== now[i])) {
      last = {inputs: now, result: compute()};
    }
    return last.result;
  };
}

/**
 * @template T
 * @param {() => T} compute
 */
export function once(compute) {
  return memo(() => [], compute);
}
