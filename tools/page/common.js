// Elements, numbers and tips. Strings become text nodes or attribute values, and never markup.

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value !== undefined) element.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity)) if (child || child === 0) element.append(child);
  return element;
}

const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const note = (...text) => html("p", {class: "note"}, text);
const swatch = (color) => html("i", {class: "swatch", style: `background: ${color}`});
const legend = (entries) =>
  html("div", {class: "legend"}, entries.map(([color, text]) => html("span", {}, swatch(color), text)));

/** Pairs of a label and a value. Those with no value are left out. */
function facts(pairs) {
  const known = pairs.filter(([, value]) => value);
  return html("dl", {class: "facts"},
              known.map(([label, value]) => html("div", {}, html("dt", {}, label), html("dd", {}, value))));
}

const sum = (values) => values.reduce((a, b) => a + b, 0);
const largest = (values) => values.reduce((a, b) => Math.max(a, b), -Infinity);
const least = (values) => values.reduce((a, b) => Math.min(a, b), Infinity);
const unique = (values) => [...new Set(values)];

function groupBy(values, keyOf) {
  const groups = new Map();
  for (const value of values) {
    const key = keyOf(value);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(value);
  }
  return groups;
}

function shorten(text, length) {
  const letters = [...text];
  return letters.length > length ? `${letters.slice(0, length - 1).join("")}…` : text;
}

const threeDigits = new Intl.NumberFormat("en", {maximumSignificantDigits: 3}).format;

/** With the largest of `units`, each a thousand of the one before, that leaves at least 1. */
function scaled(value, units) {
  if (!Number.isFinite(value)) return "";
  const power = Math.max(0, Math.min(units.length - 1, Math.floor(Math.log10(value * 1.0005) / 3)));
  return `${threeDigits(value / 1000 ** power)} ${units[power]}`;
}

const asBytes = (count) => scaled(count, ["B", "kB", "MB", "GB", "TB"]);
const asFlops = (count) => scaled(count, ["FLOP", "kFLOP", "MFLOP", "GFLOP", "TFLOP"]);
const asSeconds = (seconds) => scaled(seconds * 1e6, ["µs", "ms", "s"]);
const asPercent = (share) => `${(100 * share).toFixed(1)}%`;
const perSecond = (text) => text && `${text}/s`;

/** Round values from 0 to `top`. */
function ticksUpTo(top, leastStep = 0) {
  const decade = 10 ** Math.floor(Math.log10(top / 8));
  const step = Math.max(leastStep, decade * [1, 2, 5, 10].find((factor) => top / (decade * factor) <= 8));
  return Array.from({length: Math.floor(top / step) + 1}, (_, i) => i * step);
}

/** A plot's frame. An axis has a `title`, `ticks`, their `label`, and the `fraction` at which a value lies. */
function plot(name, height, xAxis, yAxis) {
  const [width, left, right, top, bottom] = [900, 90, 880, 12, height - 42];
  const x = (value) => left + xAxis.fraction(value) * (right - left);
  const y = (value) => bottom - yAxis.fraction(value) * (bottom - top);
  const element = svg("svg", {class: "plot", viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": name},
    xAxis.ticks.map((tick) => [
      svg("path", {class: "grid", d: `M${x(tick)} ${top}V${bottom}`}),
      svg("text", {x: x(tick), y: bottom + 16, "text-anchor": "middle"}, xAxis.label(tick))]),
    yAxis.ticks.map((tick) => [
      svg("path", {class: "grid", d: `M${left} ${y(tick)}H${right}`}),
      svg("text", {x: left - 8, y: y(tick) + 4, "text-anchor": "end"}, yAxis.label(tick))]),
    svg("text", {x: (left + right) / 2, y: height - 6, "text-anchor": "middle"}, xAxis.title));
  const box = ([x0, x1], [y0, y1], attributes) => svg("rect", {
    x: x(x0), y: y(y1), width: Math.max(x(x1) - x(x0), 0.5), height: Math.max(y(y0) - y(y1), 0.5), ...attributes});
  return {element, x, y, box};
}

/** Attributes that show the lines from `describe` beside the pointer. */
function tipped(describe) {
  const tip = document.getElementById("tip");
  return {
    pointermove(event) {
      tip.replaceChildren(...describe().filter(Boolean).map((line) => html("div", {}, shorten(line, 160))));
      tip.hidden = false;
      tip.style.left = `${Math.max(0, Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 24))}px`;
      tip.style.top = `${Math.max(0, Math.min(event.clientY + 14, innerHeight - tip.offsetHeight - 8))}px`;
    },
    pointerleave() { tip.hidden = true; },
  };
}

/** Scrolls `pane`, and nothing around it, if the element is out of its view. */
function reveal(pane, element) {
  const [outer, inner] = [pane, element].map((one) => one.getBoundingClientRect());
  if (inner.top < outer.top + 24 || inner.bottom > outer.bottom)
    pane.scrollTop += inner.top - outer.top - outer.height / 2;
}

