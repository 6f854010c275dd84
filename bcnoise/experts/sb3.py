"""A Stable-Baselines3 agent is read as a network, from its weights and the plain text of its archive.

SB3's own loader unpickles classes, which runs code and, for the zoo's agents, needs the retired `gym`.
"""

import io
import json
import re
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from bcnoise.core.errors import InputError, reading
from bcnoise.core.files import MAX_MODEL_BYTES, Json, check_size, check_unpacked_size
from bcnoise.core.notices import warn
from bcnoise.core.spaces import Array, Part, Spaces
from bcnoise.experts.layered import Cell, Layered, cells_in
from bcnoise.experts.normalisation import ACTOR_CRITIC_MODULE, ARS_MODULE, RECURRENT_MODULE, choose_statistics
from bcnoise.experts.statistics import Statistics, read_statistics
from bcnoise.experts.wiring import reading_for, reading_of_recorded_keys, width_of
from bcnoise.experts.zoo_folder import UNSET, SavedAgent
from bcnoise.imitator.activations import ACTIVATIONS
from bcnoise.imitator.encoders.dense import Dense, Linear
from bcnoise.imitator.policy import Imitator
from bcnoise.imitator.scaling import Scaling
from bcnoise.sim.environment import Environment, version_that_fits

# For the module of each policy class: where its actor's layers are, in order, and its default activation.
_ACTORS = {
    ACTOR_CRITIC_MODULE: (("mlp_extractor.shared_net", "mlp_extractor.policy_net", "action_net"), "tanh"),
    RECURRENT_MODULE: (("mlp_extractor.shared_net", "mlp_extractor.policy_net", "action_net"), "tanh"),
    ARS_MODULE: (("action_net",), "relu"),
    "stable_baselines3.td3.policies": (("actor.mu",), "relu"),
    "stable_baselines3.sac.policies": (("actor.latent_pi", "actor.mu"), "relu"),
    "sb3_contrib.tqc.policies": (("actor.latent_pi", "actor.mu"), "relu"),
}
# Wrappers that change neither what the agent sees nor what its actions do.
_HARMLESS = {
    *("Monitor", "VecMonitor", "VecCheckNan", "RecordEpisodeStatistics", "TimeLimit", "ClipAction"),
    *("FlattenObservation", "DelayedRewardWrapper", "TruncatedOnSuccessWrapper"),
}


class _UnsupportedError(Exception):
    """This error's text completes the sentence "Cannot use AGENT: it ..."."""


def read_agent(
    agent: SavedAgent, spaces: Spaces, env: Environment | None, statistics: str | None = None, keys: Sequence[str] = ()
) -> Imitator | Layered:
    """Read an agent's actor as a policy, or say why it cannot be used.

    `statistics` and `keys` are the user's --statistics and --expert-reads, if any.
    """
    with reading(agent.archive, "a Stable-Baselines3 agent"), zipfile.ZipFile(agent.archive) as archive:
        check_unpacked_size(agent.archive, archive, MAX_MODEL_BYTES)
        data = json.loads(archive.read("data"))
        try:
            _check_wrappers(agent.config or {})
            _check_policy_class(data)
            weights = _read_weights(agent, archive.read("policy.pth"))
            layers = _actor(data, weights)
            cells = cells_in(weights, "lstm_actor", f"The agent {agent.name}")
            first_weights = cells[0].from_input if cells else layers[0][0]
            sizes = len(first_weights), len(layers[-1][1])
            spaces = _checked_spaces(data, sizes, _read_by(agent, data, sizes[0], spaces, keys), env)
            if env is not None:
                _check_arguments(agent, env)
            if env is not None and not _takes_a_dict(data):
                _check_observation_box(agent, data, spaces, env, statistics)
            return _network(agent, data, cells, layers, spaces, statistics)
        except _UnsupportedError as error:
            raise InputError(f"Cannot use the agent {agent.name}: it {error}.") from None


def read_dense_agent(agent: SavedAgent, env: Environment) -> Imitator:
    """Read an agent that is to be saved as a policy file, which holds only a dense network."""
    policy = read_agent(agent, env.spaces, env)
    if not isinstance(policy, Imitator):
        raise InputError(f"The agent {agent.name} is not a plain dense network, so it has no policy file.")
    return policy


