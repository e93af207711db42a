"""The notebooks run, and are stored with their figures."""

import re
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

ROOT = Path(__file__).parent.parent
NAMES = sorted(path.stem for path in ROOT.glob("notebooks/*.ipynb"))


def outputs(notebook):
    return [output for cell in notebook.cells for output in cell.get("outputs", [])]


def figures(notebook):
    return sum("image/png" in output.get("data", {}) for output in outputs(notebook))


@pytest.mark.parametrize("name", NAMES)
def test_a_notebook_runs_and_draws_the_figures_that_it_stores(name, monkeypatch):
    notebook = nbformat.read(ROOT / "notebooks" / f"{name}.ipynb", as_version=4)
    stored = figures(notebook)
    texts = [output.get("text", "") + output.get("data", {}).get("text/plain", "") for output in outputs(notebook)]
    assert not re.search(r"(^|\s)/\w+/", "\n".join(texts))  # no path of the machine that ran it
    monkeypatch.delenv("MPLBACKEND")  # the kernel then draws inline
    NotebookClient(notebook, timeout=300, resources={"metadata": {"path": ROOT}}).execute()
    assert figures(notebook) == stored > 0
    assert not [output.text for output in outputs(notebook) if "Warning" in output.get("text", "")]
