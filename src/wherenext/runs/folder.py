"""A run on disk. Opening one doesn't load torch."""

from __future__ import annotations

import hashlib
import json
import platform
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib.metadata import version
from itertools import count
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from wherenext.files.atomic import write_atomically
from wherenext.files.errors import MISSING, InputError, refuse_newer
from wherenext.files.folders import find_files, new_folder
from wherenext.files.moved import candidate_paths
from wherenext.files.text import read_whole
from wherenext.runs.settings import Layer, Settings

FORMAT = 1
DEFAULT_ROOT = Path("runs")
_PACKAGES = ("wherenext", "torch", "numpy", "gymnasium", "ale_py")
"""Those of these that a run has loaded have their versions recorded."""

T = TypeVar("T")
SettingsT = TypeVar("SettingsT", bound=Settings)


class DataFile(BaseModel):
    """A file that a run learns from, or a folder of them."""

    path: Path
    sha256: str

    @classmethod
    def of(cls, path: Path) -> DataFile:
        if path.is_dir():
            parts = "".join(cls.of(file).sha256 for file in find_files(path))
            return cls(path=path.resolve(), sha256=hashlib.sha256(parts.encode()).hexdigest())
        with path.open("rb") as file:
            return cls(path=path.resolve(), sha256=hashlib.file_digest(file, "sha256").hexdigest())

    def check(self, path: Path) -> Path:
        """The path, once it is known to hold the same."""
        if DataFile.of(path).sha256 != self.sha256:
            raise InputError("the file has changed since the run was trained on it", path)
        return path


class Config(BaseModel):
    """`config.json`: all that is needed to repeat a run."""

    format: int
    kind: str
    """The domain that made the run, and that can resume it."""
    task: str
    learner: str
    settings: dict[str, Any]
    earlier: list[dict[str, Any]] = []
    """Settings that resumes have replaced, each lot with its `until_step`."""
    data: dict[str, DataFile]
    warm_start: DataFile | None
    """The checkpoint whose weights the run started from."""
    versions: dict[str, str]
    created: datetime


