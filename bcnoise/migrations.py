"""All that is known about older stored files is here. Each reader passes what it has read through its function.

"The first release" wrote format 1 of every file. Later releases added keys without always changing the number, so
some functions go by a missing key.
"""

from __future__ import annotations

import itertools
import json
import math
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bcnoise.core.errors import InputError
from bcnoise.core.files import Json, read_json
from bcnoise.core.fingerprints import digest_of
from bcnoise.core.formats import DATASET, RUN_RECORD
from bcnoise.core.notices import warn
from bcnoise.core.objects import also_label, is_label, short_name

if TYPE_CHECKING:
    from bcnoise.core.episodes import Episode
    from bcnoise.core.noise import Noise
    from bcnoise.core.spaces import Array

    Tensors = Callable[[str], Array]

# Settings

# A stored command of format 1 does not say that it is one. It has all of these keys, in alphabetical order.
_IN_EVERY_STORED_CONFIG = {"seed", "workers", "engine", "noise", "env_kwargs", "max_episode_steps"}
_IN_EVERY_STORED_TRAINING = {"accelerator", "threads", "memory_budget", "clean_fraction", "dart_prior", "rounds"}
# It leaves out these settings of a training where they have these values.
_UNWRITTEN = {
    "optimizer": "adam",
    "head": "mse",
    "select": "last",
    "relative_to": [],
    "weight_decay": 0.0,
    "gradient_clip": None,
}
_BEFORE_KEYPOINTS = {"keypoints": 0}  # the built-in network for images, up to format 2


def config(values: Json) -> Json:
    """Give the values of a config.yaml in the current form. A file that someone wrote stays as it is."""
    trains = "steps" in values
    expected = _IN_EVERY_STORED_CONFIG | (_IN_EVERY_STORED_TRAINING if trains else set())
    if "stored" in values:
        return _BEFORE_KEYPOINTS | values if trains else values
    if not values.keys() >= expected or list(values) != sorted(values):
        return values
    unwritten = _UNWRITTEN | _BEFORE_KEYPOINTS if trains else {}
    before_the_audit = {"as_recorded": True} if trains and values.get("data") else {}
    return unwritten | before_the_audit | settings(values) | {"stored": {"format": 1}}


def drew_its_split(stored: Json) -> bool:
    """Say whether a stored training drew its held-out episodes by its seed, as it must again when it resumes."""
    return bool(stored.get("stored", {}).get("format") == 1)


def trained_as_recorded(saved: Json) -> bool:
    """Say whether a policy with these settings had none of the audit's repairs."""
    return bool(saved.get("as_recorded", True))


def settings(stored: Json) -> Json:
    """Drop the return for success of a run that was also given a success flag, since it went by its flag."""
    named = stored.get("success_key") not in (None, "none")
    return stored | {"success_return": None} if named and "success_return" in stored else stored


def network_settings(saved: Json) -> Json:
    """Give a policy's settings with those that its release left unwritten."""
    return _UNWRITTEN | _BEFORE_KEYPOINTS | saved


def under_stored_labels(stored: Json, given: Json) -> Json:
    """Let Python objects stand for those of a config of format 1, whose fingerprints left out an object's state.

    The work then goes on only if they do what the stored episodes show, wherever that can be checked.
    """
    if stored.get("stored", {}).get("format") != 1:
        return given

    def adopted(name: str, theirs: Any, ours: Any) -> Any:
        if isinstance(theirs, list):
            listed = list(ours) if isinstance(ours, list | tuple) else [ours]
            return [adopted(name, *pair) for pair in itertools.zip_longest(theirs[: len(listed)], listed)]
        if ours == theirs or not (is_label(theirs) and is_label(ours) and short_name(theirs) == short_name(ours)):
            return ours
        warn(f"An earlier release started this work, so its {name} is known only by its name and by what it does.")
        also_label(ours, theirs)
        return theirs

    named = given.keys() & {"env", "expert", "model"}
    return given | {name: adopted(name, stored.get(name), given[name]) for name in named}


# Policies

_DENSE = ("layers", "activation", "input_limit", "output_limit", "squash", "spaces")
_SCALINGS = ("inputs.centre", "inputs.scale", "outputs.centre", "outputs.scale")
_WINDOWED_NAMES = {"inputs": "window.inputs", "outputs": "window.outputs", "cameras": "encoders"}
_ZEROED_WEIGHTS = 4