def _actor(data: Json, weights: dict[str, Array]) -> list[Linear]:
    places, _ = _ACTORS[data["policy_class"]["__module__"]]
    return [layer for place in places for layer in _layers(weights, place)]


def _takes_a_dict(data: Json) -> bool:
    return bool(data["observation_space"][":type:"].endswith(".Dict'>"))


def _read_by(agent: SavedAgent, data: Json, width: int, spaces: Spaces, keys: Sequence[str]) -> Spaces:
    """Return the spaces with only the keys that the agent reads, in its order."""
    subject = f"The agent {agent.name}"
    if _takes_a_dict(data):
        parts = _saved_keys(str(data["observation_space"]["spaces"]))
        if width_of(parts) != width:
            raise _UnsupportedError(f"has {width} inputs, and its observation space has {width_of(parts)} numbers")
        return reading_of_recorded_keys(parts, spaces, keys, subject)
    if not data["observation_space"][":type:"].endswith(".Box'>"):
        kind = data["observation_space"][":type:"]
        raise _UnsupportedError(f"has the observation_space {kind}; a continuous Box or a Dict of them is needed")
    if spaces.keyed or keys:
        return reading_for([width], spaces, keys, subject).spaces
    return spaces.flat_images()


def _saved_keys(text: str) -> list[Part]:
    """Read the keys of a Dict space from its printed form, whose order is that in which the agent joins them."""
    for key, kind in re.findall(r"'([^']+)'[:,] (\w+)\(", text):
        if kind != "Box":
            raise _UnsupportedError(f"observes a {kind} under the key {key}; a continuous Box is needed")
    boxes = re.findall(r"'([^']+)'[:,] Box\([^()]*\(([\d, ]*)\)", text)
    return [Part((key,), tuple(map(int, re.findall(r"\d+", shape)))) for key, shape in boxes]


def _network(
    agent: SavedAgent, data: Json, cells: list[Cell], layers: list[Linear], spaces: Spaces, choice: str | None
) -> Imitator | Layered:
    module = data["policy_class"]["__module__"]
    options = data.get("policy_kwargs") or {}
    places, default_activation = _ACTORS[module]
    activation = _activation(options.get("activation_fn"), default_activation)
    if module in (ACTOR_CRITIC_MODULE, RECURRENT_MODULE):
        rescale = bool(options.get("squash_output"))
        squash = rescale and bool(data.get("use_sde"))  # only gSDE's distribution applies the tanh
    elif module == ARS_MODULE:
        rescale = bool(options.get("squash_output", "Linear" not in _class_name(data)))
        squash = rescale
    else:
        rescale = True
        squash = True
    low = spaces.low.astype(float)
    high = spaces.high.astype(float)
    outputs = Scaling((high + low) / 2, (high - low) / 2) if rescale else Scaling.identity(len(low))
    # With gSDE, SAC and TQC follow their last layer with a Hardtanh.
    clips_mean = "actor.latent_pi" in places and bool(data.get("use_sde")) and options.get("clip_mean", 2.0) > 0
    output_limit = float(options.get("clip_mean", 2.0)) if clips_mean else None

    file = choose_statistics(agent, data, choice)
    statistics = read_statistics(file) if file else Statistics()
    inputs, limits = _input_scaling(statistics, file, spaces, _takes_a_dict(data))
    origin = {"env": agent.env_id, "algo": agent.arguments.get("algo"), "statistics": statistics.scalings and str(file)}
    origin = {key: value for key, value in origin.items() if isinstance(value, str)}
    if cells or len(set(limits)) > 1:
        dense = Dense(layers, activation, None, output_limit, squash)
        return Layered(inputs, limits, cells, dense, outputs, spaces, origin)
    dense = Dense(layers, activation, statistics.limit if statistics.scalings else None, output_limit, squash)
    return Imitator(dense, inputs, outputs, spaces, origin=origin)


def _input_scaling(statistics: Statistics, file: Path | None, spaces: Spaces, by_key: bool) -> tuple[Scaling, Array]:
    """Return how the agent's inputs are scaled, and the limit that each of them is then clipped to."""
    size = spaces.observation_size
    sizes = {part.name: part.size for part in spaces.parts}
    if not by_key and statistics.scaling and len(statistics.scaling.scale) != size:
        raise _UnsupportedError(f"has {size} observations, and {file} has {len(statistics.scaling.scale)}")
    if difference := statistics.mismatch(sizes if by_key else size):
        raise _UnsupportedError(f"does not fit {file}, which {difference}")
    if by_key:
        return statistics.side_by_side(sizes)
    return statistics.scaling or Scaling.identity(size), np.full(size, statistics.limit or np.inf)


