"""Labels that the expert gives for made-up observations."""

import numpy as np
import pytest
from interruptions import train_until
from invocations import QUICK
from pytest import approx

import bcnoise
from bcnoise import InputError

pytestmark = pytest.mark.usefixtures("blank_figures")

BRIEF = QUICK | {"monitor_episodes": 0, "eval_episodes": 2, "alpha": 1}


@pytest.fixture
def asked(monkeypatch):
    """The observations of each round's queries, as training is given them."""
    from bcnoise.training import cloning

    rounds, fit = [], cloning.fit
    monkeypatch.setattr(cloning, "fit", lambda data, *rest: rounds.append(data.queried) or fit(data, *rest))
    return rounds


def recording(centre, steps=2000):
    """Its columns have the spreads 0.1, 0 and 2."""
    observations = np.tile(np.float32([[-0.1, 0.5, -2], [0.1, 0.5, 2]]), (steps // 2, 1)) + np.float32([centre, 0, 0])
    return {"observations": observations, "actions": observations[:, :1]}


def first_column(observation):
    return observation[:1]


def test_queries_scatter_by_each_columns_spread_and_have_the_experts_labels(asked):
    given = {"env": "Pendulum-v1", "expert": first_column, "max_episode_steps": 2000, "episodes": 2}
    recordings = [recording(0), {name: values[::-1] for name, values in recording(0).items()}]
    result = bcnoise.train(data=recordings, queries=20_000, query_scale=0.1, **BRIEF | given)
    ((queried,),) = asked
    distances = np.abs(queried.observations) - [0.1, 0.5, 2]
    assert distances.std(axis=0) == approx([0.01, 0, 0.2], rel=0.03) and np.abs(distances.mean(axis=0)).max() < 0.01
    assert (queried.labels == queried.observations[:, :1]).all()
    assert (result["train"]["labels"], result["train"]["queries"]) == (24_000, 20_000)


def test_queries_come_from_training_episodes_only_and_stay_in_the_box(asked):
    given = {"env": "Pendulum-v1", "expert": first_column, "max_episode_steps": 2000, "episodes": 2}
    run = bcnoise.train(data=[recording(-0.85), recording(0.85)], queries=5000, query_scale=1, **BRIEF | given)
    ((queried,),) = asked
    side = np.sign(bcnoise.load_policy(run["path"]).trained_range[0][0])
    assert (side * queried.observations[:, 0]).min() > 0.2
    assert np.abs(queried.observations[:, 0]).max() == 1


def test_queries_teach_what_the_demonstrations_do_not_show():
    """On the recording the two columns are equal, so only the expert can say that the second plays no part."""
    line = np.linspace(-0.5, 0.5, 200, dtype=np.float32)[:, None]
    data = [{"observations": line * [1, 1, 0], "actions": line}] * 2
    given = BRIEF | {"env": "Pendulum-v1", "expert": first_column, "data": data, "episodes": 2, "steps": 600}
    without, with_them = (bcnoise.load_policy(bcnoise.train(**given, queries=n)["path"]) for n in (0, 3000))
    assert abs(without([0.1, -0.1, 0])[0] - 0.1) > 0.04
    assert with_them([0.1, -0.1, 0])[0] == approx(0.1, abs=0.01)


def test_rounds_share_the_queries_and_a_resumed_run_asks_the_same_ones(asked):
    given = BRIEF | {"env": "Pendulum-v1", "method": "dagger", "rounds": 3, "episodes": 6, "queries": 1000}
    whole = bcnoise.train(**given)
    assert [[len(one) for one in so_far] for so_far in asked] == [[333], [333, 333], [333, 333, 334]]
    train_until(201, **given, out="stopped")  # the first of the last round
    resumed = bcnoise.train(resume="stopped")
    assert bcnoise.load_policy(resumed["path"]).fingerprint == bcnoise.load_policy(whole["path"]).fingerprint


def test_a_dataset_that_is_read_in_parts_still_gets_every_query():
    from bcnoise.core.episodes import Episode
    from bcnoise.core.spaces import Spaces
    from bcnoise.training.data import TrainingData

    episodes = [Episode(np.float32([[-1], [1]] * 50), np.zeros((100, 1)))] * 10
    data = TrainingData(episodes, 10, Spaces.unbounded(1, 1), 0, budget=350 * 12)  # 43 rows of it are for validation
    data.queried = [Episode(np.arange(2.0, 12.0)[:, None], np.zeros((10, 1)))]
    seen = np.concatenate([data.table(load)[:, 0] for load in range(3)])
    assert len(seen) == 910 and sorted(seen[seen > 1]) == list(range(2, 12))


class Counting:
    def __call__(self, observation):
        return [0.0]


def only_on_the_circle(observation):
    return [np.sqrt(1.001 - observation[0] ** 2 - observation[1] ** 2)]


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize(
    ("given", "reason"),
    [
        ({"expert": Counting}, "may keep state"),
        ({"expert": lambda observation, info: [0.0]}, "asks for info or env"),
        ({"history": 2}, "no steps before or after"),
        ({"chunk": 2}, "no steps before or after"),
        ({"camera": 16}, "no picture"),
        ({"env": None, "data": [recording(0)], "episodes": 1}, "there is none"),
        ({"queries": 10**8}, "--memory-budget 3052"),
        ({"expert": only_on_the_circle}, "an observation that --queries made up"),
    ],
)
def test_what_cannot_be_queried_is_refused_with_the_reason(given, reason):
    with pytest.raises(InputError, match=reason):
        bcnoise.train(**BRIEF | {"env": "Pendulum-v1", "queries": 100, "episodes": 2} | given)


def test_a_study_counts_queries_as_labels_and_compares_them_with_none():
    given = QUICK | {"env": "Pendulum-v1", "episodes": 2, "sigmas": 0, "seeds": 2, "steps": 20, "eval_episodes": 2}
    plain, queried = bcnoise.study(vary="queries=0,500", **given)["arms"]
    assert (plain["labels"], queried["labels"], plain["gain"]) == (400, 900, None)
    assert queried["gain"]["mean"] == approx(queried["return"]["mean"] - plain["return"]["mean"])


def test_queries_keep_only_the_bounds_that_the_demonstrations_keep(asked):
    """Pendulum's box ends at 1 in the first column, where these recordings lie, and at 8 in the last."""
    episodes = [recording(3.0) for _ in range(3)]
    for episode in episodes:
        episode["observations"] = episode["observations"] * np.float32([1, 1, 4])
    flags = {"env": "Pendulum-v1", "expert": lambda o: o[:1], "max_episode_steps": 5}
    bcnoise.train(data=episodes, queries=2000, **BRIEF | flags | {"episodes": 3, "steps": 1})
    observations = asked[0][0].observations
    assert observations[:, 0].mean() == approx(3, abs=0.02) and np.abs(observations[:, 2]).max() == 8


def test_without_a_scale_queries_lie_near_and_far_and_most_keep_the_columns_relation():
    """The second column is twice the first, and the third never changes."""
    from bcnoise.core.episodes import Episode
    from bcnoise.training.neighbourhood import Neighbourhood

    line = np.linspace(-1, 1, 200)[:, None]
    episodes = [Episode(line * [1, 2, 0] + [0, 0, 7], line)] * 2
    queries = Neighbourhood(episodes, [0, 1]).at_several_scales(20_000, np.random.default_rng(0))
    off_the_line = np.abs(queries[:, 1] / 2 - queries[:, 0]) / line.std()
    assert (queries[:, 2] == 7).all()
    assert np.median(off_the_line) < 0.05 < 0.5 < np.quantile(off_the_line, 0.97)
    assert 0.02 < np.mean(np.abs(queries[:, 0]) > 1.2) < 0.1  # beyond the demonstrations' ends


def test_queries_gather_where_something_moves():
    from bcnoise.core.episodes import Episode
    from bcnoise.training.neighbourhood import Neighbourhood

    steps = np.concatenate([np.linspace(-10, -5, 100), np.zeros(400)])[:, None]
    queries = Neighbourhood([Episode(steps, steps)], [0]).at_several_scales(5000, np.random.default_rng(0))
    assert np.mean(queries < -2.5) > 0.6  # where a fifth of the steps lie
