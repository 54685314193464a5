"""`heddle inspect --html`, as headless Chromium shows it."""

import json
import re
import subprocess
from pathlib import Path
from urllib.parse import unquote

import onnx
import pytest

import heddle
from jobs import mpirun
from memory_models import hourglass, layers
from sample_models import AFFINE, LOOKUP, OPEN_AFFINE, parse
from test_commands import BIN, call
from test_names import AWKWARD_NAMES, awkward_model, imported

WATCH = """<script>
const problems = [];
addEventListener("error", (event) => problems.push(event.message));
addEventListener("securitypolicyviolation", (event) => problems.push(event.blockedURI));
</script>"""
PROBE = """<script>
const all = (selector) => [...document.querySelectorAll(selector)];
const texts = (selector) => all(selector).map((element) => element.textContent);
const send = (element, type) => element.dispatchEvent(new MouseEvent(type, {bubbles: true}));
const press = (label) => all("button").find((button) => button.textContent === label).click();
const shownRows = (section) =>
  all(`${section} tbody tr`).filter((row) => row.offsetParent)
    .map((row) => [...row.cells].map((cell) => cell.textContent));
const codeOfEach = () => all("#kernels tbody tr").filter((row) => row.offsetParent).map((row) => {
  row.click();
  const views = ["Schedule", "Loops", "Source", "Assembly"]
    .map((view) => (press(view), [view, texts("pre")[0]]));
  return {name: texts("aside h2 span")[0], ...Object.fromEntries(views)};
});
addEventListener("load", () => {
  let answer;
  try {
    answer = (() => { %s })();
  } catch (error) {
    problems.push(error.stack);
  }
  for (const element of all("main *"))
    for (const {name, value} of element.attributes)
      if (/NaN|Infinity|undefined/.test(value)) problems.push(`${name}=${value}`);
  problems.push(...document.body.innerText.match(/NaN|Infinity|undefined|\\[object /g) ?? []);
  document.body.textContent = `answer:${encodeURIComponent(JSON.stringify({answer, problems}))}`;
});
</script>"""


@pytest.fixture(autouse=True)
def in_temporary_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def browse(script):
    """What the script returns in page.html, which must raise no error, load nothing and show no stray NaN."""
    page = Path("page.html").read_text().replace("<title>", WATCH + "<title>", 1)
    Path("probed.html").write_text(page + PROBE % script)
    options = ["--headless", "--no-sandbox", "--disable-gpu", "--no-first-run", "--window-size=1500,1000"]
    offline = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
    command = ["chromium", *options, *offline, f"--user-data-dir={Path.cwd() / 'profile'}", "--dump-dom"]
    shown = subprocess.run(
        [*command, Path("probed.html").resolve().as_uri()],
        capture_output=True,
        text=True,
        timeout=120,
        check=True,
    )
    outcome = json.loads(unquote(re.search("<body>answer:([^<]*)", shown.stdout)[1]))
    assert outcome["problems"] == []
    return outcome["answer"]


def write_page(model, options=""):
    onnx.save(model, "model.onnx")
    call(f"heddle compile model.onnx -o model.heddle {options}")
    call("heddle inspect model.heddle --html page.html --no-run")
    return heddle.load("model.heddle")


def assert_each_kernel_has_its_own_code(views, module):
    names = [kernel["name"] for kernel in module.report()["kernels"]]
    assert sorted(view["name"] for view in views) == sorted(names)
    for view in views:
        assert view["Loops"].startswith("func ")
        assert view["Loops"] in module.source("tir")
        if not view["Schedule"].startswith("No step"):
            steps = "".join(f"# {step}\n" for step in view["Schedule"].splitlines())
            assert steps + view["Loops"] in module.source("tir")
        for title, kind in [("Source", "source"), ("Assembly", "asm")]:
            assert {name for name in names if re.search(rf"\b{name}\b", view[title])} == {view["name"]}
            assert all(part in module.source(kind) for part in view[title].split("\n\n"))


