// From a value to a colour. The scale grows lighter all the way, so it reads in grey and with any colour blindness.

const VIRIDIS = [0x440154, 0x472d7b, 0x3b528b, 0x2c728e, 0x21918c, 0x28ae80, 0x5ec962, 0xaddc30, 0xfde725];
const MIN_DECADES = 3; // A narrower scale would make a healthy network look uneven.
const OUTLIERS = 0.005; // This share at each end may lie beyond the scale, so that one explosion does not flatten it.
const SAMPLE = 20_000;

// A level is a place on the scale, below LEVELS, or one of the three after it.
export const LEVELS = 250;
export const [ZERO, NON_FINITE, MISSING] = [LEVELS, LEVELS + 1, LEVELS + 2];

/** The [red, green, blue] of each level up to ZERO. */
export const PALETTE = Array.from({ length: LEVELS }, (_, level) => {
  const place = (level / LEVELS) * (VIRIDIS.length - 1);
  const [below, part] = [Math.floor(place), place % 1];
  const channel = (index, shift) => (VIRIDIS[index] >> shift) & 255;
  return [16, 8, 0].map((shift) => Math.round(channel(below, shift) * (1 - part) + channel(below + 1, shift) * part));
}).concat([[0, 0, 0]]);

export class Scale {
  /** One scale for `measure` in all of `networks`, so that a colour means the same in each. */
  constructor(measure, networks) {
    this.log = !measure.share;
    const arrays = networks.flatMap((network) => network.values.get(measure.key) ?? []);
    [this.low, this.high, this.usual] = this.log ? decades(arrays) : [0, 1, 0];
    this.perUnit = LEVELS / (this.high - this.low);
  }

  /** Null and negative values are not measured. */
  level(value) {
    if (value === null || value < 0) return MISSING;
    if (!(value < Infinity)) return NON_FINITE;
    if (value === 0 && this.log) return ZERO;
    const level = ((this.log ? Math.log(value) * Math.LOG10E : value) - this.low) * this.perUnit;
    return level < 0 ? 0 : level >= LEVELS ? LEVELS - 1 : level | 0;
  }

  /** For each level, how much it stands out. Of the cells that share a pixel, the one that does so most is drawn. */
  prominence() {
    const usual = (this.usual - this.low) * this.perUnit;
    const levels = Array.from({ length: LEVELS }, (_, level) => 1 + Math.abs(level - usual));
    return Uint16Array.from([...levels, 2 * LEVELS, 3 * LEVELS, 0]);
  }
}

/** The exponents of the scale's two ends, and of the median. */
function decades(arrays) {
  const sample = [];
  for (const values of arrays) {
    // A prime stride does not fall on the same few steps in every row.
    const stride = values.length > 4 * SAMPLE ? 37 : 1;
    for (let index = 0; index < values.length; index += stride) {
      if (values[index] > 0 && values[index] < Infinity) sample.push(values[index]);
    }
  }
  const sorted = Float32Array.from(sample).sort();
  const quantile = (share) => Math.log10(sorted[Math.round(share * (sorted.length - 1))] ?? 1);
  const [least, most] = [quantile(OUTLIERS), quantile(1 - OUTLIERS)];
  let [low, high] = [Math.floor(least), Math.ceil(most)];
  while (high - low < MIN_DECADES) {
    if (least - low < high - most) low--;
    else high++;
  }
  return [low, high, quantile(0.5)];
}

export function cssColour(level) {
  return `rgb(${PALETTE[level].join(" ")})`;
}
