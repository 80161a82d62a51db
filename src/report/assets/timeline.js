// The plots of a column over time.

// A longer step than this many usual ones is a gap, as in the method series.
const GAP_STEPS = 3.5;
const MAX_CUTS = 5;
const EVENTS_LISTED = 10;

const asTime = (seconds, length = 19) => new Date(1000 * seconds).toJSON()?.slice(0, length).replace("T", " ");

function duration(seconds) {
  const units = [
    ["year", 365.25 * 86400],
    ["day", 86400],
    ["hour", 3600],
    ["minute", 60],
    ["second", 1],
  ];
  const [unit, size] = units.find(([, size]) => seconds >= 2 * size) ?? units.at(-1);
  return counted(Math.round(seconds / size), unit);
}

// Returns the gaps between periods, the longest first.
function gapsOf(periods) {
  const steps = periods.slice(1).map(({ start }, index) => ({ from: periods[index].start, to: start }));
  steps.forEach((step) => (step.length = step.to - step.from));
  steps.sort((a, b) => b.length - a.length);
  return steps.filter(({ length }) => length > GAP_STEPS * steps[steps.length >> 1].length);
}

// A gap that is longer than all the rest is cut out of the axis, so that both of its sides can be read.
function cutsOf(gaps, periods) {
  const rest = (cuts) => periods.at(-1).start - periods[0].start - sum(gaps.slice(0, cuts).map((gap) => gap.length));
  const cuts = 1 + gaps.slice(0, MAX_CUTS).findLastIndex((gap, index) => gap.length > rest(index + 1));
  return { cuts: gaps.slice(0, cuts), span: rest(cuts) };
}

function timePlot({ column: place, periods, step, events, group }) {
  const { is_series } = report.timeline;
  const column = report.columns[place];
  const axis = new Axis(column);
  const gaps = gapsOf(periods);
  const { cuts, span } = cutsOf(gaps, periods);
  const padding = Math.max(step, span / 60);
  const label = (start) => asTime(start, step < 86400 ? 19 : 10);
  const point = (start, value, text) =>
    value == null
      ? [asTime(start), null, ""]
      : [asTime(start), axis.place(value), `${label(start)}<br>${text} ${figure(column.summary, value)}`];

  // The line and the band are drawn in stretches, which end at each gap.
  const [afterGaps, stretches] = [new Set(gaps.map((gap) => gap.to)), [[]]];
  periods.forEach((period) => (afterGaps.has(period.start) ? stretches.push([period]) : stretches.at(-1).push(period)));
  const joined = (points) => stretches.flatMap((stretch) => [...points(stretch), [null, null, ""]]);
  const outline = (stretch) => {
    const known = stretch.filter(({ low, high }) => low != null && high != null);
    return [
      ...known.map(({ start, low }) => point(start, low)),
      ...known.reverse().map(({ start, high }) => point(start, high)),
    ];
  };
  const mean = ({ start, mean, rows }) =>
    point(start, mean, !is_series ? "Mean of inliers" : rows > 1 ? "Mean" : "Value");
  const outliers = periods.flatMap(({ start, lowest_outlier, highest_outlier }) =>
    [...new Set([lowest_outlier, highest_outlier])]
      .filter((value) => value != null)
      .map((value) => point(start, value, "Outlier")),
  );
  const affected = periods.filter((period) => period.outliers > 0);
  const tally = (period) =>
    `${label(period.start)}<br>${counted(period.outliers, "outlier")} in ${counted(period.rows, "row")}`;
  const upright = (from, to) => ({ x0: asTime(from), x1: asTime(to), yref: "paper", y0: 0, y1: 1 });
  const shaded = ({ first, last }) => ({
    type: "rect",
    layer: "below",
    fillcolor: colour("outlier"),
    opacity: 0.2,
    line: { width: 2, color: colour("outlier") },
    ...upright(first, last),
  });
  return {
    traces: [
      {
        ...dots(joined(outline)),
        mode: "lines",
        line: { width: 0 },
        fill: "toself",
        fillcolor: colour("pale"),
        hoverinfo: "skip",
      },
      {
        ...dots(
          joined((stretch) => stretch.map(mean)),
          { size: 2.5 },
        ),
        // Dots keep a lone period visible.
        mode: periods.length > 1000 && gaps.length === 0 ? "lines" : "lines+markers",
        marker: { size: periods.length > 1000 ? 1 : 2.5 },
        line: { color: colour("inlier"), width: periods.length > 1000 ? 0.6 : 1.5 },
      },
      dots(outliers, { color: colour("outlier"), size: 4.5 }),
      {
        type: "bar",
        yaxis: "y2",
        x: affected.map(({ start }) => asTime(start)),
        y: affected.map((period) => period.outliers),
        width: 1000 * step,
        marker: { color: colour("outlier"), line: { color: colour("outlier"), width: 1 } },
        ...hovering(affected.map(tally)),
      },
    ],
    axes: { yaxis: axis },
    layout: {
      xaxis: {
        type: "date",
        range: [asTime(periods[0].start - padding), asTime(periods.at(-1).start + padding)],
        rangebreaks: cuts.map(({ from, to }) => ({ bounds: [asTime(from + padding), asTime(to - padding)] })),
        anchor: "y2",
        showgrid: false,
      },
      yaxis: { domain: [0.24, 1] },
      yaxis2: {
        domain: [0, 0.17],
        nticks: 2,
        rangemode: "nonnegative",
        title: { text: "Outliers", font: { size: 11 } },
      },
      shapes: [
        ...axis.shading("y"),
        ...(is_series
          ? events.filter(({ label }) => label === (group ?? "")).map(shaded)
          : axis.fences("y", column.summary)),
        ...cuts.map(({ to }) => ({
          type: "line",
          line: { color: colour("muted"), width: 1, dash: "dot" },
          ...upright(to - padding, to - padding),
        })),
      ],
      annotations: cuts.map(({ to, length }) => ({
        text: `gap of ${duration(length)}`,
        x: asTime(to - padding),
        y: 1,
        yref: "paper",
        yanchor: "bottom",
        showarrow: false,
      })),
      margin: { l: 56, r: 24, t: 22, b: 28 },
    },
  };
}

