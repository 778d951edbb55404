"""A sweep's page says that its models were taught, also where none of the sweep's settings shows it."""

import pytest

import hiersweep
from tests.helpers import PLAIN, TINY, sweep_file

pytestmark = pytest.mark.filterwarnings("ignore::hiersweep.Note")
SIZES = {"train_size": 200, "dev_size": 10, "test_size": 20, "gen_size": 30}


def says_taught(sweep, tmp_path):
    hiersweep.report(sweep, tmp_path / "out")
    page = (tmp_path / "out" / "index.html").read_text()
    assert ("<i>taught</i>" in page) != ("The training sentences fit two rules" in page)
    return "<i>taught</i>" in page


@pytest.mark.parametrize("shots", [0, 5])
def test_deciding_examples_in_a_file_teach(hs, tmp_path, shots):
    settings = [part for name, size in SIZES.items() for part in ("--set", f"{name}={size}")]
    hs("data", *settings, "--set", f"shots={shots}", "--out", "d")
    base = {name: value for name, value in TINY.items() if name not in SIZES}
    sweep = hiersweep.define("own", base=base | {"data_files": "d"})
    hiersweep.run(sweep, options=hiersweep.Options(ray=False, mlflow=False))
    assert says_taught(sweep, tmp_path) == (shots > 0)


@pytest.mark.parametrize("shots", [0, 5])
def test_deciding_examples_of_an_earlier_run_teach(hs, tmp_path, shots):
    hs("sweep", sweep_file(tmp_path, "first", SIZES | {"shots": shots}), *PLAIN)
    hs("sweep", sweep_file(tmp_path, "second", SIZES | {"init_from": "first"}), *PLAIN)
    assert says_taught("second", tmp_path) == (shots > 0)
