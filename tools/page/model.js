// What the views share: the launches with their figures, and which one is selected.

const data = JSON.parse(document.getElementById("data").textContent);
const {report, timing} = data;
const isTimed = !timing.missing;
const plan = data.sources.plan.text ? JSON.parse(data.sources.plan.text) : undefined;
const whyNoPlan = data.sources.tir.missing ?? "an earlier version of Heddle compiled the module";

const launches = report.kernels.map((kernel, step) => ({...kernel, step, seconds: timing.kernels?.[step]}));
for (const item of plan?.graph ?? []) {
  item.launches = launches.slice(item.first, item.first + item.launches);
  for (const launch of item.launches) launch.item = item;
}

/** Time, or with none, operations: what sizes and shares stand for. */
const weightOf = (launch) => (isTimed ? launch.seconds : launch.flops);
const totalWeight = sum(launches.map(weightOf)) || 1;

/** The report counts one trip of a loop, and open dimensions at sizes of its own. A time is of what really ran. */
function isCountedExactly({item}) {
  const tensors = [...(item ? [...item.reads, ...item.writes] : [...data.inputs, ...data.outputs]), ...data.state];
  return !item?.regions.includes("loop") && tensors.every(({type}) => /^\w+\[[\d, ]*\]$/.test(type));
}
for (const launch of launches) launch.isExact = isCountedExactly(launch);

/** The figures of some launches together. */
function totals(some) {
  const [flops, bytes, seconds] = ["flops", "bytes", "seconds"].map((key) => sum(some.map((one) => one[key])));
  const hasRates = seconds > 0 && some.every((one) => one.isExact);
  return {
    flops, bytes, seconds,
    share: sum(some.map(weightOf)) / totalWeight,
    intensity: flops / bytes,
    flopRate: hasRates ? flops / seconds : NaN,
    byteRate: hasRates ? bytes / seconds : NaN,
  };
}

/** "Conv + Add ×2 + Relu". */
const describeOps = (ops) =>
  [...groupBy(ops, String)].map(([op, all]) => (all.length > 1 ? `${op} ×${all.length}` : op)).join(" + ");

/** Kernels that differ only in their number are a family. The heaviest families have a color each. */
const families = [...groupBy(launches, (launch) => launch.name.replace(/(_v?\d+)+$/, ""))]
  .map(([name, members]) => ({name, members, share: totals(members).share}))
  .sort((a, b) => b.share - a.share);
const familyColors = 7;
families.forEach((family, place) => {
  family.color = `var(--family-${Math.min(place, familyColors)})`;
  for (const launch of family.members) launch.color = family.color;
});

let selected;
const selectionListeners = [];

function select(launch) {
  selected = launch;
  for (const listener of selectionListeners) listener();
}

/** Makes the element stand for those launches: it describes them, selects one, and shows when one is selected. */
function standFor(some, element) {
  selectionListeners.push(() => element.classList.toggle("selected", some.includes(selected)));
  const describe = () => {
    const {seconds, share, flops, bytes, flopRate} = totals(some);
    return [
      `${some[0].name}, step ${some[0].step}`,
      [asSeconds(seconds), asPercent(share), asFlops(flops), asBytes(bytes), perSecond(asFlops(flopRate))]
        .filter(Boolean).join(" · "),
      some[0].nodes.join(", "),
    ];
  };
  element.classList.add("launch");
  return fill(element, {click: () => select(some[0]), ...tipped(describe)}, []);
}

