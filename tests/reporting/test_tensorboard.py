"""What a run logs for TensorBoard."""

import json
import re
from pathlib import Path

from invocations import QUICK
from pytest import approx
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.plugins.custom_scalar.layout_pb2 import Layout
from tensorboard.plugins.hparams.metadata import parse_experiment_plugin_data, parse_session_start_info_plugin_data

import bcnoise


def test_tensorboard_has_curves_a_layout_and_a_row_of_results(pendulum_run):
    log = EventAccumulator(str(pendulum_run / "tensorboard")).Reload()
    metrics, tags = json.loads((pendulum_run / "metrics.json").read_text()), log.Tags()["scalars"]
    for tag in (
        "return/expert",
        "return/imitator",
        "gap/mean",
        "error/epsilon",
        "error/epsilon_alpha",
        "theorem8/bound",
    ):
        assert [event.step for event in log.Scalars(tag)] == [510, 1005, 1500]
    for tag in ("loss/training", "loss/validation"):
        assert log.Scalars(tag)[-1].value < log.Scalars(tag)[0].value / 10
    assert {event.value for event in log.Scalars("monitoring/episodes")} == {10}
    assert log.Scalars("final/gap")[0].value == approx(metrics["clean"]["gap"]["mean"])
    assert log.Scalars("return/expert")[0].value != approx(metrics["clean"]["expert"]["mean"])  # other episodes

    (event,) = log.Tensors("custom_scalars__config__")
    charts = [c for group in Layout.FromString(event.tensor_proto.string_val[0]).category for c in group.chart]
    patterns = [tag for chart in charts for tag in chart.multiline.tag]
    patterns += [tag for chart in charts for s in chart.margin.series for tag in (s.value, s.lower, s.upper)]
    unmatched = [pattern for pattern in patterns if not any(re.match(pattern, tag) for tag in tags)]
    assert len(patterns) > 8 and unmatched == ["^rounds/noise", "^rounds/number$", "^rounds/episodes$"]  # it has one
    content = log.SummaryMetadata("_hparams_/session_start_info").plugin_data.content
    session = parse_session_start_info_plugin_data(content)
    assert session.hparams["sigma"].number_value == 0.3 and session.group_name.startswith("sigma0.3-001")
    assert sorted(session.hparams)[:2] == ["Score", "Success rate"]  # the columns that come first
    assert float(session.hparams["Score"].string_value) == approx(metrics["clean"]["normalized_score"], abs=0.001)
    assert log.SummaryMetadata("error/epsilon").display_name == "Action error ε"


def test_darts_rounds_have_their_fitted_noise_and_a_run_without_noise_has_every_result_that_is_shown(blank_figures):
    flags = {"env": "Pendulum-v1", "method": "dart", "rounds": 3, "steps": 90, "episodes": 6, "eval_episodes": 2}
    run = bcnoise.train(**QUICK | flags, snapshots=0, out="run")
    log = EventAccumulator("run/tensorboard").Reload()
    assert [(event.step, event.value) for event in log.Scalars("rounds/episodes")] == [(0, 2), (30, 4), (60, 6)]
    (dataset,) = map(bcnoise.load_dataset, Path("data").iterdir())
    fitted = [dataset[at].noise_law.covariance[0][0] ** 0.5 for at in (1, 2, 4)]
    assert [event.value for event in log.Scalars("rounds/noise")] == approx(fitted)
    declared = parse_experiment_plugin_data(log.SummaryMetadata("_hparams_/experiment").plugin_data.content)
    assert run["theorem8"] is None and all(log.Scalars(metric.name.tag) for metric in declared.metric_infos[:5])


def test_monitoring_can_be_turned_off(blank_figures):
    path = bcnoise.train(env="toy:Clock-v0", expert="toy:follow", monitor_episodes=0, **QUICK | {"steps": 10})["path"]
    tags = EventAccumulator(f"{path}/tensorboard").Reload().Tags()["scalars"]
    assert {tag.partition("/")[0] for tag in tags} == {"loss", "final"}
