// A column's groups, a page at a time.

const GROUPS_PER_PAGE = 12;
const GROUP_ORDERS = {
  "Furthest outlier first": () => 0,
  "Highest share first": (a, b) => (b.summary.outlier_share ?? 0) - (a.summary.outlier_share ?? 0),
  "Largest first": (a, b) => b.summary.count - a.summary.count,
  "By name": (a, b) => a.label.localeCompare(b.label, "en", { numeric: true }),
};

function groupBoxes(column, groups, width) {
  const axis = new Axis(column);
  const extremes = groups.flatMap(({ summary }, y) =>
    [
      [summary.min, summary.outliers_low, "lowest"],
      [summary.max, summary.outliers_high, "highest"],
    ]
      .filter(([value]) => value != null && isBeyond(value, summary))
      .map(([value, outliers, end]) => [
        axis.place(value),
        y,
        `${number(value, 7)}, the ${end} of ${counted(outliers, "outlier")}`,
      ]),
  );
  const labels = (text) => ({
    tickvals: groups.map((_, y) => y),
    ticktext: groups.map(text),
    range: [groups.length - 0.5, -0.5],
    fixedrange: true,
    showgrid: false,
  });
  const isNarrow = width < NARROW;
  const tally = ({ summary: { outliers, outlier_share, count: values } }) =>
    isNarrow ? percent(outlier_share) : `${count(outliers)} of ${count(values)} (${percent(outlier_share)})`;
  return {
    traces: [
      ...boxes(
        axis,
        groups.map((group) => group.summary),
      ),
      { ...outlierDots(extremes), yaxis: "y2" },
    ],
    axes: { xaxis: axis },
    layout: {
      xaxis: {},
      yaxis: labels(({ label }) => twoLines(label, isNarrow ? 15 : 32)),
      yaxis2: { ...labels(tally), overlaying: "y", side: "right" },
      shapes: axis.shading("x"),
      margin: { l: 56, r: 24, t: 8, b: 28 },
    },
  };
}

function groupSection(column) {
  const { count: all, outliers, worst, sql } = column.groups;
  const state = { order: 0, sought: "", first: 0 };
  const [area, position] = [html("div", {}), html("span", { class: "note" })];
  const search = html("input", { type: "search", placeholder: "Find a group", "aria-label": "Find a group" });
  const [previous, next] = ["Previous", "Next"].map((text) => html("button", { type: "button" }, text));
  const show = (change) => {
    const { order, sought, first } = Object.assign(state, change);
    const found = worst
      .filter(({ label }) => label.toLowerCase().includes(sought))
      .sort(Object.values(GROUP_ORDERS)[order]);
    const groups = found.slice(first, first + GROUPS_PER_PAGE);
    [previous.disabled, next.disabled] = [first === 0, first + groups.length === found.length];
    position.textContent =
      groups.length > 0 ? `${first + 1} to ${first + groups.length} of ${count(found.length)}` : "No group matches";
    replaceContent(
      area,
      groups.length > 0 && chart(44 + 34 * groups.length, (width) => groupBoxes(column, groups, width)),
    );
  };
  search.oninput = () => show({ sought: search.value.toLowerCase(), first: 0 });
  previous.onclick = () => show({ first: state.first - GROUPS_PER_PAGE });
  next.onclick = () => show({ first: state.first + GROUPS_PER_PAGE });
  const orders = dropDown("Order", Object.keys(GROUP_ORDERS), 0, (order) => show({ order, first: 0 }));
  show({});
  return html(
    "div",
    { class: "together" },
    html("h4", {}, `By ${report.by.join(", ")}`),
    note(
      `${outliers > 0 ? counted(outliers, "outlier") : "No outliers"} in ${counted(all, "group")}, each with its own fences. `,
      worst.length < all && `The page holds the ${count(worst.length)} worst. `,
      "Dots mark a group's lowest and highest outlier, and its share of outliers is on the right.",
    ),
    worst.length > GROUPS_PER_PAGE && html("div", { class: "controls" }, orders, search, previous, next, position),
    area,
    foldedSql("SQL for all groups", sql),
  );
}