def policy(path: Path, header: Json, tensor: Tensors) -> tuple[Json, Tensors]:
    """Give a policy file's header, and its tensors by their current names.

    Format 1 holds a dense network, and format 2 a user's model. Format 3 holds either, and may wrap it in a window
    that has spaces and scalings of its own. Up to format 4, a camera has no keypoints and no padding.
    """
    if header["format"] < 4:
        header, tensor = _with_an_encoder(path, header, tensor)
    if header["format"] < 5:
        paddings = {name: [0] * len(strides) for name, strides in (header.get("strides") or {}).items()}
        header = header | {"keypoints": False, "paddings": paddings}
    return header, tensor


def _with_an_encoder(path: Path, header: Json, tensor: Tensors) -> tuple[Json, Tensors]:
    windowed = header.get("windowed", {})
    window = dict(windowed.get("window", {}))
    trained_with_l1 = header["origin"].get("settings", {}).get("head") == "l1"
    flow_steps = window.pop("flow_steps", 0)
    built_in_encoder = "convolutional" if windowed.get("strides") else "dense"
    regression_head = "l1" if trained_with_l1 else "mse"
    current = header | {
        "encoder": "own" if "model" in header else built_in_encoder,
        "model_kwargs": {},
        "strides": windowed.get("strides"),
        "head": "flow" if flow_steps else regression_head,
        "window": window,
        "spaces": windowed.get("spaces", header["spaces"]),
        "known_as": _fingerprint(path, header, tensor) if windowed or "model" in header else None,
    }

    def renamed(name: str) -> Array:
        group, _, rest = name.partition(".")
        return tensor(f"{_WINDOWED_NAMES.get(group, group)}.{rest}")

    return current, renamed if windowed else tensor


def _fingerprint(path: Path, header: Json, tensor: Tensors) -> str:
    """Give the fingerprint under which stored datasets and runs know a policy of format 2 or 3 as their expert."""

    def contents(names: Sequence[str]) -> list[bytes]:
        return [tensor(name).tobytes() for name in names]

    def of_layers(prefix: str, count: int) -> list[str]:
        return [f"{prefix}.{number}.{part}" for number in range(count) for part in ("weights", "biases")]

    if "model" in header:
        import safetensors.torch

        tensors = safetensors.torch.load_file(path)
        state = {name.removeprefix("model."): x for name, x in tensors.items() if name.startswith("model.")}
        core = digest_of(json.dumps(header["spaces"]).encode(), safetensors.torch.save(state), *contents(_SCALINGS))
    else:
        structure = json.dumps({key: header[key] for key in _DENSE}).encode()
        core = digest_of(structure, *contents([*_SCALINGS, *of_layers("layers", header["layers"])]))
    if "windowed" not in header:
        return core
    names = [f"window.{name}" for name in _SCALINGS]
    for camera, strides in enumerate(header["windowed"]["strides"].values()):
        names += of_layers(f"encoders.{camera}", len(strides))
    return digest_of(json.dumps([core, header["windowed"]]).encode(), *contents(names))


def check_policy_without_checksum(path: Path, header: Json, tensor: Tensors) -> None:
    """Refuse a file that ends in zeros. Its last layer's weights end it, and training never leaves several at zero."""
    if "model" in header or not header["origin"].get("train"):
        return
    if not tensor(f"layers.{header['layers'] - 1}.weights").ravel()[-_ZEROED_WEIGHTS:].any():
        raise InputError(f"{path} is damaged: it ends in zeros, as after an interrupted copy. Copy it again.")


def conditions(env: str | None, saved: Json, limit_of_its_dataset: Callable[[], int | None]) -> Json:
    """Work out a policy's conditions from its settings, as far as they tell, since the first release recorded none."""
    import gymnasium

    limit = saved.get("max_episode_steps")
    if not limit:
        registration = gymnasium.registry.get((env or "").rpartition(":")[2])
        limit = registration.max_episode_steps if registration else limit_of_its_dataset()
    found = {
        "env": env,
        "env_kwargs": saved.get("env_kwargs"),
        "engine": saved.get("engine"),
        "max_episode_steps": limit,
    }
    return {key: value for key, value in found.items() if value is not None}


# Runs


def checkpoint(saved: Json) -> tuple[Json, Json]:
    """Give a checkpoint's weights and its optimiser's state. Format 1 lists all weights, and then all biases."""
    weights = saved["state_dict"]
    optimizer = saved["optimizer_states"][0]
    if saved["bcnoise"].get("format", 1) > 1:
        return weights, optimizer
    count = len(weights) // 2
    renamed: Json = {}
    moments: dict[int, Any] = {}
    for layer in range(count):
        name = "model.head" if layer == count - 1 else f"model.encoder.{2 * layer}"
        renamed |= {f"{name}.weight": weights[f"weights.{layer}"], f"{name}.bias": weights[f"biases.{layer}"]}
        moments |= {2 * layer: optimizer["state"][layer], 2 * layer + 1: optimizer["state"][count + layer]}
    return renamed, optimizer | {"state": moments}


