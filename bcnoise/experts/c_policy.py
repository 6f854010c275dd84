"""An exported C file can be a policy. Opening one runs its code, so only a file that the user names is opened."""

import ctypes
import os
import re
import shlex
import shutil
import subprocess
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field

from bcnoise.core.episodes import Episode
from bcnoise.core.errors import InputError, reading
from bcnoise.core.files import MAX_MODEL_BYTES, Json, check_file_size
from bcnoise.core.fingerprints import digest_of
from bcnoise.core.formats import C_FILE
from bcnoise.core.policy import Act, Policy, Scene
from bcnoise.core.records import Record
from bcnoise.core.spaces import Array, Spaces

MARKER = "bcnoise-policy: "
# A name from the user may hold the marker too, but never at the start of a line.
_DESCRIPTION = re.compile(rf"^[ \t*]*{MARKER}(.*)".encode(), re.MULTILINE)

# Compiled beside the policy, so that Python makes one call for a block of episodes.
_DRIVER = """
const int bcnoise_sizes[] = {{
    sizeof({name}_state), {NAME}_OBSERVATIONS, {NAME}_ACTIONS, {NAME}_HISTORY, {NAME}_EXECUTE
}};

void bcnoise_reset({name}_state *states, int count)
{{
    for (int at = 0; at < count; at++) {{
        {name}_reset(states + at);
#ifdef {NAME}_CHECKS_ITS_START
        states[at].check = 0; /* as in any evaluation */
#endif
    }}
}}

void bcnoise_act({name}_state *states, int count, const int *rows, const float *observations, float *actions)
{{
    for (int at = 0; at < count; at++)
        {name}_act(states + rows[at], observations + at * {NAME}_OBSERVATIONS, actions + at * {NAME}_ACTIONS);
}}
"""


class Description(Record):
    """A description is what the export writes in a comment at the end of the source file."""

    format: int = C_FILE.newest
    name: Annotated[str, Field(pattern=r"^[a-z][a-z0-9_]*$")]  # with which its identifiers start
    spaces: Json
    parameters: int
    smooths: bool = False
    origin: Json


@dataclass(frozen=True, eq=False, repr=False)
class CPolicy(Policy):
    """A C policy acts through the shared library that its exported source was compiled to."""

    built: bytes  # a shared library, so that workers need no compiler
    description: Description
    digest: str  # of the source and the header
    spaces: Spaces

    def begin(self, seeds: Sequence[int]) -> Act:
        library = _loaded(self.built)
        state_bytes = self.sizes[0]
        states = np.zeros((len(seeds), state_bytes), np.uint8)
        library.bcnoise_reset(states, len(seeds))

        def act(observations: Array, rows: Array, scene: Scene) -> Array:
            actions = np.zeros((len(rows), self.spaces.action_size), np.float32)
            seen = np.ascontiguousarray(observations, np.float32).reshape(len(rows), self.spaces.observation_size)
            library.bcnoise_act(states, len(rows), rows.astype(np.intc), seen, actions)
            return self.spaces.clip(actions)

        return act

    def __call__(self, observations: Any) -> Array:
        if not self._acts_on_one_observation:
            raise InputError("This policy has a history or a chunk. Start an episode with policy.episode().")
        vectors, _ = self.checked(observations)
        batch = np.atleast_2d(vectors)
        actions = self.begin(range(len(batch)))(batch, np.arange(len(batch)), Scene())
        return actions if vectors.ndim == 2 else np.asarray(actions[0])

    @property
    def compiled(self) -> bool:
        return True

    def seconds_for_an_action(self, episode: Episode) -> float:
        act = self.begin([0])
        many = np.resize(episode.observations, (2000, episode.observations.shape[1]))
        start = time.perf_counter()
        act(many, np.zeros(len(many), int), Scene())  # one episode, since each row names the same state
        return (time.perf_counter() - start) / len(many)

    @property
    def sizes(self) -> list[int]:
        """Return the compiled sizes: the state's bytes, observations, actions, history and steps between plans."""
        return list((ctypes.c_int * 5).in_dll(_loaded(self.built), "bcnoise_sizes"))

    @property
    def memoryless(self) -> bool:
        return self._acts_on_one_observation and not self.description.smooths

    @property
    def _acts_on_one_observation(self) -> bool:
        *_, history, execute = self.sizes
        return history == 1 and execute == 1

    @property
    def parameters(self) -> int:
        return self.description.parameters

    @property
    def fingerprint(self) -> str:
        return self.digest

    def with_spaces(self, spaces: Spaces) -> Self:
        return replace(self, spaces=spaces)


def find_compiler() -> list[str] | None:
    """Return the command in CC, or without that the first of the usual compilers, if it is installed."""
    commands = [shlex.split(os.environ["CC"])] if os.environ.get("CC") else [["cc"], ["gcc"], ["clang"]]
    return next((command for command in commands if shutil.which(command[0])), None)


def read_description(path: Path) -> Description:
    with reading(path, C_FILE.what):
        check_file_size(path, MAX_MODEL_BYTES)
        found = _DESCRIPTION.findall(path.read_bytes())
        if not found:
            raise ValueError("it lacks the comment that `bcnoise export --format c` writes at its end")
        description = Description.model_validate_json(found[-1])
        C_FILE.check(path, description.format)
        return description


def compile_policy(path: Path) -> CPolicy:
    """Compile an exported C file to a policy, with the flags in CFLAGS or else -O2."""
    description = read_description(path)
    source = path.absolute()
    header = path.absolute().with_suffix(".h")
    with reading(path, C_FILE.what):
        spaces = Spaces.from_json(description.spaces)
        digest = digest_of(source.read_bytes(), header.read_bytes())
    if (compiler := find_compiler()) is None:
        raise InputError(f"There is no C compiler to build {path} with. Install one, or name it in the variable CC.")
    flags = ["-std=c99", *shlex.split(os.environ.get("CFLAGS") or "-O2"), "-shared", "-fPIC", "-include", str(header)]
    with tempfile.TemporaryDirectory() as folder:
        driver = Path(folder, "driver.c")
        library = Path(folder, "policy.so")
        driver.write_text(_DRIVER.format(name=description.name, NAME=description.name.upper()))
        words = [*compiler, *flags, "-x", "c", str(source), str(driver), "-o", str(library), "-lm"]
        done = subprocess.run(words, capture_output=True, text=True, errors="replace")
        if done.returncode:
            raise InputError(f"{compiler[0]} cannot build {path}:\n{done.stderr[:2000]}")
        policy = CPolicy(library.read_bytes(), description, digest, spaces)
    with reading(path, C_FILE.what):
        _, observations, actions, *_ = policy.sizes
        if (observations, actions) != spaces.sizes:
            raise ValueError(f"{header.name} has other numbers of observations and actions than the description")
    return policy


@cache
def _loaded(built: bytes) -> ctypes.CDLL:
    def array(dtype: Any) -> Any:
        return np.ctypeslib.ndpointer(dtype, flags="C_CONTIGUOUS")

    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        Path(folder, "policy.so").write_bytes(built)
        library = ctypes.CDLL(str(Path(folder, "policy.so")))
    library.bcnoise_reset.argtypes = array(np.uint8), ctypes.c_int
    library.bcnoise_act.argtypes = array(np.uint8), ctypes.c_int, array(np.intc), array(np.float32), array(np.float32)
    return library
