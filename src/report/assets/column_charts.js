// The charts of one column.

// One box for each summary, at the heights 0, 1 and so on.
function boxes(axis, summaries) {
  const drawn = summaries.map((summary, y) => ({ ...summary, y })).filter(({ median }) => median != null);
  const places = (of) => drawn.map((summary) => axis.place(of(summary)));
  const described = (summary) =>
    [
      ["Upper fence", "upper"],
      ["Q3", "q3"],
      ["Median", "median"],
      ["Q1", "q1"],
      ["Lower fence", "lower"],
    ]
      .map(([label, name]) => `${label} ${figure(summary, summary[name])}`)
      .join("<br>");
  const box = {
    type: "box",
    orientation: "h",
    y: drawn.map(({ y }) => y),
    lowerfence: places(({ min, lower, q1 }) => clamp(lower ?? min, min, q1)),
    q1: places(({ q1 }) => q1),
    median: places(({ median }) => median),
    q3: places(({ q3 }) => q3),
    upperfence: places(({ max, upper, q3 }) => clamp(upper ?? max, q3, max)),
    width: 0.6,
    line: { color: colour("inlier"), width: 1.5 },
    fillcolor: colour("pale"),
    hoverinfo: "skip",
  };
  const handles = drawn.flatMap((summary) =>
    [summary.q1, summary.median, summary.q3].map((value) => [axis.place(value), summary.y, described(summary)]),
  );
  return [box, dots(handles, { opacity: 0, size: 16 })];
}

const rangeOf = (low, high) => (low === high ? number(low, 7) : `${number(low, 7)} to ${number(high, 7)}`);
const barText = ({ count, is_outlier, low, high }) =>
  `${rangeOf(low, high)}<br>${counted(count, is_outlier ? "outlier" : "value")}`;
const isInBulk = ({ bins }, { bin }) => bin >= 0 && bin < bins;
const inBulk = (histogram) => histogram.bars.filter((bar) => isInBulk(histogram, bar));
const centreOf = ({ start, width }, bin) => start + (bin + 0.5) * width;

// The bins under a Gaussian kernel of Silverman's width.
function density(axis, { histogram, summary }) {
  const bars = inBulk(histogram);
  const spread = Math.min(summary.stddev ?? Infinity, (summary.q3 - summary.q1) / 1.34);
  const bandwidth = Math.max((0.9 * spread * summary.count ** -0.2) / histogram.width, 1.2);
  const kernel = (distance) => Math.exp(-0.5 * (distance / bandwidth) ** 2) / (bandwidth * Math.sqrt(2 * Math.PI));
  const bins = Array.from({ length: 4 * histogram.bins + 1 }, (_, quarter) => quarter / 4 - 0.5);
  const heights = bins.map((at) => sum(bars.map(({ bin, count }) => count * kernel(at - bin))));
  const faintest = Math.max(...heights) / 300;
  return {
    type: "scatter",
    mode: "lines",
    x: bins.map((bin) => clamp(axis.place(centreOf(histogram, bin)), 0, 1)),
    y: heights.map((height) => (height > faintest ? height : null)),
    line: { color: colour("ink"), width: 1.25 },
    visible: spread > 0 && bars.length > 10,
    hoverinfo: "skip",
  };
}

// Returns one bar for all the values in a margin, and its label.
function marginBar(axis, margin, histogram, width) {
  const far = histogram.bars.filter((bar) => !isInBulk(histogram, bar) && Math.sign(bar.bin) === margin.sign);
  const total = sum(far.map((bar) => bar.count));
  if (total === 0) return [];
  const [low, high] = [Math.min(...far.map((bar) => bar.low)), Math.max(...far.map((bar) => bar.high))];
  const x = low === high ? axis.place(low) : margin.base + (margin.sign * (MARGIN + GAP)) / 2;
  const trace = {
    type: "bar",
    x: [x],
    y: [total],
    width: MARGIN / 3,
    marker: { color: colour(far.every((bar) => bar.is_outlier) ? "outlier" : "inlier"), opacity: 0.45 },
    ...hovering([barText({ count: total, low, high })]),
  };
  // The background keeps a fence from striking the text through.
  const text = `${compact(total)}${width < NARROW ? "<br>" : " "}more`;
  return {
    trace,
    label: {
      text,
      x,
      y: total,
      xshift: width < NARROW ? -4 * margin.sign : 0,
      yanchor: "bottom",
      showarrow: false,
      bgcolor: colour("wash"),
    },
  };
}

// Fences that are too close for a label each share one.
function fenceLabels(axis, summary, width) {
  const fences = [...new Set([summary.lower, summary.upper])].filter((value) => axis.shows(value));
  const texts = fences.map((value) => briefFigure(summary, value));
  const label = (text, value) => ({
    text,
    x: axis.place(value),
    xanchor: axis.share(value) < 0.2 ? "left" : axis.share(value) > 0.8 ? "right" : "center",
    y: 1,
    yref: "paper",
    yanchor: "bottom",
    showarrow: false,
    font: { color: colour("outlier") },
  });
  const apart = (axis.share(fences[1]) - axis.share(fences[0])) * (width - 80);
  if (fences.length === 2 && apart < 6 * (12 + texts.join("").length)) {
    return [label(`fences ${texts.join(" and ")}`, fences[0] / 2 + fences[1] / 2)];
  }
  return fences.map((value, index) => label(`fence ${texts[index]}`, value));
}

function distribution(column, width) {
  const [axis, { histogram, summary }] = [new Axis(column), column];
  const bulk = [false, true].map((areOutliers) => {
    const bars = inBulk(histogram).filter((bar) => bar.is_outlier === areOutliers);
    return {
      type: "bar",
      x: bars.map(({ bin }) => axis.place(centreOf(histogram, bin))),
      y: bars.map((bar) => bar.count),
      width: (0.92 * histogram.width) / axis.span,
      marker: { color: colour(areOutliers ? "outlier" : "inlier"), opacity: 0.8 },
      ...hovering(bars.map(barText)),
    };
  });
  const outliers = histogram.bars
    .filter((bar) => bar.is_outlier)
    .flatMap((bar) => [...new Set([bar.low, bar.high])].map((value) => [axis.place(value), 0, barText(bar)]));
  const boxPlot = [...boxes(axis, [summary]), outlierDots(outliers)].map((trace) => ({ ...trace, yaxis: "y2" }));
  const far = axis.margins.flatMap((margin) => marginBar(axis, margin, histogram, width));
  const shapes = [...axis.shading("x"), ...axis.fences("x", summary)];
  return {
    traces: [...bulk, ...far.map(({ trace }) => trace), density(axis, column), ...boxPlot],
    axes: { xaxis: axis },
    layout: {
      xaxis: {
        showgrid: false,
        showline: true,
        linecolor: colour("line"),
        ticks: "outside",
        tickcolor: colour("line"),
      },
      yaxis: { domain: [0, 0.8], title: { text: "Rows", font: { size: 12 } }, rangemode: "tozero", nticks: 6 },
      yaxis2: { domain: [0.84, 1], range: [-0.6, 0.6], visible: false, fixedrange: true },
      shapes: shapes.map((shape) => ({ ...shape, yref: "paper" })),
      annotations: [...fenceLabels(axis, summary, width), ...far.map(({ label }) => label)],
    },
  };
}
