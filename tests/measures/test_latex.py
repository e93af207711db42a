"""LaTeX tables compile without a package, show text as text, and fit the page."""

import re
import shutil
import subprocess

import numpy as np
import pytest

import fpsolve as fp
from fpsolve.measures.latex import escaped
from fpsolve.theory.report import Check, Claim, Report

LABELS = [
    "σ = −1",
    "‖h‖² < ∞",
    "µm⁻¹ ± ½",
    "X̄ᵢ, σ̂, Å, ñ",
    "温度 Ж 😀",
    r"\input{x} $a^b$ 5% #1 & ~_",
    "[1]",
    "*",
    "a\x00\x1b\tb",
]


@pytest.mark.parametrize(
    ("text", "latex"),
    [
        ("σ = −1", r"$\sigma$ = $-$1"),
        ("‖h‖² < ∞", r"$\Vert$h$\Vert$\textsuperscript{2} \textless{} $\infty$"),
        ("µ₂⁻", r"$\mu$\textsubscript{2}\textsuperscript{$-$}"),
        ("Lévy, e\u0301, σ̂", r"L\'{e}vy, \'{e}, $\hat{\mbox{$\sigma$}}$"),
        ("a--b''", "a-{}-b'{}'"),
        (r"\def\x{$}", r"\textbackslash{}def\textbackslash{}x\{\$\}"),
    ],
)
def test_text_is_shown_letter_for_letter(text, latex):
    assert escaped(text) == latex


def test_pdflatex_is_shown_only_printable_ascii():
    latex = escaped("".join(map(chr, range(0x3000))) + "😀\ud800")
    assert re.fullmatch("[ -~]*", re.sub(r"\\Umathchar\{\}.\\else", "", latex))
    assert latex.encode("utf-8")


def widest_report():
    """Return a report with the longest name, the longest verdict, and as many digits as a value can have."""
    side = fp.Estimate([-1.2345678901234567e-100], [1.2e-115])
    claims = [Claim("", np.ones(1), side, "==", side)]
    name = "reverse_hypercontractivity"
    return Report([Check(name, "", claims), Check(name, "", obstacle="ρ ≤ 0", applicable=False)])


def test_a_report_has_one_value_on_a_line():
    assert [line.count(r"\pm") for line in widest_report().to_latex().splitlines() if r"\pm" in line] == [1, 1]


def test_columns_past_the_page_go_on_below():
    lines = fp.Estimate([[1, 2, 3]], 2.5e-9).to_latex(["row"], ["a", "b", "c"]).splitlines()
    assert [re.sub(r"\.0+ \\pm [\d.]+", "", line) for line in lines if "&" in line] == [
        r" & a & b \\",
        r"row & $1$ & $2$ \\",
        r" & c \\",
        r"row & $3$ \\",
    ]


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_tables_compile_and_fit_the_page(tmp_path):
    labelled = fp.Estimate(np.ones(len(LABELS)), 0.1, "‖m‖ is\n∞").to_latex(LABELS, "Δ", "№")
    wide = [fp.Estimate([[-size] * 9], size / 9**k).to_latex() for size in (1, 1e-30) for k in range(1, 16)]
    codes = [*range(0x500), *range(0x2000, 0x2330)]
    signs = [escaped("a" + chr(code)) + r"\par" for code in codes]
    body = "\n\n".join([labelled, widest_report().to_latex(), *wide, *signs])
    (tmp_path / "a.tex").write_text(rf"\documentclass{{article}}\begin{{document}}{body}\end{{document}}", "utf-8")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "-no-shell-escape", "a.tex"]
    log = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace", timeout=120)
    assert log.returncode == 0 and "Overfull" not in log.stdout, log.stdout[-2000:]
