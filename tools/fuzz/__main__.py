"""Coverage-guided fuzzing: `python -m tools.fuzz TARGET SECONDS`. The corpus and any finds go in build/fuzz/."""

import random
import re
import sys
from pathlib import Path

import atheris

# For the whole run, since most of convspec is imported on first use.
atheris.instrument_imports(include=["convspec"]).__enter__()

from convspec.layers.options import REQUIRED  # noqa: E402
from convspec.layers.registry import registry  # noqa: E402
from convspec.readers.keras.importer import TRANSLATIONS  # noqa: E402
from convspec.readers.nnunet.architecture import ARGUMENTS, RESIDUAL  # noqa: E402
from convspec.readers.python.comments import KEYS  # noqa: E402
from convspec.readers.yolo.modules.repositories import NAMES, repository  # noqa: E402
from tools.fuzz.targets import SEEDS, TARGETS  # noqa: E402

NUMBERS = ["0", "1", "2", "3", "7", "-1", "0.5", "1e9", "99999", str(2**63 - 1)]
OPTIONS = [*NUMBERS, "null", "true", "H", "N", "i", "channels", "input", "same", "[1, 2]", "[[0, 1], 2]", "H // 2"]
VALUES = [*OPTIONS, "_", "prev", "required", "[]", "{}", "3x3", "H * W", "2 ** i", "''", "&a", "*a", "é", "#"]
WORDS = {
    "expressions": [*"+-*/%()[],<cflpn", "//", "**", "==", " if ", " else ", " and ", " or ", "not ", "min(", "max("],
    "spec": sorted({*registry().types, *registry().words(), "pytorch", "keras", "onnx", "channels_last"}),
    "yolo": sorted({word for one in map(repository, NAMES) for word in (*one.modules, *one.keys)}),
    "nnunet": [*ARGUMENTS[RESIDUAL], "nonlin_first", "BatchNorm2d", "PReLU", "GELU", "next_stage", "NaN", '"a"', '"b"'],
    "python": [*KEYS, "# convspec:", "#", "lambda: ", "*", "global ", "del ", "import ", "from . ", "()", ":="],
    "target": [*"()[]{}:,=*x'\"", "**", "-", "None", "min", "step", "multiple_of", ".py", "1j", "b'a'", "..."],
    "keras": [*(kind for kind in TRANSLATIONS if "." not in kind), "Sequential", "__tuple__", '"a"', '"x"', "false"],
    "write": ["unknowns", "? ", "<<", "!!map", "\r", "\x85", "|", ",", "\n  "],
}
TOKEN = re.compile(rb"[\w.]+|\[[^\[\]\n]*\]")
NUMBER = re.compile(rb"(?<![\w.])-?\d+")


def random_layer(rng):
    kind = rng.choice(list(registry().types.values()))
    keys = [*kind.cls.declared, "repeat", "expect", "from"]
    needed = [key for key, option in kind.cls.declared.items() if option.default is REQUIRED]
    options = "".join(f", {key}: {rng.choice(OPTIONS)}" for key in dict.fromkeys([*needed, rng.choice(keys)]))
    return f"  - {{type: {kind.name}{options}}}\n"


def mutate(data, max_size, seed):
    """Changing bytes seldom leaves valid YAML, so mostly change a word, a value or a line."""
    rng = random.Random(seed)
    tokens, lines = list(TOKEN.finditer(data)), data.splitlines(keepends=True)
    chance = rng.random()
    if not tokens or chance < 0.25:
        return atheris.Mutate(data, max_size)
    if chance < 0.5:
        new = random_layer(rng).encode() if name == "spec" and chance < 0.4 else rng.choice([b"", *lines])
        place = rng.randrange(len(lines) + 1)
        lines[place : place + rng.randrange(2)] = [new]
        return b"".join(lines)[:max_size]
    if chance < 0.7 and (numbers := list(NUMBER.finditer(data))):  # such a file mostly gets as far as its shapes
        number = rng.choice(numbers)
        new = rng.choice([int(number[0][:20]) + rng.choice([-1, 1]), rng.randrange(-2, 9)])
        return (data[: number.start()] + str(new).encode() + data[number.end() :])[:max_size]
    token = rng.choice(tokens)
    new = rng.choice([rng.choice(VALUES).encode(), rng.choice(WORDS[name]).encode(), rng.choice(tokens)[0]])
    return (data[: token.start()] + new + data[rng.choice([token.end()] * 4 + [token.start()]) :])[:max_size]


name, seconds, *options = sys.argv[1:]
corpus = Path("build", "fuzz", name)
corpus.mkdir(parents=True, exist_ok=True)
for number, seed in enumerate(SEEDS[name]):
    (corpus / f"seed-{number}").write_bytes(seed.encode())
    TARGETS[name](seed.encode())  # so that the imports do not count against the time
limits = [f"-max_total_time={seconds}", "-timeout=60", "-rss_limit_mb=1000", "-max_len=2000", "-verbosity=0"]
usual = [
    f"-artifact_prefix={corpus}-",
    "-print_final_stats=1",
    "-entropic_scale_per_exec_time=1",
]  # prefer quick inputs
arguments = [sys.argv[0], str(corpus), *usual, *limits, *options]
atheris.Setup(arguments, TARGETS[name], custom_mutator=mutate)
atheris.Fuzz()
