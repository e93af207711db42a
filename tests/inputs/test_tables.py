"""Tables as programs and people write them: each gives the clean numbers, or a message that names the cause."""

import re

import numpy as np
import pandas as pd
import pytest

import fpsolve as fp
from fpsolve.inputs.builder import build

X = np.linspace(-2, 2, 9)
V = X**4 / 4 - X**2 / 2 + 0.3 * X
CLEAN = np.column_stack([X, V]).tolist()


def rows(form):
    """Return a line for each point, with its x, its V, and its number k from 0 or n from 1."""
    return "".join(form.format(x=x, V=v, k=k, n=k + 1) + "\n" for k, (x, v) in enumerate(CLEAN))


XV, VX, SPACED = rows("{x},{V}"), rows("{V},{x}"), rows("  {x:.6f}   {V:.9f}")
GERMAN = rows("{x};{V}").replace(".", ",")
WRITTEN = {
    "R write.table": '"x" "V"\n' + rows('"{n}" {x} {V}'),
    "R with names": '"V"\t"x"\n' + rows('"point {n}"\t{V}\t{x}'),
    "R write.csv": '"","x","V"\n' + rows('"{n}",{x},{V}'),
    "R write.csv2": '"";"x";"V"\n' + rows('"{n}";{x};{V}').replace(".", ","),
    "pandas": pd.DataFrame(CLEAN).to_csv(),
    "pandas, shuffled": pd.DataFrame({"V": V, "x": X}).sample(frac=1, random_state=0).to_csv(),
    "GROMACS": '# gmx energy\n@    title "GROMACS Energies"\n@TYPE xy\n@ view 0.15, 0.15, 0.75, 0.85\n' + SPACED,
    "PLUMED": "#! FIELDS d1 file.free\n#! SET min_d1 -2\n#! SET periodic_d1 false\n" + SPACED,
    "PLUMED, x last": "#! FIELDS file.free x\n#! SET min_x -2\n" + rows(" {V} {x}"),
    "LAMMPS": "# Time-averaged data for fix 1\n# x v_energy\n" + SPACED,
    "gnuplot": "\n# Curve 0 of 1, 9 points\n# x y\n" + SPACED + "\n\n",
    "Octave": "# Created by Octave 8.4.0\n# name: A\n# type: matrix\n# rows: 9\n# columns: 2\n" + SPACED,
    "MATLAB": "% V x\n" + rows("  {V:.7e}  {x:.7e}"),
    "Fortran": "! x V\n" + rows(" {x:.7E} {V:.7E}").replace("E", "D"),
    "Julia": rows("{x}\t{V}"),
    "Mathematica": '"x","V"\n' + XV.replace(".0,", ".,"),
    "C": "// V, x\n" + VX,
    "savetxt": "# V,x\n" + VX,
    "savetxt, other separator": "# V x\n" + VX,
    "indented comment": "  # x V\n" + SPACED,
    "comments among the rows": rows("{x} {V} # row {n}\n#{k}\t1.5"),
    "units": "V (kT),x (nm)\n" + VX,
    "units and case": "Energy [kJ/mol],X [nm]\n" + VX,
    "units among spaces": "# V (k T) x (nm)\n" + rows("{V} {x}"),
    "units after a stroke": "V/kT,x/nm\n" + VX,
    "units in a row": "V,x\nkT,nm\n" + VX,
    "Excel": "\ufeffsep=;\r\nRun 7, T = 0.5;\r\n;\r\nx;V\r\n" + GERMAN.replace("\n", "\r\n") + ";\r\n",
    "margins": ",,,\n,V,x,\n" + rows(",{V},{x},"),
    "a title among spaces": "Potential of run 7\nx V\n" + SPACED,
    "semicolons and tabs": rows("{x};\t{V}"),
    "two halves": XV.replace("\n0.5", "\n\n\n0.5"),
}


@pytest.fixture
def file(tmp_path):
    def write(text, encoding="utf-8"):
        (tmp_path / "a.csv").write_bytes(text.encode(encoding))
        return tmp_path / "a.csv"

    return write


def potential(path, **options):
    table = build({"potential": {"csv": path.name, **options}}, path.parent).energy.function.source
    return np.column_stack([table.x, table.values])


