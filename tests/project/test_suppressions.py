import pytest

import convspec
from tests.support.specs import BROKEN, PARTIAL, WARNED, YOLO, results, rules_in, spec

RULE = "accidental-broadcast"
IGNORE = f"# convspec: ignore[{RULE}]"
ADD = "  - {name: sum, type: add, from: [input, mean]}"
BLOCKS = """\
convspec: 1
input: [1, 8, 8, 8]
blocks:
  centre:  <block>
    layers:
      - {name: mean, type: global_avg_pool}
      - {type: add, from: [input, mean]}  <inner>
layers:
  - {type: relu}  <other>
  - {type: centre}  <use>
"""


@pytest.fixture
def check(tmp_path):
    def check(text, *options, command="check"):
        (tmp_path / "net.yaml").write_bytes(text.encode())
        return results(command, tmp_path / "net.yaml", *options)[1][0]

    return check


@pytest.mark.parametrize(
    "layer",
    [
        f"{ADD}  {IGNORE}",
        f"  {IGNORE} because it is meant\n\n  # More words.\n{ADD}",
        f"{ADD}  # größe {IGNORE}",
        f"{ADD}  #Convspec:Ignore[ {RULE.upper()}, ]\r",
        f"  - type: add  {IGNORE}\n    from: [input, mean]",
        f"  - from: [input, mean]\n    type: add  {IGNORE}",
        f"  -  {IGNORE}\n    type: add\n    from: [input, mean]",
        f"  - {{name: 'a # b', type: add,\n     from: [input, mean]}}  {IGNORE}",
        f"{ADD}\n# convspec: ignore-file[{RULE}]",
    ],
)
def test_a_comment_silences_the_rule(check, layer):
    assert rules_in(check(WARNED.replace(ADD, layer))) == []


@pytest.mark.parametrize(
    "extra",
    [
        f'description: "x # convspec: ignore-file[{RULE}]"',
        f"description: 'x\n  # convspec: ignore-file[{RULE}]\n  y'",
        f"description: |\n  # convspec: ignore-file[{RULE}]",
        f"description: x#convspec:ignore-file[{RULE}]",
        "# convspec: 1",
        "# convspec: checks this file",
    ],
)
def test_text_that_only_looks_like_one_does_nothing(check, extra):
    assert rules_in(check(f"{WARNED}{extra}\n")) == [RULE]


def test_a_layer_that_is_commented_out_takes_its_suppression_along(check):
    assert rules_in(check(WARNED.replace(ADD, f"#{ADD}  {IGNORE}\n{ADD}"))) == [RULE]


@pytest.mark.parametrize(
    ("where", "left"), [("block", []), ("inner", []), ("use", []), ("other", [RULE, "unused-suppression"])]
)
def test_a_layer_in_a_block_is_silenced_there_or_where_the_block_is_used(check, where, left):
    text = BLOCKS.replace(f"<{where}>", IGNORE)
    for mark in ("<block>", "<inner>", "<other>", "<use>"):
        text = text.replace(mark, "")
    assert rules_in(check(text)) == left


@pytest.mark.parametrize(("comments", "left"), [((1, 0), ["checkerboard"]), ((0, 1), ["checkerboard"]), ((1, 1), [])])
def test_a_comment_on_one_use_of_a_block_does_not_speak_for_another(check, comments, left):
    block = "blocks: {up: {layers: [{type: conv_transpose2d, filters: 3, kernel: 3, stride: 2}]}}"
    uses = ("{type: up}" + "  # convspec: ignore[checkerboard]" * comment for comment in comments)
    assert rules_in(check(spec(*uses, top=block))) == left


def test_each_rule_in_a_comment_must_be_used(check):
    result = check(WARNED.replace(ADD, f"{ADD}  # convspec: ignore[{RULE}, gridding]"))
    (found,) = (each for each in result["diagnostics"] if each["severity"] != "info")
    assert (found["rule"], found["line"], found["column"]) == ("unused-suppression", 5, 91)


@pytest.mark.parametrize(
    ("comment", "words"),
    [
        ("ignore[acidental-broadcast]", f"did you mean `{RULE}`?"),
        ("ignore[shape-mismatch]", "is an error"),
        *((form, "ignore[RULE]") for form in ("ignore", "ignore[]", f"disable={RULE}", f"ingore[{RULE}]")),
    ],
)
def test_a_malformed_comment_is_reported_and_silences_nothing(check, comment, words):
    result = check(WARNED.replace(ADD, f"{ADD}  # convspec: {comment}"))
    assert rules_in(result) == [RULE, "invalid-suppression"]
    assert words in str(result["diagnostics"])


def test_an_error_cannot_be_suppressed(check):
    assert check(BROKEN + "# convspec: ignore-file[input-too-small]")["status"] == "error"


def test_a_suppression_is_called_unused_only_after_a_full_check(check):
    idle = "# convspec: ignore-file[gridding]"
    free = WARNED.replace("[1, 8", "[N, 8").replace(ADD, "") + idle
    assert rules_in(check(free)) == ["unused-suppression"]
    for result in check(BROKEN + idle), check(PARTIAL + idle), check(free, "--set=N=1"), check(free, command="shapes"):
        assert "unused-suppression" not in rules_in(result)


def test_python_honours_suppressions():
    report = convspec.check(convspec.loads(WARNED.replace(ADD, f"{ADD}  {IGNORE}")))
    assert RULE not in [found.rule for found in report.diagnostics]


def test_a_yolo_row_can_be_silenced_but_stays_partial(check):
    text = YOLO.replace("Conv, [128, 3, 2]]", "Novel, [128]]  # 1-P2/4 @")
    assert rules_in(check(text)) == ["unknown-module"]
    result = check(text.replace("@", "# convspec: ignore[unknown-module]"))
    assert (rules_in(result), result["status"]) == ([], "partial")
