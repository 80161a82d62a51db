// Numbers as text, and the page's plain parts. Text reaches the page only through `append`, which never parses it.

const report = JSON.parse(document.getElementById("data").textContent);

const style = getComputedStyle(document.documentElement);
const colour = (name) => style.getPropertyValue(`--${name}`).trim();

const count = (value) => value.toLocaleString("en-US");
const counted = (value, noun) => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;
const sum = (values) => values.reduce((total, value) => total + value, 0);
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

function number(value, digits = 4) {
  if (value == null) return "–";
  const size = Math.abs(value);
  if (size === 0) return "0";
  if (size < 1e-4 || size >= 1e15) return Number(value.toPrecision(digits)).toExponential().replace("+", "");
  return value.toLocaleString("en-US", {
    maximumSignificantDigits: Math.max(digits, Math.floor(Math.log10(size)) + 1),
  });
}

// For an axis, where 12,000,000 is 12M.
function compact(value, digits = 3) {
  const size = Math.abs(value);
  if (size < 1e5 || size >= 1e15) return number(value, digits);
  return value.toLocaleString("en-US", { notation: "compact", maximumSignificantDigits: digits });
}

// Long names often differ only at their end, so it is the middle that goes.
function shortened(text, most) {
  const [letters, half] = [[...text], (most - 1) >> 1];
  if (letters.length <= most) return text;
  const [start, end] = [letters.slice(0, half).join(""), letters.slice(-half).join("")];
  return `${start.replace(/ \S{1,5}$/, " ")}…${end.replace(/^\S{1,5} /, " ")}`;
}

// Returns digits enough to tell a column's values apart, as for latitudes.
function digitsFor({ q1, median, q3 }) {
  const shared = q3 > q1 ? Math.floor(Math.log10(Math.abs(median) / (q3 - q1))) : 0;
  return clamp(4 + (shared || 0), 4, 15);
}

const figure = (summary, value) => number(value, digitsFor(summary));
// A table with many columns has no room for all the digits of millions.
const briefFigure = (summary, value) => (Math.abs(value) < 1e6 ? number : compact)(value, digitsFor(summary));

function percent(share) {
  if (share > 0 && share < 0.001) return "<0.1%";
  return share ? `${(100 * share).toFixed(1)}%` : "0%";
}

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.flat(Infinity).filter((child) => child != null && child !== false));
  return node;
}

const html = (tag, attributes, ...children) => filled(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const note = (...text) => html("p", { class: "note" }, text);
const flagged = (text) => html("span", { class: "flag" }, text);
const sketch = (...shapes) => svg("svg", { class: "sketch", viewBox: "0 0 1 1", preserveAspectRatio: "none" }, shapes);

function table(kind, headings, rows) {
  const line = (tag, cells) =>
    html(
      "tr",
      {},
      cells.map((cell) => html(tag, {}, cell)),
    );
  const head = headings && html("thead", {}, line("th", headings));
  const body = html(
    "tbody",
    {},
    rows.map((row) => line("td", row)),
  );
  return html("div", { class: "scroll" }, html("table", { class: kind }, head, body));
}

function dropDown(label, texts, chosen, choose) {
  const options = texts.map((text) => html("option", {}, text));
  const node = html("select", { "aria-label": label }, options);
  node.selectedIndex = chosen;
  node.onchange = () => choose(node.selectedIndex);
  return node;
}

function meter(share) {
  return html("span", { class: "meter" }, share > 0 && html("span", { style: `width: max(1px, ${100 * share}%)` }));
}

function sqlBox(sql) {
  const code = html("code", {}, sql);
  const button = html("button", { type: "button" }, "Copy");
  button.onclick = async () => {
    try {
      await navigator.clipboard.writeText(sql);
      button.textContent = "Copied";
    } catch {
      getSelection().selectAllChildren(code);
      button.textContent = "Selected";
    }
    setTimeout(() => (button.textContent = "Copy"), 1500);
  };
  return html("div", { class: "sql" }, code, button);
}

const foldedSql = (label, sql) => html("details", {}, html("summary", {}, label), sqlBox(sql));