def _read_weights(agent: SavedAgent, content: bytes) -> dict[str, Array]:
    import torch

    if zipfile.is_zipfile(io.BytesIO(content)):
        with zipfile.ZipFile(io.BytesIO(content)) as inner:
            check_unpacked_size(agent.archive, inner, MAX_MODEL_BYTES)
    try:
        tensors = torch.load(io.BytesIO(content), map_location="cpu", weights_only=True)
    except Exception as error:  # torch's message advises turning weights_only off
        raise _UnsupportedError("has a policy.pth that is damaged or holds more than weights") from error
    check_size(agent.archive, 4 * sum(tensor.numel() for tensor in tensors.values()), MAX_MODEL_BYTES)
    if any(re.match(r"(actor\.|pi_)?features_extractor\.", name) for name in tensors):
        raise _UnsupportedError("has a features extractor with weights; only plain MLP policies are supported")
    return {name: tensor.float().numpy() for name, tensor in tensors.items()}


def _layers(weights: dict[str, Array], place: str) -> Iterator[Linear]:
    """Yield the Linear at `place`, or those of a Sequential there, in which they alternate with activations."""
    found = {name.rpartition(".")[0] for name in weights if name.startswith(place + ".")}
    expected = [place] if found == {place} else [f"{place}.{2 * n}" for n in range(len(found))]
    if found != set(expected) or any(weights[f"{name}.weight"].ndim != 2 for name in expected):
        raise _UnsupportedError(f"has layers other than linear ones and activations in {place}")
    for name in expected:
        matrix = weights[f"{name}.weight"]
        yield matrix.T, weights.get(f"{name}.bias", np.zeros(len(matrix), np.float32))


def _class_name(data: Json) -> str:
    found = re.search(r"<function (\w+)\.__init__", str(data["policy_class"].get("__init__")))
    return found[1] if found else ""


def _check_policy_class(data: Json) -> None:
    module = data["policy_class"].get("__module__", "?")
    name = _class_name(data)
    extractor = str((data.get("policy_kwargs") or {}).get("features_extractor_class", "FlattenExtractor"))
    observations = data["observation_space"]
    if "Cnn" in name or (observations.get("dtype") == "uint8" and len(_shape(observations)) == 3):
        raise _UnsupportedError("has an image (CNN) policy; only MLP policies on vectors are supported")
    if module not in _ACTORS:
        raise _UnsupportedError(
            f"has the policy class {module}.{name}; only the MLP policies of PPO, RecurrentPPO, A2C, TRPO, ARS, "
            "DDPG, TD3, SAC and TQC are supported"
        )
    if "FlattenExtractor" not in extractor and "torch_layers.CombinedExtractor" not in extractor:
        raise _UnsupportedError(f"has the features extractor {extractor}, which is not supported")


def _shape(space: Json) -> list[int]:
    return list(space.get("_shape") or space.get("shape") or [])


def _activation(text: object, default: str) -> str:
    if text is None:
        return default
    found = re.fullmatch(r"<class 'torch\.nn\.modules\.\w+\.(\w+)'>", str(text))
    if not found or found[1].lower() not in ACTIVATIONS:
        raise _UnsupportedError(f"has the activation {text}, which is not a supported class of torch.nn")
    return found[1].lower()


def _check_wrappers(config: dict[str, Any]) -> None:
    if config.get("frame_stack") not in (*UNSET, "1"):
        raise _UnsupportedError("was trained with a frame stack (frame_stack), which is not supported")
    for key in ("env_wrapper", "vec_env_wrapper"):
        wrappers = config.get(key)
        for wrapper in wrappers if isinstance(wrappers, list) else [wrappers]:
            name = next(iter(wrapper)) if isinstance(wrapper, dict) else wrapper
            if name not in UNSET and name.rpartition(".")[2] not in _HARMLESS:
                raise _UnsupportedError(
                    f"was trained behind the wrapper {name}, which may change what it sees or does, and is "
                    "not applied here. Register the wrapped environment, and give the .zip and its "
                    "statistics without config.yml"
                )


