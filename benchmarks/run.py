"""Measures convspec beside its peers, taking turns, and prints tables of medians. A missed target fails it."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import specs

ROOT = Path(__file__).parent.parent
PEERS = ROOT / "benchmarks/peers.py"
CONVSPEC = str(Path(sys.executable).with_name("convspec"))
FRESH = "--no-cache"
ROUNDS = range(3, 16)
SECONDS = 10  # that a row's rounds may take, once it has had the least number
# A child's peak memory starts at its parent's, so a bare interpreter launches each command.
LAUNCH = """
import os, sys, time
start = time.perf_counter()
quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ, file_actions=quiet), 0)
print(time.perf_counter() - start, usage.ru_maxrss, usage.ru_utime + usage.ru_stime)
sys.exit(os.waitstatus_to_exitcode(status))
"""
DECIDE = """
import sys, time, convspec, convspec.api, convspec.dims.solver, convspec.readers.spec.network
start = time.perf_counter()
assert convspec.sizes(convspec.load(sys.argv[1])).ok
print(time.perf_counter() - start)
"""


missed = []


class Cost(NamedTuple):
    seconds: float
    megabytes: float
    busy: float
    """Seconds of processor time, over all cores."""

    def __str__(self):
        return f"{self.seconds:.2f} s ({self.busy:.2f} s), {self.megabytes:,.0f} MB"


def measure(command):
    seconds, peak, busy = printed([sys.executable, "-S", "-c", LAUNCH, *command])
    return Cost(seconds, peak / (10**6 if sys.platform == "darwin" else 10**3), busy)


def medians(*commands):
    """The first command, which is convspec's, is also run once beforehand, to fill its cache."""
    measure(commands[0])
    costs = []
    while len(costs) < ROUNDS[0] or (len(costs) < ROUNDS[-1] and sum(x.seconds for x in chain(*costs)) < SECONDS):
        costs.append([measure(command) for command in commands])
    return [Cost(*map(statistics.median, zip(*column, strict=True))) for column in zip(*costs, strict=True)]


def printed(command):
    return [float(word) for word in subprocess.check_output(command, cwd=ROOT, text=True).split()]


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def table(*headings):
    print()
    row(*headings)
    row(*["---"] * len(headings))


class Target(NamedTuple):
    words: str
    holds: Callable[[Cost, Cost], bool]
    """Of convspec's cost and the peer's."""


def sooner(times):
    return Target(f"{times} times sooner", lambda ours, theirs: ours.seconds * times <= theirs.seconds)


def within(times):
    return Target(f"within {times} times", lambda ours, theirs: ours.seconds <= theirs.seconds * times)


class Peer(NamedTuple):
    name: str
    command: list
    target: Target | None = None


def compared(work, command, *peers):
    """A row for each peer."""
    ours, *others = medians(command, *(peer.command for peer in peers))
    first = work, ours
    for (name, _, target), theirs in zip(peers, others, strict=True):
        ratio = theirs.seconds / ours.seconds
        if is_missed := target and not target.holds(ours, theirs):
            missed.append(f"{work}: {target.words}")
        verdict = f"{target.words}: {'MISSED' if is_missed else 'met'}" if target else ""
        row(
            *first,
            name,
            theirs,
            f"{ratio:.1f} times sooner" if ratio > 1 else f"{1 / ratio:.2f} times as long",
            verdict,
        )
        first = "", ""


def models(python, folder):
    table("work", "convspec", "beside", "its cost", "ratio", "target")
    convspec, unet, exported = python.with_name("convspec"), "examples/pytorch/unet.py", folder / "unet.onnx"
    torch = partial(Peer, "`import torch`", [python, "-c", "import torch"])
    compared("`check` a U-Net in Python, unchanged", [convspec, "check", unet], torch(sooner(15)))
    export = Peer("`torch.export`", [python, PEERS, "export_small_unet"], sooner(3))
    summary = Peer("torchinfo, at one size", [python, PEERS, "summarize_small_unet"])
    compared("`sizes` on it, no cache", [convspec, "sizes", unet, FRESH], torch(within(1.5)), export, summary)
    subprocess.run([python, PEERS, "save_small_unet", exported], check=True)
    inference = Peer("onnxruntime's symbolic inference", [python, PEERS, "infer_shapes", exported])
    compared("`shapes` on its ONNX export, no cache", [convspec, "shapes", exported, FRESH], inference)
    for index in range(20):
        saved(folder / f"models/unet{index}.py", (ROOT / unet).read_text().replace("width=16", f"width={8 + index}"))
    many, one = ([convspec, "check", "--run-code", FRESH, folder / name] for name in ("models", "models/unet8.py"))
    in_parallel = Target("over 1.3 cores busy", lambda ours, _: ours.busy > 1.3 * ours.seconds)
    compared("`check` 20 declared U-Nets, no cache", many, Peer("one of them", one, in_parallel))
    large = [convspec, "check", saved(folder / "large.py", specs.BILLION), FRESH]
    modest = Target("under 1 GB more", lambda ours, theirs: ours.megabytes < theirs.megabytes + 1000)
    compared("`check` a billion parameters, no cache", large, torch(modest))


