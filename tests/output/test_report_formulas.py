import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ds2dspy.output.report.formulas import Typesetter


def formulas_in(text):
    typeset = Typesetter()
    typeset(text)
    return [source for source, _ in typeset.formulas]


@pytest.mark.parametrize(
    "text",
    [
        "It costs $5 and $6.",
        "From $5-$6, or $1,200/$1,500",
        "$5 each (in US$)",
        "5$ et 6$, ou 5 $ et 6 $",
        "$12 x 5 =$<<12*5=60>>60",
        "$ 5 + 3 = $ 8",
        "价格是$5，另一个是$6",
        r"Pay \$5 or \$x\$",
        "echo $HOME/$USER and `$x$`",
        r"$x^1^2$ is bad LaTeX",
        r"$\newcommand{\a}{\a\a}\a$",
        "$" + "{" * 900 + "x" + "}" * 900 + "$",
    ],
)
def test_money_code_and_bad_latex_stay_as_written(text):
    assert Typesetter()(text) == text


@pytest.mark.parametrize(
    "formula",
    [
        "$x$",
        "$ x $",
        r"$ 6 \div 2 $",
        "$2x + 1 = 5$",
        r"$\$5 \times 2$",
        "$$a\n+b$$",
        r"\( a \)",
        r"\[ a \\ b \]",
        r"\boxed{\frac{1}{\sqrt{2}}}",
        r"\frac{1}{2}",
        r"\begin{pmatrix}1 & 2\end{pmatrix}",
    ],
)
def test_a_formula_is_found_between_amounts(formula):
    assert formulas_in(f"With $5 and $6, {formula} gives $7.") == [formula]


def test_markup_in_a_formula_stays_text_and_links_and_styles_are_dropped():
    typeset = Typesetter()
    typeset(r"$\text{<b>} \href{javascript:1}{y} \style{position:fixed}{z}$")
    tree = json.dumps(typeset.formulas[0][1])
    assert '["mtext", "<b>"]' in tree
    assert "javascript" not in tree
    assert "fixed" not in tree


PIECES = ["$", "$$", r"\(", r"\)", r"\[", r"\]", "\\", "{", "}", r"\frac", r"\begin{cases}", r"\end{cases}", *"x5^ \n`"]


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.lists(st.sampled_from(PIECES), max_size=20).map("".join))
def test_no_text_is_lost(text):
    typeset = Typesetter()
    parts = typeset(text)
    assert "".join(part if isinstance(part, str) else typeset.formulas[part][0] for part in parts) == text