function eventTable({ events, group, step, sql }) {
  const hasDays = step >= 86400 || events.every(({ first, last }) => first % 86400 === 0 && last % 86400 === 0);
  const when = (seconds) => asTime(seconds, hasDays ? 10 : step < 60 ? 19 : 16);
  const row = ({ label, first, last, kind, rows, peak_score }) => [
    [group != null && `${label}: `, when(first), last > first && ` to ${when(last)}`],
    kind,
    count(rows),
    number(peak_score, 3),
  ];
  const all = events[0]?.all_events ?? 0;
  const heading =
    all > EVENTS_LISTED ? `The ${EVENTS_LISTED} worst of ${counted(all, "event")}` : counted(all, "event");
  return [
    all > 0
      ? table("events", [heading, "Kind", "Rows", "Peak score"], events.slice(0, EVENTS_LISTED).map(row))
      : note("No events."),
    foldedSql("SQL for all events", sql),
  ];
}

function overTime({ name, is_series, plots }) {
  const [{ period, periods, group }] = plots;
  const missed = group == null ? report.rows - sum(periods.map((period) => period.rows)) : 0;
  const plot = (plot) => [
    html(
      "div",
      { class: "together" },
      html(
        "h4",
        {},
        report.columns[plot.column].name,
        plot.group != null && html("span", { class: "tag" }, plot.group),
      ),
      chart(300, () => timePlot(plot)),
    ),
    is_series && eventTable(plot),
  ];
  return [
    note(
      is_series
        ? `The band is what the trend and the seasons predict, for each ${period} of ${name}. Shaded stretches are events, which can lie within the band.`
        : `For each ${period} of ${name}: the mean of the inliers as a line, and the lowest and highest value as a band.`,
      " Dots are outliers.",
      group != null && " Each plot is of the group with the worst event.",
      missed > 0 && ` Not shown: ${counted(missed, "row")} without a valid time.`,
    ),
    plots.map(plot),
  ];
}
