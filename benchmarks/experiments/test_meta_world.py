"""Meta-World, from EnvPool and from its own package."""

import pytest

import bcnoise

pytest.importorskip("metaworld")
pytestmark = pytest.mark.usefixtures("blank_figures")

REACH = {"expert": "metaworld.policies:SawyerReachV3Policy", "episodes": 4, "max_episode_steps": 120, "workers": 1}


def collected(**flags):
    result = bcnoise.collect(**REACH | flags)
    return bcnoise.load_dataset(result["path"]), result["warnings"]


@pytest.mark.parametrize(
    "flags",
    [
        {"env": "MetaWorld/Reach-v3"},
        {"env": "MetaWorld/Reach-v3", "engine": "gymnasium"},
        {"env": "Meta-World/MT1", "env_kwargs": {"env_name": "reach-v3"}},
    ],
    ids=["envpool", "package", "the package's own id"],
)
def test_a_scripted_expert_sees_the_goal_and_succeeds_and_a_seed_fixes_the_starts(flags, monkeypatch):
    monkeypatch.setattr("metaworld._N_GOALS", 8)  # each instance of MT1 draws them all
    dataset, warnings = collected(**flags)
    assert all(episode.success for episode in dataset) and dataset.manifest.suite_rule == "any"
    assert not [text for text in warnings if "distinct starts" not in text]
    starts = [episode.start_digest for episode in dataset]
    assert len(set(starts)) > 1
    assert [episode.start_digest for episode in collected(episodes=2, **flags)[0]] == starts[:2]


@pytest.mark.parametrize("engine", ["envpool", "gymnasium"])
def test_an_expert_that_fails_for_want_of_the_goal_is_explained(engine):
    dataset, warnings = collected(env="MetaWorld/Reach-v3", engine=engine, env_kwargs={"partially_observable": True})
    assert not any(episode.success for episode in dataset)
    assert "hides the goal" in " ".join(warnings) and "partially_observable=false" in " ".join(warnings)


def test_another_expert_keeps_the_hidden_goal_that_it_may_have_learnt_with():
    dataset, _ = collected(env="MetaWorld/Reach-v3", expert=lambda observation: [0, 0, 0, 0], max_episode_steps=2)
    assert dataset.manifest.env_kwargs == {} and not dataset[0].observations[:, -3:].any()
