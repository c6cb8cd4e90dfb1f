"""A file's statements run only when they are needed, and give what Python would. None of this needs a framework."""

import random
import sys
from contextlib import ExitStack
from pathlib import Path
from textwrap import dedent

import pytest

from convspec import limits
from convspec.diagnostics import NetworkError
from convspec.readers.python import skipped, standins
from convspec.readers.python.importing import Importer
from convspec.readers.python.raised import users_code
from convspec.readers.python.target import Target
from convspec.worker import watching
from tests.support.specs import write

NEVER = "__import__('pytest').fail('this is not needed')"
LIBRARIES = {"lib": "width = 8", "framework": "class Layer:\n def forward(self): ...\n fuse = apply = save = forward"}


@pytest.fixture(scope="module")
def libraries(tmp_path_factory):
    folder = tmp_path_factory.mktemp("python") / "site-packages"
    write(folder, {f"{name}.py": text for name, text in LIBRARIES.items()})
    return folder


@pytest.fixture
def built(tmp_path, monkeypatch, libraries):
    """Gives `model`, called if it is a function, and its execution. An error that is in doubt is given, not raised."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", sys.argv)
    monkeypatch.syspath_prepend(libraries)

    def build(text, **others):
        for name, content in {"train": text, **others}.items():
            (path := Path(f"{name.replace('__', '/', name.count('__') % 2)}.py")).parent.mkdir(exist_ok=True)
            path.write_text(dedent(content).replace("NEVER", NEVER).lstrip("\n"))
        importer = Importer({}, whole=False)
        with ExitStack() as stack:
            stack.callback(lambda: [sys.modules.pop(name, None) for name in LIBRARIES])
            stack.callback(importer.forget)
            stack.enter_context(importer.installed())
            standins.for_command_line(stack, importer.execution)
            standins.for_writing(stack, [tmp_path], importer.execution)
            try:
                with users_code("it", importer.execution):
                    model = importer.load(Target("train.py", "model")).model
                    model = model() if callable(model) else model
            except NetworkError as error:
                skipped.review(importer.scripts, importer.execution, "model", error)
                if not importer.execution.doubts:
                    raise
                return error, importer.execution
            skipped.review(importer.scripts, importer.execution, "model")
            return model, importer.execution

    return build


NEEDED = {
    "a constant": ("width = 4 * 2\nNEVER\ndef model(): return width", 8),
    "an item": ("config = {'width': 4}\nconfig['width'] = 8\nNEVER\ndef model(): return config['width']", 8),
    "a part": ("config = {'net': {'w': 4}}\nnet = config['net']\nnet['w'] = 8\nmodel = config", {"net": {"w": 8}}),
    "a part that it holds": ("import copy\nbody = [1]\nmodel = dict(body=body)\nbody.append(2)", {"body": [1, 2]}),
    "a loop": ("model, c = [], 1\nfor w in (2, 3):\n    model.append((c, w))\n    c = w", [(1, 2), (2, 3)]),
    "a helper": ("def widen(m): m['w'] *= 2\nmodel = {'w': 4}\nwiden(model)\nprint(model, NEVER)", {"w": 8}),
    "a global": ("w = 1\ndef setup():\n    global w\n    w = 8\nsetup()\ndef model(): return w", 8),
    "the value at its line": ("w = abs(-8).real\nmodel = str(w).strip()\nw = NEVER", "8"),
    "a branch": ("if len('a'.strip()):\n    w = 8\n    NEVER\nelse:\n    w = NEVER\ndef model(): return w", 8),
    "a constructor": ("class T:\n def __init__(self, m): m[0] = 8\nmodel = [4]\nt = T(model)", [8]),
    "a constructor that only keeps it": (
        "class T:\n def __init__(s, m): s.m = m; NEVER\nmodel = [8]\nt = T(model)",
        [8],
    ),
    "a constructor's global": ("w = 4\nclass T:\n def __init__(self):\n  global w\n  w = 8\nt = T()\nmodel = w", 8),
    "an update that is kept": ("c = {'w': 4}\n_ = c.update(w=8)\nmodel = c['w']", 8),
    "an apply": ("class L(list):\n def apply(s, f): f(s)\ndef f(m): m[0] = 8\nmodel = L([4])\nmodel.apply(f)", [8]),
    "a comprehension": ("model = []\n_ = [model.append(w) for w in (4, 8)]", [4, 8]),
    "an iterator": ("widths = iter([4, 8])\nfirst = next(widths)\nmodel = next(widths)", 8),
    "a weight's data": ("class M: pass\nm = M()\nm.w = M()\nm.w.data = 8\nmodel = m.w.data", 8),
    "a method that is not called": ("data = NEVER\nclass N:\n    def fit(self): data\nmodel = N.__name__", "N"),
    "a missing library": ("import no_such_library\nfrom no_such import *\nmodel = 8", 8),
    "an optional library": ("try:\n    import no_such\nexcept ImportError:\n    no_such = 8\nmodel = no_such", 8),
    "a builtin's name": ("model = max(1, 8)\nmax = NEVER", 8),
    "a name in a string": ("def small(): return 8\ndef model(): return globals()['small']()", 8),
    "the table of globals": ("w = 4\nglobals().update(w=8)\ndef model(): return w", 8),
    "the environment": ("import os\nos.putenv('X', '')\nmodel = os.sep * 0", ""),
    "a block that trains": ("with NEVER:\n    model = 8\n    loss.backward()", 8),
    "what trains and gives back": ("def train(m):\n    m.fit()\n    return m\nmodel = [8]\nmodel = train(model)", [8]),
    "a key that is not read": (
        "c = {'w': 8}\ndata = MyDataset(NEVER)\nc['steps'] = len(data)\ndef model(): return c['w']",
        8,
    ),
    "a key that training changes": (
        "c = {'w': 8}\nfor x in NEVER:\n    c['lr'] = 1\n    x.backward()\ndef model(): return c['w']",
        8,
    ),
    "the main block": ("if __name__ == '__main__':\n    model = [4]\n    model[0] = 8\n    NEVER", [8]),
    "a long chain": ("x = 0\n" + "x = x.__add__(1)\n" * 400 + "model = x", 400),
}


@pytest.mark.parametrize(("text", "expected"), NEEDED.values(), ids=NEEDED)
def test_only_what_is_needed_runs(built, text, expected):
    model, execution = built(text)
    assert (model, execution.doubts) == (expected, ())


ACROSS_FILES = {
    "one name": ("from other import w, data\nmodel = w", {"other": "w = int('8'.strip())\ndata = NEVER"}),
    "a star": ("w = 4\nfrom other import *\nmodel = w", {"other": "w = int('8'.strip())\ndata = NEVER"}),
    "a star with a missing library": ("from other import *\nmodel = w", {"other": "import no_such_library\nw = 8"}),
    "an attribute": ("import other\nother.w = 8\nmodel = other.get", {"other": "w = 4\ndef get(): return w"}),
    "an earlier reader": ("import other\nother.w = 1\nmodel = other.v", {"other": "w = 4\nv = w.__mul__(2)"}),
    "a setter": ("import other\nother.use(8)\nmodel = other.w", {"other": "w = 4\ndef use(v):\n global w\n w = v"}),
    "a helper": ("from other import f\nm = [4]\nf(m)\nmodel = m[0]", {"other": "def f(x): x[0] = 8"}),
    "a progress bar": (
        "from other import tick\nmodel = 8\nfor x in NEVER:\n    x.backward()\n    tick()",
        {"other": "def tick():\n global ticks\n ticks = 1"},
    ),
    "the path": ("import sys\nsys.path.insert(0, 'lib')\nfrom other import w\nmodel = w", {"lib__other": "w = 8"}),
    "a registry": (
        "import nets\nfrom base import MODELS\nmodel = MODELS.all['small']",
        {
            "base": "class R:\n def __init__(s): s.all = {}\n def add(s, f): s.all[f.__name__] = f\nMODELS = R()",
            "nets": "from base import MODELS\n@MODELS.add\ndef small(): return 8\nNEVER",
        },
    ),
    "an optional file": (
        "try:\n    from other import f\nexcept ImportError:\n    f = lambda: 8\nmodel = f",
        {"other": "import no_such\ndef f(): return no_such.w"},
    ),
}


@pytest.mark.parametrize(("text", "others"), ACROSS_FILES.values(), ids=ACROSS_FILES)
def test_the_files_that_it_imports_are_spared_too(built, text, others):
    model, execution = built(text, **others)
    assert (model, execution.doubts) == (8, ())


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ("import random\nmodel = [1, 2]\nrandom.shuffle(model)", 3),
        ("model = [1]\nlast = model.__delitem__(0)", 2),
        ("widen = lambda m: m.append(8)\nmodel = []\n_ = widen(model)", 3),
        ("steps = {'a': lambda: model.append(8)}\nmodel = []\nsteps['a']()", 3),
        ("def f():\n g = lambda: model.append(8)\n g()\nmodel = []\nf()", 5),
        ("def f(m): m[0] = 8\ng = f\nmodel = [4]\n_ = g(model)", 4),
        ("import functools\ndef f(n, m): m[0] = n\nmodel = [4]\ng = functools.partial(f, 8)\ng(model)", 5),
        ("def f(m): m[0] = 8\nmodel = [4]\n_ = list(map(f, [model]))", 3),
        ("c = [4]\ndef get(): return c\nd = get()\nd[0] = 8\nmodel = c[0]", 4),
        ("c = [4]\ndef f(**k): k['c'][0] = 8\nf(c=c)\nmodel = c[0]", 3),
        ("c = [4]\nclass T:\n def __init__(s): s.c = c\n def go(s): s.c[0] = 8\nT().go()\nmodel = c[0]", 5),
        ("import heapq\nc = [4, 8]\nfirst = heapq.heappop(c)\nmodel = c[0], first", 3),
        ("c = iter([4, 8])\nfor w in c: break\nmodel = next(c)", 2),
        ("def f(seen=[]):\n seen.append(1)\n return len(seen)\nfirst = f()\nmodel = f()", 4),
        ("class N:\n n = 0\n def __init__(s): type(s).n += 1\nfirst = N()\nmodel = N().n", 4),
        ("def train(m):\n m.fit()\n return [2]\nmodel = [1]\nmodel = train(model)", 5),
        ("import lib\nmodel = [1]\n_ = lib.later(lambda: model.append(2))", 3),
        ("from lib import Config\nmodel = {}\nConfig.update(model, 'w', 8)", 3),
        ("import shrinking\nmodel = [1]\nsmall = shrinking.cut(model, inplace=True)", 3),
        ("class N: forward = fc = 1\nmodel = N()\ntrainer = dict(m=model)\ntrainer['m'].fc = 2", 4),
        ("class N: forward = fc = 1\nclass T:\n def __init__(s, m): s.m = m; s.m.fc = 2\nmodel = N()\nt = T(model)", 5),
        ("model = [1]\nexec('model = [2]')", 2),
        ("model = [1]\ndef f(): exec('model[0] = 2')\nf()", 3),
        ("model = [1]\nadd = model.append\nadd(2)", 3),
        ("import lib\nw = 1\nlib.fill(globals())\nmodel = lambda: w", 3),
        ("model = [1]\nfor x in NEVER:\n    model.append(x)\n    x.backward()", 2),
        ("model = [1]\nmodel = open('best.pt').read()", 2),
        ("c = [4].copy()\nw = c.count(4)\nc.append(4)\ndef model(): return c, w", 2),
        ("data = MyDataset()\ndef model():\n    try: return data\n    except: return 1", 1),
    ],
)
def test_a_statement_that_may_matter_and_is_left_out_is_named(built, text, line):
    (doubt,) = built(text)[1].doubts
    assert f"train.py:{line}," in doubt


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("data = ImageFolder(NEVER)\nn = len(data.classes)\nmodel = [n]", 1, "loads data"),
        ("c = {}\ndata = load_data(NEVER)\nc['n'] = len(data)\ndef model(): return c['n'] + 1", 2, "loads data"),
        ("class T:\n def __init__(s): s.n = len(load_data(NEVER))\nt = T()\nmodel = t.n", 3, "loads data"),
        ("c = {}\nw = c['w']\ndef model():\n    try: return w\n    except Exception: return 1", 2, "KeyError"),
        ("import no_such\ndef model(): return no_such", 1, "ModuleNotFoundError"),
        ("import lib\nc = {}\ndef f(): return c['w']\nmodel = f()\nlib.fill(c)", 3, "KeyError"),
        ("import lib\nc, d = {}, {}\nlib.fill(d)\nmodel = c['w']", 4, "KeyError"),
        ("import sys\nw = sys.exit(0)\nmodel = w", 2, "SystemExit"),
    ],
)
def test_a_statement_that_is_needed_and_cannot_run_is_an_error(built, text, line, words):
    with pytest.raises(NetworkError, match=words) as caught:
        built(text)
    assert caught.value.diagnostics[0].span.line == line


@pytest.mark.parametrize(
    "text",
    [
        "import lib; c = {}\nlib.fill(c)\nmodel = c['w']",
        "import lib; c = {}\nlib.load_config(c)\ndef model(): return c['w']",
        "import lib; c = {}\nx = lib.fill(c)\nw = c['w']\nmodel = w",
        "import json\njson.dump(8, open('w.json', 'w'))\nmodel = json.load(open('w.json'))",
    ],
)
def test_an_error_that_a_skipped_statement_may_prevent_is_in_doubt(built, text):
    error, execution = built(text)
    (doubt,) = execution.doubts
    assert isinstance(error, NetworkError) and "train.py:2," in doubt


LAYERS = """\
import copy, framework, functools, lib, torch
class Layer(framework.Layer):
    def __init__(self, **parts): vars(self).update(parts, width=4)
    def children(self): return [self.fc]
    def parameters(self): return []
    def zero_grad(self): ...
