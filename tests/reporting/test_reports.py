"""The HTML reports, as a browser shows them."""

import csv
import json
import os
import re
import shutil
from dataclasses import replace
from pathlib import Path

import imageio_ffmpeg
import numpy as np
import pytest
import toy
from invocations import QUICK
from playwright.sync_api import sync_playwright
from pytest import approx
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import bcnoise
from bcnoise.core.numbers import percent
from bcnoise.core.records import RecipeRecord
from bcnoise.evaluation.results import RunResult
from bcnoise.evaluation.summaries import Study
from bcnoise.reporting import run_charts
from bcnoise.reporting.page import Answers, write_page
from bcnoise.reporting.run_report import write_run_report
from bcnoise.reporting.study_report import write_study_report
from bcnoise.reporting.terminal import as_text
from bcnoise.sim.environment import open_environment

HOSTILE = "=1+1 <img src=x onerror=alert(1)> $\\frac$ [red] é"
CLOCK = "--env toy:Clock-v0 --expert toy:one --workers 1"


@pytest.fixture
def three_policies():
    """Paid 1 and 0.9 a step, and 0.99 plus a wobble that twenty episodes cannot see through."""
    env = open_environment("toy:Clock-v0")
    for name, weight, bias in (("worse", 0, 0.9), (HOSTILE, 0, 1), ("wobbly", 1, 0.95)):
        origin = {"env": env.id, "settings": {"lr": bias, "steps": 7}}
        replace(toy.linear_policy(env, [[weight], [0]], [bias]), origin=origin).save(Path(f"{name}.safetensors"))
    return [f"{name}.safetensors" for name in ("worse", HOSTILE, "wobbly")]


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    if chromium is None and not os.environ.get("CI"):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


_CUT = """[...document.querySelectorAll('.scroll')].filter(box => box.scrollWidth > box.clientWidth + 1).length"""
_ROWS = """[...document.querySelectorAll('tbody tr')].map(
    row => [...row.cells].map(cell => (cell.querySelector('.value') ?? cell).textContent))"""


def opened(browser, report):
    """The text of each table row by its first cell, and the page, which must be sound on a narrow window."""
    page, requests, errors = browser.new_page(viewport={"width": 380, "height": 800}), [], []
    page.on("request", lambda request: requests.append(request.url))
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda message: errors.append(message))
    page.goto(report.absolute().as_uri())
    assert [url for url in requests if not url.startswith("data:") and not url.endswith(".mp4")] == [page.url]
    assert not errors
    images = page.evaluate("[...document.images].map(image => [image.naturalWidth, image.x, image.width])")
    assert len(images) == len(list(report.parent.glob("figures/*.pdf")))
    assert all(0 < natural < 340 and left < 20 and width > natural for natural, left, width in images)  # not shrunk
    assert page.evaluate("document.documentElement.scrollWidth") <= 380 and page.evaluate(_CUT) == 0

    links = page.evaluate("[...document.links].map(link => link.getAttribute('href'))")
    assert all(page.locator(f'[id="{link[1:]}"]').count() == 1 for link in links if link.startswith("#"))
    files = {report.parent / link for link in links if not link.startswith(("#", "https://doi.org/"))}
    beside = ("*.csv", "*.mp4", "metrics.json", "figures/*", "tables/*")
    assert files == {path for pattern in beside for path in report.parent.glob(pattern)}
    assert not re.search(r"J_[EI]|ε\^|Q_max", page.inner_text("body"))
    return {row[0]: row[1:] for row in reversed(page.evaluate(_ROWS))}, page


def assert_shows(cell, *values):
    shown = re.findall(r"-?[\d.]+", cell.replace("−", "-").replace(",", ""))
    for text, value in zip(shown, values, strict=True):
        assert float(text) == round(value, len(text.partition(".")[2]))


