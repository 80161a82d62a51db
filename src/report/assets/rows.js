// The sections that show single rows and cells.

const columnsByName = new Map(report.columns.map((column) => [column.name, column]));
// A computed value can have 17 digits.
const rounded = (text) => (/^-?\d+\.\d+(e-?\d+)?$/.test(text) ? number(Number(text), 7) : text);
const amount = (text) => (/^-?\d+$/.test(text) ? count(BigInt(text)) : rounded(text));

function extremeCell(name, text) {
  const column = columnsByName.get(name);
  const isOutlier = text != null && column && column.left_out == null && isBeyond(Number(text), column.summary);
  // Separators suit an amount, but not a key or a year.
  const isAmount = column && column.left_out == null;
  const shown = text == null ? "NULL" : isAmount ? amount(text) : column ? rounded(text) : text;
  const value = html("span", { title: text ?? "" }, isOutlier ? flagged(shown) : shown);
  return html("span", { class: "cell" }, html("span", { class: "note" }, shortened(name, 40)), " ", value);
}

function extremeRows({ names, rows, sql }) {
  const row = ({ name, summary }, { value, is_high, cells }) => {
    const fence = is_high ? summary.upper : summary.lower;
    const side = fence == null ? "" : ` is ${is_high ? "above" : "below"} ${number(fence, 7)}`;
    const others = cells.map((text, place) => names[place] !== name && extremeCell(names[place], text));
    return html(
      "div",
      { class: "row" },
      html("div", { title: value }, flagged(amount(value)), side),
      html("div", {}, others),
    );
  };
  const affected = measured.filter((place) => report.columns[place].summary.outliers > 0).length;
  return [
    note(
      "Up to three values of each column that lie furthest beyond its fences, each with a row that has it.",
      rows.length < affected && ` These are the ${rows.length} of ${count(affected)} columns with the most outliers.`,
    ),
    rows.map((own, place) =>
      html(
        "div",
        { class: "together" },
        html("h4", {}, linkTo(place)),
        own.map((each) => row(report.columns[place], each)),
      ),
    ),
    foldedSql("SQL for all flagged rows", sql),
  ];
}

function textErrors({ examples, sql }) {
  const ofColumn = ([name, own]) =>
    html(
      "div",
      { class: "together" },
      html("h4", {}, name, html("span", { class: "tag" }, counted(own[0].cells_in_column, "cell"))),
      table(
        "errors",
        ["Reason", "Kind", "Expected", "Cells"],
        own.map(({ reason, kind, expected, cells }) => [reason, kind, expected ?? "", count(cells)]),
      ),
    );
  return [
    note(
      "Misspellings, values of an odd shape, and cells that contradict their row. Each column shows up to five reasons.",
    ),
    [...Map.groupBy(examples, (example) => example.column_name)].map(ofColumn),
    foldedSql("SQL for all these cells", sql),
  ];
}
