// SPDX-License-Identifier: MIT
// From the page's base64 to numbers.

/** @param {string} text */
function fromBase64(text) {
  if (Uint8Array.fromBase64) return Uint8Array.fromBase64(text);
  const binary = atob(text);
  const bytes = new Uint8Array(binary.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = binary.charCodeAt(i);
  return bytes;
}

/**
 * @param {string} text Deflated bytes, in base64.
 * @param {Uint8Array} bytes Gets them.
 */
export async function inflate(text, bytes) {
  const stream = new DecompressionStream('deflate');
  const writer = stream.writable.getWriter();
  const reader = stream.readable.getReader();
  const drain = async () => {
    let filled = 0;
    for (let part = await reader.read(); !part.done; part = await reader.read()) {
      bytes.set(part.value, filled);
      filled += part.value.length;
    }
  };
  await Promise.all([writer.write(fromBase64(text)), writer.close(), drain()]);
}

/** Reads numbers of seven bits a byte, the lowest first. */
export class NumberReader {
  /**
   * @param {Uint8Array} bytes
   * @param {number} at
   */
  constructor(bytes, at) {
    this.bytes = bytes;
    this.at = at;
  }

  unsigned() {
    let byte = this.bytes[this.at++];
    let number = byte & 127;
    for (let weight = 128; byte > 127; weight *= 128) {
      byte = this.bytes[this.at++];
      number += (byte & 127) * weight;
    }
    return number;
  }

  signed() {
    const negative = this.bytes[this.at] & 1;
    const twice = this.unsigned();
    return negative ? -(twice + 1) / 2 : twice / 2;
  }

  /** Signed, with all of its 64 bits. */
  exact() {
    let twice = 0n;
    for (let shift = 0n, byte = 128; byte > 127; shift += 7n) {
      byte = this.bytes[this.at++];
      twice |= BigInt(byte & 127) << shift;
    }
    return twice & 1n ? ~(twice >> 1n) : twice >> 1n;
  }

  /** @param {number} count */
  skip(count) {
    while (count) if (this.bytes[this.at++] < 128) count--;
  }
}
