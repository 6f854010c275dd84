"""Write docs/flags.md from the settings and the recipes.

Run `make keywords` after changing either. A test fails while that page is out of date.
"""

from pathlib import Path

from bcnoise.config.flags import as_words, help_for
from bcnoise.config.recipes import RECIPES
from bcnoise.config.settings import Settings
from bcnoise.config.validation import flag
from bcnoise.workflows import COMMANDS

FILE = Path(__file__).parent.parent / "docs/flags.md"
_HEADER = """# Flags

`make keywords` writes this page from the settings. Each flag is also a key of `--config` and a keyword of the Python
API, with underscores for its hyphens. [Every command](commands.md#in-every-command) takes `--config` and `--json` too.
Where `eval` is not given a setting, it takes the run's.
"""
_RECIPES = """
## Recipes

A [recipe](training.md#recipes) gives these defaults. A number of updates with a star is an upper limit.
"""
_OF_A_COMMAND = "a command's own"


def _table(header: list[str], rows: list[list[str]]) -> str:
    return "".join(f"| {' | '.join(cells)} |\n" for cells in [header, len(header) * ["---"], *rows])


def _section_of(model: type[Settings], name: str) -> str:
    owner = next(one for one in model.__mro__ if name in vars(one).get("__annotations__", ()))
    return vars(owner).get("section") or _OF_A_COMMAND


def _meaning(model: type[Settings], name: str) -> str:
    if name in model.decided_by_recipes():
        return f"{model.model_fields[name].description} (default: [the recipe's](#recipes))"
    return help_for(model, name)


def _recipes() -> str:
    columns = []
    for recipe in RECIPES.values():
        cells = {name: as_words(value) for name, value in recipe.values.items()}
        if recipe.passes or recipe.name.startswith("target"):
            cells["steps"] += "\\*"
        columns.append(cells)
    rows = [[f"`{flag(name)}`", *(cells[name] for cells in columns)] for name in columns[0]]
    rows.insert(0, ["It is for", *(recipe.purpose for recipe in RECIPES.values())])
    return _table(["", *(f"`{name}`" for name in RECIPES)], rows)


def page() -> str:
    """List each flag once for each meaning that it has, with the commands in which it has that meaning."""
    sections: dict[str, dict[tuple[str, str], list[str]]] = {_OF_A_COMMAND: {}}
    for command, about in COMMANDS.items():
        for name in about.model.model_fields:
            flags = sections.setdefault(_section_of(about.model, name), {})
            flags.setdefault((name, _meaning(about.model, name)), []).append(command)
    text = _HEADER
    for title, flags in sections.items():
        rows = [[f"`{flag(name)}`", ", ".join(commands), meaning] for (name, meaning), commands in flags.items()]
        rows.sort(key=lambda row: (list(COMMANDS).index(row[1].partition(",")[0]), row[0]))
        text += f"\n## {title.capitalize()}\n\n{_table(['Flag', 'Commands', 'Meaning'], rows)}"
    return f"{text}{_RECIPES}\n{_recipes()}"


if __name__ == "__main__":
    FILE.write_text(page(), encoding="utf-8")
