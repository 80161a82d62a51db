"""The package as a user calls it. Expected values come from pandas and NumPy."""

import datetime
import logging
import os
import pickle
import re
import signal
import subprocess
import sys
import threading
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.base import clone
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline

import datafusion_outliers as outliers
from datafusion_outliers.sklearn import OutlierCleaner, OutlierDetector

COMMAND = [sys.executable, "-m", "datafusion_outliers"]


@pytest.fixture
def rides():
    random = np.random.default_rng(1)
    fare = random.uniform(5, 15, 200)
    fare[[3, 50]] = 350, np.nan
    riders = random.integers(1, 40, 200).astype("int32")
    riders[7] = 900
    columns = {
        "fare": fare,
        "riders": riders,
        "tip": pd.array([None, *random.integers(0, 50, 198), 7000], dtype="Int64"),
        "zone": pd.Categorical(["north", "south"] * 100, categories=["south", "north", "unused"], ordered=True),
        "at": pd.date_range("2024-01-01", periods=200, freq="h", tz="Europe/Berlin"),
    }
    return pd.DataFrame(columns, index=pd.Index([f"ride {row // 2}" for row in range(200)], name="ride"))


def fences(values):
    q1, q3 = values.quantile([0.25, 0.75])
    return q1 - 1.5 * (q3 - q1), q3 + 1.5 * (q3 - q1)


def flags(values):
    lower, upper = fences(values)
    return (values < lower) | (values > upper)


def test_detecting_keeps_the_frame_and_adds_pandas_flags(rides):
    original = rides.copy()
    result = outliers.detect_outliers(rides, columns=["fare"], method="iqr", by="zone")
    pd.testing.assert_frame_equal(result[rides.columns], original)
    pd.testing.assert_frame_equal(rides, original)
    assert list(result["is_outlier"]) == list(rides.groupby("zone", observed=True)["fare"].transform(flags))


def test_capping_keeps_the_index_and_the_dtypes(rides):
    result = outliers.clean_outliers(rides, action="cap", method="iqr")
    pd.testing.assert_series_equal(result.dtypes, rides.dtypes)
    pd.testing.assert_series_equal(result["fare"], rides["fare"].clip(*fences(rides["fare"])))
    assert result["riders"].max() == int(fences(rides["riders"])[1])


def test_dropping_keeps_the_other_rows_as_they_are(rides):
    kept = ~np.isin(np.arange(200), [3, 7, 199])
    pd.testing.assert_frame_equal(outliers.clean_outliers(rides, "drop", method="iqr"), rides[kept])


def test_blanked_integers_become_nullable_and_stay_exact(rides):
    result = outliers.clean_outliers(rides, "null", columns="riders", audit=True)
    assert result["riders"].dtype == "Int32"
    assert list(np.flatnonzero(result["riders"].isna())) == [7]
    assert result["riders_original"].iloc[7] == 900


def test_a_misspelt_category_is_imputed():
    frame = pd.DataFrame({"town": pd.Categorical(["birmingham", "montgomery"] * 50 + ["birmingahm"])})
    result = outliers.clean_outliers(frame, "impute", columns=["town"])
    assert (result["town"].iloc[-1], result["town"].dtype) == ("birmingham", frame["town"].dtype)


def test_the_result_has_the_kind_of_the_input(rides, tmp_path):
    frame = rides[["fare"]].reset_index(drop=True)
    frame.to_csv(tmp_path / "it's.csv", index=False)
    tables = [
        (pl.from_pandas(frame), pl.DataFrame),
        (pl.from_pandas(frame).lazy(), pl.DataFrame),
        (pa.table(frame), pa.Table),
        (duckdb.from_df(frame), pa.Table),
        (tmp_path / "it's.csv", outliers.Result),
        (outliers.sql("FROM t", t=frame), outliers.Result),
    ]
    for table, kind in tables:
        result = outliers.detect_outliers(table, method="iqr")
        assert isinstance(result, kind)
        assert pa.table(result)["is_outlier"].to_pylist() == list(flags(frame["fare"]))


def test_row_functions_give_one_column(rides):
    expected = flags(rides["fare"])
    pd.testing.assert_series_equal(outliers.is_outlier(rides["fare"]), expected.rename("is_outlier"))
    assert list(outliers.is_outlier(rides["fare"].to_numpy())) == list(expected)
    assert outliers.is_outlier(pl.from_pandas(rides["fare"])).to_list() == list(expected)
    assert outliers.outlier_reason(rides, "fare", max=100).iloc[3].startswith("fare 350 above")


def test_parameters_keep_their_types_and_stay_values():
    params = {
        "text": "7'; DROP TABLE t; --",
        "digits": "7",
        "whole": -7,
        "fraction": 1e-7,
        "day": datetime.date(2024, 2, 29),
        "moment": datetime.datetime(2024, 2, 29, 12, tzinfo=datetime.UTC),
        "data": b"\x00\xff",
        "nothing": None,
    }
    query = "SELECT " + ", ".join(f"${name} AS {name}" for name in params)
    assert outliers.sql(query, params).to_arrow().to_pylist() == [params]


def test_a_session_keeps_tables_and_a_result_streams_and_writes(rides, tmp_path):
    session = outliers.Session(threads=2, memory_limit=1 << 28)
    session.add_table("rides", rides)
    session.sql("CREATE VIEW odd AS SELECT fare FROM rides WHERE is_outlier_iqr(fare, k = $k)", {"k": 1.5})
    result = session.sql("FROM odd")
    assert result.write(tmp_path / "odd.parquet") == 1
    assert pd.read_parquet(tmp_path / "odd.parquet")["fare"].tolist() == result.to_polars()["fare"].to_list() == [350]
    assert session.sql("SELECT count(fare) AS n FROM rides").to_pandas()["n"][0] == 199
    endless = session.sql("SELECT value FROM range(1000000000000)").to_reader()
    assert endless.read_next_batch()["value"][0].as_py() == 0


