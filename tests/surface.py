"""Writes `tests/public-names.txt` and `docs/commands.md` from the code: `python tests/surface.py`."""

import re
from importlib import import_module
from pathlib import Path

import gymnasium
import typer

from wherenext.cli import app

NAMES = Path(__file__).resolve().with_name("public-names.txt")
REFERENCE = NAMES.parents[1] / "docs" / "commands.md"
PACKAGES = ["wherenext", *(f"wherenext.{part}" for part in ("perimetry", "histology", "tuning", "demos", "control"))]
INTRODUCTION = """\
# Commands

`wherenext GROUP COMMAND --help` prints the same as this page, and `wherenext --version` prints the version.
`python tests/surface.py` writes the page from the code.

Results go to standard output and progress to standard error. The exit status is 2 for bad input, 1 if the system
refuses something, and 130 after Ctrl-C. [Runs](runs.md#settings) has the settings for `--set` and `--config`.
"""


def commands(command=None, path="wherenext"):
    """Every command and group, after the words that call it."""
    command = command or typer.main.get_command(app)
    yield path, command
    for name, inner in getattr(command, "commands", {}).items():
        yield from commands(inner, f"{path} {name}")


def public_names():
    names = [name for name in gymnasium.registry if name.startswith("wherenext/")]
    for package in map(import_module, PACKAGES):
        names += [f"{package.__name__}.{name}" for name in getattr(package, "__all__", ()) if hasattr(package, name)]
    for path, command in commands():
        options = [option for option in command.params if option.param_type_name == "option"]
        names += [path, *(f"{path} {flag}" for option in options for flag in (*option.opts, *option.secondary_opts))]
    return sorted(names)


def reference():
    """A flag that reads the same in four or more commands is described once."""
    every = list(commands())[1:]
    rows = {path: _rows(command) for path, command in every if not hasattr(command, "commands")}
    flags = [row for own in rows.values() for row in own if row[0].startswith("--")]
    shared = set({row[0]: row for row in sorted(flags, key=flags.count) if flags.count(row) >= 4}.values())
    parts = [INTRODUCTION, "## Shared flags\n", _table(sorted(shared))]
    for path, command in every:
        name, summary = path.removeprefix("wherenext "), " ".join(_code(command.help).split())
        if path not in rows:
            parts += [f"## {name}\n", f"{summary}\n"]
            continue
        needed = [
            label if parameter.required else f"[{label}]"
            for parameter, (label, _) in zip(_shown(command), rows[path], strict=True)
            if parameter.required or parameter.param_type_name == "argument"
        ]
        parts += [f"### {name}\n", f"`{' '.join([path, *needed])}`\n", f"{summary}\n"]
        if own := [row for row in rows[path] if row not in shared]:
            parts.append(_table(own))
        if also := [f"`{row[0]}`" for row in rows[path] if row in shared]:
            parts.append(f"[Shared flags](#shared-flags): {', '.join(also)}.\n")
    return "\n".join(parts)


def _shown(command):
    shown = (parameter for parameter in command.params if not parameter.hidden)
    return sorted(shown, key=lambda parameter: parameter.param_type_name != "argument")


def _rows(command):
    context, rows = command.make_context(command.name, [], resilient_parsing=True), []
    for parameter in _shown(command):
        label, meaning = parameter.get_help_record(context)
        if parameter.param_type_name == "argument":
            label = label.split()[0].strip("[]").upper()
        text, *brackets = re.split(r"\s{2,}\[", meaning)
        notes = [_note(note) for bracket in brackets for note in re.split(r"; (?=\S*x[<>]|req)", bracket[:-1])]
        rows.append((label, " ".join([_code(text), *notes])))
    return rows


def _note(note):
    """One of the notes that end a line of `--help`, as a sentence."""
    if match := re.fullmatch(r"(?:(\S+)<=x<=(\S+))|x>=(\S+)", note):
        return f"At least {match[3]}." if match[3] else f"From {match[1]} to {match[2]}."
    return f"{note[0].upper()}{_code(note[1:])}." if note.startswith(("default", "required")) else f"`{note}`."


def _code(text):
    """Marks flags and placeholders as code, where the text has not."""
    return re.sub(r"`[^`]*`|(--[a-z][\w-]*|\S*<\w+>\S*\w|\S*<\w+>)", lambda m: f"`{m[1]}`" if m[1] else m[0], text)


def _table(rows):
    cells = [(f"`{label}`", meaning) for label, meaning in rows]
    lines = [" | ".join(cell.replace("|", r"\|") for cell in row) for row in cells]
    return "| Option | Meaning |\n|---|---|\n" + "".join(f"| {line} |\n" for line in lines)


if __name__ == "__main__":
    NAMES.write_text("".join(f"{name}\n" for name in public_names()), encoding="utf-8")
    REFERENCE.write_text(reference(), encoding="utf-8")