def _checked_spaces(data: Json, sizes: tuple[int, int], spaces: Spaces, env: Environment | None) -> Spaces:
    """Return the spaces if the agent fits them. Recorded episodes may have no action box, and then take the agent's."""
    owner = env.id if env else "the episodes"
    if not data["action_space"][":type:"].endswith(".Box'>"):
        raise _UnsupportedError(f"has the action_space {data['action_space'][':type:']}; a continuous Box is needed")
    if difference := Spaces.unbounded(*sizes).mismatch(spaces):
        cause = (env and version_that_fits(env, sizes)) or (
            "It belongs to another environment, or was trained behind a wrapper such as a time feature or a frame stack"
        )
        raise _UnsupportedError(f"has the wrong shape for {owner}: {difference}. {cause}")
    low = _saved_bound(data["action_space"]["low"])
    high = _saved_bound(data["action_space"]["high"])
    if env is None and not spaces.bounded:
        return Spaces(spaces.parts, low.astype(spaces.low.dtype), high.astype(spaces.low.dtype))
    for key, saved, bound in (("low", low, spaces.low), ("high", high, spaces.high)):
        if not np.allclose(saved, bound, rtol=1e-5):
            raise _UnsupportedError(f"was trained with the action bound {key} = {saved}, not {owner}'s {bound}")
    return spaces


def _check_arguments(agent: SavedAgent, env: Environment) -> None:
    """Refuse an environment that lacks the agent's arguments. The zoo's files are read as text, so only names count."""
    given = {*env.kwargs, *env.registration.kwargs, "render_mode", "max_episode_steps"}
    for saved in (agent.arguments.get("env_kwargs"), (agent.config or {}).get("env_kwargs")):
        if not isinstance(saved, dict):
            continue
        if missing := [f"{key}={saved[key]}" for key in saved if key not in given]:
            raise _UnsupportedError(
                f"was trained with the environment arguments {', '.join(missing)}, which {env.id} is not given. Give "
                "them with --env-kwargs, with other values if you mean to change them. If your environment sets them "
                "itself, give the .zip and its statistics without the zoo's other files"
            )


def _check_observation_box(agent: SavedAgent, data: Json, own: Spaces, env: Environment, choice: str | None) -> None:
    """Report another observation box, which often means a wrapper that the agent's archive does not record."""
    saved = data["observation_space"]
    if agent.config is not None and "gymnasium" not in saved[":type:"]:
        return  # the zoo lists the wrappers, and Gymnasium has since given bounds to boxes that had none
    box = env.observation_box
    columns = env.spaces.columns_read_by(own)
    if columns and len(box[0]) == env.spaces.observation_size:
        box = box[0][columns], box[1][columns]
    for key, bound in zip(("low", "high"), box, strict=True):
        text = str(saved.get(key))
        ours = _huge_as_infinite(bound)
        theirs = _huge_as_infinite(_saved_bound(text))
        if "..." in text:  # NumPy prints only the ends of a long array
            ours = ours[[0, -1]]
            theirs = theirs[[0, -1]]
        if ours.shape == theirs.shape and not np.allclose(ours, theirs, rtol=1e-4):
            # An exported imitator has no bounds either, and has taken no steps.
            was_trained = "gymnasium" in saved[":type:"] and data.get("num_timesteps")
            if was_trained and np.isinf(theirs).all() and np.isfinite(ours).all() and choice is None:
                raise _UnsupportedError(
                    f"was trained on unbounded observations, as behind NormalizeObservation, and those of {env.id} "
                    "are bounded. Register the wrapped environment, and give that as --env. If only the bounds "
                    "differ, say which observations it takes with --statistics"
                )
            warn(
                f"{agent.name} was saved with another observation box than that of {env.id}: its {key} is "
                f"{' '.join(text.split())[:80]}. If it was trained behind a wrapper such as NormalizeObservation, "
                "its actions here are wrong: register the wrapped environment, and give that as --env."
            )
            return


def _huge_as_infinite(bound: Array) -> Array:
    return np.where(np.abs(bound) < 1e30, bound, np.sign(bound) * np.inf)


def _saved_bound(text: object) -> Array:
    return np.array(re.sub(r"[][,]|\.\.\.|None", " ", str(text)).split(), float)
