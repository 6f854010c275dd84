"""`eval` on policies that were trained elsewhere."""

import inspect
from pathlib import Path

import pytest
from made_up_policies import constant_graph
from numpy.testing import assert_allclose

import bcnoise

pytestmark = pytest.mark.usefixtures("blank_figures")

# The expert is paid 1 at each of ten steps, so a policy that plays 0.9 has a gap of 1 and an error of 0.1.


def test_an_export_is_compared_with_its_run_under_the_runs_settings(pendulum_run):
    exported = bcnoise.export(pendulum_run, out="policy.onnx")
    assert inspect.isfunction(bcnoise.export) and exported["max_difference"] < 1e-4
    first, second = (run["metrics"] for run in bcnoise.evaluate(exported, pendulum_run, episodes=5, workers=1)["runs"])
    assert first["evaluation"]["noise"]["sigma"] == 0.3 and first["expert"]["spec"] == "bundled"
    assert_allclose(
        *([m["clean"]["epsilon"], m["noisy"]["kl"], m["alpha"]["value"]] for m in (first, second)), rtol=0.1
    )


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("eval any.onnx", "Give --env"),
        ("eval any.onnx --env Pendulum-v1", "an observation has 3 numbers"),
        ("eval broken.onnx --env Pendulum-v1", "as an ONNX model"),
        ("eval toy:two_values --env Pendulum-v1", "The policy toy:two_values returned an action of the wrong shape"),
        ("eval rigs:derivative --env rigs:Level-v0 --workers 1", "The policy rigs:derivative keeps state"),
        ("export any.onnx", "cannot be exported"),
    ],
)
def test_a_policy_that_cannot_be_judged_is_refused(cli, line, cause):
    constant_graph("any.onnx")
    Path("broken.onnx").write_text("not a model")
    outcome = cli(line)
    assert outcome.status == 2 and cause in outcome.err


def test_a_stored_evaluation_does_not_import_its_policy_unasked(cli):
    cli("eval toy:one --env toy:Clock-v0 --episodes 2 --workers 1 --out judged")
    line = "eval --config judged/config.yaml --env toy:Clock-v0"
    assert "add: toy:one" in cli(line).err and cli(line, "toy:one").status == 0