@pytest.mark.parametrize("writer", WRITTEN)
def test_a_potential_is_read_as_its_program_wrote_it(writer, file):
    np.testing.assert_allclose(potential(file(WRITTEN[writer])), CLEAN, atol=1e-12)


@pytest.mark.parametrize(
    "text",
    [
        "-1.5,2000\n0.25,3",
        "\ufeffx,V\r\n-1.5,2e3\r\n\r\n0.25,3\r\n,\r\n",
        'Run 7, cold;;\n;;\nx;V;\n"−1,5";2000;\n0,25;3;',
        'x,V\n"-1,5",2000\n"0,25",3',
        "# x V\n  -1.5   2000\n  0.25   3",
        "x\tV (µJ)\r-1.5\t2000\r0.25\t3",
        "x,V\n-,-\n-1.5,2000\n0.25,3",
        ",x,V\n0,-1.5,2000\n1,0.25,3",
        "x,V\n-1.5,2000,\n0.25,3",
    ],
)
def test_a_spreadsheet_gives_the_clean_numbers(text, file):
    assert fp.read_csv(file(text)).tolist() == [[-1.5, 2000], [0.25, 3]]


def test_a_first_value_with_fortran_s_exponent_is_kept(file):
    assert fp.read_csv(file("1.0D-3\n0.5\n7d-1")).tolist() == [[0.001], [0.5], [0.7]]


def test_columns_are_chosen_by_commented_headings(file):
    wham = "#Coor\t\tFree\t+/-\t\tProb\t\t+/-\n" + rows("{x}\t{V}\t0.0\t0.1\t0.0") + "#Window\t\tFree\n#0\t0.0\n"
    assert fp.read_csv(file(wham), ["coor", "Free"]).tolist() == CLEAN
    assert fp.read_csv(file("V (eV),V (kT),X\n1.5,2.5,3.5"), ["x", "V (kT)"]).tolist() == [[3.5, 2.5]]
    for columns in ("V", "V (J)", ["x", "X"], 3, -1, True):
        with pytest.raises(fp.InputError, match="no single column"):
            fp.read_csv(file("V (eV),V (kT),X\n1.5,2.5,3.5"), columns)


def test_words_in_another_encoding_do_no_harm_and_utf_16_is_read(file):
    assert fp.read_csv(file("x (µm),V\n" + XV, "cp1252"), ["x", "V"]).tolist() == CLEAN
    assert fp.read_csv(file(XV, "utf-16")).tolist() == CLEAN
    with pytest.raises(fp.InputError, match="not text"):
        fp.read_csv(file(XV, "utf-16-le"))  # which has no byte order mark


@pytest.mark.parametrize(
    ("above", "first", "body"),
    [("", "0", rows("{V}")), ("", "0,1", XV), ("", "3,7", XV), ("# my data\n", "0,1", XV), ("Run\n", "0\t1", "2\t3")],
)
def test_header_settles_a_first_row_that_may_be_headings(above, first, body, file):
    path = file(f"{above}{first}\n{body}")
    with pytest.raises(fp.InputError, match="may be headings or data; say header = true or false"):
        fp.read_csv(path)
    expected = [[float(cell) for cell in re.split("[,\t]", line)] for line in [first, *body.splitlines()]]
    assert fp.read_csv(path, header=False).tolist() == expected
    assert fp.read_csv(path, header=True).tolist() == expected[1:]


@pytest.mark.parametrize("heading", ["x,V", "# x,V", "# r,U", "x,300"])
def test_header_drops_no_row_below_headings(heading, file):
    assert fp.read_csv(file(f"{heading}\n{XV}"), header=True).tolist() == CLEAN


