// The page, from top to bottom.

const READING = [
  "A whisker ends at the fence, or at the last value if that is nearer. Shaded margins squeeze far values onto a log scale. ",
  !isTouched && html("span", { class: "on-screen" }, "Drag to zoom, and double-click to return."),
];
const isAbridged = report.comparisons.some(({ rules }) => rules.length < Object.keys(RULE_NAMES).length);
const abridgement = isAbridged && " The table is large, so winsorizing and the slowest rules are left out.";
const sections = [
  ["Overview", places.length > 0 && overview()],
  ["Over time", report.timeline && overTime(report.timeline)],
  ["Errors in text, and contradictions", report.text_errors && textErrors(report.text_errors)],
  ["Measurements", measured.length > 0 && [note(READING, abridgement), measured.map(columnSection)]],
  ["Worst rows of each column", report.extremes && extremeRows(report.extremes)],
  ["Columns together", report.scatter && pairs(report.scatter)],
  [
    "Other columns",
    leftOut.length > 0 && [
      note("To get rules and treatments for one of these, name it with --columns."),
      leftOut.map(columnSection),
    ],
  ],
].filter(([, content]) => content);

document.title = `Outliers in ${report.query && report.title === "The query" ? "a query" : report.title}`;
document.querySelector("main").append(
  html("h1", {}, document.title),
  html(
    "div",
    {},
    note(counted(report.rows, "row"), measured.length > 0 && `, judged by the ${RULE_NAMES[report.method]} rule`, "."),
    report.query && sqlBox(report.query.slice(1, -1)),
  ),
  findings(),
  html(
    "nav",
    {},
    sections.map(([title], index) => html("a", { href: `#section-${index}` }, title)),
  ),
  ...sections.map(([title, content], index) =>
    html("section", { id: `section-${index}` }, html("h2", {}, title), content),
  ),
);
