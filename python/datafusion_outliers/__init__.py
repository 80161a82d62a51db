"""Detect, explain and treat outliers in data frames and files.

A table is a pandas or Polars frame, anything with an Arrow stream, or a path. Options are those of the SQL functions.
"""

from ._errors import Error, ExecutionError, InternalError, MemoryLimitError, PlanError
from ._functions import (
    clean_outliers,
    describe_model,
    detect_outliers,
    fit_outliers,
    is_outlier,
    outlier_cells,
    outlier_events,
    outlier_reason,
    outlier_score,
    outlier_summary,
)
from ._model import Model
from ._report import Report, report
from ._result import Result
from ._session import Session, sql

__all__ = [
    "Error",
    "ExecutionError",
    "InternalError",
    "MemoryLimitError",
    "Model",
    "PlanError",
    "Report",
    "Result",
    "Session",
    "clean_outliers",
    "describe_model",
    "detect_outliers",
    "fit_outliers",
    "is_outlier",
    "outlier_cells",
    "outlier_events",
    "outlier_reason",
    "outlier_score",
    "outlier_summary",
    "report",
    "sql",
]
