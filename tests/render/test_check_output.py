"""What `check` prints in each format, and how it behaves as a process."""

import gc
import json
import os
import pty
import re
import signal
import subprocess
import sys
from urllib.parse import unquote

import pytest
from jsonschema import Draft4Validator

from convspec import checking
from convspec.cli import commands
from convspec.graph import Graph
from tests.support import ROOT
from tests.support.commands import run
from tests.support.specs import BROKEN, PARTIAL, SOUND, WARNED, YOLO, results, spec, write

SARIF = json.loads((ROOT / "tests" / "data" / "sarif-2.1.0.schema").read_text())
CONVSPEC = [sys.executable, "-m", "convspec"]
MIXED = {
    "broken.yaml": BROKEN,
    "other.yaml": "a: 1",
    "partial.yaml": PARTIAL,
    "sound.yaml": SOUND,
    "warned.yaml": WARNED,
}
HOSTILE = spec(r'{name: "a\n::error::100%\e[2J[x](y){0}", type: conv2d, filters: 1, kernel: 33}')


@pytest.fixture(autouse=True)
def in_scratch_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("NO_COLOR", "GITHUB_WORKSPACE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("TERM", "xterm")


@pytest.mark.parametrize(
    ("text", "codes"), [(SOUND, [0, 0]), (WARNED, [0, 1]), (PARTIAL, [0, 1]), (BROKEN, [1, 1]), ("convspec: [", [1, 1])]
)
@pytest.mark.parametrize("form", ["text", "json", "github", "sarif"])
def test_exit_codes_without_and_with_strict(tmp_path, text, codes, form):
    write(tmp_path, {"net.yaml": text})
    assert [run("check", "net.yaml", "--format", form, *flag)[0] for flag in ([], ["--strict"])] == codes


def test_text_has_findings_then_outcomes_then_a_summary(tmp_path):
    write(tmp_path, MIXED)
    heads = [line.split(": ")[:2] for line in run("check")[1].splitlines() if re.match(r"\w+\.yaml", line)]
    assert [(place.split(":")[0], what.split(",")[0]) for place, what in heads] == [
        ("broken.yaml", "error[input-too-small]"),
        ("warned.yaml", "warning[accidental-broadcast]"),
        ("partial.yaml", "partial"),
        ("sound.yaml", "ok"),
        ("warned.yaml", "ok"),
    ]
    summary = "4 files checked: 1 error, 1 warning and 1 only partly checked; 1 other file skipped\n"
    assert run("check")[1].endswith(summary)
    assert run("check", "sound.yaml") == (0, "sound.yaml: ok\n")


def test_a_claim_that_holds_is_said_to_be_proved(tmp_path):
    causal = spec("{type: conv1d, filters: 1, kernel: 2, padding: causal}", head="convspec: 1\ninput: [1, 1, L]\n")
    write(tmp_path, {"a.yaml": causal + "causal: true", "b.yaml": causal + "sizes: {L: {multiple_of: 4}}"})
    assert run("check", "a.yaml")[1] == "a.yaml: ok, proved causal\n"
    assert run("check", "b.yaml")[1] == "b.yaml: ok, proved for every claimed size (L: any multiple of 4)\n"


def test_the_hook_is_silent_only_when_all_is_clean(tmp_path):
    write(tmp_path, MIXED)
    assert run("check", "--skip-other", "sound.yaml", "other.yaml") == (0, "")
    assert "warning[" in run("check", "--skip-other", "warned.yaml")[1]
    assert "partial" in run("check", "--skip-other", "partial.yaml")[1]


def test_a_setting_must_be_known_to_some_file(tmp_path):
    write(tmp_path, {"a.yaml": SOUND, "b.yaml": SOUND.replace("32, 32", "H, 32")})
    assert [result["status"] for result in results("check", "--set", "H=2")[1]] == ["ok", "error"]
    status, printed = run("check", "--set", "h=2")
    assert (status, "did you mean `H`?" in printed) == (2, True)


def test_a_sound_yolo_file_takes_one_line(tmp_path):
    write(tmp_path, {"net.yaml": YOLO})
    status, printed = run("check", "net.yaml")
    assert (status, len(printed.splitlines())) == (0, 1)
    assert printed.startswith("net.yaml: ok at scales n and s")


def test_a_fault_of_every_scale_is_shown_once_though_its_numbers_differ(tmp_path):
    write(tmp_path, {"net.yaml": YOLO.replace("[128, 3, 2]", "[128, 3, 2, None, 7]")})
    messages = {result["diagnostics"][0]["message"] for result in results("check")[1]}
    printed = run("check")[1]
    assert (len(messages), printed.count("error["), printed.count("numbers shown are for scale n")) == (2, 1, 1)
    assert printed.endswith("1 file checked: 1 error\n")


def test_a_fault_of_one_scale_names_it(tmp_path):
    write(tmp_path, {"net.yaml": YOLO.replace("[128, 3, 2]", "[128, 3, 2, None, 32]")})
    printed = run("check")[1]
    assert "(at scale n)" in printed
    assert "net.yaml (scale s): ok" in printed


def test_a_name_cannot_act_on_a_terminal(tmp_path):
    write(tmp_path, {"\x1b[2J.yaml": HOSTILE})
    printed = run("check")[1]
    assert "\x1b" not in printed
    assert "\n::error" not in printed


def test_github_annotations_are_escaped(tmp_path):
    write(tmp_path, {"a,b:%\n.yaml": HOSTILE})
    annotation, summary = run("check", "--format", "github")[1].splitlines()
    _, head, message = annotation.split("::", 2)
    properties = dict(part.split("=") for part in head.removeprefix("error ").split(","))
    assert (unquote(properties["file"]), properties["line"]) == ("a,b:%\n.yaml", "5")
    assert "::error::100%25" in message
    assert summary == "1 file checked: 1 error"


def test_github_paths_start_at_the_workspace_and_a_partial_result_is_a_warning(tmp_path, monkeypatch):
    write(tmp_path, {"nets/net.yaml": PARTIAL})
    monkeypatch.chdir("nets")
    monkeypatch.setenv("GITHUB_WORKSPACE", str(tmp_path))
    assert run("check", "--format", "github")[1].startswith("::warning file=nets/net.yaml,")


@pytest.mark.parametrize("command", ["check", "verify"])
def test_sarif_is_valid_and_has_the_same_findings_as_json(tmp_path, command):
    concat = spec("{type: max_pool2d, kernel: 3}", "{type: upsample, scale: 3}", "{type: concat, from: [input, prev]}")
    write(tmp_path, MIXED | {"a b#é.yaml": HOSTILE, "concat.yaml": concat, "empty.yaml": ""})
    words = command, ".", "empty.yaml", "missing.yaml", "--show-info"
    log = json.loads(run(*words, "--format", "sarif")[1])
    Draft4Validator(SARIF).validate(log)
    (only,) = log["runs"]
    places = [result["locations"][0]["physicalLocation"] for result in only["results"]]
    assert [
        (unquote(place["artifactLocation"]["uri"]), place["region"]["startLine"], result["ruleId"])
        for place, result in zip(places, only["results"], strict=True)
    ] == [(each["path"], d["line"] or 1, d["rule"]) for each in results(*words)[1] for d in each["diagnostics"]]
    rules = only["tool"]["driver"]["rules"]
    assert all(rules[result["ruleIndex"]]["id"] == result["ruleId"] for result in only["results"])
    assert places[0]["artifactLocation"]["uri"] == "a%20b%23%C3%A9.yaml"
    assert "[x\\](y){{0}}" in only["results"][0]["message"]["text"]
    (invocation,) = only["invocations"]
    assert (invocation["executionSuccessful"], len(invocation["toolExecutionNotifications"])) == (False, 1)


def test_sarif_without_findings_is_valid():
    log = json.loads(run("check", "--format", "sarif")[1])
    Draft4Validator(SARIF).validate(log)
    assert log["runs"][0]["results"] == []


@pytest.mark.parametrize("form", ["text", "json"])
def test_a_batch_does_not_keep_its_graphs(tmp_path, monkeypatch, request, form):
    gc.freeze()  # so that what other tests have left is not walked through each time
    request.addfinalizer(gc.unfreeze)
    write(tmp_path, {f"{n}.yaml": WARNED for n in range(8)})
    check, alive = checking.check, []

    def counting(network):
        gc.collect()
        alive.append(sum(type(each) is Graph for each in gc.get_objects()))
        return check(network)

    monkeypatch.setattr(checking, "check", counting)
    run("check", "--format", form)
    assert alive[-1] == alive[3]


def test_output_does_not_depend_on_the_order_of_paths_or_on_hashing(tmp_path):
    write(tmp_path, MIXED)
    first, second = (
        subprocess.run([*CONVSPEC, "check", *paths], capture_output=True, env={**os.environ, "PYTHONHASHSEED": seed})
        for seed, paths in (("1", MIXED), ("2", reversed(MIXED)))
    )
    assert first.stdout == second.stdout != b""
    assert b"\x1b" not in first.stdout + first.stderr


def on_a_terminal(*words, **environment):
    ours, theirs = pty.openpty()
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job ignores Ctrl-C
    process = subprocess.Popen([*CONVSPEC, *words], stdout=theirs, stderr=theirs, env={**os.environ, **environment})
    signal.signal(signal.SIGINT, before)
    os.close(theirs)
    return process, ours


def read_until(terminal, text):
    seen = b""
    while text not in seen:
        seen += os.read(terminal, 4096)
    return seen


@pytest.mark.parametrize(("no_color", "coloured"), [("", True), ("1", False)])
def test_a_terminal_gets_colour_unless_told_not_to(tmp_path, no_color, coloured):
    write(tmp_path, {"net.yaml": BROKEN})
    process, terminal = on_a_terminal("check", NO_COLOR=no_color)
    assert (b"\x1b[1;31m" in read_until(terminal, b"checked")) == coloured
    assert process.wait() == 1
    os.close(terminal)


def test_a_long_run_shows_progress_and_ctrl_c_ends_it_quietly(tmp_path):
    write(tmp_path, {"a.yaml": SOUND})
    os.mkfifo("b.yaml")  # reading it waits for ever
    process, terminal = on_a_terminal("check", "a.yaml", "b.yaml")
    read_until(terminal, b"] 1/2 ")
    process.send_signal(signal.SIGINT)
    assert process.wait() == 130
    rest = os.read(terminal, 2**16)
    os.close(terminal)
    assert rest.endswith(b"\r\x1b[K")


def test_a_closed_pipe_leaves_no_traceback(tmp_path):
    write(tmp_path, {"net.yaml": BROKEN})
    reading, writing = os.pipe()
    os.close(reading)
    done = subprocess.run([*CONVSPEC, "check"], stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert (done.returncode, done.stderr) == (141, b"")


@pytest.mark.parametrize(
    ("words", "unwanted"),
    [
        (["--help"], {"sympy", "numpy", "yaml", "jsonschema"}),
        *(([name, "--help"], {"sympy", "numpy", "yaml", "jsonschema"}) for name in commands.NAMES),
        (["check", "fixed.yaml", ROOT / "examples" / "resnet50.yaml"], {"sympy", "numpy"}),
        (["check", "free.yaml"], {"numpy"}),
    ],
)
def test_heavy_packages_are_imported_only_when_needed(tmp_path, words, unwanted):
    write(tmp_path, {"fixed.yaml": SOUND, "free.yaml": SOUND.replace("32, 32", "H, W")})
    done = subprocess.run([sys.executable, "-X", "importtime", *CONVSPEC[1:], *words], capture_output=True, text=True)
    imported = {line.rpartition("|")[2].strip().partition(".")[0] for line in done.stderr.splitlines()}
    assert (done.returncode, "convspec" in imported, imported & unwanted) == (0, True, set())
