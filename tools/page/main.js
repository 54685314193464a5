const sections = [
  ["Overview", drawOverview], ["Kernels", drawKernels], ["Roofline", drawRoofline],
  ["Graph", drawGraph], ["Memory", drawMemory], ["Sharding", drawSharding],
];

document.title = `${data.title} · Heddle`;
fill(document.querySelector("header"), {}, [
  html("h1", {}, data.title),
  html("span", {class: "target"}, report.target, report.variants.length > 1 && `, of ${report.variants.length} variants`),
  html("nav", {}, sections.map(([title]) => html("a", {href: `#${title.toLowerCase()}`}, title))),
]);
fill(document.querySelector("main"), {},
     sections.map(([title, draw]) => html("section", {id: title.toLowerCase()}, html("h2", {}, title), draw())));

const detailsPane = document.querySelector("aside");
selectionListeners.push(() => {
  detailsPane.replaceChildren();
  fill(detailsPane, {}, drawDetails(selected));
});
if (launches.length) select(launches.reduce((a, b) => (weightOf(b) > weightOf(a) ? b : a)));
document.querySelector(".graph")?.scrollTo(0, 0);
