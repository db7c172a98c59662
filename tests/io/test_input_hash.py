"""Input fingerprints, and detection of inputs that change during a run."""

import gzip
import hashlib
import os
from pathlib import Path

import pytest

from reporter.io import file_source, fingerprint
from tests.support import capture_error, compute_results, make_scores_frame

FRAME = make_scores_frame(60)[["y", "good"]]
FILES = ["data.csv", "data.csv.gz", "data.xlsx", "data.parquet", "parts/month=1/part.parquet"]


def write_input(name, frame=FRAME):
    """Write the file `name`, and return the path to pass as `data`."""
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".gz":
        path.write_bytes(gzip.compress(frame.to_csv(index=False).encode()))
    else:
        writers = {".csv": frame.to_csv, ".xlsx": frame.to_excel, ".parquet": frame.to_parquet}
        writers[path.suffix](path, index=False)
    return path.parts[0]


def replace_by_rename(name):
    write_input(f"new/{name}", FRAME.assign(y=1 - FRAME.y))
    Path("new", name).replace(name)


def rewrite_keeping_mtime(name):
    status = Path(name).stat()
    write_input(name, FRAME.assign(y=1 - FRAME.y))
    os.utime(name, ns=(status.st_atime_ns, status.st_mtime_ns))


def patch_with_before_hook(monkeypatch, module, function_name, before_hook):
    function = getattr(module, function_name)

    def call_after_action(*arguments):
        before_hook()
        return function(*arguments)

    monkeypatch.setattr(module, function_name, call_after_action)


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("change", [replace_by_rename, rewrite_keeping_mtime, os.remove])
@pytest.mark.parametrize(
    "stage", [(file_source, "_read_file"), (fingerprint, "compute_data_sha256")]
)
def test_change_before_hashing(monkeypatch, name, change, stage):
    path = write_input(name)
    patch_with_before_hook(monkeypatch, *stage, lambda: change(name))
    assert f"{path} changed while it was being read" in capture_error(path, scores="good")


def test_added_part(monkeypatch):
    path = write_input("parts/0.parquet")
    patch_with_before_hook(
        monkeypatch, fingerprint, "compute_data_sha256", lambda: write_input("parts/1.parquet")
    )
    assert "changed while" in capture_error(path, scores="good")


def test_changed_test_file(monkeypatch):
    path = write_input("test.csv")
    patch_with_before_hook(
        monkeypatch, fingerprint, "compute_data_sha256", lambda: replace_by_rename(path)
    )
    assert "test.csv changed while" in capture_error(FRAME, scores="good", test=path)


@pytest.mark.parametrize("name", FILES)
def test_change_after_hashing(monkeypatch, name):
    path = write_input(name)
    expected = hashlib.sha256(Path(name).read_bytes()).hexdigest()
    if path == "parts":
        expected = hashlib.sha256(f"{expected}  month=1/part.parquet\n".encode()).hexdigest()
    compute_sha256 = fingerprint.InputVersion.compute_sha256

    def hash_then_replace(version):
        digest = compute_sha256(version)
        replace_by_rename(name)
        return digest

    monkeypatch.setattr(fingerprint.InputVersion, "compute_sha256", hash_then_replace)
    assert compute_results(path, scores="good").data.sha256 == expected
