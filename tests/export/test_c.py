"""The C file: what it computes, how it builds, and the evaluation of that very code."""

import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from arms import reaches
from invocations import CART
from made_up_policies import lopsided_policy, with_a_window
from numpy.testing import assert_allclose
from programs import needs
from pytest import approx

import bcnoise
from bcnoise.experts.c_policy import read_description
from bcnoise.imitator.scaling import Scaling

pytestmark = pytest.mark.usefixtures("blank_figures")

STRICT = ["-std=c99", "-O2", "-Wall", "-Wextra", "-pedantic", "-Wdouble-promotion", "-Wshadow", "-Werror"]
CORTEX_M4 = ["-mcpu=cortex-m4", "-mthumb", "-mfpu=fpv4-sp-d16", "-mfloat-abi=hard"]
MAIN = """
#include <stdio.h>
#include "p.h"
int main(void)
{
    p_state state;
    float observation[P_OBSERVATIONS], action[P_ACTIONS];
    p_reset(&state);
    for (;;) {
        for (int i = 0; i < P_OBSERVATIONS; i++)
            if (scanf("%f", observation + i) != 1)
                return 0;
        printf("%d", (int)p_act(&state, observation, action));
        for (int j = 0; j < P_ACTIONS; j++)
            printf(" %.9g", (double)action[j]);
        printf("\\n");
    }
}
"""


def in_c(observations):
    """The statuses and the actions of one episode, from a program of its own around p.c."""
    Path("main.c").write_text(MAIN)
    subprocess.run(["cc", *STRICT, "main.c", "p.c", "-o", "main", "-lm"], check=True)
    text = " ".join(map(str, np.ravel(observations)))
    printed = subprocess.run(["./main"], input=text, capture_output=True, text=True, check=True).stdout
    rows = np.loadtxt(printed.splitlines(), ndmin=2)
    return rows[:, 0].tolist(), rows[:, 1:]


@needs("cc")
@pytest.mark.parametrize("activation", ["tanh", "relu", "silu", "gelu", "elu"])
def test_c_holds_the_normalisation_and_the_clipping(activation):
    policy = lopsided_policy(activation)
    assert bcnoise.export("policy.safetensors", format="c", out="p.c")["max_difference"] < 1e-3
    observations = np.random.default_rng(1).normal([0, 7, 50], 2, (300, 3)).astype(np.float32)
    assert_allclose(in_c(observations)[1], policy(observations), atol=1e-3)


@needs("cc")
def test_c_keeps_a_history_and_a_chunk_and_reports_leaving_the_trained_range():
    policy = with_a_window()
    bcnoise.export("policy.safetensors", format="c", out="p.c")
    statuses, actions = in_c([10, 20, 50, 60, 64, 0, 200])
    assert actions.ravel().tolist() == [11, 10, 51, 80, 65, 68, 100]
    assert statuses == [0, 0, 0, 0, 1, 0, 1]
    assert policy.outside_training([[60], [64], [-1]]).ravel().tolist() == [False, True, True]


@needs("cc")
def test_a_bad_observation_gives_a_status_and_a_safe_action_in_c_and_an_error_in_python():
    policy = with_a_window()
    bcnoise.export("policy.safetensors", format="c", out="p.c")
    statuses, actions = in_c([np.nan, 10, np.inf, 20, 30])
    assert (statuses, actions.ravel().tolist()) == ([2, 0, 2, 0, 0], [7, 11, 11, 21, 30])
    with pytest.raises(bcnoise.InputError, match="Column 0 of the observation is NaN"):
        policy.episode()([np.nan])
    with pytest.raises(bcnoise.InputError, match="Column 1 of the observation is NaN"):
        lopsided_policy()([[0, 7, 50], [0, np.inf, 50]])


@needs("cc")
def test_an_observation_that_overflows_the_network_gives_no_nan():
    lopsided_policy("silu")
    bcnoise.export("policy.safetensors", format="c", out="p.c")
    statuses, actions = in_c([3e38, -3e38, 3e38])
    assert (statuses, actions.tolist()) == ([2], [[50, 0]])


@needs("arm-none-eabi-gcc")
def test_it_builds_for_a_cortex_m4_and_calls_nothing_but_the_compilers_own_helpers(pendulum_run):
    bcnoise.export(pendulum_run, format="c", out="p.c")
    subprocess.run(["arm-none-eabi-gcc", *STRICT, *CORTEX_M4, "-c", "p.c"], check=True)
    listed = subprocess.run(["arm-none-eabi-nm", "p.o"], capture_output=True, text=True, check=True).stdout
    symbols = [line.split()[-2:] for line in listed.splitlines()]
    assert {name for kind, name in symbols if kind == "U"} <= {"memcpy", "memmove", "memset"}
    assert {kind for kind, _ in symbols} <= set("UTtr")  # so it has no variables of its own


