"""TorchScript files and rsl_rl's checkpoints act as they do in torch, and code runs only if the user names it."""

import copy
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from classroom import BRIEFLY, ENV, QUICKLY, check_copies, check_labels, collected
from stored_files import Planted
from torch import nn

import bcnoise

models = pytest.importorskip("rsl_rl.models")
TensorDict = pytest.importorskip("tensordict").TensorDict

pytestmark = [
    pytest.mark.usefixtures("blank_figures"),
    pytest.mark.filterwarnings("ignore:.*(deprecated|legacy|will be removed|batch_size other than 1|Python boolean)"),
]

WIDTHS = {"extra": 2, "privileged_state": 7, "state": 5}
SQUASHED = {"class_name": "SquashedGaussianDistribution", "action_range": (-1.0, 3.0)}


def actor(rnn=None, groups=("state",), activation="elu", distribution=None, seed=0):
    """Make one of rsl_rl's own models, with a normaliser that has seen some observations."""
    torch.manual_seed(seed)
    seen = TensorDict({key: 1 + 2 * torch.randn(50, width) for key, width in WIDTHS.items()}, [50])
    options = {"hidden_dims": [8, 6], "activation": activation, "obs_normalization": True}
    options["distribution_cfg"] = dict(distribution or {"class_name": "GaussianDistribution"})
    if rnn:
        options |= {"rnn_type": rnn, "rnn_hidden_dim": 4, "rnn_num_layers": 2}
    model = (models.RNNModel if rnn else models.MLPModel)(seen, {"actor": list(groups)}, "actor", 3, **options)
    model.update_normalization(seen)
    for weights in model.parameters():
        nn.init.normal_(weights, 0, 0.5)
    return model.eval()


def in_rsl_rl(model):
    def new_episode():
        model.reset()
        return torch.no_grad()(lambda seen: model(TensorDict({key: seen[key][None] for key in seen}, [1])).numpy())

    return new_episode


def in_torch(path):
    def new_episode():
        module = torch.jit.load(path)
        return torch.no_grad()(lambda seen: module(torch.tensor(seen["state"])[None]).numpy())

    return new_episode


def scripted(module, path="policy.pt"):
    torch.jit.script(module).save(path)
    return path


def checkpoint(content, settings=None):
    Path("run/params").mkdir(parents=True, exist_ok=True)
    torch.save(content | {"iter": 10, "infos": None}, "run/model_10.pt")
    if settings:
        Path("run/params/agent.yaml").write_text(yaml.dump(settings))
    return "run/model_10.pt"


def shared(model, network, memory, normaliser_inside):
    """Lay a model's weights out as versions 2 and 3 do, and return those of the normaliser too."""
    places = {"mlp": network, "rnn": memory, "obs_normalizer": f"{network}_obs_normalizer"}
    split = [(*name.split(".", 1), value) for name, value in model.state_dict().items()]
    kept = places.keys() if normaliser_inside else ("mlp", "rnn")
    weights = {f"{places[place]}.{rest}": value for place, rest, value in split if place in kept}
    return weights, model.obs_normalizer.state_dict()


def refusal(path, **flags):
    with pytest.raises(bcnoise.InputError) as error:
        bcnoise.load_expert(path, env=ENV, **flags)
    return str(error.value)


class Counting(nn.Module):
    """Keeps state in a plain attribute, which shows only late."""

    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(5, 3)
        self.steps = 0

    def forward(self, x):
        self.steps += 1
        return self.layer(x) * (2 if self.steps > 8 else 1)


class Summing(nn.Module):
    def __init__(self, total):
        super().__init__()
        self.layer = nn.Linear(5, 3)
        self.total = total

    def forward(self, x):
        self.total.add_(self.layer(x).detach())
        return self.total.tanh()


