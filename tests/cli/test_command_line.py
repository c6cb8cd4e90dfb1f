"""How commands and formats are found, and what the commands say to the slips that people make."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import convspec
from convspec.cli import commands
from tests.support.commands import run
from tests.support.specs import PARTIAL, SOUND, results, rules_in, spec, write

FREE = SOUND.replace("32, 32", "H, W")
FORMAT = """\
def render(files, output):
    return ",".join(f"{report.path}={report.status}" for reports in files for report in reports)
"""
COMMAND = '''\
"""Greet someone."""

def add_arguments(parser):
    parser.add_argument("who")

def run(args):
    print("hello", args.who)
    return 0
'''


@pytest.fixture(autouse=True)
def in_scratch_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(tmp_path, {"net.yaml": FREE, "other.yaml": "a: 1"})


def test_a_module_is_all_that_a_new_format_or_command_needs(tmp_path):
    package = Path(shutil.copytree(Path(convspec.__file__).parent, tmp_path / "copy" / "convspec"))
    write(package, {"render/formats/brief.py": FORMAT, "cli/commands/greet.py": COMMAND})

    def printed(*words):
        environment = {**os.environ, "PYTHONPATH": str(package.parent)}
        return subprocess.check_output([sys.executable, "-m", "convspec", *words], env=environment, text=True)

    assert printed("check", "net.yaml", "--set", "H=8", "--set", "W=8", "--format", "brief") == "net.yaml=ok\n"
    assert "{brief,github," in printed("verify", "--help")
    assert printed("greet", "you") == "hello you\n"
    assert "Greet someone." in printed("--help")


@pytest.mark.parametrize(("words", "loaded"), [(["--help"], []), (["check", "--help"], ["check"])])
def test_listing_the_commands_and_formats_imports_none_of_them(words, loaded):
    program = "import atexit, sys, convspec.cli; atexit.register(lambda: print(*sys.modules)); convspec.cli.main()"
    modules = subprocess.check_output([sys.executable, "-c", program, *words], text=True).splitlines()[-1].split()
    packages = ("convspec.cli.commands.", "convspec.render.formats.")
    assert [name.rpartition(".")[2] for name in modules if name.startswith(packages)] == loaded


@pytest.mark.parametrize("name", commands.NAMES)
def test_a_commands_help_is_its_docstring(name, capsys):
    with pytest.raises(SystemExit, match="0"):
        convspec.cli.main(["help", name])
    assert commands.load(name).__doc__ in " ".join(capsys.readouterr().out.split())


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("chek net.yaml", "did you mean `check`?"),
        ("net.yaml", "run `convspec check net.yaml`"),
        ("--format json check", "the command comes first"),
        ("lint", "`convspec --help` lists them"),
        ("check net.yaml --set H=8,W=8", "a `--set` of its own"),
        ("check net.yaml --set H=8 W=8", "a `--set` of its own"),
        ("check net.yaml --set size=8", "you can set `H` or `W`"),
        ("convert net.yaml --to spec --set h=8", "did you mean `H`?"),
        ("solve paddng", "did you mean `padding`?"),
        ("draw net.yaml --output net.svg", "use `-o net.svg`"),
        ("check net.yaml --scale n", "no network here has any"),
        ("convert net.yaml --to spec --scale n", "no network here has any"),
        ("convert net.yaml --to spec --force", "takes no `--force`"),
        ("run net.yaml --input x.npy --force", "takes no `--force`"),
        ("draw net.yaml --force", "takes no `--force`"),
        ("draw net.yaml --depth -1", "cannot be -1"),
        ("draw --input 5 --kernel 3 --depth 0", "takes no `--depth`"),
        ("draw --input 5 --kernel 3 --no-strict", "takes no `--no-strict`"),
        ("sizes net.yaml --near 0", "must be a size"),
        ("solve padding --kernel 3 --all --scale n", "takes no `--all` or `--scale`"),
        ("run . --input x.npy", "one network file"),
    ],
)
def test_a_slip_gets_one_line_that_says_what_to_do(line, words):
    status, printed = run(*line.split())
    assert (status, len(printed.splitlines())) == (2, 1)
    assert words in printed


def test_a_format_may_be_named_in_capitals():
    assert run("check", "--format", "JSON") == run("check", "--format", "json")


def test_a_setting_may_hold_commas_and_comparisons():
    write(Path(), {"net.yaml": spec("{type: conv2d, filters: 1, kernel: k}", top="constants: {k: [1, 1]}")})
    assert "[1, 1, 30, 28]" in run("shapes", "net.yaml", "--set", "k=[3, 5 if 1==1 else 7]")[1]


def test_a_hook_may_set_what_a_commits_files_lack():
    assert run("check", "--skip-other", "--set", "H=8", "other.yaml") == (0, "")
    for option in ("--set=D=8", "--set=H=D", "--scale=n"):
        assert run("check", "--skip-other", option, "other.yaml", "net.yaml") == (0, "")
    assert run("check", "--skip-other", "--set=D=8", "--set=H=2", "net.yaml")[0] == 1
    Path("net.yaml").unlink()
    assert run("check", "--set", "H=8")[0] == 2


def test_a_table_lines_up_under_wide_characters():
    write(Path(), {"net.yaml": spec("{name: 卷积, type: relu}", "{name: next, type: relu}")})
    wide, plain = (line for line in run("shapes", "net.yaml")[1].splitlines() if " relu " in line)
    assert wide.replace("卷积", "next") == plain


@pytest.mark.parametrize(
    "line", ["check", "verify", "shapes", "sizes", "solve", "draw", "draw -o net.svg", "convert --to spec"]
)
def test_a_partial_result_is_always_explained(line):
    write(Path(), {"net.yaml": PARTIAL})
    for flags, code in (([], 0), (["--strict"], 1)):
        status, printed = run(*line.split(), "net.yaml", *flags)
        assert (status, "taken on trust" in printed) == (code, True)


@pytest.mark.parametrize("line", ["check", "draw", "run --input x.npy", "convert --to spec"])
def test_every_command_gives_the_same_cause_for_a_file_that_it_cannot_read(line):
    write(Path(), {"net.yaml": "a: [1\n"})
    for name, code, rule in (("net.yaml", 1, "yaml-syntax"), ("missing.yaml", 2, "unreadable")):
        status, (result,) = results(*line.split(), name)
        assert (status, rules_in(result)) == (code, [rule])


@pytest.mark.parametrize(
    ("layer", "verdict"),
    [
        ("{type: conv2d, filters: 1, kernel: 1, in_channels: 5}", "no size works"),
        ("{type: pad, padding: 9**9**9}", "cannot be worked out"),
    ],
)
def test_sizes_rules_out_every_size_only_for_an_error_in_the_shapes(layer, verdict):
    write(Path(), {"net.yaml": spec(layer)})
    assert verdict in run("sizes", "net.yaml")[1]


def test_solve_offers_no_spelling_that_its_framework_would_refuse():
    printed = run("solve", "padding", "--kernel", "3", "--stride", "2", "--dilation", "2", "--input", "9")[1]
    assert "PyTorch  padding=2" in printed and "Keras    none: Keras refuses" in printed


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
@pytest.mark.parametrize("line", ["check net.yaml >/dev/full", "schema >/dev/full", "--help >&-", "check net.yaml >&-"])
def test_output_that_cannot_be_written_is_said_plainly(line):
    environment = {**os.environ, "PYTHONPATH": str(Path(convspec.__file__).parents[1]), "PYTHONUNBUFFERED": ""}
    command = ["sh", "-c", f'"$0" -m convspec {line}', sys.executable]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert (done.returncode, len(done.stderr.splitlines())) == (2, 1)
    assert done.stderr.startswith("convspec: cannot write the output: ")


@pytest.mark.parametrize("where", ["numpy.zeros", "convspec.execute.weights.random_weight", "convspec.checking.decide"])
def test_too_little_memory_is_no_internal_fault(where, monkeypatch):
    def exhausted(*_):
        raise MemoryError

    monkeypatch.setattr(where, exhausted)
    status, (result,) = results("verify", "net.yaml")
    assert (status, rules_in(result)) == (1, ["limit-exceeded"])


def test_an_index_past_an_embedding_is_the_inputs_fault():
    lookup = "{type: embedding, num_embeddings: 4, embedding_dim: 2}"
    write(Path(), {"net.yaml": spec(lookup), "computed.yaml": spec("{type: sigmoid}", lookup)})
    np.save("x.npy", np.full((1, 3, 32, 32), 4))
    status, (result,) = results("run", "net.yaml", "--input", "x.npy")
    assert (status, rules_in(result)) == (1, ["input"])
    assert "from 0 to 3" in result["diagnostics"][0]["message"]
    assert results("verify", "computed.yaml")[1][0]["confirmed"]


def test_a_name_before_a_file_of_arrays_is_not_passed_over():
    head = "convspec: 1\ninputs: {a: [1, 2], b: [1, 2]}\n"
    write(Path(), {"net.yaml": spec("{name: y, type: add, from: [a, b]}", head=head)})
    np.savez("one.npz", image=np.ones((1, 2)))
    np.savez("two.npz", a=np.ones((1, 2)), b=np.ones((1, 2)))
    assert "mean 2" in run("run", "net.yaml", "--input", "a=one.npz", "--input", "b=one.npz")[1]
    assert run("run", "net.yaml", "--input", "a=two.npz")[0] == 2


def test_a_large_integer_input_is_not_rounded():
    network = convspec.loads(spec("{name: y, type: relu}", head="convspec: 1\ninput: [1, 1]\n"))
    assert int(convspec.run(network, np.array([[2**24 + 1]]))["y"][0, 0]) == 2**24 + 1