def run_record(record: Json, read_config: Callable[[], Json]) -> Json:
    """Return a run's record in the current form.

    A run of the first release, which has no `hold_out`, resumes with the validation episodes that it planned.
    """
    if record["format"] > 1 or "hold_out" in record:
        return record | {"format": RUN_RECORD.newest}
    try:
        stored = read_config()
        held_out = held_out_by_the_first_release(stored["method"], stored["episodes"], stored["rounds"])
    except InputError:  # without its settings it cannot resume, and its curves are still of use
        held_out = None
    return record | {"format": RUN_RECORD.newest, "held_out": held_out}


def held_out_by_the_first_release(method: str, episodes: int, rounds: int) -> list[int]:
    """Give each round's validation episodes. DART had one in each round but the last, to fit its noise on."""
    rounds = 1 if method == "bc" else rounds
    edges = [math.ceil(episodes * number / rounds) for number in range(rounds + 1)]
    counts = []
    for number, (start, stop) in enumerate(itertools.pairwise(edges)):
        needs_one = number == 0 or (method == "dart" and number < rounds - 1)
        size = stop - start
        wanted = max(round(0.1 * size), int(needs_one))
        counts.append(min(wanted, size - 1))
    return counts


def began_with_flat_images(folder: Path) -> bool:
    """Say whether the dataset of this interrupted command has each pixel as a column, as in the first release."""
    if (folder / "run.json").exists():
        folder /= str(read_json(folder / "run.json", RUN_RECORD).get("dataset"))
    manifest = folder / "manifest.json"
    return manifest.exists() and not read_json(manifest, DATASET).get("spaces", {}).get("images")


def holds_what_was_planned(
    episodes: Sequence[Episode], planned: Sequence[tuple[int, Noise]], first_round: int, method: str
) -> bool:
    """Say whether episodes have the seeds and noise that their run `planned`. The first release gave datasets no id."""
    for at, (episode, (seed, noise)) in enumerate(zip(episodes, planned, strict=False)):
        later = at >= first_round
        actor = "imitator" if later and method == "dagger" else "expert"
        was_fitted = method == "dart" and (later or not noise)
        if (episode.seed, episode.actor) != (seed, actor) or not (was_fitted or episode.noise_law == noise):
            return False
    return len(episodes) <= len(planned)


def holds_what_was_trained_on(episodes: Sequence[Episode], origin: Json) -> bool:
    """Say whether the episodes include all that a snapshot was trained on, where only their digests can tell.

    That is so if its `origin` has no sketches, since such a run has no id of its dataset either.
    """
    if not origin or origin.get("sketches") is not None:
        return True
    known = {digest for episode in episodes for digest in (episode.identity, episode.content_digest)}
    return set(origin.get("trained_on", ())) <= known


# Datasets


def check_shard_without_checksum(path: Path, first: Episode, last: Episode) -> None:
    """Refuse a shard whose observations stop while its labels go on, which shows an interrupted copy."""
    labels_vary = (last.labels != last.labels[0]).any()
    if first.observations.any() and not last.observations.any() and labels_vary:
        raise InputError(
            f"{path} is damaged: its observations end in zeros, as after an interrupted copy. Copy it again."
        )


def warn_of_unread_flags(folder: Path, dataset_id: str | None) -> None:
    """Warn that a dataset without an id was collected before success flags were read.

    Call it where success goes by the return, in an environment that may have a flag.
    """
    if dataset_id is None:
        warn(
            f"{folder} comes from a release that did not read success flags, so success is judged by the return. "
            "If the environment has a flag, collect the episodes again."
        )


# Studies


def study_run(result: Json, method: str, episodes: int, rounds: int) -> Json:
    """Add the number of training episodes to a task's result, which the first release left out."""
    if result.get("training_episodes"):
        return result
    return result | {"training_episodes": episodes - sum(held_out_by_the_first_release(method, episodes, rounds))}


def warn_of_two_kinds_of_dart(runs: Sequence[tuple[str, float, Mapping[str, Any]]]) -> None:
    """Warn if a study mixes two kinds of DART without a σ: where a task lacks `selected`, it began with no noise.

    `runs` holds each run's method, σ and task.
    """
    if len({"selected" in task for method, sigma, task in runs if method == "dart" and not sigma}) > 1:
        warn("Two releases ran DART without a σ here, and their first rounds differ. Start anew with --config.")
