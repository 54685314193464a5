import subprocess

import heddle
from sample_models import parse

MODEL = """
g (int64[n] ids, float[1] total) => (float[n] rows, float[1] sum, float[1] next)
<float[3] table = {10, 20, 30}> {
    rows = Gather(table, ids)  more = ReduceSum(rows)  sum = Add(total, more)  next = Identity(sum)
}
"""


def test_a_c_program_runs_a_module(tmp_path):
    heddle.compile(parse(MODEL), dims={"n": (1, 4)}, state={"next": "total"}).save(tmp_path / "m.heddle")
    result = subprocess.run(
        ["c_api_check", tmp_path / "m.heddle"], capture_output=True, text=True, check=False
    )
    assert (result.returncode, result.stderr) == (0, "")
