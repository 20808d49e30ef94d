"""What the package raises. The errors that carry a result stand beside that, in `_results`."""

NO_PLAN_FITS = 3
"""The exit status of `oslo` that says so."""


class OsloError(Exception):
    """The base of the package's errors."""


class ExportError(OsloError):
    """The model cannot be recorded as a graph."""


class CompilerError(OsloError):
    """`oslo` or a planned binary failed, with this message and exit status."""

    def __init__(self, message: str, status: int = 1) -> None:
        super().__init__(message)
        self.status = status
