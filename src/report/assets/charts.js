// What all charts share. Hover texts are written out in full, so that Plotly never reads a user's text as a template.

// Plotly reads tags in every label.
const plain = (text) => text.replace(/[&<>]/g, (character) => `&#${character.charCodeAt(0)};`);

// Returns a label of at most two lines, each of about `most` characters.
function twoLines(text, most) {
  if ([...text].length <= most) return plain(text);
  const letters = [...shortened(text, 2 * most)];
  const middle = letters.length >> 1;
  const cut =
    [0, -1, 1, -2, 2, -3, 3, -4, 4].map((offset) => middle + offset).find((at) => letters[at] === " ") ?? middle;
  return [letters.slice(0, cut), letters.slice(cut)].map((line) => plain(line.join("").trim())).join("<br>");
}

const hovering = (texts) => ({ hovertext: texts, hoverinfo: "text" });
const isBeyond = (value, { lower, upper }) => value < (lower ?? -Infinity) || value > (upper ?? Infinity);

// Below this many pixels, a chart has shorter labels.
const NARROW = 480;
// A finger must scroll the page, so it cannot zoom a chart.
const isTouched = matchMedia("(pointer: coarse)").matches;

const [charts, drawnCharts] = [new Map(), new Set()];
const nearing = new IntersectionObserver(
  (entries) => entries.filter((entry) => entry.isIntersecting).forEach((entry) => draw(entry.target)),
  { rootMargin: "600px" },
);

// A chart has its colours and its width built in, so it is drawn again when either changes.
const redraw = () => [...drawnCharts].forEach(draw);
matchMedia("(prefers-color-scheme: dark)").onchange = redraw;
let windowWidth = innerWidth;
addEventListener("resize", () => windowWidth !== (windowWidth = innerWidth) && redraw());
addEventListener("beforeprint", () => {
  document.documentElement.classList.add("printing");
  [...charts.keys()].forEach(draw);
});
addEventListener("afterprint", () => {
  document.documentElement.classList.remove("printing");
  redraw();
});

// `describe` is called with the chart's width when it nears the window. It gives the traces, the layout, and by name
// each `Axis`.
function chart(height, describe) {
  const node = html("div", { class: "chart", style: `height: ${height}px` });
  charts.set(node, describe);
  nearing.observe(node);
  return node;
}

function replaceContent(area, content) {
  for (const node of area.querySelectorAll(".chart")) {
    nearing.unobserve(node);
    charts.delete(node);
    if (drawnCharts.delete(node)) Plotly.purge(node);
  }
  area.replaceChildren();
  filled(area, {}, [content]);
}

async function draw(node) {
  if (!charts.has(node)) return;
  const [width, height] = [node.clientWidth, node.clientHeight];
  const { traces, layout, axes } = charts.get(node)(width);
  drawnCharts.add(node);
  nearing.unobserve(node);
  const room = {
    xaxis: width - (layout.yaxis2?.side === "right" ? Math.min(0.6 * width, 400) : 80),
    yaxis: height - 60,
  };
  const ticks = (name, range) => axes[name].ticks(range, room[name], name === "xaxis");
  for (const name of Object.keys(layout).filter((name) => name.includes("axis"))) {
    const own = name in axes && { range: [...axes[name].range], tickangle: 0, ...ticks(name, axes[name].range) };
    layout[name] = {
      gridcolor: colour("grid"),
      fixedrange: isTouched,
      zeroline: false,
      separatethousands: true,
      automargin: true,
      ticklabelstandoff: 4,
      ...own,
      ...layout[name],
    };
  }
  const look = {
    width,
    height,
    paper_bgcolor: "transparent",
    plot_bgcolor: "transparent",
    dragmode: isTouched ? false : "zoom",
    font: { family: getComputedStyle(document.body).fontFamily, size: 12, color: colour("muted") },
    margin: { l: 56, r: 24, t: 24, b: 28 },
    hoverlabel: {
      bgcolor: colour("paper"),
      bordercolor: colour("line"),
      font: { color: colour("ink") },
      align: "left",
    },
    modebar: { bgcolor: colour("paper"), color: colour("muted"), activecolor: colour("ink") },
    hovermode: "closest",
    barmode: "stack",
    showlegend: false,
  };
  const buttons = [["zoom2d", "pan2d", "resetScale2d", "toImage"]];
  const config = {
    displayModeBar: isTouched ? false : "hover",
    displaylogo: false,
    doubleClick: "reset",
    modeBarButtons: buttons,
  };
  await Plotly.newPlot(node, traces, { ...look, ...layout }, config);
  // Plotly knows places, not values, so it cannot choose ticks after a zoom.
  node.on("plotly_relayout", () => {
    const fitted = (name) => ({ ...node.layout[name], ...ticks(name, node.layout[name].range) });
    Plotly.react(node, node.data, {
      ...node.layout,
      ...Object.fromEntries(Object.keys(axes).map((name) => [name, fitted(name)])),
    });
  });
}

function dots(points, marker = {}) {
  const [x, y, texts] = [0, 1, 2].map((part) => points.map((point) => point[part]));
  return { type: "scatter", mode: "markers", x, y, marker, ...hovering(texts) };
}

const outlierDots = (points) => dots(points, { color: colour("outlier"), size: 5, opacity: 0.7 });
