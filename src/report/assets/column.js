// The section about one column.

const RULE_NAMES = {
  auto: "Auto",
  iqr: "IQR",
  mad: "MAD",
  zscore: "Z-score",
  percentile: "Percentile",
  adjbox: "Adjusted box",
  esd: "ESD test",
};

const TREATMENT_NAMES = {
  marker: "Marker to NULL",
  null: "Drop, or set to NULL",
  cap: "Cap at the fences",
  impute: "Impute the median",
  winsorize: "Winsorize at 1% and 99%",
};

function verdict({ summary }) {
  const { count: values, missing, outliers, outliers_low, outliers_high, outlier_share, lower, upper } = summary;
  const size = counted(values, "value");
  const absent = missing > 0 ? ` Another ${count(missing)} ${missing > 1 ? "are" : "is"} missing.` : "";
  if (values === 0) return "It has no values.";
  if (outliers === 0) return `No outliers among ${size}.${absent}`;
  const sides = [
    [outliers_low, "below", lower],
    [outliers_high, "above", upper],
  ]
    .filter(([beyond]) => beyond > 0)
    .map(
      ([beyond, side, fence]) =>
        `${beyond < outliers ? count(beyond) : outliers > 1 ? "all" : "it is"} ${side} ${figure(summary, fence)}`,
    );
  return [
    flagged(counted(outliers, "outlier")),
    ` (${percent(outlier_share)}) among ${size}: ${sides.join(" and ")}.${absent}`,
  ];
}

function remarks({ summary, histogram, left_out }) {
  const infinite = summary.count - sum(histogram?.bars.map((bar) => bar.count) ?? []);
  const undrawn = infinite > 0 && ` Not drawn: ${counted(infinite, "infinite value")}.`;
  return html("span", { class: "note" }, undrawn, left_out && ` Left out: ${left_out}.`);
}

function adviceBox({ title, text, sql }) {
  return html(
    "div",
    { class: "advice" },
    html("p", {}, html("strong", {}, `${title}. `), text),
    sql && foldedSql("SQL", sql),
  );
}

function facts({ summary }, rules) {
  const most = Math.max(1, ...rules.map((rule) => rule.flagged));
  const ruleRow = ({ method, flagged: rows }) => {
    const emphasised = (text) => (method === report.method ? html("strong", {}, text) : text);
    return [emphasised(RULE_NAMES[method]), [emphasised(count(rows)), meter(rows / most)]];
  };
  const shown = { Lowest: "min", "Lower quartile": "q1", Median: "median", "Upper quartile": "q3", Highest: "max" };
  return html(
    "div",
    {},
    html("h4", {}, "Values"),
    table(
      "facts",
      null,
      Object.entries(shown).map(([label, name]) => [label, figure(summary, summary[name])]),
    ),
    rules.length > 0 && [html("h4", {}, "Rows that each rule flags"), table("facts", null, rules.map(ruleRow))],
  );
}

function boxSketch(share, { min, q1, median, q3, max }) {
  if (min == null) return null;
  return sketch(
    svg("path", { d: `M${share(min)} .25v.5m0 -.25H${share(max)}m0 -.25v.5`, class: "whisker" }),
    svg("path", {
      d: `M${share(q1)} .1H${share(q3)}v.8H${share(q1)}zM${share(median)} .1v.8`,
      class: "box",
    }),
  );
}

function treatmentTable(column, treatments, place) {
  const axis = new Axis(column);
  const figures = (summary) => [
    count(summary.count),
    ...["mean", "stddev", "min", "max"].map((name) => briefFigure(column.summary, summary[name])),
    summary.skewness?.toFixed(2) ?? "–",
    boxSketch((value) => axis.share(value), summary),
  ];
  const offers = treatments.map(({ sql }, index) => html("div", index ? { hidden: "" } : {}, sql.map(sqlBox)));
  const rows = treatments.map(({ kind, after }, index) => {
    const choice = html("input", { type: "radio", name: `treatment-${place}`, ...(index ? {} : { checked: "" }) });
    choice.onchange = () => offers.forEach((offer, other) => (offer.hidden = other !== index));
    return [html("label", {}, choice, TREATMENT_NAMES[kind]), ...figures(after)];
  });
  const headings = [
    "Choose one for its SQL",
    "Values",
    "Mean",
    "Std. deviation",
    "Lowest",
    "Highest",
    "Skewness",
    "Lowest to highest",
  ];
  return [
    html("h4", {}, "Before and after each treatment"),
    column.marker &&
      note(`Each treatment first makes ${number(column.marker.value, 7)} NULL, and finds the fences without it.`),
    column.groups && note("These use the fences of the whole column, not those of each group."),
    table("treatments", headings, [["As it is", ...figures(column.summary)], ...rows]),
    offers,
  ];
}

function columnSection(place) {
  const [column, { rules = [], treatments = [] }] = [report.columns[place], report.comparisons[place] ?? {}];
  const height = rules.length > 0 ? 370 : 220;
  return html(
    "article",
    { id: `column-${place}` },
    html("h3", {}, column.name),
    html("p", {}, verdict(column), remarks(column)),
    column.histogram &&
      html(
        "div",
        { class: "split" },
        chart(height, (width) => distribution(column, width)),
        facts(column, rules),
      ),
    column.advice.map(adviceBox),
    column.histogram && column.groups && groupSection(column),
    column.histogram && treatments.length > 0 && treatmentTable(column, treatments, place),
  );
}
