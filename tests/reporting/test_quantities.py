"""The table of quantities, and the outputs that are drawn through it."""

import csv
import html
import typing
from pathlib import Path

import pytest
from pytest import approx
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.plugins.hparams.metadata import parse_experiment_plugin_data

import bcnoise
from bcnoise.core.numbers import interval, number, percent, rounded_up
from bcnoise.core.records import Interval, Record
from bcnoise.evaluation.quantities import ARM, POLICY, QUANTITIES, SWEEP_LEVEL, Quantity, quantity
from bcnoise.evaluation.results import Certificate, Metrics, RunResult, Theorem8
from bcnoise.evaluation.summaries import Study, Sweep

pytestmark = pytest.mark.usefixtures("blank_figures")

RESULTS = {POLICY: RunResult, ARM: Study, SWEEP_LEVEL: Sweep}
SMALL = {"env": "Pendulum-v1", "max_episode_steps": 10, "workers": 1}
TRAINING = SMALL | {"episodes": 3, "steps": 2, "hidden": 4, "eval_episodes": 4, "success_return": -50}


@pytest.fixture
def add_row():
    before = list(QUANTITIES)
    yield QUANTITIES.append
    QUANTITIES[:] = before


def record_in(annotation):
    """Find the record in a type such as `list[Arm]` or `Clean | None`."""
    if isinstance(annotation, type) and issubclass(annotation, Record):
        return annotation
    return next(filter(None, map(record_in, typing.get_args(annotation))), None)


def has_key(record, key):
    for name in key.replace("[]", "").split("."):
        fields = record.model_fields if record else {}
        by_json_name = {field.serialization_alias or own: field for own, field in fields.items()}
        if name not in by_json_name:
            return False
        record = record_in(by_json_name[name].annotation)
    return True


def page_of(result):
    return html.unescape(Path(result["path"], "report.html").read_text("utf-8"))


def table_of(result, name):
    lines = html.unescape(Path(result["path"], "tables", f"{name}.md").read_text("utf-8")).splitlines()
    header, _, *rows = [line.strip("| ").split(" | ") for line in lines]
    return header, rows


def board_of(result):
    return EventAccumulator(str(Path(result["path"], "tensorboard"))).Reload()


def test_every_key_is_in_the_records():
    assert not has_key(RunResult, "clean.gaps") and not has_key(RunResult, "clean.epsilon.mean")
    for row in QUANTITIES:
        total = row.out_of and row.key.removesuffix(row.field) + row.out_of
        for key in filter(None, (row.key, row.vacuous_if, row.only_with, total)):
            assert has_key(RESULTS[row.subject], key), key


def test_no_two_rows_share_a_key_or_a_tag_and_each_meaning_is_a_sentence():
    tags = [tag for row in QUANTITIES for tag in (row.board_tags.curve, row.board_tags.final) if tag]
    assert len(set(tags)) == len(tags)
    assert len({row.key for row in QUANTITIES}) == len(QUANTITIES)
    assert all(row.meaning.endswith(".") for row in QUANTITIES)


def test_a_row_that_would_mislead_is_refused():
    with pytest.raises(ValueError, match="must be rounded"):
        Quantity("certificate.ceiling", "Ceiling", "share", "It is a limit.", "guarantee")
    with pytest.raises(ValueError, match="cannot be in the table of estimates"):
        Quantity("certificate.ceiling", "Ceiling", "share", "It is a limit.", "estimate", table="estimates")


def test_a_value_is_rounded_as_its_row_says_and_is_a_dash_where_it_does_not_apply():
    limits = {"success_at_least": 0.9699, "gap_at_most": 12.31}
    metrics = Metrics(
        certificate=Certificate(confidence=0.95, episodes=9, success_return=None, ceiling=1, **limits),
        theorem8=Theorem8(bound=12.31, q_max=1, q_max_source="declared", vacuous=True),
    )
    assert quantity("certificate.success_at_least").text(metrics) == "96.9%"
    assert quantity("certificate.gap_at_most").text(metrics) == "12.4"
    assert quantity("theorem8.bound").marked_text(metrics) == "12.3 (vacuous)"
    assert quantity("clean.gap").text(metrics) == "–"


