"""Reading and writing S3 from Python, against a MinIO server on loopback. It needs `minio` on the PATH."""

import os
import socket
import subprocess
import time
import urllib.request

import pandas as pd
import pytest

import datafusion_outliers as outliers

KEY = "key-of-this-test"
SECRET = "secret-of-this-test"


def is_ready(endpoint):
    without_proxy = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        return without_proxy.open(f"{endpoint}/minio/health/cluster", timeout=5).status == 200
    except OSError:
        return False


@pytest.fixture
def bucket(tmp_path, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://{address}")
    monkeypatch.setenv("AWS_METADATA_ENDPOINT", "http://127.0.0.1:1")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", KEY)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", SECRET)
    (tmp_path / "disk" / "data").mkdir(parents=True)
    settings = {"MINIO_ROOT_USER": KEY, "MINIO_ROOT_PASSWORD": SECRET, "MINIO_BROWSER": "off", "MINIO_UPDATE": "off"}
    command = ["minio", "server", "--quiet", "--address", address, tmp_path / "disk"]
    with subprocess.Popen(command, env={**os.environ, **settings, "HOME": str(tmp_path)}) as server:
        try:
            deadline = time.monotonic() + 60
            while not is_ready(f"http://{address}"):
                assert time.monotonic() < deadline, "MinIO did not start"
                time.sleep(0.1)
            yield "s3://data"
        finally:
            server.kill()


def test_tables_and_models_go_there_and_back(bucket):
    # The quartiles are 2 and 4, so the upper fence is 7.
    fares = pd.DataFrame({"fare": [1.0, 2.0, 3.0, 4.0, 100.0]})
    outliers.sql(f"COPY fares TO '{bucket}/fares.parquet'", fares=fares)
    flagged = outliers.detect_outliers(f"{bucket}/fares.parquet", method="iqr").to_pandas()
    assert flagged["is_outlier"].tolist() == [False, False, False, False, True]

    outliers.Model.fit(f"{bucket}/fares.parquet", method="iqr").save(f"{bucket}/model.parquet")
    model = outliers.Model.load(f"{bucket}/model.parquet")
    assert outliers.clean_outliers(fares, "cap", model=model)["fare"].tolist() == [1, 2, 3, 4, 7]
