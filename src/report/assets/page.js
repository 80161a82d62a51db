// The page, from top to bottom.

const places = [...report.columns.keys()];
const measured = places.filter((place) => report.columns[place].left_out == null);
const leftOut = places.filter((place) => report.columns[place].left_out != null);
const linkTo = (place) => html("a", { href: `#column-${place}` }, report.columns[place].name);

function lead() {
  const size = `${counted(report.rows, "row")}, judged by the ${RULE_NAMES[report.method]} rule. `;
  if (measured.length === 0) return [size, "No column looks like a measurement. Name those to judge with --columns."];
  const affected = measured.filter((place) => report.columns[place].summary.outliers > 0);
  if (affected.length === 0) return [size, `It finds no outliers in ${counted(measured.length, "measurement")}.`];
  const { outliers, outlier_share } = report.columns[affected[0]].summary;
  const tally = [flagged(counted(outliers, "outlier")), ` (${percent(outlier_share)}).`];
  if (affected.length === 1) return [size, linkTo(affected[0]), " has ", tally];
  return [
    size,
    `${affected.length} of ${measured.length} measurements have outliers. The worst is `,
    linkTo(affected[0]),
    ", with ",
    tally,
  ];
}

function groupLead() {
  if (report.by.length === 0 || measured.length === 0) return null;
  const outliers = sum(measured.map((place) => report.columns[place].groups.outliers));
  return ` With fences for each ${report.by.join(" and ")}, it finds ${counted(outliers, "outlier")} in all.`;
}

// A marker distorts the whole page, so it is named before any figure is read.
function markerWarning() {
  const marked = measured.filter((place) => report.treatments[place].some(({ kind }) => kind === "marker"));
  if (marked.length === 0) return null;
  const titles = new Set(marked.map((place) => report.columns[place].advice[0]?.title));
  const [title] = titles.size === 1 ? titles : [];
  const where = marked.length === 1 ? report.columns[marked[0]].name : counted(marked.length, "measurement");
  return adviceBox({
    title: `${title ?? "Some values look like markers for “missing”"} in ${where}`,
    text: "This page counts markers as values, which shifts its fences, means and outliers.",
  });
}

function histogramSketch(column) {
  if (!column.histogram) return null;
  const [axis, { histogram }] = [new Axis(column), column];
  const tallest = Math.max(...histogram.bars.map((bar) => bar.count));
  const width = clamp(axis.share(histogram.start + histogram.width) - axis.share(histogram.start), 0.012, 0.05);
  const outline = (bar) => {
    const centre = axis.share(isInBulk(histogram, bar) ? centreOf(histogram, bar.bin) : bar.low);
    const height = Math.max(bar.count / tallest, 0.05);
    return `M${centre - width / 2} 1v${-height}h${width}V1z`;
  };
  const layer = (areOutliers) =>
    histogram.bars
      .filter((bar) => bar.is_outlier === areOutliers)
      .map(outline)
      .join("");
  return sketch(
    svg("path", { d: layer(false), fill: colour("inlier") }),
    svg("path", { d: layer(true), fill: colour("outlier") }),
  );
}

function change(ratio) {
  if (ratio < 0.1) return `${number(1 / ratio, 2)} times smaller`;
  if (Math.abs(ratio - 1) < 0.005) return "under 1%";
  return `${ratio > 1 ? "+" : ""}${(100 * (ratio - 1)).toFixed(0)}%`;
}

function shift(before, after) {
  if (after == null || before == null || number(before) === number(after)) return number(before);
  const isComparable = before > 0 && after > 0;
  return [
    `${number(before)} → ${number(after)}`,
    isComparable && html("span", { class: "tag" }, change(after / before)),
  ];
}

function overviewTable(shown, headings, more) {
  const most = Math.max(0.1, ...shown.map((place) => report.columns[place].summary.outlier_share ?? 0));
  const row = (place) => {
    const column = report.columns[place];
    const { outliers, outlier_share, missing } = column.summary;
    return [
      [linkTo(place), column.advice.length > 0 && html("span", { class: "tag" }, column.advice[0].title)],
      histogramSketch(column),
      count(missing),
      count(outliers),
      [percent(outlier_share), meter(outlier_share / most)],
      ...more(column, report.treatments[place]),
    ];
  };
  return (
    shown.length > 0 &&
    table("overview", ["Column", "Shape", "Missing", "Outliers", "Share", ...headings], shown.map(row))
  );
}

function overview() {
  const shifts = ({ summary }, treatments) => [
    shift(summary.mean, summary.mean_without_outliers),
    shift(summary.stddev, treatments.find(({ kind }) => kind === "null")?.after.stddev),
  ];
  const fences = report.by.length > 0 ? " at the fences of each group" : "";
  return [
    note(
      "Worst column first. The rule sets two fences for each column, and the values beyond them are ",
      flagged("outliers"),
      ": unusual, but not always wrong.",
    ),
    markerWarning(),
    overviewTable(measured, ["Mean → without outliers", "Std. deviation → without outliers"], shifts),
    report.clean_sql && foldedSql(`SQL that caps every measurement${fences}`, report.clean_sql),
    leftOut.length > 0 && html("h4", {}, "Left out, since they do not look like measurements"),
    overviewTable(leftOut, ["Why"], (column) => [column.left_out]),
  ];
}

