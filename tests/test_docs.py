"""Every Python example in the README and the manual runs, and prints the values that its comments state."""

import inspect
import re
import textwrap
from pathlib import Path

import pytest

import fpsolve
from tests.stated_values import assert_stated

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^ *```python\b[^\n]*\n(.*?)^ *```", re.MULTILINE | re.DOTALL)


def run_examples(page):
    text, namespace = page.read_text("utf-8"), {"__name__": "__main__"}

    def checked_print(*printed):
        frame = inspect.currentframe().f_back
        code, _, comment = text.split("\n")[frame.f_lineno - 1].partition("  # ")
        named = [frame.f_globals.get(name) for name in re.findall(r"\w+", code)]
        flows = [one[0] if isinstance(one, fpsolve.Flows) else one for one in named]
        assert_stated(printed, comment, next((one.times for one in flows if hasattr(one, "times")), None))
        print(*printed)

    namespace["print"] = checked_print
    for block in BLOCK.finditer(text):
        padding = "\n" * text.count("\n", 0, block.start(1))  # tracebacks then show the page's own lines
        exec(compile(padding + textwrap.dedent(block[1]), str(page), "exec"), namespace)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_examples(page)


def test_blocks_share_their_names_and_a_broken_one_fails(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("```python\na = 0\n```\n```sh\nnot python\n```\n- item\n  ```python\n  1 / a\n  ```\n")
    with pytest.raises(ZeroDivisionError):
        run_examples(page)


@pytest.mark.parametrize(
    ("printed", "right", "wrong"),
    [
        ("0.12345", "0.123", "0.125"),
        ("[1, 2]", "1, 2: two rates", "1, 2, 3"),
        ("'holds'", "holds", "violated"),
        ("1 < 2", "True", "False"),
        ("1 - 2j", "1 − 2i", "1 + 2i"),
        ("flow.expect('x')", "exp(−t)", "exp(−t) + 1e-5"),
        ("2", "twice as much", "about 2"),  # a number that cannot be read is not passed over
    ],
)
def test_a_comment_that_states_a_wrong_value_fails(printed, right, wrong, tmp_path):
    page = tmp_path / "page.md"
    setup = "import fpsolve as fp; flow = fp.solve(fp.Problem(fp.Potential('x^2/2')), fp.Gaussian(1, 1), [1, 2])"
    page.write_text(f"```python\n{setup}\nprint({printed})  # {right}\n```\n", "utf-8")
    run_examples(page)
    page.write_text(f"```python\n{setup}\nprint({printed})  # {wrong}\n```\n", "utf-8")
    with pytest.raises((AssertionError, SyntaxError)):
        run_examples(page)


def test_the_reference_lists_every_public_name():
    rows = re.findall(r"^\| (`.*?) \|", (ROOT / "docs/reference.md").read_text("utf-8"), re.MULTILINE)
    assert set(re.findall(r"`(\w+)", " ".join(rows))) == set(fpsolve.__all__)


def test_the_index_links_every_page():
    linked = set(re.findall(r"\]\(([\w-]+\.md)\)", (ROOT / "docs/index.md").read_text("utf-8")))
    assert linked == {page.name for page in ROOT.glob("docs/*.md")} - {"index.md"}


def test_every_module_that_the_manual_names_exists():
    pages = "".join(page.read_text("utf-8") for page in (ROOT / "docs").glob("*.md"))
    named = set(re.findall(r"`(\w+/[\w/]+\.py)`", pages))
    assert len(named) > 50
    assert not [name for name in named if not ((ROOT / name).exists() or (ROOT / "fpsolve" / name).exists())]