def data(python, _):
    table("work", "convspec", "beside", "its cost", "ratio", "target")
    resnet = [CONVSPEC, "check", "examples/resnet50.yaml"]
    on_meta = Peer("torchvision on the meta device", [python, PEERS, "resnet50_on_meta"], sooner(50))
    compared("`check` ResNet-50, unchanged", resnet, on_meta)
    floor = Peer("`import yaml, jsonschema`", [sys.executable, "-c", "import yaml, jsonschema"])
    compared("`check` ResNet-50, no cache", [*resnet, FRESH], floor)
    unet, export = [CONVSPEC, "sizes", "examples/unet_2015.yaml", FRESH], [python, PEERS, "export_unet"]
    compared("`sizes` on the 2015 U-Net, no cache", unet, Peer("`torch.export`", export))
    yolo, build = [CONVSPEC, "check", "benchmarks/detector.yaml", FRESH], [python, PEERS, "build_detectors"]
    compared("`check` a YOLO file at five scales, no cache", yolo, Peer("ultralytics", build))


def executor(python, _):
    table("forward pass", "convspec", "PyTorch eager", "ratio")
    for name in ("resnet50", "vgg16", "mobilenet_v2"):
        ours, theirs = printed([python, PEERS, "forward_passes", name, "5"])
        row(name, f"{ours * 1000:.0f} ms", f"{theirs * 1000:.0f} ms", f"{ours / theirs:.2f} times as long")


def saved(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_text(text)
    return path


def scaling(_, folder):
    table("work", "convspec", "beside", "its cost", "ratio of time, of memory")
    first, *_ = [saved(folder / f"many/{index}.yaml", specs.small(index)) for index in range(1000)]
    pairs = [("`check` 1,000 small specs", first.parent, "one of them", first)]
    for kind in ("fixed", "free"):
        large, small = (
            saved(folder / f"{kind}{count}.yaml", specs.long(count, kind == "free")) for count in (10_000, 1_000)
        )
        pairs.append((f"`check` 10,000 layers, {kind} sizes", large, "1,000 layers", small))
    for work, large, beside, small in pairs:
        ours, base = medians([CONVSPEC, "check", large, FRESH], [CONVSPEC, "check", small, FRESH])
        row(work, ours, beside, base, f"{ours.seconds / base.seconds:.1f}, {ours.megabytes / base.megabytes:.1f}")

    table("work", "convspec")
    for levels in (8, 20):
        command = [sys.executable, "-c", DECIDE, saved(folder / f"unet{levels}.yaml", specs.unet(levels))]
        seconds = statistics.median(printed(command)[0] for _ in range(ROUNDS[0]))
        row(f"`sizes` on a U-Net of {levels} levels, after imports", f"{seconds:.2f} s")
    row(
        "`solve` twenty unknowns of ten values",
        *medians([CONVSPEC, "solve", saved(folder / "u.yaml", specs.twenty_unknowns())]),
    )
    large = [CONVSPEC, "verify", "examples/unet.yaml", "--set", "N=1", "--set", "H=1024", "--set", "W=1024"]
    row("`verify` the U-Net at 1024 by 1024, once", measure(large))


TABLES = {"models": models, "data": data, "executor": executor, "scaling": scaling}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", metavar="TABLE", help=f"of {', '.join(TABLES)} (default: all)")
    parser.add_argument("--peers", type=Path, required=True, metavar="PYTHON", help="the frameworks' interpreter")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(YOLO_OFFLINE="true", YOLO_CONFIG_DIR=folder, YOLO_VERBOSE="false", XDG_CACHE_HOME=folder)
        for name in ("PYTHONDONTWRITEBYTECODE", "CONVSPEC_NO_CACHE"):  # the first run compiles, as an install would
            os.environ.pop(name, None)
        for name in args.tables or TABLES:
            TABLES[name](args.peers.absolute(), Path(folder))
    if missed:
        sys.exit("\nMissed: " + "; ".join(missed))


if __name__ == "__main__":
    main()
