"""A TorchScript module acts with a copy of itself for each episode, since it may keep state in its buffers.

Loading one runs its code, so config/trust.py lets only the user name such a file.
"""

import copy
import io
import warnings
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from bcnoise.core.errors import InputError, reading
from bcnoise.core.files import MAX_MODEL_BYTES, check_file_size, check_unpacked_size
from bcnoise.core.fingerprints import digest_of
from bcnoise.core.policy import Act, Scene
from bcnoise.core.seeds import generator
from bcnoise.core.spaces import Array, Spaces
from bcnoise.experts.teacher import Teacher
from bcnoise.experts.wiring import Wiring, output_for, output_mark, parts_named, reading_for, width_of

# Whoever names a file with one of these suffixes expects that nothing in it is run.
_SUFFIXES_OF_DATA = (".zip", ".onnx", ".safetensors")
_RESETS = ("reset", "reset_memory")  # as rsl_rl and Isaac Lab name it, and as unitree_rl_gym does
_OPAQUE = ("prim::SetAttr", "prim::CallMethod", "prim::fork")  # which write, or may do so out of sight
_WIDEST_SEARCHED = 512
_TRIAL_STEPS = 4


@dataclass(frozen=True, eq=False, repr=False)
class _Script:
    """A script holds a file's content, from which each process loads the module for itself."""

    name: str
    content: bytes

    def __getstate__(self) -> dict[str, Any]:
        return {"name": self.name, "content": self.content}

    @cached_property
    def module(self) -> Any:
        """Return the module as it is at the start of an episode. If it writes anywhere, only its copies act."""
        import torch

        with warnings.catch_warnings(action="ignore"):  # torch says that the format is deprecated
            module = torch.jit.load(io.BytesIO(self.content), map_location="cpu").eval()
        for name in _RESETS:
            reset = getattr(module, name, None)
            if hasattr(reset, "schema") and not _required_by(reset):
                with torch.no_grad():
                    reset()  # type: ignore[misc]
        return module

    @cached_property
    def dtype(self) -> Any:
        import torch

        return next((one.dtype for one in self.module.parameters() if one.is_floating_point()), torch.float32)

    @cached_property
    def writes(self) -> bool:
        """Say whether any of its code sets an attribute or changes a value in place, as keeping state requires."""
        graph = self.module.inlined_graph
        return any(node.kind() in _OPAQUE or "!" in node.schema() for node in _nodes_in(graph))

    def fresh(self) -> Any:
        """Return a copy with state of its own. The weights are shared, so that many episodes need little memory."""
        module = copy.deepcopy(self.module)
        for own, shared in zip(module.parameters(), self.module.parameters(), strict=True):
            own.data = shared.data
        return module

    def answers(self, module: Any, observation: Array) -> dict[str, Any]:
        """Give a copy one observation, and return its tensors by their keys, or else by their positions from 0."""
        import torch

        answer = module.forward(torch.tensor(observation[None], dtype=self.dtype))
        if isinstance(answer, torch.Tensor):
            return {"0": answer}
        named = answer.items() if isinstance(answer, dict) else enumerate(answer)
        return {str(name): value for name, value in named if isinstance(value, torch.Tensor)}


@dataclass(frozen=True, eq=False, repr=False)
class TorchScriptPolicy(Teacher):
    """This policy gives its module one observation at a time, since exported state has a batch of one."""

    script: _Script
    spaces: Spaces
    output: str
    has_state: bool
    samples: bool
    digest: str

    def begin(self, seeds: Sequence[int]) -> Act:
        import torch

        rngs = [generator(seed, "controller") for seed in seeds] if self.samples else []
        modules = [self.script.fresh() if self.script.writes else self.script.module for _ in seeds]

        def answer(observation: Array, row: int) -> Array:
            if self.samples:
                torch.default_generator.manual_seed(int(rngs[row].integers(2**63)))
            action = self.script.answers(modules[row], observation)[self.output]
            return np.array(action.detach().double().numpy()).reshape(self.spaces.action_size)

        def act(observations: Array, rows: Array, scene: Scene) -> Array:
            try:
                with _repeatably():
                    actions = [answer(*pair) for pair in zip(observations, rows.tolist(), strict=True)]
            except Exception as error:
                raise InputError(f"{self.script.name} failed to act ({_last_line(error)}).") from error
            return self.spaces.clip(np.array(actions))

        return act

    def with_spaces(self, spaces: Spaces) -> Self:
        return replace(self, spaces=spaces)

    @property
    def recurrent(self) -> bool:
        return self.has_state

    @property
    def is_random(self) -> bool:
        return self.samples

    @property
    def parameters(self) -> int | None:
        return sum(tensor.numel() for tensor in self.script.module.parameters()) or None

    @property
    def fingerprint(self) -> str:
        return self.digest


