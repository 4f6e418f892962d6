import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from ds2dspy.answers import get_format, vote

EQUAL = {
    "choice": [("B", "(b)")],
    "yes_no_maybe": [("yes", "Yes.")],
    "number": [
        ("1234", "1,234"), ("0.5", r"\frac{1}{2}"), ("29", "$29.00"), ("1000", "1e3"), ("5 m", "5 metres"),
        ("5 m", "5"), ("50%", "50 percent"), ("$5", "5 dollars"), ("5 m^2", "5 square meters"),
        ("60 mph", "60 miles per hour"), ("$5 per day", "$5"), ("a profit of $5", "$5"), ("a loss of $5", "5"),
        ("a loss of $5", "$5 loss"), ("5 more hours", "5 hours"),
    ],
    "math": [
        ("(1,4.5)", r"(1,\frac{9}{2})"), (r"\frac12", "0.5"), ("1e3", "1000"), ("x=5", "5"), (r"90^\circ", "90"),
        (r"\frac{\sqrt{2}}{2}", r"\frac{1}{\sqrt2}"), ("(x+1)^2", "x^2+2x+1"), (r"900,\!000", "900000"),
        ("2√3", r"\sqrt{12}"), (r"5\text{ cm}", "5"), (r"\text{Evelyn}", "evelyn"), ("1, 2", "2,1"),
        (r"\left( 3, \frac{\pi}{2} \right)", r"(3,\pi/2)"), (r"x \in [-2,7]", "[-2, 7]"), ("y = 2x + 3", "y=3+2x"),
        (r"25\%", "25"), (r"\text{(C)}", "C"), ("52_8", "52_{8}"), (r"\$18.90", "18.9"), ("6+9i", "9i+6"),
        (r"1 \pm \sqrt{2}", r"1+\sqrt{2}, 1-\sqrt{2}"), (r"2 \text{ or } 3", "3, 2"),
        (r"\begin{pmatrix} 1/2 \\ 2 \end{pmatrix}", r"\begin{pmatrix}0.5\\2\end{pmatrix}"), ("2^{10}", "1024"),
        ("2,3", "3,2"),
        ("x+y=1", "y+x-1=0"), (r"0.1\pi", r"\frac{\pi}{10}"), ("x > 2", "2 < x"), (r"1\frac{4}{5}", r"\frac{9}{5}"),
    ],
    "text": [
        ("The Hague", "hague."), ("6/7/2019", "06/07/2019"), ("NPV (net present value)", "NPV"), ("1,000", "1000"),
        ("self-defence", "Self defence"), ("ＡＢＣ", "abc"), ("U.S.", "US"), ("the UK", "UK"), ("No", "no"),
    ],
    "open": [("It is void.", "it is void")],
}  # fmt: skip

UNEQUAL = {
    "choice": [("A", "B")],
    "yes_no_maybe": [("no", "maybe")],
    "number": [
        ("5", "-5"), ("5 m", "5 cm"), ("$5", "5 cents"), ("$5", "€5"), ("0.0000001", "0.0000002"), ("1/3", "0.33"),
        ("10²", "102"), ("1,5", "15"), ("5 million", "5"), ("5 m", "5 m²"), ("5 mW", "5 MW"), ("50%", "0.5"),
        ("5 m/s", "5 m"), ("12345678901234567890123456789012345", "12345678901234567890123456789012346"),
        ("a profit of $500", "a loss of $500"), ("10% increase", "10% decrease"), ("rose by 4", "fell by 4"),
        ("$5 (profit).", "$5 (loss)."), ("3 more", "3 fewer"), ("2 and a half hours", "2 hours"),
    ],
    "math": [
        (r"\frac{1}{2^{99}}", r"\frac{1}{2^{98}}"), ("3x-y+13=0", "3x+4y+14=0"), ("12:00", "1:00"),
        (r"\pm 2021", "2021"), ("listen", "silent"), (r"5\text{ m}", r"5\text{ cm}"), ("5 m", "5 cm"),
        ("0.0000001", "0.0000002"), ("2x+z=1", "1"), ("x=5", "y=5"), ("(1,2)", "(2,1)"), ("(1,2)", "[1,2]"),
        ("5m", "5"), (r"2\sqrt{3}", "2"), ("52_8", "52_7"), ("1,2", "1.2"), (r"(1, 2^{-99})", r"(1, 2^{-98})"),
        (r"0.0000001x", r"0.0000002x"), (r"\pi", "3.141593"), ("x<2", r"x\le 2"), (r"2^{-999}", "0"),
        (r"10^{50}+1", r"10^{50}"), (r"5\text{ a.m.}", r"5\text{ p.m.}"), ("2R+r", "2r+R"), ("(1,2)", "1,2,2"),
        (r"3\mathrm{i}", "3"), (r"5\text{ million}", "5"), ("-2^2", "4"),
    ],
    "text": [
        ("C++", "C"), ("listen", "silent"), ("iron(II)", "iron(III)"), ("1.5", "15"), ("-5", "5"),
        ("guilty", "not guilty"), ("Vitamin A", "Vitamin"), ("f(x)", "f"), ("A minor", "minor"), ("1.05", "1.5"),
        ("A*", "A"), ("*args", "**args"), ("CO", "Co"), ("__init__", "init"),
    ],
    "open": [("It is void.", "It is valid.")],
}  # fmt: skip


@pytest.mark.parametrize("name", EQUAL)
def test_equal_values_agree_both_ways(name):
    same = get_format(name).same
    assert [(a, b) for a, b in EQUAL[name] if not (same(a, b) and same(b, a))] == []


@pytest.mark.parametrize("name", UNEQUAL)
def test_different_values_agree_neither_way(name):
    same = get_format(name).same
    assert [(a, b) for a, b in UNEQUAL[name] if same(a, b) or same(b, a)] == []


def test_a_hostile_expression_ends_and_other_threads_go_on():
    honest = [r"\boxed{\frac{1}{\sqrt{3}}}", r"\boxed{\frac{\sqrt{3}}{3}}", r"\boxed{3^{-1/2}}"]
    with ThreadPoolExecutor(4) as threads:
        hostile = threads.submit(vote, [r"\boxed{9^{9^{9^{9}}}}", *honest, r"\boxed{x}"], "math")
        others = list(threads.map(lambda _: vote(honest, "math").count, range(6)))
        assert others == [3] * 6
        assert hostile.result().count == 3


def test_algebra_neither_imports_sympy_nor_runs_the_script_again(tmp_path):
    script = tmp_path / "unguarded.py"
    script.write_text(
        "import sys\nfrom ds2dspy.answers import get_format\n"
        "print(get_format('math').same('2x', 'x+x'), 'sympy' in sys.modules)"
    )
    done = subprocess.run([sys.executable, "-W", "error", script], capture_output=True, text=True, check=True)
    assert (done.stdout, done.stderr) == ("True False\n", "")
