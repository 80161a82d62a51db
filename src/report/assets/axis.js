// An axis that is linear over the bulk of a column, with a margin at either end into which far values are squeezed.
// Places run from 0 to 1 over the linear part.

const MARGIN = 0.14;
const GAP = 0.03;
// A fence this near, as a share of the bins' range, is worth stretching the linear part for.
const NEAR = 0.35;

class Axis {
  constructor({ histogram: { start, width, bins }, summary }, near = NEAR) {
    this.summary = summary;
    const [end, reach] = [start + bins * width, near * bins * width];
    const fences = [summary.lower, summary.upper].filter((at) => at != null && at > start - reach && at < end + reach);
    [this.from, this.to] = [Math.min(start, ...fences), Math.max(end, ...fences)];
    this.span = this.to - this.from || 1;
    // Rounding can put an extreme a hair outside of its own bin.
    const slack = width * 1e-6;
    this.margins = [
      summary.min < this.from - slack && { edge: this.from, extreme: summary.min, base: 0, sign: -1 },
      summary.max > this.to + slack && { edge: this.to, extreme: summary.max, base: 1, sign: 1 },
    ].filter(Boolean);
    const room = (sign) => GAP + (this.margins.some((margin) => margin.sign === sign) ? MARGIN + GAP : 0);
    this.range = [-room(-1), 1 + room(1)];
  }

  marginOf(value) {
    return this.margins.find(({ edge, sign }) => sign * (value - edge) > 0);
  }

  place(value) {
    const margin = this.marginOf(value);
    if (!margin) return (value - this.from) / this.span;
    const depth = (at) => Math.log1p(Math.min(Math.abs(at - margin.edge) / this.span, Number.MAX_VALUE));
    return margin.base + margin.sign * (GAP + ((MARGIN - GAP) * depth(value)) / depth(margin.extreme));
  }

  // From 0 to 1 over the whole axis.
  share(value) {
    return (this.place(value) - this.range[0]) / (this.range[1] - this.range[0]);
  }

  shows(value) {
    return value != null && this.share(value) >= 0 && this.share(value) <= 1;
  }

  // Returns round values and the extremes, as far as their labels fit side by side in `room` pixels.
  ticks(range, room, isAcross) {
    const wanted = clamp(Math.floor(room / (isAcross ? 60 : 32)), 5, 12);
    const [low, high] = range.map((place) => this.from + clamp(place, 0, 1) * this.span);
    const rough = ((range[1] - range[0]) * this.span) / wanted;
    const power = 10 ** Math.floor(Math.log10(rough));
    // A step of 25 is round, but one of 2.5 would put ticks between whole numbers.
    const factors = power >= 10 ? [1, 2, 2.5, 5, 10] : [1, 2, 5, 10];
    const step = factors.map((factor) => factor * power).find((step) => step >= rough);
    const round = Array.from({ length: wanted + 1 }, (_, index) => (Math.ceil(low / step) + index) * step);
    const extremeLabel = (value) =>
      Math.abs(value) < 1e5 ? figure(this.summary, value) : compact(value, digitsFor(this.summary) - 1);
    const candidates = [
      ...this.margins.map(({ extreme }) => [extreme, extremeLabel(extreme)]),
      ...[...new Set(round)].filter((value) => value <= high).map((value) => [value, compact(value, 10)]),
    ];
    const pixels = (value) => (this.place(value) * room) / (range[1] - range[0]);
    const halfSize = (text) => (isAcross ? 3.6 * text.length + 4 : 7);
    const kept = [];
    for (const [value, text] of candidates) {
      const isClear = ([other, otherText]) =>
        Math.abs(pixels(value) - pixels(other)) >= halfSize(text) + halfSize(otherText);
      if (kept.every(isClear)) kept.push([value, text]);
    }
    return { tickvals: kept.map(([value]) => this.place(value)), ticktext: kept.map(([, text]) => text) };
  }

  shading(along) {
    const across = along === "x" ? "y" : "x";
    return this.margins.map(({ base, sign }) => ({
      type: "rect",
      layer: "below",
      fillcolor: colour("wash"),
      line: { width: 0 },
      [`${along}0`]: base + (sign * GAP) / 2,
      [`${along}1`]: base + sign * (MARGIN + GAP + GAP),
      ...spanning(across),
    }));
  }

  fence(along, value) {
    const line = { color: colour("outlier"), width: 1, dash: "4px,3px" };
    const place = this.place(value);
    return { type: "line", line, [`${along}0`]: place, [`${along}1`]: place, ...spanning(along === "x" ? "y" : "x") };
  }

  fences(along, { lower, upper }) {
    return [lower, upper].filter((value) => this.shows(value)).map((value) => this.fence(along, value));
  }
}

const spanning = (along) => ({ [`${along}ref`]: `${along} domain`, [`${along}0`]: 0, [`${along}1`]: 1 });