def test_header_is_a_key_of_every_table_in_a_problem_file(file):
    path = file("0,1\n" + XV)
    table = {"csv": path.name, "header": True}
    assert potential(path, header=True).tolist() == CLEAN
    assert build({"samples": table}, path.parent).points.tolist() == CLEAN
    assert build({"network": table | {"header": False}}, path.parent).energy.labels.tolist() == [1, *V]
    with pytest.raises(fp.InputError, match="header true or false"):
        potential(path, header="false")
    with pytest.raises(fp.InputError, match="line 1 has 'abc'"):
        fp.read_csv(file("abc\n0.5"), header=False)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x;V\n1;1,234\n2;3", "line 2 has '1,234', which may be thousands"),
        ("x;V\n1,5;1.234\n2;3", "the decimal mark is ','"),
        ("0,5\n1,25", "may be decimal marks"),
        ("x\n0,5\n1,25", "may be decimal marks"),
        ("x,V\n1.5,oops\n2,3", "line 2 has 'oops'"),
        ("x,V\n1.5,\n2,3", "line 2 has ''"),
        ("x,V\n1.5,2\n\nTotal,2", "line 4 has 'Total'"),
        ("x\nn/a\n2", "line 2 has 'n/a'"),
        ("x\nabout 2.5\n2", "line 2 has 'about 2.5'"),
        ("x\n(0.5)\n2", "line 2 has '(0.5)'"),
        ("a,b,c\n1,2,\n3,4,", "line 2 has ''"),
        ("O.5\n0.7\n0.9", "line 1 has 'O.5'"),
        ("0.5 nm\n0.7\n0.9", "line 1 has '0.5 nm'"),
        ("*****\n0.7\n0.9", "line 1 has '*****'"),
        ("1.5*^-3\n0.7\n0.9", "line 1 has '1.5*^-3'"),
        ("0.5\n#N/A\n0.9", "line 2 has '#N/A'"),
        ("#DIV/0!,1\n" + XV, "line 1 has '#DIV/0!'"),
        ("1e999\n0.5", "overflows"),
        ("9\n" + SPACED, "line 1, '9', does not fit the columns"),
        (XV + "Saved on 2 May 2024", "line 10, 'Saved on 2 May 2024', does not fit"),
        (SPACED + "&\n" + SPACED, "line 10, '&', does not fit"),
        ('x,V\n"1.5,2\n2.5",3\n', "quote is not closed"),
        ("x V\n" + rows("{n} {x} {V}"), "first column has no heading"),
        (",V,error\n" + rows("{x},{V},0.1"), "first column has no heading"),
        ("# nothing\n", "no rows of numbers"),
    ],
)
def test_a_doubtful_table_is_refused(text, message, file):
    with pytest.raises(fp.InputError, match=re.escape(message)):
        fp.read_csv(file(text))


@pytest.mark.parametrize("text", ["1.5 2.5 3.5\n1.5 3.5\n1.5 2.5 3.5", "1.5,2.5\n1,5,2.5\n1.5,2.5"])
def test_a_shifted_row_is_refused_even_if_the_chosen_columns_are_full(text, file):
    with pytest.raises(fp.InputError, match="line 2.*does not fit"):
        fp.read_csv(file(text), [0, 1])


SAMPLES = "0.5,5.1\n1.5,5.2\n2.5,4.7\n"
BLOCK = "0.5 1.5 2.5\n1.5 2.5 3.5\n"


@pytest.mark.parametrize(
    ("text", "columns", "message"),
    [
        ("temperature,300\n" + SAMPLES, [1], "line 1 has 'temperature' among numbers"),
        (f"time,x\n{SAMPLES}Sum,15", ["x"], "line 5 has 'Sum' among numbers"),
        ("time,x\ns,1\n" + SAMPLES, ["x"], "line 2 has 's' among numbers"),
        ("day,x\n2024-05-01,1.5\n2024-05-02,2.5\nMean,2.0", ["x"], "'Mean' among numbers"),
        (",x\n0,1.5\n1,2.5\nTotal,4.0", None, "'Total' among numbers"),
        ("# t x y\n# x in nm\n" + BLOCK, ["x"], "disagree on 'x'"),
        (f"#! FIELDS time x y\n{BLOCK}#! FIELDS time y x\n{BLOCK}", ["x"], "line 4.*changes the headings"),
        (f"#! FIELDS time x y\n{BLOCK}#! FIELDS time x z\n{BLOCK}", [2], "changes the headings"),
        (f"x,y\n{SAMPLES}# y,x\n{SAMPLES}", None, "changes the headings"),
        ("0.5\n#NV\n0.7", None, "line 2 has '#NV'"),
        (f"{BLOCK}#### 1.5 2.5\n{BLOCK}", None, "line 3 has '####'"),
    ],
)
def test_rows_and_headings_in_doubt_are_refused(text, columns, message, file):
    with pytest.raises(fp.InputError, match=message):
        fp.read_csv(file(text), columns)


