// What all charts share. Hover texts are written out in full, so that Plotly never reads a user's text as a template.

// Plotly reads tags in every label.
const plain = (text) => text.replace(/[&<>]/g, (character) => `&#${character.charCodeAt(0)};`);
const shortened = (text, most) => ([...text].length > most ? `${[...text].slice(0, most - 1).join("")}…` : text);
const hovering = (texts) => ({ hovertext: texts, hoverinfo: "text" });
const isBeyond = (value, { lower, upper }) => value < (lower ?? -Infinity) || value > (upper ?? Infinity);

const undrawn = new Map();
const nearing = new IntersectionObserver(
  (entries) => entries.filter((entry) => entry.isIntersecting).forEach((entry) => draw(entry.target)),
  { rootMargin: "600px" },
);
addEventListener("beforeprint", () => [...undrawn.keys()].forEach(draw));

// `describe` is called when the chart nears the window. It gives the traces, the layout, and by name each `Axis`.
function chart(height, describe) {
  const node = html("div", { class: "chart", style: `height: ${height}px` });
  undrawn.set(node, describe);
  nearing.observe(node);
  return node;
}

async function draw(node) {
  if (!undrawn.has(node)) return;
  const { traces, layout, axes } = undrawn.get(node)();
  undrawn.delete(node);
  nearing.unobserve(node);
  const ticks = (name, range) => axes[name].ticks(range, name === "xaxis" && node.clientWidth > 600 ? 12 : 8);
  for (const name of Object.keys(layout).filter((name) => name.includes("axis"))) {
    const own = name in axes && { range: [...axes[name].range], tickangle: 0, ...ticks(name, axes[name].range) };
    layout[name] = {
      gridcolor: "#edf0f3",
      zeroline: false,
      automargin: true,
      ticklabelstandoff: 4,
      ...own,
      ...layout[name],
    };
  }
  const look = {
    font: { family: getComputedStyle(document.body).fontFamily, size: 12, color: colour("muted") },
    margin: { l: 56, r: 24, t: 24, b: 28 },
    hoverlabel: { bgcolor: "white", bordercolor: colour("line"), font: { color: colour("ink") }, align: "left" },
    hovermode: "closest",
    barmode: "stack",
    showlegend: false,
  };
  const buttons = [["zoom2d", "pan2d", "resetScale2d", "toImage"]];
  const config = { responsive: true, displaylogo: false, doubleClick: "reset", modeBarButtons: buttons };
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