class Sampling(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(5, 3)

    def forward(self, x):
        return self.layer(x) + torch.randn(1, 3), self.layer(x).sum()


class TwoHeads(Sampling):
    def forward(self, x):
        return -self.layer(x), self.layer(x)


@pytest.mark.parametrize("rnn", [None, "lstm", "gru"])
def test_rsl_rls_exports_act_as_its_model(rnn):
    model = actor(rnn)
    exported = model.as_jit()
    with torch.no_grad():
        exported(torch.ones(1, 5))  # which leaves state in its buffers
    path = scripted(exported)
    check_copies(path, check_labels(path, in_rsl_rl(model)))
    assert bcnoise.load_expert(path, env=ENV).memoryless == (rnn is None)

    graph = model.as_onnx()
    names = {"input_names": graph.input_names, "output_names": graph.output_names}
    torch.onnx.export(graph, graph.get_dummy_inputs(), "policy.onnx", dynamo=False, **names)
    check_labels("policy.onnx", in_rsl_rl(model))


@pytest.mark.parametrize("make", [Counting, lambda: Summing(torch.zeros(1, 3))])
def test_state_outside_buffers_belongs_to_an_episode_too(make):
    torch.manual_seed(0)
    path = scripted(make())
    check_labels(path, in_torch(path))
    assert not bcnoise.load_expert(path, env=ENV).memoryless


def test_state_that_episodes_would_share_is_refused():
    assert "would share" in refusal(scripted(Summing(nn.Parameter(torch.zeros(1, 3), requires_grad=False))))


def test_a_script_that_samples_repeats_from_the_seed_and_leaves_torchs_stream_alone():
    path = scripted(Sampling())
    stream = torch.get_rng_state()
    first = collected(path)
    assert torch.equal(stream, torch.get_rng_state())
    assert first.manifest.expert_scatter > 1
    for episode, again in zip(first, collected(path, parallel_episodes=2), strict=True):
        assert np.array_equal(episode.labels, again.labels)


def test_a_scripts_outputs_are_named_by_their_positions():
    module = TwoHeads()
    path = scripted(module)
    assert "could be the actions: 0, 1" in refusal(path)
    check_labels(path, lambda: lambda seen: module.layer(torch.tensor(seen["state"])).detach(), expert_output=1)


def test_a_script_that_fits_no_key_is_refused_with_both_widths():
    path = scripted(actor().as_jit())
    message = refusal(path, widths={"flag": 1, "state": 6})
    assert "takes 5 numbers" in message and "flag has 1, state has 6" in message
    torch.jit.freeze(torch.jit.script(nn.Linear(9, 3).eval())).save("frozen.pt")
    assert "takes 9 numbers" in refusal("frozen.pt")


@pytest.mark.parametrize("name", ["agent.zip", "agent.onnx", "policy.safetensors"])
def test_no_code_runs_from_a_file_that_is_named_like_data(name):
    assert "is TorchScript, which holds code" in refusal(scripted(nn.Linear(5, 3), name))


def test_a_stored_file_cannot_name_a_script_for_the_user(cli, monkeypatch):
    path = Path(scripted(nn.Linear(5, 3), "teacher.weights")).absolute()
    run = Path(bcnoise.train(expert=path, **QUICKLY)["path"])
    unfinished = shutil.copytree(run, "unfinished", ignore=shutil.ignore_patterns("metrics.json"))
    Path("mine.yaml").write_text(f"expert: {path}")
    Path("runs.yaml").write_text(f"runs: [{path}]")
    commands = [f"eval {run}", f"train --config {run}/config.yaml", f"train --resume {unfinished}"]
    commands += [
        f"train --data {next(Path('data').iterdir())}",
        "collect --config mine.yaml",
        "sweep --config mine.yaml",
    ]
    with monkeypatch.context() as patch:
        patch.setattr(torch.jit, "load", lambda *_, **__: pytest.fail("it was loaded"))
        for command in [*commands, "eval --config runs.yaml"]:
            outcome = cli(f"{command} --env {ENV}")
            assert outcome.status == 2 and "names code to run" in outcome.err and path.name in outcome.err
    assert bcnoise.evaluate(run, expert=path, episodes=2, **BRIEFLY)["expert"]["reads"] == ["state"]


@pytest.mark.parametrize(
    ("rnn", "activation", "distribution"),
    [
        (None, "lrelu", None),
        ("lstm", "tanh", None),
        ("gru", "swish", {"class_name": "HeteroscedasticGaussianDistribution"}),
        (None, "crelu", SQUASHED),
    ],
)
def test_a_checkpoint_acts_with_its_normaliser_and_its_runs_settings(rnn, activation, distribution):
    groups = ["state", "extra"]
    model = actor(rnn, groups, activation, distribution)
    own = {"activation": activation, "hidden_dims": (8, 6), "distribution_cfg": distribution}
    settings = {"actor": own, "critic": {"activation": "relu"}, "obs_groups": {"actor": groups}}
    path = checkpoint({"actor_state_dict": model.state_dict(), "critic_state_dict": {}}, settings)
    dataset = check_labels(path, in_rsl_rl(model), groups)
    assert dataset.manifest.warnings == []
    check_copies(path, dataset)


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("rnn", [None, "lstm"])
def test_older_checkpoints_are_read_and_a_guessed_activation_is_reported(version, rnn):
    model = actor(rnn)
    weights, normaliser = shared(model, "actor", "memory_a", version == 3)
    critic, _ = shared(actor(rnn, seed=1), "critic", "memory_c", version == 3)
    content = {"model_state_dict": weights | critic | {"std": torch.ones(3)}}
    path = checkpoint(content | ({"obs_norm_state_dict": normaliser} if version == 2 else {}))
    (warning,) = check_labels(path, in_rsl_rl(model)).manifest.warnings
    assert "does not record its activation" in warning
    Path("run/agent.yaml").write_text("policy: {activation: elu}")
    assert collected(path).manifest.warnings == []


@pytest.mark.parametrize("version", [2, 3, 4])
def test_a_distillation_acts_as_its_student_unless_its_teacher_is_chosen(version):
    student = actor("gru")
    teacher = actor(groups=["privileged_state"], seed=1)
    students, students_normaliser = shared(student, "student", "memory_s", version == 3)
    teachers, teachers_normaliser = shared(teacher, "teacher", "memory_t", version == 3)
    content = {"model_state_dict": students | teachers | {"std": torch.ones(3)}}
    if version == 2:
        content |= {"obs_norm_state_dict": students_normaliser, "privileged_obs_norm_state_dict": teachers_normaliser}
    if version == 4:
        content = {"student_state_dict": student.state_dict(), "teacher_state_dict": teacher.state_dict()}
    path = checkpoint(content)
    check_labels(path, in_rsl_rl(student))
    check_labels(path, in_rsl_rl(teacher), ["privileged_state"], expert_output="teacher")


def test_a_checkpoint_whose_actions_would_be_a_guess_is_refused():
    weights = actor().state_dict()
    beta = {"class_name": "BetaDistribution"}
    of_beta = {"actor_state_dict": actor(distribution=beta).state_dict()}
    assert "does not record its distribution" in refusal(checkpoint(of_beta))
    older, _ = shared(actor(), "actor", "memory_a", True)
    assert "estimator.0.weight" in refusal(
        checkpoint({"model_state_dict": older | {"estimator.0.weight": torch.ones(1)}})
    )
    assert "neither TorchScript nor" in refusal(checkpoint(copy.copy(weights)))
    assert "BetaDistribution" in refusal(
        checkpoint(of_beta, {"actor": {"activation": "elu", "distribution_cfg": beta}})
    )
    for settings, cause in [
        ({"policy": {"activation": "elu", "actor_hidden_dims": [8, 7]}}, "another run"),
        ({"actor": {"activation": "snake"}}, "snake"),
        ({"actor": {"activation": "elu"}, "obs_groups": {"actor": ["state", "scan"]}}, "has no scan"),
    ]:
        assert cause in refusal(checkpoint({"actor_state_dict": weights}, settings))


def test_a_checkpoint_is_never_unpickled():
    assert "never loaded" in refusal(checkpoint({"actor_state_dict": actor().state_dict(), "extra": Planted()}))
    assert not Path("planted").exists()