function extremeCell(name, text) {
  if (text == null) return html("span", { class: "note" }, "NULL");
  const column = report.columns.find((column) => column.name === name);
  const shown = column && /^-?\d+\.\d+$/.test(text) ? number(Number(text), 7) : text;
  const isOutlier = column && column.left_out == null && isBeyond(Number(text), column.summary);
  return html("span", { title: text }, isOutlier ? flagged(shown) : shown);
}

// A computed value can have 17 digits. It is rounded as its cell is, unless it would then seem to lie within the fence.
function reasonCell(reason) {
  const rounded = (whole, value, side, fence) => {
    const short = Number(number(Number(value), 7).replaceAll(",", ""));
    return (side === "above" ? short > fence : short < fence) ? ` ${short} ${side} ${fence}` : whole;
  };
  return html("span", { title: reason }, reason.replace(/ (-?\d+\.\d{7,}) (above|below) (\S+)$/, rounded));
}

function extremeRows({ names, rows, sql }) {
  const cells = ({ reason, cells }) => [
    reasonCell(reason),
    ...cells.map((text, place) => extremeCell(names[place], text)),
  ];
  return [
    note(
      `The ${counted(rows.length, "row")} with the highest score in any measurement. `,
      "A reason names the row's worst value and its fence. Outliers are in ",
      flagged("orange"),
      ".",
    ),
    table("rows", ["Reason", ...names], rows.map(cells)),
    foldedSql("SQL for all flagged rows", sql),
  ];
}

function pairs({ columns, sample, flagged: marked, flagged_rows, pairs, sql }) {
  const plot = (pair) => {
    const [x, y] = [pair.x, pair.y].map((place) => report.columns[columns[place]].name);
    const fit = html(
      "span",
      { class: "tag" },
      pair.trend ? `Correlation ${pair.trend.correlation.toFixed(2)} among the sample's inliers` : "No trend",
    );
    return html(
      "div",
      {},
      html("h4", {}, `${y} against ${x}`, fit),
      chart(330, () => scatterPlot(pair)),
    );
  };
  const which = marked.length < flagged_rows ? `their ${count(marked.length)} most unusual points` : "those rows";
  return [
    note(
      `An isolation forest over ${counted(columns.length, "column")} flags `,
      flagged_rows > 0
        ? [flagged(counted(flagged_rows, "row")), `. Diamonds are ${which}, which can look ordinary in any one pair. `]
        : "no row. ",
      `Dots are a sample of ${counted(sample.length, "other point")}. `,
      "Each line is fitted on those of them that lie within both columns' fences.",
    ),
    html("div", { class: "pairs" }, pairs.map(plot)),
    foldedSql("SQL for the forest's rows, with reasons", sql),
  ];
}

function overTime({ name, period, columns, periods }) {
  const missed = report.rows - sum(periods.map((period) => period.row_count));
  return [
    note(
      `For each ${period} of ${name}: the mean of the inliers as a line, and the lowest and highest value as a band, `,
      "with a dot where one is an outlier.",
      missed > 0 && ` Not shown: ${counted(missed, "row")} whose time is missing or far from the rest.`,
    ),
    columns.map((column, place) => [html("h4", {}, report.columns[column].name), chart(290, () => timePlot(place))]),
  ];
}

const READING = [
  "Whiskers end at the fences. Shaded margins squeeze far values onto a log scale. ",
  "Drag to zoom, and double-click to return.",
];
const isAbridged = report.rules.some((rules) => rules.length < Object.keys(RULE_NAMES).length);
const abridgement = isAbridged && " The table is large, so winsorizing and the slowest rules are left out.";
const sections = [
  ["Overview", overview()],
  ["Measurements", measured.length > 0 && [note(READING, abridgement), measured.map(columnSection)]],
  ["Most extreme rows", report.extremes && extremeRows(report.extremes)],
  ["Columns together", report.scatter && pairs(report.scatter)],
  ["Over time", report.timeline && overTime(report.timeline)],
  [
    "Other columns",
    leftOut.length > 0 && [
      note("To get rules and treatments for one of these, name it with --columns."),
      leftOut.map(columnSection),
    ],
  ],
].filter(([, content]) => content);

document.title = `Outliers in ${report.title}`;
document.querySelector("main").append(
  html("h1", {}, document.title),
  html("p", { class: "lead" }, lead(), groupLead()),
  html(
    "nav",
    {},
    sections.map(([title], index) => html("a", { href: `#section-${index}` }, title)),
  ),
  ...sections.map(([title, content], index) =>
    html("section", { id: `section-${index}` }, html("h2", {}, title), content),
  ),
);