def test_a_model_is_the_same_bytes_everywhere(rides, tmp_path):
    model = outliers.Model.fit(rides, rules={"fare": {"min": 0, "method": "iqr"}})
    in_sql = outliers.sql("FROM fit_outliers(t, rules = {fare: {min: 0, method: 'iqr'}})", t=rides)
    assert in_sql.to_arrow()["model"].to_pylist() == [bytes(model)]
    for name in ["fares.model", "fares.parquet"]:
        model.save(tmp_path / name)
        assert outliers.Model.load(tmp_path / name) == pickle.loads(pickle.dumps(model)) == model
    new = pd.DataFrame({"fare": [-1.0, 10.0, 99.0]}, index=[7, 8, 9])
    assert list(model.clean_outliers(new, "drop").index) == [8]
    assert outliers.sql("FROM t WHERE is_outlier(fare, model = $m)", {"m": model}, t=new).to_arrow().num_rows == 2
    assert model.describe().to_pandas()["upper"][0] == pytest.approx(fences(rides["fare"])[1])


def test_the_estimators_work_in_a_pipeline(rides):
    features = rides[["fare", "riders"]].fillna(10)
    pipeline = clone(make_pipeline(OutlierCleaner(method="iqr"), LinearRegression())).fit(features, range(200))
    capped = features["fare"].clip(*fences(features["fare"]))
    assert list(pipeline[0].transform(features)["fare"]) == pytest.approx(list(capped))
    assert list(pipeline[0].get_feature_names_out()) == ["fare", "riders"]
    assert OutlierCleaner(method="iqr").fit_transform(features.to_numpy())[:, 0] == pytest.approx(capped.to_numpy())
    for rows in [features, features.to_numpy(), pl.from_pandas(features)]:
        detector = make_pipeline(OutlierDetector("iforest", contamination=0.01, options={"seed": 1}))
        assert list(np.flatnonzero(detector.fit_predict(rows) == -1)) == [3, 7]
        assert sorted(np.argsort(detector.score_samples(rows))[:2]) == [3, 7]


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({"method": "iqr", "k": -1}, "k = -1 is not allowed"),
        ({"colour": "red"}, "unknown option colour"),
        ({"by": "nowhere"}, "nowhere"),
        ({"columns": [1]}, "Give a column's name"),
        ({"rules": ["fare"]}, "Give a dict"),
        ({"min": object()}, "is not a number"),
    ],
)
def test_bad_options_are_refused_by_name(rides, options, problem):
    with pytest.raises(outliers.PlanError, match=problem):
        outliers.detect_outliers(rides, **options)


def test_failures_are_typed():
    with pytest.raises(outliers.ExecutionError, match="no model"):
        outliers.Model(b"nonsense")
    with pytest.raises(outliers.PlanError, match="the column x has no one type"):
        outliers.detect_outliers(pd.DataFrame({"x": [1, "a"]}))
    with pytest.raises(outliers.MemoryLimitError):
        outliers.is_outlier(np.zeros((200_000, 2)), method="lof", session=outliers.Session(memory_limit=1 << 20))


def test_notices_are_logged(rides, caplog):
    with caplog.at_level(logging.INFO, "datafusion_outliers"):
        outliers.detect_outliers(rides, by="at")
    levels = {record.message.split(":")[0].split(",")[0]: record.levelname for record in caplog.records}
    assert levels == {"Columns used": "INFO", "Unscored": "WARNING"}


def test_ctrl_c_stops_a_query_that_has_released_the_gil():
    threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        outliers.sql("SELECT sum(value % 7) FROM range(1000000000000000)").to_arrow()
    assert outliers.sql("SELECT 1 AS one").to_arrow().to_pylist() == [{"one": 1}]


def test_the_report_shows_in_a_notebook(rides):
    report = outliers.report(rides.rename(columns={"fare": '"><script>'}))
    assert "riders" in report.text
    assert report._repr_html_().count("<") == 2


def test_the_command_writes_an_arrow_stream():
    query = "SELECT value, is_outlier_iqr(value * value * value * value) AS odd FROM range(5)"
    printed = subprocess.run([*COMMAND, "-c", query, "--format", "arrow"], capture_output=True, check=True).stdout
    assert pa.ipc.open_stream(printed).read_all()["odd"].to_pylist() == list(flags(pd.Series(range(5)) ** 4))
    assert subprocess.run([*COMMAND, "-c", "nonsense"], capture_output=True).returncode == 1


def test_the_other_libraries_are_optional():
    hidden = "import sys; sys.modules.update(pandas=None, polars=None, sklearn=None); "
    script = "import datafusion_outliers as o; print(o.sql('SELECT 1 AS x').to_arrow().num_rows)"
    assert subprocess.run([sys.executable, "-c", hidden + script], capture_output=True).stdout == b"1\n"


def test_the_examples_of_the_manual_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = (Path(__file__).parents[2] / "docs" / "python.md").read_text()
    examples, names = re.findall(r"```python\n(.*?)```", page, re.DOTALL), {}
    for example in examples:
        exec(example, names)
    assert len(examples) >= 4
    assert list(names["flagged"].query("is_outlier")["fare"]) == [350]