def test_a_timed_page_sorts_filters_and_selects():
    onnx.save(hourglass(3, 64, 64), "model.onnx")
    call("heddle inspect model.onnx --html page.html --threads 1")
    module = heddle.compile("model.onnx")
    kernels = module.report()["kernels"]
    seen = browse("""
        const seen = {headings: texts("#kernels th"), first: shownRows("#kernels"),
                      chosen: texts("aside small")};
        press("MFLOP"); seen.descending = shownRows("#kernels");
        press("MFLOP"); seen.ascending = shownRows("#kernels");
        seen.code = codeOfEach();
        send(all(".node.kernel")[1], "click");
        seen.linked = [texts("aside small")[0], texts("tr.selected td")[0], all(".point.selected").length];
        const [filter, grouped] = all("#kernels input");
        grouped.click(); seen.grouped = shownRows("#kernels"); grouped.click();
        filter.value = "SIGMOID"; send(filter, "input"); seen.filtered = shownRows("#kernels");
        return {...seen, counts: [".point", ".roof", ".node", ".edge"].map((kind) => all(kind).length)};""")

    def column(rows, heading):
        return [row[seen["headings"].index(heading)] for row in seen[rows]]

    times = [float(text) for text in column("first", "ms")]
    assert times == sorted(times, reverse=True)
    assert times[0] > 0
    assert seen["chosen"] == [f"step {column('first', 'step')[0]}"]
    expected = [f"{flops / 1e6:.2f}" for flops in sorted(kernel["flops"] for kernel in kernels)]
    assert column("ascending", "MFLOP") == column("descending", "MFLOP")[::-1] == expected
    assert len(seen["grouped"]) == len({kernel["name"] for kernel in kernels}) < len(kernels)
    assert sum(int(row[0]) for row in seen["grouped"]) == len(kernels)
    assert len(seen["filtered"]) == 3
    assert seen["linked"] == ["step 1", "1", 1]
    assert seen["counts"] == [6, 1, 8, 10]  # A chain of eight, and three edges that skip.
    assert_each_kernel_has_its_own_code(seen["code"], module)


@pytest.mark.parametrize("target", ["cuda:sm_80", "nvptx:sm_80", "rocm:gfx942"])
def test_finds_each_gpu_kernels_code(target):
    model = parse(
        "g (float16[16, 9000] x, float16[9000, 16] w) => (float16[16, 16] y) "
        "{ p = MatMul(x, w) y = Softmax(p) }"
    )
    module = write_page(model, f"--target {target}")
    assert any("_part" in kernel["name"] for kernel in module.report()["kernels"])
    assert_each_kernel_has_its_own_code(browse("return codeOfEach();"), module)


def test_boxes_of_a_large_graph_do_not_overlap():
    branches = "".join(f"c{i} = MatMul(x300, w{i}) " for i in range(9))
    model = layers(300, 8)
    extra = parse(f"g () => ({', '.join(f'float[8, 8] c{i}' for i in range(9))}) {{ {branches} }}").graph
    model.graph.node.extend(extra.node)
    model.graph.output.extend(extra.output)
    launches = len(write_page(model).report()["kernels"])
    boxes, rows = browse("""
        const boxes = all(".outline").map((box) => box.getBoundingClientRect());
        return [boxes.map(({left, top, right, bottom}) => [left, top, right, bottom]),
                shownRows("#kernels")];""")
    assert len(rows) == launches >= 300
    assert len(boxes) >= launches + 11
    for i, (left, top, right, bottom) in enumerate(boxes):
        assert not any(left < b[2] and b[0] < right and top < b[3] and b[1] < bottom for b in boxes[:i])


def test_shows_prefetches_under_a_memory_limit():
    onnx.save(layers(6, 128), "model.onnx")
    call("heddle inspect model.onnx --memory-limit 200KiB --html page.html")
    memory = heddle.compile("model.onnx", memory_limit="200KiB").report()["memory"]
    tips, copies = browse("""
        const tipOf = (element) => (send(element, "pointermove"), texts("#tip div"));
        return [all(".tenancy").map(tipOf), all(".copy").map(tipOf)];""")
    ahead = [window for window in memory["windows"] if window["start"] < window["use"]]
    assert ahead
    for window in ahead:
        assert [window["operand"], f"prefetched from step {window['start']}"] in [tip[::2] for tip in tips]
        assert f"fetch {window['operand']}" in [tip[0] for tip in copies]


