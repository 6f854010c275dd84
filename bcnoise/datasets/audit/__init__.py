"""The audit finds what in some recordings would mislead an imitator, and repairs a view of them.

A rule takes a view and gives a `Fault`, or None. docs/importing.md says what each one looks for.
"""

from collections.abc import Callable
from dataclasses import dataclass

from bcnoise.core.records import Finding
from bcnoise.datasets.audit.angles import wrapped_angle
from bcnoise.datasets.audit.cuts import clock_gap, intervention
from bcnoise.datasets.audit.episodes import failed_episodes, repeated_episodes, several_tasks
from bcnoise.datasets.audit.idling import idle_start
from bcnoise.datasets.audit.joints import joint_order, with_joints, with_unnamed_joints
from bcnoise.datasets.audit.leaks import action_equals_state, label_in_observation
from bcnoise.datasets.audit.parking import parked_column
from bcnoise.datasets.audit.view import Fault, View
from bcnoise.datasets.store import Dataset

Rule = Callable[[View], Fault | None]


@dataclass(frozen=True)
class Audit:
    """An audit has its findings, and the view to train on."""

    findings: list[Finding]
    view: View


def audit(dataset: Dataset, count: int | None = None, as_recorded: bool = False) -> Audit:
    """Audit the first `count` episodes, or all. An expert's labels are right as they are, so only copies are sought."""
    recorded = View.of(dataset, count)
    if not recorded:
        return Audit([], recorded)
    findings = []

    def after(view: View, *rules: Rule) -> View:
        """Run the rules, each on the repairs of those before it."""
        for rule in rules:
            if fault := rule(view):
                outcome = "--as-recorded leaves that as it is." if as_recorded else fault.repair
                text = f"{fault.problem} {outcome}"
                findings.append(
                    Finding(kind=fault.kind, episodes=[*fault.episodes], columns=[*fault.columns], text=text)
                )
                view = fault.repaired
        return view

    if dataset.manifest.expert is not None:
        repaired = after(recorded, repeated_episodes)
        return Audit(findings, recorded if as_recorded else repaired)
    view = after(recorded, failed_episodes, repeated_episodes, clock_gap, intervention, several_tasks, wrapped_angle)
    view = after(with_joints(view), joint_order, label_in_observation, action_equals_state)
    view = after(with_unnamed_joints(view), parked_column, idle_start)
    return Audit(findings, with_unnamed_joints(with_joints(recorded)) if as_recorded else view)
