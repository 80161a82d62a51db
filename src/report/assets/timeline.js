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

// Plotly's own ticks pile up at a cut, so an axis with cuts chooses them itself.
function cutAxis(range, breaks, padding) {
  const secondsOf = (time) =>
    (typeof time === "number" ? time : Date.parse(`${time.replace(" ", "T")}${time.length === 13 ? ":00" : ""}Z`)) /
    1000;
  const place = (at) => at - sum(breaks.map(([from, to]) => clamp(at, from, to) - from));
  const ticks = (shown, room) => {
    const [first, last] = shown.map(secondsOf);
    const perPixel = (place(last) - place(first)) / room;
    const sizes = [1, 10, 60, 600, 1800, 3600, 7200, 10800, 21600, 43200, 86400];
    const step = sizes.find((size) => size > 90 * perPixel) ?? 86400 * Math.ceil((90 * perPixel) / 86400);
    // The padding beside a cut has no rows, so it gets no tick.
    const gaps = breaks.flatMap(([from, to]) => [from - padding, to + padding]);
    const edges = [first, ...gaps.map((at) => clamp(at, first, last)), last];
    const kept = [];
    for (let side = 0; side < edges.length; side += 2) {
      const [from, to] = edges.slice(side, side + 2);
      if (to <= first || from >= last) continue;
      // A side that is too short for a round time is still given its date.
      const round = Math.ceil(from / step) * step;
      for (let at = round <= to ? round : side > 0 ? from : to; at <= to; at += step) {
        if (kept.length === 0 || place(at) - place(kept.at(-1)) > 80 * perPixel) kept.push(at);
      }
    }
    const text = (at) => (step < 86400 ? asTime(at, step < 60 ? 19 : 16).replace(" ", "<br>") : asTime(at, 10));
    return { tickvals: kept.map((at) => asTime(at)), ticktext: kept.map(text) };
  };
  return { range, ticks };
}

// The column's own axis would cut off the band, and keep room for markers and for groups that are not drawn.
function valueAxis(column, periods) {
  const extent = (some, names) => {
    const values = some.flatMap((period) => names.map((name) => period[name])).filter((value) => value != null);
    return [values.reduce((a, b) => Math.min(a, b), Infinity), values.reduce((a, b) => Math.max(a, b), -Infinity)];
  };
  // The band at a stray time can be far off, and must not flatten the rest.
  const usual = periods.filter(({ outliers, rows }) => outliers < rows);
  const [low, high] = extent(usual, ["low", "high"]);
  const [min, max] = extent(periods, ["low", "high", "mean", "lowest_outlier", "highest_outlier"]);
  const { start, width, bins } = column.histogram;
  const { is_series } = report.timeline;
  const [from, to] = is_series ? [2 * low - high, 2 * high - low] : [start, start + bins * width];
  const [first, last] = [Math.max(from, min), Math.min(to, max)];
  if (!(first < last)) return new Axis(column);
  const summary = { ...column.summary, min, max, ...(is_series && { lower: null, upper: null }) };
  return new Axis({ histogram: { start: first, width: last - first, bins: 1 }, summary });
}

// Keeps the periods about an event, enough of them to show what is usual.
function around({ first, last }, periods, step) {
  const at = (seconds) => periods.findLastIndex(({ start }) => start <= seconds);
  const reach = Math.max(step === 3600 ? 72 : 40, at(last) - at(first));
  return periods.slice(Math.max(0, at(first) - reach), at(last) + reach + 1);
}

