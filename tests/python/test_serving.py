"""One module in a long-lived server: many threads, many runs, and many reloads."""

import ctypes
import gc
import multiprocessing
import subprocess
import sys
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import heddle
from sample_models import parse

LAYER = """
layer (float[rows, 96] x, float[96, 200] w) => (float[rows, 200] y) {
    scores = MatMul(x, w)
    y = Softmax(scores)
}
"""


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("serving") / "layer.heddle"
    heddle.compile(parse(LAYER), dims={"rows": (1, 256)}).save(path)
    return path


def request(seed, rows):
    random = np.random.default_rng(seed)
    return {"x": random.random((rows, 96), np.float32), "w": random.random((96, 200), np.float32)}


def answer(inputs):
    exps = np.exp(inputs["x"].astype(np.float64) @ inputs["w"])
    return exps / exps.sum(axis=1, keepdims=True)


@pytest.mark.parametrize("shares_a_context", [False, True])
def test_eight_threads_each_get_their_own_answer(path, shares_a_context):
    module = heddle.load(path)
    run = module.context(threads=2).run if shares_a_context else lambda inputs: module.run(inputs, threads=2)
    start = threading.Barrier(8)

    def serve(client):
        requests = [request([client, turn], 1 + (37 * client + 61 * turn) % 256) for turn in range(8)]
        start.wait()
        return [(inputs, run(inputs)["y"]) for inputs in requests]

    with ThreadPoolExecutor(8) as pool:
        for served in pool.map(serve, range(8)):
            for inputs, y in served:
                assert_allclose(y, answer(inputs), rtol=1e-4)


@pytest.mark.parametrize("shares_a_context", [False, True])
def test_a_child_that_is_forked_in_the_middle_of_a_run_can_run_too(path, shares_a_context):
    module, inputs = heddle.load(path), request(0, 256)
    run = module.context(threads=2).run if shares_a_context else lambda inputs: module.run(inputs, threads=2)
    expected, is_done = run(inputs)["y"], threading.Event()

    def serve():
        while not is_done.is_set():
            run(inputs)

    def check():
        assert_array_equal(run(inputs)["y"], expected)

    with ThreadPoolExecutor(1) as pool:
        serving = pool.submit(serve)
        try:
            for _ in range(30):
                child = multiprocessing.get_context("fork").Process(target=check, daemon=True)
                child.start()
                child.join(timeout=60)
                assert child.exitcode == 0
        finally:
            is_done.set()
        serving.result()


@pytest.mark.parametrize("call", ["module", "context", "compile"])
def test_other_python_threads_go_on_meanwhile(path, call):
    module, inputs, graph = heddle.load(path), request(0, 256), heddle.from_onnx(parse(LAYER))
    context = module.context(threads=1)
    work = {
        "module": lambda: module.run(inputs, threads=1),
        "context": lambda: context.run(inputs),
        "compile": lambda: heddle.compile(graph, dims={"rows": 1}),
    }[call]
    begun, has_run = threading.Event(), threading.Event()
    other = threading.Thread(target=lambda: begun.wait() and has_run.set())
    usual = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # Now a thread runs only if this one lets go of the lock.
    try:
        other.start()
        begun.set()
        for _ in range(200):
            work()
            if has_run.is_set():
                break
        assert has_run.is_set()
    finally:
        sys.setswitchinterval(usual)
        other.join()


def test_compiling_leaves_the_signal_handlers_as_they_were():
    script = f"""
import os, signal, onnx, heddle
signal.signal(signal.SIGUSR1, lambda *_: print("handled"))
model = onnx.load_from_string({parse(LAYER).SerializeToString()})
heddle.compile(model, ["cpu", "rocm:gfx942"], dims=dict(rows=1))
os.kill(os.getpid(), signal.SIGUSR1)
os.kill(os.getpid(), signal.SIGXFSZ)  # Python ignores it.
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "handled\n"


class MallocInfo(ctypes.Structure):
    """The counts of glibc's `mallinfo2`."""

    _fields_ = (("counts", ctypes.c_size_t * 10),)


def count_mappings():
    """Those where `mmap` puts them. ThreadSanitizer's shadow lies far below, and splits at any `dlopen`."""
    in_library = ctypes.cast(ctypes.CDLL("libc.so.6").getpid, ctypes.c_void_p).value
    starts = [int(line.split("-")[0], 16) for line in Path("/proc/self/maps").read_text().splitlines()]
    return sum(start > in_library // 2 for start in starts)


def holdings():
    gc.collect()
    mallinfo = ctypes.CDLL(None).mallinfo2
    mallinfo.restype = MallocInfo
    counts = mallinfo().counts
    return {
        "heap, in smallest chunks": (counts[4] + counts[7]) // 32,
        "Python objects": sys.getallocatedblocks(),
        "mappings": count_mappings(),
        "files": len(list(Path("/proc/self/fd").iterdir())),
        "threads": len(list(Path("/proc/self/task").iterdir())),
    }


def growth(path, reloads, times):
    module, inputs = heddle.load(path), request(0, 3)

    def held_after(times):
        for _ in range(times):
            (heddle.load(path) if reloads else module).run(inputs, threads=2 if reloads else 1)
        return holdings()

    held_after(times // 2)
    before = held_after(times // 2)
    return {what: count - before[what] for what, count in held_after(times).items()}


@pytest.mark.parametrize(("reloads", "times"), [(False, 10_000), (True, 200)])
def test_nothing_grows(path, monkeypatch, reloads, times):
    monkeypatch.setenv("GLIBC_TUNABLES", "glibc.malloc.tcache_count=0")  # What it caches would count as held.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
        grown = fresh.submit(growth, path, reloads, times).result()
    # The smallest leak adds one for each time round.
    assert max(grown.values()) < times / 2, grown
