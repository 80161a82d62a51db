"""Estimators that follow scikit-learn's conventions. Only this module needs scikit-learn."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, OutlierMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from ._errors import PlanError
from ._functions import names_of
from ._model import Model
from ._tables import as_frame, is_instance

__all__ = ["OutlierCleaner", "OutlierDetector"]


class _Estimator(BaseEstimator):
    model_: Model

    def _table(self, rows: Any, *, reset: bool) -> Any:
        is_frame = hasattr(rows, "columns")
        return validate_data(self, rows, reset=reset, skip_check_array=True) if is_frame else self._array(rows, reset)

    def _array(self, rows: Any, reset: bool) -> Any:
        table = as_frame(validate_data(self, rows, reset=reset, ensure_all_finite=False))
        # An array that follows a fit on a frame has that frame's columns.
        return table.rename_columns(list(getattr(self, "feature_names_in_", table.column_names)))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


class OutlierDetector(OutlierMixin, _Estimator):
    """Flags whole rows by all of their columns. `options` are the further ones of the `method`."""

    def __init__(
        self,
        method: str = "ensemble",
        *,
        contamination: float | None = None,
        threshold: float | None = None,
        by: str | Sequence[str] | None = None,
        options: dict[str, Any] | None = None,
    ) -> None:
        self.method = method
        self.contamination = contamination
        self.threshold = threshold
        self.by = by
        self.options = options

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn from the rows of X."""
        table = self._table(X, reset=True)
        names = table.column_names if hasattr(table, "column_names") else names_of(table.columns)
        columns = [name for name in names if name not in names_of(self.by)]
        cut = {"contamination": self.contamination, "threshold": self.threshold}
        options = {"columns": columns, "method": self.method, "by": self.by, **cut, **(self.options or {})}
        self.model_ = Model.fit(table, **options)
        return self

    def predict(self, X: Any) -> Any:
        """Return -1 for each outlier and 1 for each inlier."""
        return np.where(self._detect(X, "is_outlier"), -1, 1)

    def score_samples(self, X: Any) -> Any:
        """Return the negated score, which is lower for a more unusual row, as in scikit-learn."""
        return -self._detect(X, "outlier_score")

    def _detect(self, rows: Any, column: str) -> Any:
        check_is_fitted(self)
        return self.model_.detect_outliers(self._table(rows, reset=False), prefix="__")[f"__{column}"].to_numpy()


class OutlierCleaner(OneToOneFeatureMixin, TransformerMixin, _Estimator):
    """Caps, blanks or imputes the outlying cells, by the fences of the rows that it was fitted on.

    `action` is "cap", "null" or "impute". `options` are the further ones of `fit_outliers`, such as `by` and `rules`.
    """

    def __init__(
        self,
        action: str = "cap",
        *,
        method: str = "auto",
        columns: Sequence[str] | None = None,
        options: dict[str, Any] | None = None,
    ) -> None:
        self.action = action
        self.method = method
        self.columns = columns
        self.options = options

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the fences from the rows of X."""
        options = {"method": self.method, "columns": self.columns, **(self.options or {})}
        if "drop" in [self.action, *(rule.get("action") for rule in (self.options or {}).get("rules", {}).values())]:
            raise PlanError("a transformer cannot drop rows, since y would keep them. Use clean_outliers before it")
        self.model_ = Model.fit(self._table(X, reset=True), **options)
        return self

    def transform(self, X: Any) -> Any:
        """Return X with its outliers treated. A frame stays a frame."""
        check_is_fitted(self)
        cleaned = self.model_.clean_outliers(self._table(X, reset=False), self.action)
        is_array = is_instance(cleaned, "pyarrow", "Table") and not hasattr(X, "columns")
        return np.column_stack([column.to_numpy() for column in cleaned.columns]) if is_array else cleaned
