// The fused graph, in rows from top to bottom. An edge that skips rows runs down a lane beside them.

const graphSizes = {width: 196, height: 42, across: 14, down: 24, lane: 10, perRow: 4};

/** Gives each node a `row`, and returns the rows. A node's sources come before it. */
function assignRows(nodes) {
  const counts = new Map();
  const put = (node, row, direction) => {
    while (counts.get(row) === graphSizes.perRow) row += direction;
    counts.set(row, (counts.get(row) ?? 0) + 1);
    node.row = row;
  };
  // What has no source goes just above its first reader.
  const isLoose = (node) => !node.sources.length && node.readers.length;
  for (const node of nodes.filter((one) => !isLoose(one)))
    put(node, 1 + largest([0, ...node.sources.map((source) => source.row ?? 0)]), 1);
  for (const node of nodes.filter(isLoose)) put(node, least(node.readers.map((reader) => reader.row)) - 1, -1);

  const rows = [...groupBy(nodes, (node) => node.row)].sort(([a], [b]) => a - b).map(([, row]) => row);
  rows.forEach((row, number) => row.forEach((node) => { node.row = number; }));
  return rows;
}

/** Gives each node the `x` of its middle, its `y`, and perhaps a `lane`. Returns the reach to each side. */
function layOut(rows) {
  const {width, height, across, down, lane} = graphSizes;
  for (const row of rows) {
    const pull = (node) => sum(node.sources.map((source) => source.x)) / (node.sources.length || 1);
    row.sort((a, b) => pull(a) - pull(b)).forEach((node, place) => {
      node.x = (place - (row.length - 1) / 2) * (width + across);
      node.y = node.row * (height + down);
    });
  }
  const [left, right] = [0, 1].map(() => rows.map((row) => row.length * (width + across) / 2));
  const span = (node) => largest(node.readers.map((reader) => reader.row)) - node.row;
  for (const node of rows.flat().filter((one) => span(one) > 1).sort((a, b) => span(a) - span(b))) {
    const passed = [node.row + 1, node.row + span(node)];
    const [toLeft, toRight] = [left, right].map((side) => largest(side.slice(...passed)) + lane);
    node.lane = node.x + toLeft < toRight - node.x ? -toLeft : toRight;
    (node.lane < 0 ? left : right).fill(Math.abs(node.lane), ...passed);
  }
  return [largest(left), largest(right)];
}

function drawEdge(from, to) {
  const {height, down} = graphSizes;
  const bend = (x0, x1, y) => `C${x0} ${y + down * 0.7} ${x1} ${y + down * 0.3} ${x1} ${y + down}`;
  const start = from.y + height;
  const path = to.row === from.row + 1
    ? bend(from.x, to.x, start)
    : `${bend(from.x, from.lane, start)}V${to.y - down}${bend(from.lane, to.x, to.y - down)}`;
  const edge = svg("path", {class: "edge", d: `M${from.x} ${start}${path}`});
  const ends = [from.item, to.item];
  selectionListeners.push(() => edge.classList.toggle("selected", ends.includes(selected.item)));
  return edge;
}

function drawNode({item, x, y}, topShare) {
  const {width, height} = graphSizes;
  const type = (item.writes[0] ?? item.reads[0])?.type ?? "";
  const isKernel = item.launches.length > 0;
  const {seconds, share} = totals(item.launches);
  const aside = isKernel ? [item.regions.at(-1), asSeconds(seconds)].filter(Boolean).join(" ") : item.kind;
  const longestTitle = 22;
  const ops = isKernel && describeOps(item.ops);
  const title = ops && ops.length <= longestTitle ? ops : item.name;
  const node = svg("g", {class: `node ${item.kind}`, transform: `translate(${x - width / 2} ${y})`},
    svg("rect", {class: "outline", width, height, rx: 6}),
    isKernel && svg("rect", {width: width * share / topShare, height, rx: 6, opacity: 0.2, fill: item.launches[0].color}),
    isKernel && svg("circle", {cx: 12, cy: 14, r: 4, fill: item.launches[0].color}),
    svg("text", {x: isKernel ? 21 : 8, y: 18, class: "name"}, shorten(title, longestTitle)),
    svg("text", {x: 8, y: 34}, shorten(type, 31 - aside.length)),
    svg("text", {x: width - 8, y: 34, "text-anchor": "end"}, aside));
  return isKernel ? standFor(item.launches, node) : fill(node, tipped(() => [item.name, type]), []);
}

function drawGraph() {
  if (!plan) return note(`There is no graph: ${whyNoPlan}.`);
  const nodes = plan.graph.map((item) => ({item, readers: []}));
  for (const node of nodes) {
    node.sources = unique(node.item.reads.flatMap((tensor) => tensor.from)).map((number) => nodes[number]);
    for (const source of node.sources) source.readers.push(node);
  }
  const rows = assignRows(nodes);
  const [left, right] = layOut(rows).map((reach) => Math.max(reach, 0) + 12);
  const [width, height] = [left + right, rows.length * (graphSizes.height + graphSizes.down)];
  const topShare = largest(nodes.map((node) => totals(node.item.launches).share)) || 1;
  const pane = html("div", {class: "pane graph"},
    svg("svg", {viewBox: `${-left} ${-graphSizes.down / 2} ${width} ${height}`,
                style: `max-width: ${width}px; min-width: ${0.7 * width}px`},
        nodes.map((node) => node.sources.map((source) => drawEdge(source, node))),
        nodes.map((node) => drawNode(node, topShare))));
  selectionListeners.push(() => reveal(pane, pane.querySelector(".node.selected")));
  return [note("Each box is the operators that were fused into one kernel, and is filled by its share. Weights are not drawn."), pane];
}

