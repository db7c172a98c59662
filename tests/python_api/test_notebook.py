import json
import os
import sys
from pathlib import Path

from tests.support import ROOT


def test_example_notebook_runs_in_kernel(import_extra, monkeypatch):
    nbclient, nbformat = import_extra("nbclient"), import_extra("nbformat")
    import_extra("ipykernel")
    kernel_directory = Path("jupyter/kernels/test-interpreter")
    kernel_directory.mkdir(parents=True)
    argv = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
    kernel_spec = {"argv": argv, "display_name": "test", "language": "python"}
    (kernel_directory / "kernel.json").write_text(json.dumps(kernel_spec))
    for variable in ("JUPYTER_PATH", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR"):
        monkeypatch.setenv(variable, os.fspath(Path("jupyter").absolute()))
    notebook = nbformat.read(ROOT / "examples/compare_models.ipynb", as_version=4)
    assert not any(cell.get("outputs") for cell in notebook.cells)

    nbclient.NotebookClient(notebook, kernel_name="test-interpreter", timeout=300).execute()

    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    metrics, figure, errors, labels, report = (x.data for x in outputs if "data" in x)
    assert all(name in metrics["text/plain"] for name in ("auc", "logistic", "svm", "booster"))
    assert figure["image/png"]
    assert "mean radius" in errors["text/html"]
    assert "malignant" in labels["text/plain"]
    assert "Discrimination" in report["text/html"]
