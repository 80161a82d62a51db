"""The package's exceptions, and its log of notices."""

import logging

_LOG = logging.getLogger("datafusion_outliers")
# These notices say what was asked for and done. All others say that something was left out or not judged.
_ROUTINE = ("Columns used", "clean_outliers dropped", "clean_outliers changed", "clean_outliers found")


class Error(Exception):
    """The base class of this package's exceptions."""


class PlanError(Error, ValueError):
    """The SQL, an option or a column's type is wrong, so nothing was computed."""


class ExecutionError(Error, RuntimeError):
    """The work failed on its data or its files."""


class MemoryLimitError(ExecutionError):
    """The work does not fit in the session's memory limit."""


class InternalError(Error, RuntimeError):
    """A bug in this package."""


def log_notice(notice: str) -> None:
    _LOG.log(logging.INFO if notice.startswith(_ROUTINE) else logging.WARNING, "%s", notice)