@needs("cc")
def test_names_from_the_user_stay_comments_or_identifiers():
    with_a_window(env="*/ #error \\\n??/", observation_columns=["x */ int y; /*\n#error"])
    bcnoise.export("policy.safetensors", format="c", out="2 fast.c")
    subprocess.run(["cc", *STRICT, "-c", "2 fast.c"], check=True)
    assert "policy_2_fast_act(" in Path("2 fast.h").read_text()
    with pytest.raises(bcnoise.InputError, match="cannot include"):
        bcnoise.export("policy.safetensors", format="c", out='a"b.c')


@needs("cc")
@pytest.mark.parametrize("name", ["bcnoise-policy: z", 'x\nbcnoise-policy: {"format": 9}'])
def test_a_name_that_holds_the_descriptions_marker_is_only_a_name(name):
    with_a_window(env=name, observation_columns=[name])
    bcnoise.export("policy.safetensors", format="c", out="p.c")
    assert read_description(Path("p.c")).origin["observation_columns"] == [name]


@needs("cc")
def test_the_mean_action_of_offsets_is_an_action_where_the_file_records_none():
    """The offsets have the mean 2, and the column that they are added to has the mean 40."""
    inputs = Scaling(np.array([40.0, 0]), np.ones(2))
    outputs = Scaling(np.full(3, 2.0), np.ones(3))
    replace(with_a_window(mean_action=None), inputs=inputs, outputs=outputs).save(Path("policy.safetensors"))
    bcnoise.export("policy.safetensors", format="c", out="p.c")
    assert in_c([np.nan])[1].tolist() == [[42]]


@needs("cc")
def test_eval_runs_the_code_in_the_file(cli):
    run, task = bcnoise.train(**CART, history=2, chunk=2, execute=2), {name: CART[name] for name in ("env", "expert")}
    bcnoise.export(run["path"], format="c", out="p.c")
    shipped = bcnoise.evaluate("p.c", **task, episodes=10, workers=2, repeat=True)
    assert shipped["noisy"]["imitator"] == approx(run["noisy"]["imitator"], rel=1e-3)
    parameters = (2 * 32 + 32) + (32 * 32 + 32) + (32 * 2 + 2)
    for result in (run, shipped):
        assert (result["policy"]["parameters"], result["policy"]["bytes"]) == (parameters, 4 * parameters)
        assert result["policy"]["microseconds"] > 0 and result["policy"]["expert_microseconds"] > 0

    Path("p.c").write_text(Path("p.c").read_text().replace("action[j] = state->last_action[j];", "action[j] = 1;"))
    assert bcnoise.evaluate("p.c", **task, episodes=10, workers=1)["clean"]["imitator"]["mean"] < -300


def test_a_c_file_that_only_a_config_names_is_not_compiled(cli, pendulum_run, monkeypatch):
    bcnoise.export(pendulum_run, format="c", out="p.c")
    Path("theirs.yaml").write_text("runs: [p.c]\n")
    monkeypatch.setenv("CC", "touch compiled --")
    for line in ("eval --config theirs.yaml", "train --env Pendulum-v1 --expert p.c"):
        outcome = cli(line)
        assert outcome.status == 2 and "p.c" in outcome.err and not Path("compiled").exists()


def test_without_a_compiler_the_export_says_that_it_is_unchecked(pendulum_run, monkeypatch):
    monkeypatch.setenv("CC", "no-such-compiler")
    result = bcnoise.export(pendulum_run, format="c", out="p.c")
    assert result["max_difference"] is None and "not checked" in result["warnings"][0] and Path("p.h").exists()


def test_a_policy_that_samples_is_refused():
    run = bcnoise.train(**CART | {"steps": 1}, head="flow")
    with pytest.raises(bcnoise.InputError, match="the head flow"):
        bcnoise.export(run["path"], format="c")


@needs("cc")
@pytest.mark.parametrize("flags", [{}, {"chunk": 4, "history": 2}])
def test_c_refuses_a_start_in_other_units_and_then_acts_as_python_does(recorded, flags):
    recorded(reaches())
    run = bcnoise.train(data="d", steps=30, snapshots=0, **flags)
    bcnoise.export(run, format="c", out="p.c")
    good = reaches(seed=1)[0]["observation.state"][:9]
    statuses, actions = in_c([100 * good[0], *good, 100 * good[0]])
    assert (statuses[0], statuses[-1]) == (3, 1) and 3 not in statuses[1:]
    assert_allclose(actions[1:-1], list(map(bcnoise.load_policy(run["path"]).episode(), good)), atol=1e-4)
