"""What a run logs for TensorBoard."""

import json
import re

from invocations import QUICK
from pytest import approx
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.plugins.custom_scalar.layout_pb2 import Layout
from tensorboard.plugins.hparams.metadata import parse_session_start_info_plugin_data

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
    assert len(patterns) > 8 and all(any(re.match(pattern, tag) for tag in tags) for pattern in patterns)
    content = log.SummaryMetadata("_hparams_/session_start_info").plugin_data.content
    session = parse_session_start_info_plugin_data(content)
    assert session.hparams["sigma"].number_value == 0.3 and session.group_name.startswith("sigma0.3-001")


def test_monitoring_can_be_turned_off(blank_figures):
    path = bcnoise.train(env="toy:Clock-v0", expert="toy:follow", monitor_episodes=0, **QUICK | {"steps": 10})["path"]
    tags = EventAccumulator(f"{path}/tensorboard").Reload().Tags()["scalars"]
    assert {tag.partition("/")[0] for tag in tags} == {"loss", "final"}
