// Tables that sort and filter, and the one of kernels.

const compareNames = new Intl.Collator("en", {numeric: true}).compare;

/** A column has a `title` and each row's `value`. One of numbers also has a `format`. */
function sortableTable(columns, allRows, decorate = () => {}) {
  const body = html("tbody");
  const rows = allRows.map((row) => {
    const values = columns.map((column) => column.value(row));
    const cells = columns.map(({format, show, isWide}, i) => {
      if (format) return html("td", {class: "number"}, Number.isFinite(values[i]) && format(values[i]));
      return html("td", {class: isWide ? "wide" : undefined, title: values[i]}, show ? show(row) : values[i]);
    });
    const element = html("tr", {}, cells);
    decorate(row, element);
    const words = values.filter((value) => typeof value === "string").join("\n").toLowerCase();
    return {values, element, words};
  });

  const sortBy = (i) => {
    const was = headings[i].getAttribute("aria-sort");
    const isDescending = was ? was === "ascending" : Boolean(columns[i].format) && !columns[i].startsAscending;
    for (const heading of headings) heading.removeAttribute("aria-sort");
    headings[i].setAttribute("aria-sort", isDescending ? "descending" : "ascending");
    const compare = columns[i].format ? (a, b) => a - b : compareNames;
    const isBlank = (row) => Number.isNaN(row.values[i]);
    rows.sort((a, b) => isBlank(a) - isBlank(b) || (isDescending ? -1 : 1) * compare(a.values[i], b.values[i]));
    fill(body, {}, rows.map((row) => row.element));
    element.scrollTop = 0;
  };
  const headings = columns.map(({title, format}, i) =>
    html("th", {class: format && "number", click: () => sortBy(i)}, html("button", {}, title)));
  const element = html("div", {class: "pane"},
                       html("table", {}, html("thead", {}, html("tr", {}, headings)), body));
  fill(body, {}, rows.map((row) => row.element));
  const filter = (text) => {
    for (const row of rows) row.element.hidden = !row.words.includes(text.toLowerCase());
  };
  return {element, sortBy, filter};
}

const filterBox = (tables) => html("input", {
  type: "search", placeholder: "Filter", "aria-label": "Filter",
  input: (event) => tables.forEach((table) => table.filter(event.target.value)),
});

/** Each of `groups` is the launches of one row. */
function kernelTable(groups, firstColumn) {
  const fixed = (digits, unit) => (value) => (value / unit).toFixed(digits);
  const figure = (title, key, format) => ({title, value: (row) => row[key], format});
  const gather = (key) => (row) => unique(row.members.flatMap((launch) => launch[key])).join(", ");
  const shareBar = (share) => html("span", {class: "bar", style: `--share: ${100 * share / topShare}%`}, asPercent(share));
  const rows = groups.map((members) => ({members, ...totals(members)}));
  const topShare = largest(rows.map((row) => row.share)) || 1;
  const columns = [
    firstColumn,
    {title: "kernel", value: gather("name"), show: ({members: [first]}) => [swatch(first.color), shorten(first.name, 30)]},
    isTimed && figure("ms", "seconds", fixed(3, 1e-3)),
    figure("share", "share", shareBar),
    figure("MFLOP", "flops", fixed(2, 1e6)),
    figure("MB", "bytes", fixed(2, 1e6)),
    isTimed && figure("GFLOP/s", "flopRate", fixed(1, 1e9)),
    isTimed && figure("GB/s", "byteRate", fixed(1, 1e9)),
    launches.some((launch) => launch.schedule !== "default") && {title: "schedule", value: gather("schedule")},
    {title: "nodes", value: gather("nodes"), isWide: true},
    launches.some((launch) => launch.modules.length) && {title: "modules", value: gather("modules"), isWide: true},
  ].filter(Boolean);

  const table = sortableTable(columns, rows, ({members}, element) => {
    const choose = () => select(members[0]);
    fill(element, {class: "launch", tabindex: 0, click: choose, keydown: ({key}) => key === "Enter" && choose()}, []);
    selectionListeners.push(() => {
      if (element.classList.toggle("selected", members.includes(selected))) reveal(table.element, element);
    });
  });
  table.sortBy(columns.findIndex((column) => column.title === "share"));
  return table;
}

function drawKernels() {
  if (!launches.length) return note("The model launches no kernel.");
  const byLaunch = kernelTable(launches.map((launch) => [launch]),
                               {title: "step", value: (row) => row.members[0].step, format: String, startsAscending: true});
  const byKernel = kernelTable([...groupBy(launches, (launch) => launch.name).values()],
                               {title: "launches", value: (row) => row.members.length, format: String});
  byKernel.element.hidden = true;
  const change = ({target}) => {
    byLaunch.element.hidden = target.checked;
    byKernel.element.hidden = !target.checked;
  };
  return [
    html("div", {class: "controls"}, filterBox([byLaunch, byKernel]),
         html("label", {}, html("input", {type: "checkbox", change}), "Add up the launches of each kernel")),
    byLaunch.element,
    byKernel.element,
  ];
}

