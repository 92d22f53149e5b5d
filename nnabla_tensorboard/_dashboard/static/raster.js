// The heat map's pixels. There may be more layers than rows of pixels, and more steps than columns.

import { MISSING, NON_FINITE, PALETTE } from "./colours.js";
import { indexAt } from "./series.js";

const STRIPE = 8; // Pixels from one stripe of the NaN pattern to the next.
const abgr = ([red, green, blue]) => ((255 << 24) | (blue << 16) | (green << 8) | red) >>> 0;
const [RED, WHITE] = [abgr([230, 40, 30]), abgr([255, 255, 255])];
const COLOURS = Uint32Array.from({ length: MISSING + 1 }, (_, level) => (PALETTE[level] ? abgr(PALETTE[level]) : 0));

export class Raster {
  /** `rows` are Series. `domain` is the steps at the left and the right edge. */
  constructor(rows, scale, domain, width, height) {
    Object.assign(this, { rows, scale, width, height, prominence: scale.prominence() });
    const tracks = new Set(rows.map((row) => row.track));
    this.columns = new Map([...tracks].map((track) => [track, columns(track, domain, width)]));
  }

  /** What is not measured stays transparent, and shows the pattern behind the canvas. */
  draw(canvas) {
    const { width, height, prominence } = this;
    Object.assign(canvas, { width, height });
    const image = new ImageData(width, height);
    const pixels = new Uint32Array(image.data.buffer);
    const line = new Uint8Array(width);
    let drawn = "";
    for (let y = 0; y < height && this.rows.length; y++) {
      const [first, last] = this.rowsAt(y);
      if (drawn !== `${first} ${last}`) {
        drawn = `${first} ${last}`;
        line.fill(MISSING);
        for (let row = first; row <= last; row++) this.merge(this.rows[row], line, prominence);
      }
      for (let x = 0; x < width; x++) {
        pixels[y * width + x] = line[x] !== NON_FINITE ? COLOURS[line[x]] : (x + y) % STRIPE < 2 ? WHITE : RED;
      }
    }
    canvas.getContext("2d").putImageData(image, 0, 0);
  }

  merge({ track, values }, line, prominence) {
    const { firsts, lasts } = this.columns.get(track);
    let [known, level] = [-1, MISSING];
    for (let x = 0; x < line.length; x++) {
      for (let index = firsts[x]; index <= lasts[x]; index++) {
        if (index !== known) level = this.scale.level(values[index]);
        known = index;
        if (prominence[level] > prominence[line[x]]) line[x] = level;
      }
    }
  }

  /** The cell whose colour a pixel has, as { series, index }. The index is -1 where the series has no record. */
  cellAt(x, y) {
    const [first, last] = this.rowsAt(y);
    let best = { series: this.rows[first], index: -1, prominence: -1 };
    for (const series of this.rows.slice(first, last + 1)) {
      const { firsts, lasts } = this.columns.get(series.track);
      for (let index = firsts[x]; index <= lasts[x]; index++) {
        const prominence = this.prominence[this.scale.level(series.values[index])];
        if (prominence > best.prominence) best = { series, index, prominence };
      }
    }
    return best;
  }

  rowsAt(y) {
    const [first, next] = [y, y + 1].map((edge) => Math.floor((edge * this.rows.length) / this.height));
    return [first, Math.max(first, next - 1)];
  }
}

/** For each column of pixels, the first and last record in it: those that begin there, or else the one before. */
function columns({ steps, end }, [from, to], width) {
  const [firsts, lasts] = [new Int32Array(width), new Int32Array(width)];
  const starts = steps.map((step) => Math.floor(((step - from) * width) / (to - from)));
  for (let x = 0; x < width; x++) {
    const over = x > starts.at(-1) && from + (x * (to - from)) / width >= end;
    lasts[x] = over ? -1 : indexAt(starts, x);
    firsts[x] = Math.max(0, Math.min(indexAt(starts, x - 1) + 1, lasts[x]));
  }
  return { firsts, lasts };
}