def test_shows_shardings_and_collectives_from_a_job_of_two_ranks():
    onnx.save(layers(2, 16), "model.onnx")
    call("""heddle compile model.onnx -o m --mesh a=2 --shard 'w0=[{},{"a"}]' --shard 'w1=[{"a"},{}]'""")
    assert "mpirun" in call("heddle inspect m --html page.html").stderr
    job = mpirun(2, BIN / "heddle", "inspect", "m", "--html", "page.html", "--threads", "1")
    assert job.returncode == 0, job.stderr
    report = heddle.load("m").report()
    rows, drawn, facts = browse(
        """return [shownRows("#sharding"), texts(".collective .name"), texts("#overview dt")];"""
    )
    assert all([name, sharding] in rows for name, sharding in report["sharding"]["values"].items())
    assert report["collectives"]
    for collective in report["collectives"]:
        assert [collective["kind"], collective["cause"]] in [row[::2] for row in rows]
        assert collective["kind"] in drawn
    assert "Latency" in facts


def test_names_stay_text():
    path = "<b>modèle &amp; {{data}}.onnx"
    onnx.save(awkward_model(), path)
    call(f"heddle inspect '{path}' --dim '{AWKWARD_NAMES[0]}=1..3' --no-optimize --html page.html --no-run")
    title, shown, tags = browse("""
        for (const element of all(".launch, .tenancy, .node")) send(element, "pointermove");
        const shown = all("#kernels tr.launch")
            .flatMap((row) => (row.click(), texts("aside dd, aside dd button")));
        return [texts("h1")[0], shown, all("body *").map((element) => element.localName)];""")
    assert title == path
    assert set(map(imported, AWKWARD_NAMES)) <= set(shown)
    assert not {"b", "img", "style"} & set(tags)
    assert tags.count("script") == 3


def test_a_stripped_module_still_has_its_table():
    write_page(parse(AFFINE), "--strip")
    rows, graph, code = browse("""return [shownRows("#kernels"), texts("#graph p")[0], texts("pre")[0]];""")
    assert rows[0][-1] == "project, shift, clamp"
    assert "stripped" in graph
    assert "stripped" in code


def test_gives_no_rates_in_a_loop_or_for_a_range():
    looping = """g (float[batch, 4] x, float[4] h) => (float[batch, 4] y, float[4] last) <int64 trips = {5}> {
        y = Exp(x)
        first = Sqrt(h)
        last = Loop(trips, "", first) <body = b (int64 i, bool c, float[4] old)
                => (bool again, float[4] new) {
            again = Identity(c)
            new = Tanh(old)
        }>
    }"""
    onnx.save(parse(looping), "model.onnx")
    call("heddle inspect model.onnx --dim batch=1..999 --html page.html")
    headings, rows = browse("""return [texts("#kernels th"), shownRows("#kernels")];""")
    has_rate = {row[1].split("_")[0].lower(): bool(row[headings.index("GB/s")]) for row in rows}
    assert {op: has_rate[op] for op in ("exp", "sqrt", "tanh")} == {"exp": False, "sqrt": True, "tanh": False}


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        ("fixed.onnx --html fixed.onnx", 2, "would replace the model"),
        ("fixed.onnx --html page.html --json", 2, "excludes"),
        ("fixed.onnx --threads 2", 2, "requires --html"),
        ("fixed.onnx --html absent/page.html --no-run", 1, 'cannot write "absent/page.html"'),
        ("fixed.onnx --html page.html --device rocm:0", 3, "rocm"),
        ("open.onnx --html page.html", 1, "batch"),
    ],
)
def test_a_wrong_call_keeps_the_earlier_page(options, status, message):
    onnx.save(parse(LOOKUP), "fixed.onnx")
    onnx.save(parse(OPEN_AFFINE), "open.onnx")
    Path("page.html").write_text("earlier")
    assert message in call(f"heddle inspect {options}", status).stderr
    assert Path("page.html").read_text() == "earlier"
    assert onnx.load("fixed.onnx") == parse(LOOKUP)