def test_a_runs_page_works_offline_and_has_the_numbers_of_the_json(browser, pendulum_run):
    metrics = json.loads((pendulum_run / "metrics.json").read_text())
    rows, page = opened(browser, pendulum_run / "report.html")
    for column, part in enumerate((metrics["clean"], metrics["noisy"])):
        assert_shows(rows["Expert's return JE"][column], *part["expert"].values())
        assert_shows(rows["Imitator's return JI"][column], *part["imitator"].values())
        assert_shows(rows["Gap JE − JI, paired"][column], *part["gap"].values())
        assert_shows(rows["Action error ε"][column], part["epsilon"])
    assert_shows(rows["Discounted gap ≤ (Theorem 8)"][0], metrics["theorem8"]["bound"])
    assert_shows(rows["Discounted gap, measured"][0], *metrics["noisy"]["discounted_gap"].values())
    assert rows["Success ≥ (certificate)"] == [percent(metrics["certificate"]["success_at_least"]), "guarantee, 95%"]
    good_enough, sure, _ = page.locator(".answer").all_inner_texts()
    assert metrics["verdict"]["text"] in good_enough and "At a confidence of 95%, this imitator, run alone" in sure
    assert page.evaluate("document.querySelector('#next').getBoundingClientRect().bottom") < 740  # on a phone's screen
    assert rows["Success at least (guarantee)"][1] == percent(metrics["outcomes"]["imitator"]["success_at_least"])
    assert page.inner_text("#command").endswith(f"--config checkpoints/{pendulum_run.name}/config.yaml")
    assert page.locator("figure").count() == 8 and "on only 10 episodes" in page.inner_text("#learning")

    seed, worst, _ = rows["imitator"]
    with open_environment("Pendulum-v1").make() as env:
        imitator, (observation, _), total = bcnoise.load_policy(pendulum_run), env.reset(seed=int(seed)), 0
        for _ in range(200):
            observation, reward, *_ = env.step(imitator(observation))
            total += reward
    assert_shows(worst, total)
    assert total < metrics["clean"]["imitator"]["low"]


def test_a_comparison_ranks_on_shared_episodes_and_keeps_names_as_text(browser, cli, three_policies, monkeypatch):
    calls, drawn, draw = [], [], run_charts.gap_against_epsilon
    monkeypatch.setattr(toy, "one", lambda observation: calls.append(1) or [1.0])
    monkeypatch.setattr(run_charts, "gap_against_epsilon", lambda given: drawn.extend(draw(given)) or drawn)
    text = cli(f"eval {CLOCK} --episodes 20 --sigma 0.5 --alpha 0.5 --repeat --out compared", *three_policies).text
    # The check, then once without noise and once with, and five timings along one episode.
    assert len(calls) == 3 * 3 * (4 + 10) + 2 * 20 * 10 + 5 * 10
    assert f"no policy is shown to be the best. {HOSTILE} ranks first, since it returns 10.0, but" in text
    assert "do not show it to be ahead of wobbly." in text

    runs = {run["name"]: run for run in json.loads(Path("compared/metrics.json").read_text())["runs"]}
    assert runs[HOSTILE]["rank"] == 1 and not runs["wobbly"]["distinguishable"] and runs["worse"]["distinguishable"]
    assert runs["worse"]["difference_from_best"] == approx(dict.fromkeys(("mean", "low", "high"), -1))
    assert runs["worse"]["settings"] == {"lr": 0.9}
    assert runs["worse"]["metrics"]["noisy"]["gap"]["high"] == approx(1)

    rows, _ = opened(browser, Path("compared/report.html"))
    assert rows[f"1. {HOSTILE}"] == ["10.0", "–", "may be best"] and rows["3. worse"][2] == "behind"
    first = next(csv.DictReader(Path("compared/results.csv").read_text(encoding="utf-8").splitlines()))
    assert (first["name"], first["clean.imitator.mean"]) == (f"'{HOSTILE}", "10.0")
    low, high = drawn[0].panels[0].get_ylim()
    assert low < runs["wobbly"]["metrics"]["clean"]["gap"]["low"] < 0 < 1 < high  # no gap is lost to the log axis


def saved_policy(name, bias, updates, **settings):
    """It is paid `bias` a step, where the expert is paid 1."""
    env = open_environment("toy:Clock-v0")
    origin = {"env": env.id, "settings": settings, "updates": updates}
    replace(toy.linear_policy(env, [[0], [0]], [bias]), origin=origin).save(Path(f"{name}.safetensors"))
    return f"{name}.safetensors"


def test_the_snapshots_of_a_run_are_compared(pendulum_run, blank_figures):
    runs = bcnoise.evaluate(pendulum_run, snapshots=True, episodes=2, sigma=0, workers=1)["runs"]
    errors = {run["settings"]["updates"]: run["metrics"]["clean"]["epsilon"] for run in runs}
    assert sorted(errors) == [510, 1005, 1500] and errors[1500] < errors[510]