model = Layer(fc=Layer())
"""
KEEPER = "class T:\n def __init__(s, m, n): s.net = m; s.n = n\n def go(s): return {}\nt = T(model, 1)\nx = t.go()"


@pytest.mark.parametrize(
    "text",
    [
        *("x = lib.cut(model)", "x = lib.cut(net=model.fc)", "print(lib.cut([model]))", "lib.cut(model.fc)"),
        *(
            "lib.replace_head(model)",
            "x = model.fuse()",
            "f = model.fuse\nf()",
            "x = [lib.cut(m) for m in model.children()]",
        ),
        *("x = model.apply(lib.cut)", "x = list(map(lib.cut, [model]))", "f = functools.partial(lib.cut, model)\nf()"),
        *("f = lambda m: lib.cut(m)\nx = f(model)", "x = lib.later(lambda: lib.cut(model))"),
        *("def f(*all): return lib.cut(all[0])\nx = f(model)", "def f(): return model\nx = lib.cut(f())"),
        *("def f(m): return m.fc\nf(model).width = 8", "both = torch.nn.DataParallel(model)\nx = lib.cut(both.module)"),
        "for x in lib.data: model(x).backward(); model.fc = x; lib.cut(model)",
        *(f"def {name}(m):\n m(1).backward()\n m.fc = 1\n{name}(model)" for name in ("train", "save", "print")),
        KEEPER.format("setattr(s.net, 'fc', 1)").replace("go(", "train("),
        "class B:\n def run(s): s.go()\nclass T(B):\n def go(s): del model.fc\nclass U:\n def go(s): 1\nT().run()",
        "class P:\n def __enter__(s): ...\n def __exit__(s, *_): model.fc = 1\nwith P(): model(1).backward()",
        "try: model(1).backward()\nfinally: x = lib.cut(model)",
        *(KEEPER.format("lib.cut(s.net)"), KEEPER.format("s.net.fuse()"), "if NEVER.fit():\n x = lib.cut(model)"),
        "async def get(): return model\nasync def go(): lib.cut(await get())\nlib.run(go())",
        "async def get(): yield model\nasync def go():\n async for m in get(): lib.cut(m)\nlib.run(go())",
        "class C:\n async def __aenter__(s): return model\nasync def go():\n async with C() as m: lib.cut(m)\ngo()",
        "import contextlib\n@contextlib.contextmanager\ndef get(): yield model\nwith get() as m: lib.cut(m)",
        "class I:\n def __iter__(s): return s\n def __next__(s): return model\nfor m in I(): lib.cut(m)",
        "class H:\n n = property()\n @n.setter\n def n(s, v): lib.cut(model)\nh = H()\nh.n = 2",
        "def attach(f): f(model)\ndef go():\n @attach\n def f(m): lib.cut(m)\ngo()",
        "def f():\n try: raise E([model])\n except E as e: lib.cut(e)\nclass E(Exception): ...\nf()",
        *("@functools.cache\ndef get(): return model\nlib.cut(get())", "d = {model: 1}\nfor m in d: lib.cut(m)"),
        *("{}[lib.cut(model)] = 1", "x = {lib.cut(model): 1}", "x = {lib.cut(m): 1 for m in [model]}"),
        *("class T:\n def go(s): lib.cut(model)\ngetattr(T(), lib.mode)()", "x = object.__delattr__(model, 'fc')"),
        *("import sys\nlib.cut(sys.modules[__name__].model)", "f = lambda: setattr(Layer, 'children', 1)\nf()"),
        *(
            "def f(x):\n match x:\n  case [m]: lib.cut(m)\nf([model])",
            "print((m := model), lib.cut(m))",
            "lib.cut(*[1, model])",
        ),
    ],
)
def test_a_layer_that_reaches_unknown_code_is_doubted(built, text):
    (doubt,) = built(LAYERS + text)[1].doubts
    assert f"train.py:{(LAYERS + text).count(chr(10)) + 1}," in doubt


def test_a_layer_is_followed_from_the_object_that_keeps_it(built):
    text = "class T:\n def __init__(s): s.net = Layer()\nt = T()\nx = lib.cut(t.net)\ndef model(): return t.net"
    (doubt,) = built(LAYERS + text)[1].doubts
    assert "train.py:11," in doubt


def test_a_decorator_may_change_a_layer_too(built):
    (doubt,) = built(LAYERS + "@lib.attach(model)\ndef forward(): ...")[1].doubts
    assert "train.py:9," in doubt


def test_a_layer_is_followed_into_other_files(built):
    helpers = "import lib, nets\ndef f(): return lib.cut(nets.model)"
    (doubt,) = built("from nets import model\nimport helpers\nx = helpers.f()", nets=LAYERS, helpers=helpers)[1].doubts
    assert "train.py:3," in doubt


@pytest.mark.parametrize(
    "text",
    [
        *("x = lib.Pruner(model)", "x = lib.create_optimizer(model)", "x = loss(model, 1)", "lib.summary(model)"),
        *("lib.train(model)", "model.save()", "lib.Trainer().fit(model)"),
    ],
)
def test_a_call_that_most_likely_leaves_a_layer_alone_is_named(built, text):
    execution = built(LAYERS + text)[1]
    assert (execution.doubts, [*execution.assumed]) == ((), ["that train.py:8 leaves the model as it is"])


@pytest.mark.parametrize(
    "text",
    [
        *("x = torch.optim.SGD(model.parameters())", "x = lib.cut(copy.deepcopy(model))", "x = lib.f(model.fc.width)"),
        *("x = lib.f(model(1), model.fc(1))", "x = torch.nn.DataParallel(model)", "x = torch.save(model), str(model)"),
        *("best = {'net': model}\nbest['score'] = 1", "if not model.width:\n x = lib.cut(model)"),
        *(
            "def f(model): return lib.cut(model)\nx = f(1)",
            "def f(): return lib.cut(model)",
            KEEPER.format("lib.f(s.n)"),
        ),
        *("x = [lib.f(i) for i, m in enumerate(model.children())]", "x = lib.cut(model)\nmodel = Layer()"),
        *("for x in lib.data:\n model.zero_grad()\n model(x).backward()", "print('{}'.format(model))"),
        *("x = torch.autograd.functional.jacobian(model, 1)", "x = torch.utils.checkpoint.checkpoint(model.fc, 1)"),
        *("x = getattr(torch.optim, lib.name)(model)", "from pickle import dump\ndump(model, lib.file)"),
        "import glob\nclass Images:\n def __init__(s): s.files = glob.glob('*')\nimages = Images()",
        "def retry(f, n): return retry(lambda: f(), n - 1) if n else f()\nretry(lambda: print(model), 3)",
    ],
)
def test_a_statement_that_cannot_change_a_layer_goes_unremarked(built, text):
    execution = built(LAYERS + text)[1]
    assert (execution.doubts, execution.assumed) == ((), {})


@pytest.mark.parametrize(
    ("text", "is_named"),
    [
        ("x = lib.f(c)\nmodel = c['net']['w']", True),
        ("x = lib.f(c['net'])\nw = c['net']['w']\nmodel = w", True),
        ("x = lib.f(c)\ndef model(): return c['net']['w']", True),
        ("lib.use(4)\nmodel = lib.width", True),
        ("x = lib.f(c['net']['w'], c['data'].copy().count(1))\nmodel = c['net']['w']", False),
        ("x = json.dumps(c), str(c)\nmodel = c['net']['w']", False),
        ("model = c['net']['w']\nx = lib.f(c)", False),
        ("x = lib.f(c)\nmodel = 8", False),
    ],
)
def test_a_call_that_may_change_settings_before_they_are_read_is_named(built, text, is_named):
    execution = built("import json, lib\nc = {'net': {'w': 8}, 'data': []}\n" + text)[1]
    assert (execution.doubts, [*execution.assumed]) == ((), ["that train.py:3 leaves the model as it is"] * is_named)


def test_two_files_may_import_everything_from_each_other(built):
    files = {"a": "def show(): ...\nfrom b import *", "b": "from a import *"}
    assert built("from a import *\nmodel = 8\nshow()", **files)[1].doubts == ()


@pytest.mark.parametrize(("value", "is_named"), [("range(3)", False), ("(1, 2)", False), ("([1], 2)", True)])
def test_a_value_that_cannot_change_may_be_handed_to_anything(built, value, is_named):
    text = f"import lib\nsizes = {value}\nx = lib.move(sizes)\ndef model(): return sizes"
    assert bool(built(text)[1].assumed) == is_named


def test_a_function_hides_one_that_was_imported(built):
    text = LAYERS + "from nets import *\ndef test(m): ...\ntest(model)"
    assert built(text, nets="import lib\ndef test(m): lib.cut(m)")[1].doubts == ()


def test_the_optimizer_that_training_would_make_is_not_needed(built):
    execution = built(LAYERS + "model.optimizer.learning_rate = 0.1")[1]
    assert (execution.doubts, execution.assumed) == ((), {})


def test_settings_are_followed_from_another_file(built):
    other = "c = {'w': 8}\ndef model(): return c['w']"
    (assumed,) = built("import lib\nfrom other import c, model\nx = lib.f(c)", other=other)[1].assumed
    assert "train.py:3" in assumed


def test_a_statement_that_is_too_long_to_follow_is_doubted(built, monkeypatch):
    monkeypatch.setattr(limits, "SKIPPED_STEPS", 5)
    (doubt,) = built("model = 8\nprint(1, 2, 3, 4, 5)")[1].doubts
    assert "train.py:2, which leads through more code" in doubt


OPTIONS = """
    import argparse
    parser = argparse.ArgumentParser()
    parser.add_argument("data")
    group = parser.add_argument_group("model")
    group.add_argument("--width", type=int, default="8")
    group.add_argument("--deep", required=True)
    args = parser.parse_args()
