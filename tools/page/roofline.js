// Each launch's speed against its operations per byte, under the most that this machine was seen to do.

/** Whole decades around the values. */
function logAxis(values, label, title) {
  const low = Math.floor(Math.log10(least(values) / 1.2));
  const high = Math.ceil(Math.log10(largest(values) * 1.2));
  const ticks = Array.from({length: high - low + 1}, (_, i) => 10 ** (low + i));
  return {ticks, label, title, fraction: (value) => (Math.log10(value) - low) / (high - low)};
}

function drawRoofs({x, y}, xAxis, yAxis, {flops, bytes}) {
  const start = Math.max(xAxis.ticks[0], yAxis.ticks[0] / bytes);
  const [ridge, end] = [flops / bytes, xAxis.ticks.at(-1)];
  const [x0, y0, x1, y1] = [x(start), y(start * bytes), x(ridge), y(flops)];
  const slope = Math.atan2(y1 - y0, x1 - x0) * 180 / Math.PI;
  return [
    svg("path", {class: "roof", d: `M${x0} ${y0}L${x1} ${y1}H${x(end)}`}),
    svg("text", {x: x(end), y: y1 - 8, "text-anchor": "end"}, `matrix product ${perSecond(asFlops(flops))}`),
    svg("text", {x: 24, y: -8, transform: `translate(${x0} ${y0}) rotate(${slope})`}, `memory ${perSecond(asBytes(bytes))}`),
  ];
}

function drawRoofline() {
  const hasRates = launches.some((launch) => totals([launch]).flopRate > 0);
  const points = launches.map((launch) => ({launch, ...totals([launch])}))
    .filter((point) => point.intensity > 0 && Number.isFinite(point.intensity))
    .filter((point) => !hasRates || point.flopRate > 0)
    .sort((a, b) => b.share - a.share);
  if (!points.length) return note("No launch computes with floats.");
  const roofs = hasRates && timing.roofs;
  const heightOf = (point) => (hasRates ? point.flopRate : point.flops);
  const xAxis = logAxis([...points.map((point) => point.intensity), ...(roofs ? [roofs.flops / roofs.bytes] : [])],
                        threeDigits, "operations per byte");
  const yAxis = logAxis([...points.map(heightOf), ...(roofs ? [roofs.flops] : [])],
                        hasRates ? (rate) => perSecond(asFlops(rate)) : asFlops);
  const frame = plot("Roofline", 400, xAxis, yAxis);
  fill(frame.element, {}, [
    roofs && drawRoofs(frame, xAxis, yAxis, roofs),
    points.map((point) => standFor([point.launch], svg("circle", {
      class: "point", cx: frame.x(point.intensity), cy: frame.y(heightOf(point)), fill: point.launch.color,
      r: 3 + 7 * Math.sqrt(point.share / points[0].share)}))),
  ]);
  const leftOut = launches.length - points.length;
  return [
    note(hasRates ? "Larger points took longer." : "With no rates there are no roofs, so height is operations.",
         roofs && " The roofs are a large matrix product and a sum over 268 MB, timed with the model. A point above " +
                  "the slope had its data in a cache, or read only part of an operand.",
         timing.no_roofs && ` There are no roofs: ${timing.no_roofs}.`,
         leftOut > 0 && ` Launches with no float operations, or no rate, are left out: ${leftOut}.`),
    frame.element,
  ];
}