def test_snapshots_are_shown_in_training_order_with_what_training_changed(browser, cli):
    files = [saved_policy(f"s{n}", bias, n, steps=1000) for n, bias in ((1000, 0.9), (20, 0.5), (300, 0.95))]
    text = cli(f"eval {CLOCK} --episodes 4 --alpha 1 --out compared", *files).text
    answer = text.removeprefix("Warning: Random actions return more than the expert here, so there is no score. ")
    assert answer.startswith("From update 20 to 1,000, training raised the return: the change is 4.00.")
    assert "root MSE of the actions from 0.500 to 0.100" in text and "best" not in text
    _, page = opened(browser, Path("compared/report.html"))
    names = page.locator("tbody").first.locator("th").all_inner_texts()
    assert names == ["Update 20", "Update 300", "Update 1,000"]


def test_twelve_long_names_fit_and_a_comparison_says_how_it_differs_from_the_runs_own_pages(browser, cli):
    files = [
        saved_policy(
            f"{'a_very_long_name' * 5}{n}{'x' * 30}", 1 - n, 60 + n, steps=60 + n, sigma=0.5 if n else 0.1, lr=1
        )
        for n in range(12)
    ]
    outcome = cli(f"eval {CLOCK} --episodes 4 --alpha 1 --success-return 0 --out compared", *files)
    assert "The report has 6 more rows" in outcome.text and "(vacuous)" in outcome.text
    _, page = opened(browser, Path("compared/report.html"))
    assert "are for σ = 0.5. For 1 of the 12 policies that is not the σ" in page.inner_text("#details")
    assert "(vacuous)" in page.inner_text("#bounds-and-certificate")
    assert page.locator("h3:has-text('share') + dl dt").all_inner_texts() == ["lr"]


def test_an_empty_certificate_is_said_to_be_empty(browser, cli):
    cli(f"eval {CLOCK} --episodes 20 --sigma 0.01 --alpha 1 --success-return 0 --out run", saved_policy("far", 3, 1))
    rows, page = opened(browser, Path("run/report.html"))
    assert rows["Success ≥ (certificate)"][0] == "0%"
    assert re.search("is empty.*lower error", page.inner_text("#bounds-and-certificate"))


def test_the_page_of_images_with_no_expert_shows_frames_and_promises_nothing(browser):
    rng = np.random.default_rng(0)
    frames, actions = rng.integers(255, size=(4, 8, 16, 16, 3), dtype=np.uint8), rng.normal(size=(4, 8, 2))
    data = [{"observations": {"top": seen}, "actions": done} for seen, done in zip(frames, actions, strict=True)]
    result = bcnoise.train(data=data, steps=4, snapshots=0, accelerator="cpu", out="run")
    rows, page = opened(browser, Path("run/report.html"))
    assert page.inner_text(".answer p") == result["verdict"]["text"]
    assert page.locator("#predicted-beside-demonstrated-actions img").count() == 1
    assert "Nothing is guaranteed, since the imitator has not acted" in page.inner_text("#finding")
    assert "16 × 16 pixels" in page.inner_text("#what-the-imitator-sees")
    assert_shows(rows["All together"][0], result["held_out"]["rmse"])


def test_a_study_with_failed_tasks_says_so_in_its_first_lines(browser, cli):
    flags = "--sigmas 0 0.1 0.5 --episodes 3 4 --seeds 2 --steps 4 --hidden 4 --eval-episodes 2 --out study"
    assert cli(f"study --env toy:Echo-v0 --expert toy:fails_when_pushed --workers 1 {flags}").status == 1
    rows, page = opened(browser, Path("study/report.html"))
    assert "incomplete, since 4 tasks failed" in page.inner_text("#finding")
    assert set(rows) == {"BC, σ = 0", "BC, σ = 0.1"}


RECIPE = RecipeRecord(name="made-up", values={"warmth": 7, "layers": [3, 5]})


def assert_lists_the_recipe(folder):
    _, listed = (folder / "report.html").read_text("utf-8").split("<h3>Values of the recipe made-up</h3>")
    assert re.findall("<dt>(.*)</dt><dd>(.*)</dd>", listed)[:2] == [("layers", "3 5"), ("warmth", "7")]