def read_torchscript(path: Path, spaces: Spaces, wiring: Wiring) -> TorchScriptPolicy:
    """Load the module, and try it to find its input, its output, and whether it keeps state or samples."""
    if path.suffix.lower() in _SUFFIXES_OF_DATA:
        raise InputError(
            f"{path} is TorchScript, which holds code, and no code is run from a {path.suffix} file. If you trust it, "
            "rename it to end in .pt."
        )
    with reading(path, "TorchScript"), _repeatably():
        check_file_size(path, MAX_MODEL_BYTES)
        with zipfile.ZipFile(path) as archive:
            check_unpacked_size(path, archive, MAX_MODEL_BYTES)
        script = _Script(str(path), path.read_bytes())
        arguments = _required_by(script.module.forward)
        if len(arguments) > 1:
            raise InputError(
                f"{path} takes {', '.join(arguments)}, and can be given only an observation. Keep its state in "
                "buffers, or export it to ONNX, whose state is fed back."
            )
        read = reading_for(_widths(script, spaces, wiring), spaces, wiring.reads, str(path))
        width = read.spaces.observation_size
        sizes = {name: value.numel() for name, value in script.answers(script.fresh(), np.zeros(width)).items()}
        output = output_for(sizes, spaces.action_size, wiring.output, str(path))
        has_state, samples = _state_and_sampling(script, width)
    digest = digest_of(script.content, read.mark, output_mark(sizes, spaces.action_size, output))
    return TorchScriptPolicy(script, read.spaces, output, has_state, samples, digest)


@contextmanager
def _repeatably() -> Iterator[None]:
    """Run without the threads and the fusing that change the rounding, and leave torch's random stream as it was."""
    import torch

    threads = torch.get_num_threads()
    stream = torch.get_rng_state()
    torch.set_num_threads(1)
    try:
        with torch.no_grad(), torch.jit.optimized_execution(False):  # type: ignore[attr-defined]
            yield
    finally:
        torch.set_num_threads(threads)
        torch.set_rng_state(stream)


def _nodes_in(block: Any) -> Iterator[Any]:
    for node in block.nodes():
        yield node
        for inner in node.blocks():
            yield from _nodes_in(inner)


def _required_by(method: Any) -> list[str]:
    return [argument.name for argument in method.schema.arguments[1:] if not argument.has_default_value()]


def _widths(script: _Script, spaces: Spaces, wiring: Wiring) -> list[int]:
    """Return the widths that the module accepts, which the file does not record."""
    faults: list[str] = []

    def accepted(widths: Iterable[int]) -> list[int]:
        found = []
        module = script.fresh()
        for width in sorted(set(widths) - {0}):
            try:
                script.answers(module, np.zeros(width))
                found.append(width)
                module = script.fresh()
            except Exception as error:
                faults.append(_last_line(error))
        return found

    offered = [spaces.flat_images().observation_size, width_of(parts_named(wiring.reads, spaces))]
    offered += [part.size for part in spaces.parts]
    of_its_layers = [tensor.shape[1] for tensor in script.module.parameters() if tensor.ndim == 2]
    widths = accepted([*offered, *of_its_layers])
    if widths in ([], [1]):
        widths = accepted([*widths, *range(_WIDEST_SEARCHED + 1)])
    if not widths:
        raise InputError(f"{script.name} fails on a batch of one observation, whatever its width ({faults[0]}).")
    # A normaliser broadcasts a single number over all of its columns, so that one seems to fit.
    return widths[1:] if len(widths) == 2 and widths[0] == 1 else widths


def _state_and_sampling(script: _Script, width: int) -> tuple[bool, bool]:
    """Say whether the module changes itself as it acts, and whether it draws random numbers."""
    import torch

    observations = np.random.default_rng(0).standard_normal((_TRIAL_STEPS, width))
    start = torch.get_rng_state()

    def trial(module: Any) -> Array:
        torch.set_rng_state(start)
        answers = (value for row in observations for value in script.answers(module, row).values())
        return np.concatenate([value.detach().double().numpy().flatten() for value in answers])

    before = _contents(script.module)
    used = script.fresh()
    first = trial(used)
    samples = not torch.equal(start, torch.get_rng_state())
    if not np.array_equal(first, trial(script.fresh()), equal_nan=True) or _contents(script.module) != before:
        raise InputError(
            f"{script.name} keeps state in its weights or its constants, which episodes would share. Keep it in "
            "buffers, and export it with torch.jit.script."
        )
    sets_attributes = bool(used.inlined_graph.findAllNodes("prim::SetAttr"))
    return sets_attributes or _contents(used) != _contents(script.fresh()), samples


def _contents(module: Any) -> list[int]:
    """Return checksums of all of a module's tensors and attributes."""
    saved = module.save_to_buffer()
    with zipfile.ZipFile(io.BytesIO(saved)) as archive:
        return [one.CRC for one in archive.infolist() if one.filename.partition("/")[2].startswith("data")]


def _last_line(error: Exception) -> str:
    """Return the cause alone, which TorchScript puts after a traceback of its own."""
    lines = str(error).strip().splitlines()
    return lines[-1] if lines else type(error).__name__
