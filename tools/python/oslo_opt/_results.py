"""What the package's functions return, or raise with a result in it."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ._errors import NO_PLAN_FITS, CompilerError
from ._flags import PathLike
from ._pages import draw, frame

if TYPE_CHECKING:
    from ._subject import Subject
    from .jax import JaxSubject


@dataclass(frozen=True, eq=False)
class Exported:
    """A `.pt2` archive or StableHLO, and the way back to the object that it was made from."""

    path: Path
    inputs: tuple[str, ...]
    """The names that a data file must use."""
    _subject: "Subject | JaxSubject" = field(repr=False)

    def __fspath__(self) -> str:
        return str(self.path)


@dataclass(frozen=True)
class _Answer:
    """Prints as its report."""

    json: dict[str, Any] = field(repr=False)
    report: str = field(repr=False)

    def __str__(self) -> str:
        return self.report


class _Page(_Answer):
    """Shows as its HTML report in a notebook."""

    def to_html(self) -> str:
        raise NotImplementedError

    def save_html(self, path: PathLike) -> None:
        """One file that works offline."""
        Path(path).write_text(self.to_html(), encoding="utf-8")

    def _repr_html_(self) -> str:
        return frame(self.to_html())


class Plan(_Page):
    @property
    def fits(self) -> bool:
        return bool(self.json["fits"])

    @property
    def step_seconds(self) -> float:
        """As predicted."""
        return float(self.json["step_seconds"])

    @property
    def peak_bytes(self) -> int:
        """Of the fullest device."""
        return int(self.json["peak_bytes"])

    @property
    def layout(self) -> dict[str, Any]:
        """A value for each pin."""
        return dict(self.json["layout"])

    @property
    def forecast(self) -> dict[str, float]:
        """The predicted `days`, `cost` and so on, as far as `tokens` and `price` were given."""
        return dict(self.json.get("forecast", {}))

    @property
    def versus(self) -> list[dict[str, Any]]:
        """How each layout that was given as `versus` compares with this one."""
        return list(self.json.get("versus", {}).get("rivals", []))

    @property
    def trainer(self) -> dict[str, Any]:
        """The `command` and the `files` for the trainer that was given as `for_`."""
        return dict(self.json.get("trainer", {}))

    def to_html(self) -> str:
        return draw(self.json, "html")

    def save_trace(self, path: PathLike) -> None:
        """The predicted step in Chrome's trace format, which Perfetto opens."""
        Path(path).write_text(draw(self.json, "trace"), encoding="utf-8")

    def __repr__(self) -> str:
        return f"Plan(fits={self.fits}, layout={self.layout})"


class NoPlanFitsError(CompilerError):
    """No plan fits the budget. `plan` is the nearest."""

    STATUS = NO_PLAN_FITS

    def __init__(self, message: str, plan: Plan) -> None:
        super().__init__(message, self.STATUS)
        self.plan = plan


@dataclass(frozen=True)
class Report(_Page):
    """Of a stored plan, of two plans side by side, or of a run."""

    _html: str = field(repr=False)

    def to_html(self) -> str:
        return self._html


class Sweep(_Answer):
    @property
    def rows(self) -> list[dict[str, Any]]:
        """Each has the swept `values` and `fits`, and then predicted figures or an `error`."""
        return list(self.json["rows"])

    def __repr__(self) -> str:
        return f"Sweep(over={self.json['swept']}, rows={len(self.rows)})"


class Rehearsal(_Answer):
    @property
    def agrees(self) -> bool:
        return bool(self.json["agrees"])

    def __repr__(self) -> str:
        return f"Rehearsal(agrees={self.agrees})"


class DisagreementError(CompilerError):
    """A rehearsed layout did not train as one rank does."""

    def __init__(self, message: str, rehearsal: Rehearsal) -> None:
        super().__init__(message)
        self.rehearsal = rehearsal


@dataclass(frozen=True)
class Trainer:
    """A planned binary."""

    path: Path
    plan: Plan
    exported: Exported | None
    adds_experts: bool = False
    weights: Path | None = None
    """The folder that it was built from, if that has any."""


@dataclass(frozen=True)
class Run:
    plan: Plan
    log: list[dict[str, Any]] = field(repr=False)
    """The lines of log.jsonl, one for each step."""
    out: Path | None
    """The run's folder, unless that was temporary."""
    ending: str = "finished"
    """Or else early_stop, callback, signal or time_limit."""

    @property
    def losses(self) -> list[float]:
        return [step["loss"] for step in self.log]
