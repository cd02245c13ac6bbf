import pytest

from insight_toolkit.pipeline.comparison.aggregation import Estimate
from insight_toolkit.pipeline.comparison.tables import Table


def test_latex_sets_numbers_as_math_and_omits_empty_columns():
    rows = [
        {"Name": "a", "Score": Estimate(-13.9, (-15.2, -12.4)), "Empty": None},
        {"Name": "b", "Score": None, "Empty": None},
    ]
    assert Table(rows, ["A note\n\\input{x}"]).format_latex().splitlines() == [
        r"\begin{tabular}{lr}",
        r"\toprule",
        r"Name & Score \\",
        r"\midrule",
        r"a & $-13.9\ [-15.2, -12.4]$ \\",
        r"b & -- \\",
        r"\bottomrule",
        r"\end{tabular}",
        r"% A note \input{x}",
    ]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("a_b & 5% #1 $x$", r"a\_b \& 5\% \#1 \$x\$"),
        (r"\input{x}", r"\textbackslash{}input\{x\}"),
        ("[1]\n\n^^5c~", r"{[}1{]} \textasciicircum{}\textasciicircum{}5c\textasciitilde{}"),
    ],
)
def test_names_stay_text_in_latex(name, expected):
    lines = Table([{name: name}]).format_latex().splitlines()
    assert lines[2] == lines[4] == expected + r" \\"