def test_long_warnings_leave_a_phones_first_screen_to_the_answers_until_one_is_tapped(browser):
    warnings = 3 * [40 * "Something is amiss. "]
    write_page(Path(), "A run", warnings, Answers({"Is it good enough?": ["Yes."]}), {}, {}, "bcnoise train")
    page = browser.new_page(viewport={"width": 380, "height": 800})
    page.goto(Path("report.html").absolute().as_uri())
    assert page.locator("#finding").bounding_box()["y"] < 250
    first = page.locator("#warnings p").first
    first.click()
    assert first.evaluate("warning => warning.clientHeight >= warning.scrollHeight && warning.clientHeight > 300")


def test_a_runs_recipe_is_named_in_the_terminal_and_listed_in_the_report(blank_figures, monkeypatch):
    def with_the_recipe(folder, result, *rest):
        write_run_report(folder, result.replace(recipe=RECIPE), *rest)

    monkeypatch.setattr("bcnoise.workflows.fitting.write_run_report", with_the_recipe)
    stored = bcnoise.train(env="toy:Clock-v0", expert="toy:follow", snapshots=0, **QUICK | {"steps": 2})
    assert_lists_the_recipe(Path(stored["path"]))
    result = RunResult(**stored)
    assert "The recipe is made-up." in " ".join(as_text(result.replace(recipe=RECIPE)).split())
    assert "recipe" not in as_text(result.replace(recipe=None))


def test_a_studys_recipe_is_named_in_the_terminal_and_listed_in_the_report(cli, blank_figures):
    flags = "--sigmas 0 --episodes 3 --seeds 1 --steps 2 --hidden 4 --eval-episodes 2 --out study --json"
    result = Study(**cli(f"study {CLOCK} {flags}").json).replace(recipe=RECIPE)
    assert "The recipe is made-up." in " ".join(as_text(result).split())
    write_study_report(Path("study"), result, {}, "bcnoise study")
    assert_lists_the_recipe(Path("study"))


def test_runs_on_different_environments_are_refused_by_name(cli, pendulum_run, three_policies):
    outcome = cli("eval worse.safetensors", pendulum_run)
    assert outcome.status == 2 and "toy:Clock-v0" in outcome.err and "Pendulum-v1" in outcome.err


def test_a_sweep_has_a_page_and_logs_its_curve_and_figure(browser, cli):
    (curve,) = cli(f"sweep {CLOCK} --sigmas 0 0.25 --episodes 4 --seeds 1 --out sweep --json").json["curves"]
    log = EventAccumulator("sweep/tensorboard").Reload()
    logged = {event.step: event.value for event in log.Scalars(*log.Tags()["scalars"])}
    assert logged == approx({0: 10, 250: curve["points"][1]["return"]["mean"]})
    assert log.Images("sweep/figure")[0].width > 500
    rows, _ = opened(browser, Path("sweep/report.html"))
    assert_shows(rows["Random actions"][0], curve["random_return"])
    assert_shows(next(row for name, row in rows.items() if "0.25" in name)[0], *curve["points"][1]["return"].values())


def test_videos_show_both_policies_from_the_same_start_with_no_display(browser, cli, monkeypatch):
    monkeypatch.delenv("DISPLAY", raising=False)
    toy.linear_policy(open_environment("Pendulum-v1"), np.zeros((3, 1)), [0]).save(Path("idle.safetensors"))
    line = "eval idle.safetensors --env Pendulum-v1 --episodes 3 --max-episode-steps 30 --alpha 1 --workers 1 --video"
    assert "typical.mp4, worst.mp4" in cli(line, "--out", "filmed").text
    _, page = opened(browser, Path("filmed/report.html"))
    page.evaluate("Promise.all([...document.querySelectorAll('video')].map(video => video.play()))")
    assert page.evaluate("[...document.querySelectorAll('video')].map(video => video.videoWidth)") == [964, 964]
    for name in ("typical", "worst"):
        about, *frames = imageio_ffmpeg.read_frames(f"filmed/{name}.mp4")
        pictures = np.array([np.frombuffer(f, np.uint8) for f in frames]).reshape(31, *about["size"][::-1], 3)
        rod = (pictures[..., 0] > 180) & (pictures[..., 1] < 100)
        first, last = (
            np.argwhere(r[:, :480]).mean(axis=0) - np.argwhere(r[:, -480:]).mean(axis=0) for r in rod[[0, -1]]
        )
        assert np.linalg.norm(first) < 5 and np.linalg.norm(last) > 30
