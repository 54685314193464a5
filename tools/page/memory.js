// Who holds each part of the arena at each step, and when copies ran beside the kernels.

const memoryColors = {value: "var(--family-0)", fetched: "var(--family-2)", evicted: "var(--family-1)"};

function drawTenancy({box}, {name, offset, bytes, start, use, end, fetched, evicted}) {
  const fill = memoryColors[evicted ? "evicted" : fetched ? "fetched" : "value"];
  const last = Math.max(use, end - 1);
  const span = [offset, offset + bytes];
  const describe = () => [
    name,
    `${asBytes(bytes)} at offset ${offset}, ${last > use ? `steps ${use} to ${last}` : `step ${use}`}`,
    fetched && (start < use ? `prefetched from step ${start}` : "fetched just before its use"),
    evicted && "evicted after its last use",
  ];
  return svg("g", {class: "tenancy", click: () => select(launches[Math.min(use, launches.length - 1)]), ...tipped(describe)},
             start < use && box([start, use], span, {fill, class: "ahead"}),
             box([use, last + 1], span, {fill}));
}

function drawArena() {
  if (!plan) return note(`There is no map of the arena: ${whyNoPlan}.`);
  const tenancies = plan.arena.filter((tenancy) => tenancy.bytes > 0);
  if (!tenancies.length || !launches.length) return note("The model needs no arena.");
  const top = report.memory.arena_bytes;
  const frame = plot("The arena at each step", 340,
    {title: "step", ticks: ticksUpTo(launches.length, 1), label: String, fraction: (step) => step / launches.length},
    {ticks: ticksUpTo(top, 1), label: asBytes, fraction: (offset) => offset / top});
  const cursor = frame.box([0, 1], [0, top], {class: "cursor"});
  selectionListeners.push(() => cursor.setAttribute("x", frame.x(selected.step)));
  fill(frame.element, {}, [tenancies.map((tenancy) => drawTenancy(frame, tenancy)), cursor]);
  const any = (test, color, text) => (tenancies.some(test) ? [[color, text]] : []);
  return [
    html("h3", {}, "The arena"),
    frame.element,
    legend([
      [memoryColors.value, "computed"],
      ...any((tenancy) => tenancy.fetched, memoryColors.fetched, "fetched from slow memory, and pale while it is prefetched"),
      ...any((tenancy) => tenancy.evicted, memoryColors.evicted, "evicted afterwards"),
    ]),
  ];
}

function drawLastRun({kernels, copies}) {
  const tracks = ["evictions", "prefetches", "kernels"];
  const band = (track) => [tracks.indexOf(track) + 0.15, tracks.indexOf(track) + 0.85];
  const end = largest([...kernels, ...copies].map(({start, seconds}) => start + seconds));
  const frame = plot("Kernels and copies in the last run", 160,
    {title: "time", ticks: ticksUpTo(end), label: asSeconds, fraction: (seconds) => seconds / end},
    {ticks: [0.5, 1.5, 2.5], label: (middle) => tracks[Math.floor(middle)], fraction: (level) => level / tracks.length});
  const drawCopy = ({name, bytes, eviction, background, start, seconds}) => frame.box(
    [start, start + seconds], band(!background ? "kernels" : eviction ? "evictions" : "prefetches"),
    {class: background ? "copy" : "copy stall", fill: memoryColors[eviction ? "evicted" : "fetched"],
     ...tipped(() => [`${eviction ? "evict" : "fetch"} ${name}`, `${asBytes(bytes)} in ${asSeconds(seconds)}`])});
  fill(frame.element, {}, [
    kernels.map(({start, seconds}, step) =>
      standFor([launches[step]], frame.box([start, start + seconds], band("kernels"), {fill: memoryColors.value}))),
    copies.map(drawCopy),
  ]);
  return [html("h3", {}, "The last run"), frame.element,
          note("Kernels wait wherever their row has a gap or a copy.")];
}

function drawMemory() {
  const {memory} = report;
  const limited = memory.limit_bytes === null ? [] : [
    ["Limit", asBytes(memory.limit_bytes)],
    ["Resident weights", asBytes(memory.resident_weight_bytes)],
    ["Streamed", asBytes(memory.streamed_bytes)],
    ["Prefetched", asBytes(memory.prefetched_bytes)],
    ["Evicted", asBytes(memory.evicted_bytes)],
    ["Predicted stalls", asSeconds(memory.predicted_stall_seconds)],
  ];
  return [
    facts([["Arena", asBytes(memory.arena_bytes)], ["Lower bound", asBytes(memory.lower_bound_bytes)],
           ["State", memory.state_bytes && asBytes(memory.state_bytes)], ...limited]),
    drawArena(),
    timing.last_run?.copies.length > 0 && drawLastRun(timing.last_run),
    !memory.streamed_bytes && note("Nothing is prefetched: every weight is resident."),
  ];
}