"""


def test_options_have_their_defaults(built):
    model, execution = built(OPTIONS + "    model = args.width")
    assert (model, [*execution.assumed]) == (8, ["the defaults of the script's options"])


def test_a_required_option_is_never_taken_for_none(built):
    with pytest.raises(NetworkError, match="give `deep` a default"):
        built(OPTIONS + "    model = 8 if args.deep else 4")


@pytest.mark.parametrize("line", ["c[0] = 8", "import lib; lib.cut(c)"])
def test_it_says_that_the_main_block_is_left_out(built, line):
    model, execution = built(f"c = [4]\ndef model(): return c\nif __name__ == '__main__':\n    {line}")
    assert (model, [*execution.assumed]) == ([4], ["that the file is imported, so that line 4 does not run"])


def test_a_needed_statement_writes_nothing_in_the_project(built, tmp_path):
    (tmp_path / "logs").mkdir()
    (tmp_path / "logs/run.txt").write_text("kept")
    text = """
        import os, pathlib, shutil
        def setup():
            shutil.rmtree("logs")
            os.makedirs("runs/1")
            pathlib.Path("logs/run.txt").write_text("lost")
            with open("runs/1/options.txt", "w") as file:
                file.write("8")
            return 8
        model = setup()
    """
    assert built(text)[0] == 8
    assert sorted(each.name for each in tmp_path.rglob("*")) == ["logs", "run.txt", "train.py"]
    assert (tmp_path / "logs/run.txt").read_text() == "kept"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("open('w.txt', 'w').write('4')\nmodel = open('w.txt').read()", ["train.py:1"]),
        ("def model():\n open('w.txt', 'w').write('4')\n return open('w.txt').read()", ["w.txt"]),
        ("model = open('w.txt').read()\nopen('w.txt', 'w').write('4')", []),
    ],
)
def test_a_file_that_the_script_would_write_first_is_named(built, tmp_path, text, words):
    (tmp_path / "w.txt").write_text("8")
    model, execution = built(text)
    assert (model, [each.split()[1] for each in execution.assumed]) == ("8", words)


def test_a_file_that_is_opened_for_updating_is_read_and_left_alone(built, tmp_path):
    (tmp_path / "runs.txt").write_text("8")
    text = "with open('runs.txt', 'r+') as file:\n    model = file.read()\n    file.write('lost')"
    assert (built(text)[0], (tmp_path / "runs.txt").read_text()) == ("8", "8")


def random_script(rng):
    """Every variable holds a list of numbers, so that every statement can run."""
    forms = [
        *("{a} = [{n}]", "{a} = {b}", "{a} = {b}.copy()", "{a} = {b} + {c}", "{a} = twice({b})", "{a} += [{n}]"),
        *("{a}.append({n})", "{a}[0] = {b}[-1] + {n}", "grow({a})", "{a}, {b} = {b}, {c}", "reset()", "print({a})"),
        *(
            "if len({b}) > 1:\n    {a} = [{n}]\nelse:\n    {c}.append({n})",
            "for i in range(2):\n    {a}.append({b}[0])",
        ),
    ]
    head = "def twice(x): return x * 2\ndef grow(x): x.insert(0, 7)\ndef reset():\n    global p\n    p = [9]\n"
    lines = (rng.choice(forms).format(**dict(zip("abc", rng.choices("pqrs", k=3), strict=True)), n=n) for n in range(8))
    return f"{head}p = [1]\nq = [2]\nr = twice([3])\ns = [4].copy()\n" + "\n".join(lines) + "\ndef model(): return p, q"


def test_a_random_script_gives_what_python_gives_or_a_doubt(built):
    doubted = 0
    for seed in range(60):
        exec(text := random_script(random.Random(seed)), whole := {})
        model, execution = built(text)
        doubted += bool(execution.doubts)
        assert execution.doubts or model == whole["model"](), text
    assert doubted < 12


@pytest.mark.parametrize(
    ("value", "is_seen"),
    [
        *((value, True) for value in ("8", "np.prod([math.ceil(7.5)])")),
        *((value, False) for value in ("lib.width", "time.time()", "date.today()", "random.random()", "rand()")),
        ("np.random.default_rng().integers(8)", False),
    ],
)
def test_only_what_rests_on_known_libraries_may_be_cached(built, value, is_seen):
    with watching.watched(reads := watching.Dependencies(), files=False):
        head = "import lib, math, random, time, numpy as np\nfrom datetime import date\nfrom numpy.random import rand\n"
        execution = built(f"{head}unused = lib, time.time(), np.random.rand()\nmodel = {value}")[1]
    assert (reads.is_complete, execution.has_drawn) == (is_seen, "rand" in value)


@pytest.mark.parametrize(
    ("value", "is_seen"),
    [
        *((value, True) for value in ("os.path.getsize(file)", "file.exists()", "file.resolve().is_file()")),
        *((value, False) for value in ("os.urandom(1)", "os.stat(file).st_mtime", "file.stat().st_mtime")),
        ("max([file], key=os.path.getmtime)", False),
    ],
)
def test_what_rests_on_the_time_of_a_file_is_not_cached(built, value, is_seen):
    Path("w.txt").write_text("8")
    with watching.watched(reads := watching.Dependencies()):
        built(f"import os, pathlib\nfile = pathlib.Path('w.txt')\nmodel = {value}")
    assert reads.is_complete == is_seen
