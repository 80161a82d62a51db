// The first screen, and the table of all columns.

const places = [...report.columns.keys()];
const measured = places.filter((place) => report.columns[place].left_out == null);
const leftOut = places.filter((place) => report.columns[place].left_out != null);
const linkTo = (place, most = Infinity) =>
  html("a", { href: `#column-${place}` }, shortened(report.columns[place].name, most));
// A whole survey question would drown the sentence that names it.
const mention = (place) => linkTo(place, 44);

const MAX_LISTED = 4;

// `rest` describes the items that are not listed, given the index of the first.
function listed(items, most = MAX_LISTED, rest = (first) => `${count(items.length - first)} more`) {
  const shown = items.length > most + 1 ? [...items.slice(0, most), rest(most)] : items;
  return shown.map((item, index) => [index > 0 && (index + 1 < shown.length ? ", " : " and "), item]);
}

const otherColumns = (all) => (first) => `${count(all - first)} other columns`;

// Says what a rule flags, as in "19 values: 12 in fare and 7 in tip".
function tally(countOf, stressed = flagged) {
  const some = measured.filter((place) => countOf(place) > 0).sort((a, b) => countOf(b) - countOf(a));
  const total = stressed(counted(sum(some.map(countOf)), "value"));
  if (some.length < 2) return some.length > 0 && [total, " in ", mention(some[0]), "."];
  const each = some.map((place) => [`${count(countOf(place))} in `, mention(place)]);
  const rest = (first) => `${count(sum(some.slice(first).map(countOf)))} in ${otherColumns(some.length)(first)}`;
  return [total, ": ", listed(each, MAX_LISTED, rest), "."];
}

const flaggedBy = (method, place) => report.comparisons[place].rules.find((rule) => rule.method === method).flagged;
const withMarker = measured.filter((place) => report.columns[place].marker);

function ruleFindings() {
  if (measured.length === 0) return [["Numbers", "No column looks like a measurement. Name some with --columns."]];
  const apart = tally((place) => flaggedBy("auto", place));
  // These are not outliers, so they do not get the colour of outliers.
  const inTail = tally((place) => flaggedBy("iqr", place) - flaggedBy("auto", place), String);
  const { dropped_rows } = report.whole_table;
  const loss =
    dropped_rows > 0 ? `${counted(dropped_rows, "row")} (${percent(dropped_rows / report.rows)})` : "No rows";
  const isGrouped = report.by.length > 0;
  const terms = [isGrouped && "by each group's own fences", withMarker.length > 0 && "once the markers are NULL"];
  return [
    report.method !== "auto" && [
      `By the ${RULE_NAMES[report.method]} rule`,
      tally((place) => flaggedBy(report.method, place)) || "No outliers.",
    ],
    ["Stands apart", apart || "Nothing. The Auto rule finds no outliers in any column."],
    inTail && [
      "Only beyond the whiskers",
      [inTail, " A standard box plot marks such values, but the Auto rule accepts them."],
    ],
    isGrouped && [
      "Within groups",
      [
        tally((place) => report.columns[place].groups?.outliers ?? 0) || "No outliers.",
        ` Here each ${report.by.join(" and ")} has its own fences.`,
      ],
    ],
    ["Dropping outliers", `${[`${loss} would be lost`, ...terms].filter(Boolean).join(", ")}.`],
  ];
}

function markerFinding() {
  const values = [...new Set(withMarker.map((place) => number(report.columns[place].marker.value, 7)))];
  return (
    withMarker.length > 0 && [
      "Markers for “missing”",
      [
        listed(values),
        ` probably ${values.length > 1 ? "mean" : "means"} “missing” in `,
        listed(withMarker.map(mention), MAX_LISTED, otherColumns(withMarker.length)),
        ". The counts of values below include markers. The SQL that treats a column makes them NULL first.",
      ],
    ]
  );
}

function findings() {
  const examples = report.text_errors?.examples ?? [];
  const wrong = new Map(examples.map((example) => [example.column_name, example.cells_in_column]));
  const events = (report.timeline?.plots ?? []).filter((plot) => plot.events.length > 0);
  const eventsIn = ({ column, events }) => [
    flagged(counted(events[0].all_events, "event")),
    " in ",
    html("a", { href: `#time-${column}` }, shortened(report.columns[column].name, 44)),
  ];
  const unchecked = [
    ...leftOut.map(mention),
    ...report.others.filter((other) => other.inconsistent == null).map((other) => other.column_name),
  ].filter((name) => name !== report.timeline?.name);
  const all = [
    markerFinding(),
    ...ruleFindings(),
    events.length > 0 && ["Over time", [listed(events.map(eventsIn)), "."]],
    wrong.size > 0 && [
      "Inconsistent cells",
      [
        flagged(counted(sum([...wrong.values()]), "cell")),
        " in ",
        listed([...wrong.keys()], MAX_LISTED, otherColumns(wrong.size)),
        ".",
      ],
    ],
    ["Not checked", unchecked.length > 0 ? [listed(unchecked, 12), "."] : "Nothing. Every column was checked."],
  ];
  return html(
    "dl",
    {},
    all.filter(Boolean).map(([title, text]) => [html("dt", {}, title), html("dd", {}, text)]),
  );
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
  return sketch(svg("path", { d: layer(false), class: "inlier" }), svg("path", { d: layer(true), class: "outlier" }));
}

function change(ratio) {
  if (ratio < 0.1) return `${number(1 / ratio, 2)} times smaller`;
  if (Math.abs(ratio - 1) < 0.005) return "under 1%";
  return `${ratio > 1 ? "+" : ""}${(100 * (ratio - 1)).toFixed(0)}%`;
}

function shift(summary, name, after) {
  const before = summary[name];
  const [from, to] = [before, after ?? before].map((value) => briefFigure(summary, value));
  if (before == null || from === to) return from;
  return [`${from} → ${to}`, before > 0 && after > 0 && html("span", { class: "tag" }, change(after / before))];
}

function overviewTable(kind, shown, headings, more) {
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
      ...more(column, report.comparisons[place]?.treatments),
    ];
  };
  return (
    shown.length > 0 &&
    table(`overview ${kind}`, ["Column", "Shape", "Missing", "Outliers", "Share", ...headings], shown.map(row))
  );
}

function overview() {
  const shifts = ({ summary, marker }, treatments) => {
    const afterwards = (wanted) => treatments.find(({ kind }) => kind === wanted)?.after;
    const after = afterwards("null") ?? afterwards("marker");
    return [
      shift(summary, "mean", marker ? after?.mean : summary.mean_without_outliers),
      shift(summary, "stddev", after?.stddev),
    ];
  };
  const fences = report.by.length > 0 ? " at the fences of each group" : "";
  return [
    measured.length > 0 &&
      note(
        "Worst column first. The rule sets two fences for each column, and the values beyond them are ",
        flagged("outliers"),
        ": unusual, but not always wrong.",
        withMarker.length > 0 && " Figures without outliers leave out the markers too.",
      ),
    overviewTable("measured", measured, ["Mean → without outliers", "Std. deviation → without outliers"], shifts),
    report.whole_table && [
      foldedSql(`SQL that caps these columns${fences}`, report.whole_table.cap_sql),
      foldedSql("SQL that drops the rows with outliers", report.whole_table.drop_sql),
    ],
    leftOut.length > 0 && html("h4", {}, "Left out, since they do not look like measurements"),
    overviewTable("left-out", leftOut, ["Why"], (column) => [column.left_out]),
  ];
}