@pytest.mark.parametrize("cell", ["####", "#NV", "#¡DIV/0!", "#¿NOMBRE?", "#ДЕЛ/0!", "#N/D"])
def test_a_spreadsheet_s_error_is_a_missing_value_and_no_comment(cell, file):
    path = file(f"#### 3 runs\n#######\nt,x\n{cell},5.0\n{SAMPLES}")
    assert fp.read_csv(path, "x").ravel().tolist() == [5.0, 5.1, 5.2, 4.7]
    with pytest.raises(fp.InputError, match="line 4 has"):
        fp.read_csv(path)


def test_gaps_in_other_columns_and_repeated_headings_are_allowed(file):
    assert fp.read_csv(file(f"t,x\n{SAMPLES}NA,1\n,2\n-,3"), "x").ravel().tolist() == [5.1, 5.2, 4.7, 1, 2, 3]
    assert fp.read_csv(file(f"#! FIELDS time x y\n{BLOCK}" * 2), "x").ravel().tolist() == [1.5, 2.5] * 2


def test_samples_do_not_swap_named_axes(file):
    path = file("x z y\n" + BLOCK)
    with pytest.raises(fp.InputError, match="headed y is not the second"):
        build({"samples": {"csv": path.name}}, path.parent)
    frame = pd.DataFrame({"y": V, "x": X})
    with pytest.raises(fp.InputError, match="headed x is not the first"):
        fp.Samples(frame)
    assert fp.Samples(frame[["x", "y"]]).points.tolist() == CLEAN


def test_masked_entries_are_refused():
    masked = np.ma.masked_equal(X, 0)
    for use in (fp.Samples, lambda a: fp.Samples([a, a]), lambda a: fp.Tabulated(X, a)):
        with pytest.raises(fp.InputError, match="masked"):
            use(masked)
    assert fp.Samples(np.ma.masked_equal(X, 9)).points.ravel().tolist() == X.tolist()


def test_a_named_row_with_a_gap_is_no_title(file):
    assert fp.read_csv(file("Run 7\nname,x,V\na,1.5,\nb,2.5,3"), "x").tolist() == [[1.5], [2.5]]


@pytest.mark.parametrize("heading", ["y,x", "Unnamed: 0,X (nm)", "# t x"])
def test_samples_do_not_take_another_column_for_x(heading, file):
    path = file(f"{heading}\n{VX}")
    with pytest.raises(fp.InputError, match="headed x is not the first"):
        build({"samples": {"csv": path.name}}, path.parent)
    assert build({"samples": {"csv": path.name, "columns": "x"}}, path.parent).points.ravel().tolist() == X.tolist()


def test_a_network_does_not_take_an_input_for_its_labels(file):
    path = file("Label,z\n" + VX)
    with pytest.raises(fp.InputError, match="labels seem to be the first"):
        build({"network": {"csv": path.name}}, path.parent)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Energy,distance\n" + VX, "no column is headed x"),
        (XV + "\n\n" + XV, "second table"),
        (XV + "\n\n" + rows("{x}1,{k}.5"), "second table"),
    ],
)
def test_a_doubtful_potential_is_refused(text, message, file):
    with pytest.raises(fp.InputError, match=message):
        potential(file(text))


def test_a_saved_flow_and_a_sweep_keep_what_header_settled(file, tmp_path):
    """The spline of a parabola is that parabola, and a row (0, 1) would spoil it."""
    table = file("0,1\n" + "".join(f"{x},{x * x / 2}\n" for x in (-2.5, -1.0, 0.5, 2.0)))
    path = tmp_path / "job.toml"
    path.write_text(
        'times = 1\nrtol = 1e-3\nconstants.a = 1\nproblem.potential = {csv = "a.csv", header = true}\n'
        'initial.gaussian = {mean = "a", variance = 1}'
    )
    swept = fp.sweep(path, {"a": [1, 2]}, workers=1)
    np.testing.assert_allclose(swept["log_norm"].value.ravel(), np.array([1, 4]) * np.exp(-2) / 2, rtol=1e-2)
    job = fp.read_job(path)
    fp.solve(job.problem, job.initial, job.times, job.rtol).save(tmp_path / "flow.nc")
    table.unlink()
    np.testing.assert_allclose(fp.load(tmp_path / "flow.nc").problem.energy.function(np.zeros(1)), 0, atol=1e-12)
