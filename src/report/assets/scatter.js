// The scatter plots of pairs of columns.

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
  const isCrowded = flagged.length > 100;
  const titled = ({ name }) => ({
    title: { text: twoLines(name, 40), font: { size: 12, color: colour("ink") }, standoff: 8 },
  });
  return {
    traces: [
      dots(points(sample), { color: colour("inlier"), size: 4, opacity: sample.length > 500 ? 0.35 : 0.7 }),
      dots(points(flagged), {
        color: colour("outlier"),
        size: isCrowded ? 5 : 7,
        opacity: isCrowded ? 0.6 : 0.9,
        symbol: "diamond",
      }),
      { ...dots(line), mode: "lines", line: { color: colour("ink"), width: 1.25 }, hoverinfo: "skip" },
    ],
    axes: { xaxis: across, yaxis: up },
    layout: {
      xaxis: titled(pair[0]),
      yaxis: titled(pair[1]),
      shapes: [...across.shading("x"), ...up.shading("y")],
      margin: { l: 56, r: 24, t: 8, b: 48 },
    },
  };
}

function pairs({ columns, sample, flagged: marked, flagged_rows, detector, pairs, shown, sql }) {
  const title = (pair) =>
    [pair.y, pair.x].map((place) => shortened(report.columns[columns[place]].name, 50)).join(" against ");
  const drawn = (pair) => [
    html(
      "span",
      { class: "tag" },
      pair.trend ? `Correlation ${pair.trend.correlation.toFixed(2)} in the sample, without outliers` : "No trend",
    ),
    chart(330, () => scatterPlot(pair)),
  ];
  const plot = (pair, index) => {
    const area = html("div", {}, drawn(pair));
    const choose = (chosen) => replaceContent(area, drawn(pairs[chosen]));
    const heading = pairs.length > 1 ? dropDown("Columns", pairs.map(title), index, choose) : title(pair);
    return html("div", { class: "together" }, html("h4", {}, heading), area);
  };
  const which =
    marked.length < flagged_rows
      ? `Diamonds mark the ${count(marked.length)} most unusual`
      : flagged_rows > 1
        ? "Diamonds mark them"
        : "A diamond marks it";
  return [
    note(
      `Judging ${count(columns.length)} columns together, the ${detector} detector flags `,
      flagged_rows > 0 ? [flagged(counted(flagged_rows, "row")), `. ${which}. `] : "no rows. ",
      flagged_rows > 0 && columns.length > 2 && "A flagged row can look ordinary in any one pair. ",
      `Dots are a sample of ${counted(sample.length, "other point")}, `,
      "and a trend line is fitted to those within both columns' fences.",
    ),
    html("div", { class: shown > 1 ? "pairs" : "" }, pairs.slice(0, shown).map(plot)),
    foldedSql("SQL for the flagged rows, with reasons", sql),
  ];
}
