// The charts of two columns, or of one over time.

function scatterPlot({ x, y, trend }) {
  const { columns, sample, flagged } = report.scatter;
  const pair = [x, y].map((place) => report.columns[columns[place]]);
  const [across, up] = pair.map((column) => new Axis(column, 0));
  const names = pair.map(({ name }) => plain(shortened(name, 40)));
  const points = (rows) =>
    rows
      .filter((row) => row[x] != null && row[y] != null)
      .map((row) => [
        across.place(row[x]),
        up.place(row[y]),
        `${names[0]} ${number(row[x], 7)}<br>${names[1]} ${number(row[y], 7)}`,
      ]);
  // Drawn where it was fitted and both axes are linear.
  const fitted = sample
    .filter((row) => [x, y].every((place, side) => row[place] != null && !isBeyond(row[place], pair[side].summary)))
    .map((row) => row[x]);
  const [first, last] = [Math.max(Math.min(...fitted), across.from), Math.min(Math.max(...fitted), across.to)];
  const line = Array.from({ length: 201 }, (_, step) => first + ((last - first) * step) / 200)
    .map((value) => [value, trend && trend.intercept + trend.slope * value])
    .filter(([, y]) => trend && y >= up.from && y <= up.to)
    .map(([x, y]) => [across.place(x), up.place(y)]);
  const titled = (text) => ({ title: { text, font: { size: 12, color: colour("ink") }, standoff: 8 } });
  return {
    traces: [
      dots(points(sample), { color: colour("inlier"), size: 4, opacity: sample.length > 500 ? 0.35 : 0.7 }),
      dots(points(flagged), { color: colour("outlier"), size: 5, opacity: 0.6, symbol: "diamond" }),
      { ...dots(line), mode: "lines", line: { color: colour("ink"), width: 1.25 }, hoverinfo: "skip" },
    ],
    axes: { xaxis: across, yaxis: up },
    layout: {
      xaxis: titled(names[0]),
      yaxis: titled(names[1]),
      shapes: [...across.shading("x"), ...up.shading("y")],
      margin: { l: 56, r: 24, t: 8, b: 48 },
    },
  };
}

function timePlot(place) {
  const { columns, periods, step } = report.timeline;
  const column = report.columns[columns[place]];
  const axis = new Axis(column);
  const startOf = ({ start }) =>
    new Date(1000 * start)
      .toJSON()
      ?.slice(0, step < 86400 ? 19 : 10)
      .replace("T", " ");
  const range = [periods[0].start - step, periods.at(-1).start + step].map((start) => startOf({ start }));
  const series = (name, label, isShown = () => true) =>
    periods
      .map((period) => [startOf(period), period[name][place]])
      .filter(([, value]) => value != null && isShown(value))
      .map(([start, value]) => [start, axis.place(value), `${start}<br>${label} ${figure(column.summary, value)}`]);
  const isOutlier = (value) => isBeyond(value, column.summary);
  const edge = (name) => ({ ...dots(series(name, "")), mode: "lines", line: { width: 0 }, hoverinfo: "skip" });
  // The line breaks at a period with no inliers, and its dots keep a lone period visible.
  const means = new Map(series("means", "Mean of inliers").map((point) => [point[0], point]));
  const meanLine = dots(
    periods.map(startOf).map((start) => means.get(start) ?? [start, null, ""]),
    { size: 2 },
  );
  const tally = (period) =>
    `${startOf(period)}<br>${counted(period.outliers[place], "outlier")} in ${counted(period.row_count, "row")}`;
  return {
    traces: [
      edge("lows"),
      { ...edge("highs"), fill: "tonexty", fillcolor: `${colour("pale")}99` },
      { ...meanLine, mode: "lines+markers", line: { color: colour("inlier"), width: 1.5 } },
      dots([...series("lows", "Lowest", isOutlier), ...series("highs", "Highest", isOutlier)], {
        color: colour("outlier"),
        size: 3.5,
      }),
      {
        type: "bar",
        yaxis: "y2",
        x: periods.map(startOf),
        y: periods.map((period) => period.outliers[place]),
        marker: { color: colour("outlier"), opacity: 0.7 },
        ...hovering(periods.map(tally)),
      },
    ],
    axes: { yaxis: axis },
    layout: {
      xaxis: { type: "date", range, anchor: "y2", showgrid: false },
      yaxis: { domain: [0.24, 1] },
      yaxis2: {
        domain: [0, 0.17],
        nticks: 2,
        rangemode: "nonnegative",
        title: { text: "Outliers", font: { size: 11 } },
      },
      shapes: [...axis.shading("y"), ...axis.fences("y", column.summary)],
      margin: { l: 64, r: 24, t: 8, b: 28 },
    },
  };
}
