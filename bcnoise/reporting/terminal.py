"""Each command's result, for a person at a terminal."""

import os
from collections.abc import Callable
from pathlib import Path

import rich.box
import rich.table
from rich.console import Console
from rich.text import Text

from bcnoise.files import Json
from bcnoise.noise import Noise
from bcnoise.reporting.comparison_text import describe_comparison
from bcnoise.reporting.document import MISSING, Block, Table, interval, lookup, number, setting
from bcnoise.reporting.run_text import describe_run
from bcnoise.reporting.study_text import study_finding, study_tables
from bcnoise.reporting.sweep_text import sweep_finding, sweep_tables
from bcnoise.reporting.theory_text import theory_finding, theory_tables
from bcnoise.streams import SPELLED_OUT

_FIELD_NAMES = {
    "observations": "Observations, in order",
    "labels": "Actions, in order",
    "executed": "Executed actions",
    "noise": "Noise draws",
    "rewards": "Rewards",
    "final_observation": "Last observations",
    "terminated": "Termination",
}


def show(command: str, result: Json) -> None:
    console = Console(markup=False, emoji=False, highlight=False)
    prose_width = min(console.width, 100)
    if not console.is_terminal:
        console.width = 1000  # a table in a file is never folded
    if not console.is_terminal and not os.path.sameopenfile(1, 2):  # or else standard error has shown them here
        for text in result["warnings"]:
            console.print(_printable(f"Warning: {text}", console), width=prose_width)
    for block in _DESCRIPTIONS[command](result):
        console.print()
        if isinstance(block, Table):
            _print_table(console, block)
        else:
            console.print(_printable(block, console), width=prose_width)
    if command != "data info":
        path = Path(result["path"])
        worth_opening = [file.name for file in (path / "report.html", *sorted(path.glob("*.mp4"))) if file.exists()]
        saved = f"Saved in {path}" + (f" (open {', '.join(worth_opening)})" if worth_opening else "")
        console.print(Text("\n") + _printable(saved, console), soft_wrap=True)


def _print_table(console: Console, table: Table) -> None:
    drawn = rich.table.Table(box=rich.box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    for at, title in enumerate(table.header):
        text = at in table.text_columns
        drawn.add_column(
            _printable(title, console), justify="left" if text else "right", overflow="fold", no_wrap=not text
        )
    for row in table.rows:
        drawn.add_row(*(_printable(cell, console) for cell in row))
    console.print(drawn)


def _printable(text: str, console: Console) -> Text:
    """Names come from files, and must not steer the terminal; nor can every terminal print Greek."""
    text = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
    return Text(text.encode(console.encoding, SPELLED_OUT).decode(console.encoding))


def _evaluation(result: Json) -> list[Block]:
    return describe_comparison(result) if "runs" in result else describe_run(result)


def _dataset(result: Json) -> list[Block]:
    def spread(values: Json | None) -> str:
        return MISSING if values is None else "mean {mean:,.5g}, from {min:,.5g} to {max:,.5g}".format(**values)

    conditions = {
        "arguments": result["conditions"]["env_kwargs"],
        "time limit": result["conditions"]["max_episode_steps"],
    }
    rows = [
        ("Environment", result["env"] or "unknown"),
        *((name.capitalize(), setting(value)) for name, value in conditions.items() if value),
        ("Expert", lookup(result, "expert.spec") or "unknown"),
        ("Episodes", f"{result['episodes']:,}" + ("" if result["complete"] else " (unfinished)")),
        ("Steps", f"{result['steps']:,}"),
        ("Sizes", f"{result['observation_size']} observations, {result['action_size']} actions"),
        ("Length", spread(result["length"])),
        ("Return", spread(result["return"])),
        ("Terminated", MISSING if result["terminated"] is None else f"{result['terminated']:,}"),
        ("Fields", ", ".join(result["fields"])),
    ]
    for group in result["groups"]:
        noise = "unknown noise" if group["noise"] is None else str(Noise.from_json(group["noise"]))
        about = ", ".join(filter(None, (group["actor"], group["purpose"], noise)))
        rows.append((f"{group['episodes']:,} episodes", about))
    return [Table(["Dataset", result["path"]], rows, (0, 1))]


def _import(result: Json) -> list[Block]:
    taken = result["taken"]
    fields = dict(taken["fields"])
    if taken["keys"]:
        fields["observations"] = [
            f"{name} as {key}" for name, key in zip(fields["observations"], taken["keys"], strict=True)
        ]
    rows = [(_FIELD_NAMES[field], ", ".join(names)) for field, names in fields.items()]
    if taken["constant"]:
        names = taken["fields"]["observations"]
        named = len(names) == result["observation_size"]
        rows.append(("Constant", ", ".join(names[at] if named else f"observation {at}" for at in taken["constant"])))
    rows += [("Episode ends", taken["episode_ends"]), ("Not used", ", ".join(taken["unused"]) or "nothing")]
    return [Table(["Taken", "from the source's"], rows, (0, 1)), *_dataset(result)]


def _expert(result: Json) -> list[Block]:
    return [
        f"On {result['episodes']:,} new episodes of {result['env']}, the {result['algo'].upper()} expert returns "
        f"{interval(result['return'])} (mean and 95% interval). It is the checkpoint {result['checkpoint']}, "
        "chosen on other episodes. Give its folder as --expert."
    ]


def _export(result: Json) -> list[Block]:
    return [
        f"On {result['observations']:,} observations, the exported actions differ from the policy's by at most "
        f"{number(result['max_difference'])}."
    ]


_DESCRIPTIONS: dict[str, Callable[[Json], list[Block]]] = {
    "train": _evaluation,
    "eval": _evaluation,
    "collect": _dataset,
    "data import": _import,
    "data info": _dataset,
    "data export": lambda result: [f"Wrote {result['episodes']:,} episodes for Minari."],
    "expert train": _expert,
    "export": _export,
    "sweep": lambda result: [sweep_finding(result), *sweep_tables(result)],
    "study": lambda result: [study_finding(result), *study_tables(result)],
    "theory": lambda result: [theory_finding(result), *theory_tables(result)],
}
