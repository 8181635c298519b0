"""The error that bad input raises, and one for work that comes to nothing."""

from os import PathLike

MISSING = "no such file or folder"


class InputError(ValueError):
    """Something that the user gave us can't be used.

    It reads as one line: the file, the place in it, and the cause.
    """

    def __init__(self, cause: str, path: str | PathLike[str] | None = None, place: str | None = None) -> None:
        super().__init__(cause, path, place)
        self.cause, self.path, self.place = cause, path, place

    def __str__(self) -> str:
        where = ", ".join(str(part) for part in (self.path, self.place) if part is not None)
        return printable(f"{where}: {self.cause}" if where else self.cause)


class WrongKind(InputError):
    """The file isn't damaged: it holds something else. Whoever reads a whole folder may pass it over."""


class NothingWorked(RuntimeError):
    """The input was fine as far as anyone can tell, but every attempt with it failed."""


def printable(text: str) -> str:
    """One line with nothing in it that a terminal would act on."""
    return "".join(character if character.isprintable() else " " for character in text)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def refuse_newer(found: int, newest: int, path: str | PathLike[str]) -> None:
    """Stop at a stored file whose format is from a later release."""
    if found > newest:
        raise InputError(f"format {found:g} is newer than this wherenext reads; upgrade it", path)
