// The selected launch: its figures, its operands, and its part of each text that the module keeps.

/** How a function starts, with its name, and how it ends, in each language. */
const functionForms = {
  tir: [/^(?:# .*\n)*func (\w+)\([^]*?^\}$/gm],
  source: [/^define [^@\n]*@"?(\w+)[^]*?^\}$/gm, /^extern "C" __global__ .*?(\w+)\(\n[^]*?^\}$/gm],
  asm: [/^\.visible \.entry (\w+)\([^]*?^\}$/gm, /^([A-Za-z_]\w*)[\w.]*:[^]*?^\.Lfunc_end\d+:/gm],
};
const functionsByKind = new Map();

/** By name. A CPU kernel's tasks go under the kernel's. */
function functionsIn(kind) {
  if (!functionsByKind.has(kind)) {
    const found = functionForms[kind].flatMap((form) => [...data.sources[kind].text.matchAll(form)]);
    functionsByKind.set(kind, groupBy(found, (match) => match[1]));
  }
  return functionsByKind.get(kind);
}

function textOf(kind, {name}) {
  if (data.sources[kind].missing) return `Not here: ${data.sources[kind].missing}.`;
  // One scheduled function may become several kernels, whose names add to its own.
  const functions = functionsIn(kind);
  while (kind === "tir" && !functions.has(name) && name.includes("_")) name = name.slice(0, name.lastIndexOf("_"));
  return functions.get(name)?.map((match) => match[0]).join("\n\n") ?? "Not found: see `heddle inspect --source`.";
}

const isStep = (line) => line.startsWith("# ");
const codeViews = {
  Schedule(launch) {
    if (data.sources.tir.missing) return textOf("tir", launch);
    const steps = textOf("tir", launch).split("\n").filter(isStep);
    return steps.map((line) => line.slice(2)).join("\n") || "No step was applied: its loops run as they were written.";
  },
  Loops: (launch) => textOf("tir", launch).split("\n").filter((line) => !isStep(line)).join("\n"),
  Source: (launch) => textOf("source", launch),
  Assembly: (launch) => textOf("asm", launch),
};
let codeView = "Schedule";

function drawCode(launch) {
  const code = html("pre", {tabindex: 0});
  const show = (view) => {
    codeView = view;
    code.textContent = codeViews[view](launch);
    for (const tab of tabs) tab.setAttribute("aria-pressed", tab.textContent === view);
  };
  const tabs = Object.keys(codeViews).map((view) => html("button", {click: () => show(view)}, view));
  show(codeView);
  return [html("div", {class: "tabs"}, tabs), code];
}

function describeTensor({name, type, constant, from}) {
  const [writer] = from.flatMap((number) => plan.graph[number].launches.slice(-1));
  return html("div", {},
              writer ? html("button", {class: "link", click: () => select(writer)}, name) : name,
              html("span", {class: "type"}, [type, constant && "weight", shardings.get(name)].filter(Boolean).join(" ")));
}

function drawDetails(launch) {
  const {seconds, share, flops, bytes, flopRate, byteRate} = totals([launch]);
  const {item} = launch;
  const neighbor = (offset, label, sign) => html("button", {
    "aria-label": label, disabled: launches[launch.step + offset] ? undefined : "",
    click: () => select(launches[launch.step + offset])}, sign);
  const lists = [
    ["Operators", item && describeOps(item.ops)],
    ["Nodes", launch.nodes.join(", ")],
    ["Modules", launch.modules.join(", ")],
    ["Inside", item?.regions.map((region) => `a ${region}`).reverse().join(" in ")],
    ["Reads", item?.reads.map(describeTensor)],
    ["Writes", item?.writes.map(describeTensor)],
  ];
  return [
    html("h2", {}, swatch(launch.color), html("span", {}, launch.name),
         neighbor(-1, "Previous step", "‹"), html("small", {}, `step ${launch.step}`), neighbor(1, "Next step", "›")),
    facts([["Time", asSeconds(seconds)], ["Share", asPercent(share)], ["Operations", asFlops(flops)],
           ["Bytes", asBytes(bytes)], ["Speed", perSecond(asFlops(flopRate))], ["Traffic", perSecond(asBytes(byteRate))],
           ["Schedule", launch.schedule]]),
    html("dl", {class: "lists"},
         lists.filter(([, value]) => value?.length).map(([label, value]) => [html("dt", {}, label), html("dd", {}, value)])),
    drawCode(launch),
  ];
}

