"""A count changes in the arithmetic that its author wrote."""

import ast

import pytest

from convspec.diagnostics import TextEdit
from convspec.readers.python.arithmetic import replacements
from convspec.readers.python.syntax import PythonFile

WIDTH = 8


def rewritten(text, new, parts=()):
    file = PythonFile("<test>", [text])
    node = next(node for node in file.nodes if isinstance(node, ast.expr))
    found = replacements(node, eval(text, {"width": WIDTH}), new, parts)
    return found and file.text(file.span_of(node), [TextEdit(file.span_of(part), to) for part, to in found.items()])


@pytest.mark.parametrize(
    ("text", "new", "parts", "wanted"),
    [
        ("400", 256, (16, 4, 4), "256"),
        ("16 * 5 * 5", 256, (16, 4, 4), "16 * 4 * 4"),
        ("5*5*16", 256, (16, 4, 4), "4*4*16"),
        ("16 * 5**2", 256, (16, 4, 4), "16 * 4**2"),
        ("16 * 25", 256, (16, 4, 4), "16 * 16"),
        ("16 * 5 * 5", 800, (32, 5, 5), "32 * 5 * 5"),
        ("16 * 5 * 5", 560, (16, 5, 7), "16 * 5 * 7"),
        ("width * 7 * 7", 128, (8, 4, 4), "width * 4 * 4"),
        ("width * 2", 32, (), "width * 4"),
        ("width * 2", 8, (), "width"),
        ("64 + 32", 128, (64, 64), "64 + 64"),
        ("(3, 3)", 5, (), "(5, 5)"),
        ("(1, 2, 2)", [1, 3, 2], (), "(1, 3, 2)"),
    ],
)
def test_the_arithmetic_is_kept(text, new, parts, wanted):
    assert rewritten(text, new, parts) == wanted


@pytest.mark.parametrize(("text", "new"), [("width", 16), ("width * 2", 20), ("width // 2", 3), ("(width, 3)", [4, 3])])
def test_a_variable_is_never_replaced(text, new):
    assert rewritten(text, new) is None


@pytest.mark.parametrize("text", ["16 * 5 * 5", "2 * 3**2", "64 + 32", "2 * (4 + 8)", "100 - 4", "width * 3 * 3"])
def test_whatever_is_written_has_the_new_value(text):
    written = {new: rewritten(text, new, (2, 3, 4)) for new in range(1, 100) if new != eval(text, {"width": WIDTH})}
    assert any(written.values())
    assert all(eval(each, {"width": WIDTH}) == new for new, each in written.items() if each)
