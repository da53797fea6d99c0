"""The test cases of the installed onnx package, and `tinfer verify`, which runs them."""

import json
import shutil

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from conftest import TINFER, cli
from onnx_cases import LEFT_OUT, SUITES, write_cases


@pytest.fixture(scope="module")
def cases():
    return write_cases(TINFER.parent / "onnx-cases")


@pytest.mark.parametrize("flags", [[], ["--no-optimize"]], ids=["optimised", "plain"])
@pytest.mark.parametrize("suite", SUITES)
def test_suite(cases, suite, flags):
    names = [case.name for case in (cases / suite).iterdir()]
    names = [name for name in names if not LEFT_OUT.fullmatch(name)]
    report = json.loads(cli("verify", *names, *flags, "--json", cwd=cases / suite, status=None).stdout)
    assert report == {"passed": len(names), "failed": 0, "failures": {}}


@pytest.fixture
def case(cases, tmp_path):
    """A case whose expected output is 1% too large."""
    folder = shutil.copytree(cases / "node/test_exp", tmp_path / "suite/case")
    path = folder / "test_data_set_0/output_0.pb"
    onnx.save_tensor(numpy_helper.from_array(numpy_helper.to_array(onnx.load_tensor(path)) * np.float32(1.01)), path)
    return folder


def test_a_wrong_answer_fails(cases, case):
    report = json.loads(cli("verify", case.parent.parent, cases / "node/test_abs", "--json", status=1).stdout)
    assert (report["passed"], report["failed"]) == (1, 1)
    assert "60 of 60 elements differ" in report["failures"][str(case)]


def test_a_case_has_its_own_tolerances(case):
    (case / "data.json").write_text('{"rtol": 0.02}')
    cli("verify", case)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda case: (case / "data.json").write_text("{"), "data.json"),
        (lambda case: (case / "model.onnx").write_text("<html>"), "FAIL"),
        (lambda case: (case / "test_data_set_0/output_0.pb").unlink(), "output_0.pb"),
        (lambda case: (case / "test_data_set_0/output_1.pb").touch(), "more output files"),
        (lambda case: shutil.rmtree(case / "test_data_set_0"), "no test_data_set"),
    ],
)
def test_a_damaged_case_fails(case, damage, message):
    damage(case)
    assert message in cli("verify", case, status=1).stdout


def test_a_folder_without_cases_is_an_error(tmp_path):
    assert "no model.onnx" in cli("verify", tmp_path, status=3).stderr
    assert "not a folder" in cli("verify", tmp_path / "missing", status=3).stderr