function timePlot({ column: place, periods: all, step, events, group }, focus, width) {
  const { is_series } = report.timeline;
  const column = report.columns[place];
  const periods = focus ? around(focus, all, step) : all;
  const axis = valueAxis(column, periods);
  const gaps = gapsOf(periods);
  const { cuts, span } = cutsOf(gaps, periods);
  const padding = Math.max(step, span / 60);
  const range = [asTime(periods[0].start - padding), asTime(periods.at(-1).start + padding)];
  const breaks = cuts.map(({ from, to }) => [from + padding, to - padding]).sort(([a], [b]) => a - b);
  const hasDays = periods.every(({ start }) => start % 86400 === 0);
  const label = (start) => asTime(start, hasDays ? 10 : 19);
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
  const isDense = periods.length > width;
  const anchorAt = (at) => {
    const share = (at - periods[0].start - sum(cuts.filter(({ to }) => to <= at).map(({ length }) => length))) / span;
    return share < 0.2 ? "left" : share > 0.8 ? "right" : "center";
  };
  const upright = (from, to) => ({ x0: asTime(from), x1: asTime(to), yref: "paper", y0: 0, y1: 1 });
  const shaded = ({ first, last }) => ({
    type: "rect",
    layer: "below",
    fillcolor: colour("outlier"),
    opacity: 0.25,
    line: { width: 2, color: colour("outlier") },
    // A period is drawn at its start.
    ...upright((Math.floor(first / step) - 0.5) * step, (Math.floor(last / step) + 0.5) * step),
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
        ...dots(joined((stretch) => stretch.map(mean))),
        // Dots keep a lone period visible.
        mode: isDense && gaps.length === 0 ? "lines" : "lines+markers",
        marker: { size: isDense ? 1 : 2.5 },
        line: { color: colour("inlier"), width: isDense ? 0.7 : 1.5 },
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
    axes: { yaxis: axis, ...(cuts.length > 0 && { xaxis: cutAxis(range, breaks, padding) }) },
    layout: {
      xaxis: {
        type: "date",
        range,
        rangebreaks: breaks.map((ends) => ({ bounds: ends.map((end) => asTime(end)) })),
        nticks: Math.floor(width / 90),
        tickangle: 0,
        anchor: affected.length > 0 ? "y2" : "y",
        showgrid: false,
      },
      yaxis: { domain: [affected.length > 0 ? 0.24 : 0, 1] },
      yaxis2: {
        visible: affected.length > 0,
        fixedrange: true,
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
      // Labels of several cuts could overlap, so only the longest is named.
      annotations: cuts.slice(0, 1).map(({ to, length }) => ({
        text: `gap of ${duration(length)}`,
        x: asTime(to - padding),
        xanchor: anchorAt(to),
        y: 1,
        yref: "paper",
        yanchor: "bottom",
        showarrow: false,
      })),
      margin: { l: 56, r: 24, t: 22, b: 28 },
    },
  };
}

// A long event matters more than a blip with the same score.
const weight = ({ peak_score, rows }) => (peak_score ?? Number.MAX_VALUE) * Math.sqrt(rows);
const byWeight = (events) => events.toSorted((a, b) => weight(b) - weight(a));

function eventTimes({ first, last }, { events, step }) {
  const hasDays = events.every(({ first, last }) => first % 86400 === 0 && last % 86400 === 0);
  const [from, to] = [first, last].map((seconds) => asTime(seconds, hasDays ? 10 : step < 60 ? 19 : 16));
  if (from === to) return [from];
  return [from, from?.slice(0, 10) === to?.slice(0, 10) ? to.slice(11) : to];
}

function eventTable(plot) {
  const { events, group, sql } = plot;
  const row = (event) => [
    [
      group != null && `${event.label}: `,
      eventTimes(event, plot).map((time, index) => [index > 0 && " to ", html("time", {}, time)]),
    ],
    event.kind,
    count(event.rows),
    number(event.peak_score, 3),
  ];
  const all = events[0]?.all_events ?? 0;
  if (all === 0) return note("No events.");
  const heading =
    all > EVENTS_LISTED
      ? `The ${EVENTS_LISTED} worst of ${counted(all, "event")}, by score and length`
      : counted(all, "event");
  return [
    table("events", [heading, "Kind", "Rows", "Peak score"], byWeight(events).slice(0, EVENTS_LISTED).map(row)),
    foldedSql("SQL for all events", sql),
  ];
}

// The band of a long series shows only from close up, and a finger cannot zoom, so a menu leads to each event.
function timeSection(plot) {
  const own = byWeight(plot.events.filter(({ label }) => label === (plot.group ?? "")));
  const drawn = (focus) => chart(300, (width) => timePlot(plot, focus, width));
  const area = html("div", {}, drawn());
  const views = ["Zoom to an event…", ...own.map((event) => `${eventTimes(event, plot)[0]}, ${event.kind}`)];
  const menu = dropDown("Zoom to an event", views, 0, (chosen) => {
    menu.options[0].text = chosen > 0 ? "All times" : views[0];
    replaceContent(area, drawn(own[chosen - 1]));
  });
  const group = plot.group != null && html("span", { class: "tag" }, `${report.by.join(", ")}: ${plot.group}`);
  return [
    html(
      "div",
      { class: "together", id: `time-${plot.column}` },
      html("h4", {}, report.columns[plot.column].name, group),
      own.length > 0 && html("div", { class: "controls" }, menu),
      area,
    ),
    report.timeline.is_series && eventTable(plot),
  ];
}

function overTime({ name, is_series, plots }) {
  const [{ period, periods, group }] = plots;
  const missed = group == null ? report.rows - sum(periods.map((period) => period.rows)) : 0;
  const isAveraged = periods.some(({ rows }) => rows > 1);
  const each = /^\d/.test(period) ? `every ${period}` : `each ${period}`;
  return [
    note(
      `Times are from the column ${name}. `,
      is_series
        ? `The line is ${isAveraged ? `the mean of ${each}` : "the value"}, and the band is the range that the trend and the seasons predict. Dots are outliers. Orange stripes are events, which can lie within the band.`
        : `The line is the mean of ${each} without outliers, and the band runs from the lowest value to the highest. Dots are outliers, and dashed lines are fences.`,
      group != null &&
        plots.some(({ events }) => events.length > 0) &&
        " Each plot shows the group with the highest score.",
      plots.some(({ column }) => report.columns[column].marker) && " Markers for “missing” are left out.",
      missed > 0 && ` Not shown: ${counted(missed, "row")} without a valid time.`,
    ),
    plots.map(timeSection),
  ];
}
