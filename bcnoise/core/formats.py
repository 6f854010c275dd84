"""Each kind of file has its own format number. A writer writes the newest, and a reader takes any up to it."""

from dataclasses import dataclass

from bcnoise.core.errors import InputError


@dataclass(frozen=True)
class Format:
    """A format names a kind of stored file, and the newest number that it has had."""

    what: str
    newest: int

    def check(self, source: object, number: object) -> None:
        """Refuse a format number that is invalid, or that comes from a newer release."""
        if type(number) is not int or number < 1:
            raise ValueError(f"{number!r} is not a format number")
        if number > self.newest:
            raise InputError(
                f"{source} has format {number}, and this bcnoise reads {self.what} up to format {self.newest}. "
                "It comes from a newer release: upgrade bcnoise."
            )


DATASET = Format("a dataset's manifest", 4)
POLICY_FILE = Format("a bcnoise policy", 5)
CHECKPOINT = Format("a checkpoint", 2)
CONFIG_FILE = Format("a command's settings", 3)
RUN_RECORD = Format("a run's record", 2)
TASK = Format("a task's result", 1)
RESULT = Format("a command's result", 1)
LEROBOT_FOLDER = Format("a policy for LeRobot", 1)
C_FILE = Format("a C file that bcnoise exported", 1)
