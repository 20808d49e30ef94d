"""Counts what became of the text, to tell the user."""

from collections import Counter
from dataclasses import dataclass, field

from .files import Record


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


@dataclass
class Tally:
    documents: int = 0
    tokens: int = 0
    labels: int = 0
    # By what befell them: how many records, the place of the first, and the tokens lost.
    _records: Counter[str] = field(default_factory=Counter)
    _first: dict[str, str] = field(default_factory=dict)
    _lost: Counter[str] = field(default_factory=Counter)
    remarks: list[str] = field(default_factory=list)

    def note(self, fate: str, record: Record, lost: int = 0) -> None:
        """`fate` has {} for the records, as in "dropped {} with no text"."""
        self._records[fate] += 1
        self._first.setdefault(fate, f"{record.path}:{record.line}")
        self._lost[fate] += lost

    def list_fates(self) -> list[str]:
        return [
            fate.format(count(records, "record"))
            + (f", losing {count(self._lost[fate], 'token')}" if self._lost[fate] else "")
            + f" (first at {self._first[fate]})"
            for fate, records in self._records.items()
        ] + self.remarks
