// The model's totals, and one bar that shows where its time goes.

function describeTiming() {
  if (!isTimed) return `There are no times: ${timing.missing}. Shares are of operations.`;
  const threads = `${timing.threads} thread${timing.threads === 1 ? "" : "s"}`;
  return [
    `Medians of ${timing.runs} runs on ${timing.device === "cpu" ? `the CPU with ${threads}` : timing.device}`,
    timing.random_inputs ? ", with random inputs." : ".",
    launches.some((launch) => !launch.isExact) &&
      " A launch has no rates if it is in a loop, or has a dimension that is not fixed, as --dim can make it.",
  ];
}

function drawShares() {
  const bar = svg("svg", {class: "shares", viewBox: "0 0 900 30", preserveAspectRatio: "none"});
  let x = 0;
  for (const launch of launches) {
    const width = 900 * weightOf(launch) / totalWeight;
    bar.append(standFor([launch], svg("rect", {x, width, height: 30, fill: launch.color,
                                               class: width > 2 ? "parted" : undefined})));
    x += width;
  }
  const entries = families.slice(0, familyColors).map(({color, name, share}) => [color, `${name} ${asPercent(share)}`]);
  const rest = families.slice(familyColors);
  if (rest.length) entries.push([rest[0].color, `others ${asPercent(sum(rest.map((family) => family.share)))}`]);
  return [bar, legend(entries)];
}

function drawOverview() {
  const ports = [["input", data.inputs], ["state", data.state], ["output", data.outputs]]
    .flatMap(([kind, values]) => values.map((value) => ({kind, ...value})));
  return [
    facts([
      ["Latency", asSeconds(timing.latency)],
      ["Launches", `${launches.length}`],
      ["Distinct kernels", `${unique(launches.map((launch) => launch.name)).length}`],
      ["Operations", asFlops(totals(launches).flops)],
      ["Weights", asBytes(report.memory.weight_bytes)],
      ["Peak memory", asBytes(report.memory.peak_bytes)],
      ["Products in", report.precision !== "f32" && report.precision],
    ]),
    drawShares(),
    note(describeTiming()),
    html("details", {open: ports.length <= 4 ? "" : undefined},
         html("summary", {}, "Inputs and outputs"),
         sortableTable(["kind", "name", "type"].map((key) => ({title: key, value: (port) => port[key], isWide: key === "name"})),
                       ports).element),
  ];
}

