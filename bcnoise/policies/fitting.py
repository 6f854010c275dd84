"""Let a policy act in an environment that has more observations than it reads, or has them in another order."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from bcnoise.core.policy import Act, Policy
from bcnoise.core.spaces import Array, Spaces


def mismatch(policy: Policy, spaces: Spaces) -> str | None:
    """How the policy does not fit, if it does not."""
    if spaces.columns_read_by(policy.spaces) and policy.spaces.action_size == spaces.action_size:
        return None
    return policy.spaces.mismatch(spaces)


def fitted_to(policy: Policy, spaces: Spaces, columns: list[int] | None = None) -> Policy:
    """The policy, taking observations in the form of `spaces` and clipping to its box as well.

    It reads the `columns`, or else those of its own names.
    """
    low, high = (spaces.clip(bound) for bound in (policy.spaces.low, policy.spaces.high))
    columns = columns or spaces.columns_read_by(policy.spaces)
    if columns is None or columns == list(range(spaces.observation_size)):
        return policy.with_spaces(Spaces(spaces.parts, low, high))
    return _Selecting(
        policy.with_spaces(Spaces(policy.spaces.parts, low, high)), columns, Spaces(spaces.parts, low, high)
    )


@dataclass(frozen=True, eq=False)
class _Selecting(Policy):
    policy: Policy
    columns: list[int]
    spaces: Spaces

    def begin(self, seeds: Sequence[int]) -> Act:
        act = self.policy.begin(seeds)
        return lambda observations, rows: act(observations[:, self.columns], rows)

    def __call__(self, observations: Any) -> Array:
        return self.policy(self.spaces.flatten(observations)[..., self.columns])

    def with_spaces(self, spaces: Spaces) -> Self:
        inner = Spaces(self.policy.spaces.parts, spaces.low, spaces.high)
        return replace(self, policy=self.policy.with_spaces(inner), spaces=spaces)

    @property
    def fingerprint(self) -> str:
        return self.policy.fingerprint

    @property
    def memoryless(self) -> bool:
        return self.policy.memoryless