@dataclass(frozen=True)
class Run:
    path: Path
    config: Config
    places: Sequence[Path] = ()
    """Where the user says that the run's data has moved to."""
    env: str | Callable[..., Any] | None = None
    """A control run's environment, if the user has named it. No module is imported on the word of a config alone."""

    @classmethod
    def create(
        cls,
        path: Path | None,
        *,
        kind: str,
        task: str,
        learner: str,
        settings: Settings,
        data: Mapping[str, Path] | None = None,
        warm_start: Run | None = None,
    ) -> Run:
        """Start a run in a new or empty folder. With no path, it gets the next free name under `runs/`."""
        config = Config(
            format=FORMAT,
            kind=kind,
            task=task,
            learner=learner,
            settings=settings.model_dump(mode="json"),
            data={role: DataFile.of(file) for role, file in (data or {}).items()},
            warm_start=DataFile.of(warm_start.best) if warm_start else None,
            versions={"python": platform.python_version()}
            | {package: version(package) for package in _PACKAGES if package in sys.modules},
            created=datetime.now(UTC).replace(microsecond=0),
        )
        if path is None:
            path = claim_folder(f"{task}-{learner}")
        cls.require_room(path)
        (run := cls(path, config)).save()
        return run

    @staticmethod
    def require_room(path: Path | None) -> None:
        """Refuse a folder that is taken. A domain whose data is slow to prepare asks first."""
        if path:
            new_folder(path, ", or resume the run in it")

    @classmethod
    def open(cls, path: Path, kind: str | None = None, places: Sequence[Path] = ()) -> Run:
        """Open a run, which must be of this kind if one is named."""
        file = path / "config.json"
        if not file.is_file():
            if inner := min(path.glob("*/config.json"), default=None):
                raise InputError(f"this folder holds runs; name one, such as {inner.parent}", path)
            raise InputError("not a run folder: it has no config.json" if path.exists() else MISSING, path)
        try:
            fields = json.loads(read_whole(file, max_megabytes=1))
            refuse_newer(fields["format"], FORMAT, file)
            config = Config.model_validate(fields)
        except (json.JSONDecodeError, UnicodeError, ValidationError, KeyError, TypeError, RecursionError) as error:
            raise InputError("the config is damaged, or is not a wherenext run's", file) from error
        if kind not in (None, config.kind):
            raise InputError(f"this is a {config.kind} run, not a {kind} run", path)
        for place in places:
            if not place.exists():
                raise InputError(MISSING, place)
        return cls(path, config, places)

    def find(self, stored: Path, read: Callable[[Path], T]) -> T:
        """Read one of the run's inputs, wherever it is now. `read` must refuse any other with an `InputError`."""
        refusals = []
        for path in candidate_paths(stored, self.path, self.places):
            try:
                return read(path)
            except InputError as error:
                if path.name == stored.name:
                    refusals.append(error)
        advice = "nothing that --data names is the same" if self.places else "resume with --data NEW_PLACE if it moved"
        raise refusals[0] if refusals else InputError(f"the run was trained with this, which is gone; {advice}", stored)

    def relocate(self, file: DataFile) -> Path:
        """Point the config at where one of its files is now, unchanged. Only `save` writes that down."""
        file.path = self.find(file.path, file.check)
        return file.path

    def relocate_model(self, key: str) -> None:
        """As `relocate`, for a setting that names a pretrained model's folder. The caller checks its weights."""

        def model(folder: Path) -> str:
            if not any(folder.glob("*.safetensors")):
                raise InputError("there are no weights here any more", folder)
            return str(folder)

        if (name := self.config.settings.get(key)) and isinstance(name, str) and Path(name).is_absolute():
            self.config.settings[key] = self.find(Path(name), model)

    def record(self, settings: Settings, step: int) -> None:
        """Put a resumed run's settings on record, with the values that they replace."""
        before, after = self.config.settings, settings.model_dump(mode="json")
        if replaced := {key: before.get(key) for key, value in after.items() if before.get(key) != value}:
            self.config.settings = after
            self.config.earlier.append({"until_step": step, **replaced})

    def settings(self, kind: type[SettingsT], changes: Sequence[Layer] = ()) -> SettingsT:
        """The stored settings, with changes that must leave the network and its data as they are."""
        stored = self.path / "config.json", self.config.settings
        before, after = kind.layered(stored), kind.layered(stored, *changes)
        for key in sorted(kind.fixed):
            if getattr(before, key) != getattr(after, key):
                raise InputError(f"{key} can't change during a run; start a new one", self.path)
        return after

    @property
    def schedule(self) -> Settings:
        """The stored settings that every kind of run has."""
        shared = {key: value for key, value in self.config.settings.items() if key in Settings.model_fields}
        return Settings.layered((self.path / "config.json", shared))

    @property
    def best(self) -> Path:
        """The weights that scored highest."""
        return self.path / "checkpoints" / "best.safetensors"

    @property
    def latest(self) -> Path:
        """Everything that training needs to go on."""
        return self.path / "checkpoints" / "latest.safetensors"

    @property
    def metrics(self) -> Path:
        return self.path / "metrics.jsonl"

    def save(self) -> None:
        """Write the config, with any settings that were recorded and any data that was found elsewhere."""
        write_atomically(self.path / "config.json", self.config.model_dump_json(indent=2) + "\n")


def claim_folder(name: str) -> Path:
    """Make the first free `runs/<name>-<n>`. Making it is the claim, so two processes never share one."""
    DEFAULT_ROOT.mkdir(exist_ok=True)
    name = "".join(character if character.isalnum() else "-" for character in name.lower())
    for number in count(1):
        path = DEFAULT_ROOT / f"{name}-{number}"
        try:
            path.mkdir()
        except FileExistsError:
            continue
        break
    return path
