// How values are spread over the mesh, and what the ranks exchange.

const shardings = new Map(Object.entries(report.sharding.values));

function drawSharding() {
  const {ranks, mesh} = report.sharding;
  if (ranks === 1) return note("The model is on one device.");
  const values = sortableTable([
    {title: "value", value: ([name]) => name, isWide: true},
    {title: "sharding", value: ([, sharding]) => sharding, isWide: true},
  ], [...shardings]);
  const collectives = sortableTable([
    {title: "collective", value: (collective) => collective.kind},
    {title: "result", value: (collective) => collective.bytes, format: asBytes},
    {title: "cause", value: (collective) => collective.cause, isWide: true},
  ], report.collectives);
  return [
    facts([["Mesh", mesh], ["Ranks", `${ranks}`], ["Collectives", `${report.collectives.length}`],
           ["Their results", asBytes(sum(report.collectives.map((collective) => collective.bytes)))]]),
    note("The rest of this page describes one rank."),
    html("div", {class: "controls"}, filterBox([values, collectives])),
    values.element,
    report.collectives.length > 0 && collectives.element,
  ];
}