def test_one_new_row_reaches_the_report_its_glossary_tensorboard_and_comparisons(add_row):
    meaning = "The ceiling is the most that so few episodes could certify."
    add_row(Quantity("certificate.ceiling", "Ceiling of the proof", "share", meaning, "estimate"))
    run = bcnoise.train(**TRAINING, sigma=0.1, snapshots=2, monitor_episodes=2)
    value = run["certificate"]["ceiling"]

    assert table_of(run, "further-results-1")[1] == [["Ceiling of the proof", number(value), "share", "estimate"]]
    assert page_of(run).count(meaning) == 1
    (record,) = csv.DictReader(Path(run["path"], "results.csv").read_text("utf-8").splitlines())
    assert float(record["certificate.ceiling"]) == value

    board = board_of(run)
    assert board.Scalars("final/certificate.ceiling")[0].value == approx(value)
    assert [event.step for event in board.Scalars("certificate.ceiling/value")] == [1, 2]
    experiment = parse_experiment_plugin_data(board.SummaryMetadata("_hparams_/experiment").plugin_data.content)
    assert experiment.metric_infos[-1].display_name == "Ceiling of the proof"

    compared = bcnoise.evaluate(run["path"], snapshots=True, episodes=4, workers=1)
    header, rows = table_of(compared, "further-results-1")
    assert header == ["Policy", "ceiling of the proof (estimate)"] and len(rows) == 2
    assert meaning in page_of(compared)


def test_a_new_row_can_join_one_of_the_main_tables(add_row):
    add_row(Quantity("clean.starts", "Different starts", "count", "They differ.", "estimate", table="estimates"))
    add_row(Quantity("certificate.ceiling", "Ceiling", "share", "It caps.", "guarantee", percent, table="bounds"))
    run = bcnoise.train(**TRAINING, sigma=0.1, snapshots=2, monitor_episodes=0)
    assert table_of(run, "results-2")[1][-1] == ["Different starts", "4.00", "4.00"]
    ceiling = percent(run["certificate"]["ceiling"])
    assert table_of(run, "bounds-and-certificate-1")[1][-1] == ["Ceiling", ceiling, "guarantee, 95%"]
    assert "Further results" not in page_of(run)

    compared = bcnoise.evaluate(run["path"], snapshots=True, episodes=4, workers=1)
    assert "different starts" in table_of(compared, "results-3")[0]
    assert table_of(compared, "bounds-and-certificate-2")[0][-1] == "ceiling"


def test_one_new_row_reaches_a_studys_tables_its_glossary_and_tensorboard(add_row):
    meaning = "It counts whoever acted while the data was collected."
    add_row(Quantity("arms[].collection_return", "Return while collecting", "return", meaning, "estimate"))
    study = bcnoise.study(**TRAINING, sigmas=[0.1], seeds=2)
    (arm,) = study["arms"]
    header, rows = table_of(study, "further-results-1")
    assert header == ["Arm", "return while collecting (estimate)"]
    assert rows == [["BC, σ = 0.1", interval(Interval(**arm["collection_return"]))]]
    assert meaning in page_of(study)
    (event,) = board_of(study).Scalars("study/Pendulum-v1/bc/3 episodes/collection_return (step = 1000 σ)")
    assert (event.step, event.value) == (100, approx(arm["collection_return"]["mean"]))


def test_one_new_row_reaches_a_sweeps_table_and_tensorboard(add_row):
    add_row(Quantity("curves[].points[].episodes", "Tries", "count", "They were run.", "estimate", rounded_up))
    sweep = bcnoise.sweep(**SMALL, sigmas=[0, 0.5], episodes=3, seeds=1)
    header, rows = table_of(sweep, "results-1")
    assert header[-1] == "tries" and [row[-1] for row in rows] == ["3.00", "3.00", "–"]
    assert "They were run." in page_of(sweep)
    assert any("/episodes " in tag for tag in board_of(sweep).Tags()["scalars"])
