"""Measures convspec beside its peers, taking turns, and prints Markdown tables of medians."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import specs

ROOT = Path(__file__).parent.parent
PEERS = ROOT / "benchmarks/peers.py"
CONVSPEC = str(Path(sys.executable).with_name("convspec"))
FRESH = "--no-cache"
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


def medians(rounds, *commands):
    """The first round only warms the caches."""
    costs = [[measure(command) for command in commands] for _ in range(rounds + 1)][1:]
    return [Cost(*map(statistics.median, zip(*column, strict=True))) for column in zip(*costs, strict=True)]


def printed(command):
    return [float(word) for word in subprocess.check_output(command, cwd=ROOT, text=True).split()]


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def table(*headings):
    print()
    row(*headings)
    row(*["---"] * len(headings))


def compared(rounds, work, command, *peers):
    """A row for each peer, which is its name and its command."""
    ours, *others = medians(rounds, command, *(each for _, each in peers))
    for (name, _), theirs in zip(peers, others, strict=True):
        ratio = theirs.seconds / ours.seconds
        row(work, ours, name, theirs, f"{ratio:.1f} times faster" if ratio > 1 else f"{1 / ratio:.2f} times as long")
        work = ours = ""


def models(rounds, peer, folder):
    table("work", "convspec", "beside", "its cost", "ratio")
    convspec, unet, exported = peer.with_name("convspec"), "examples/pytorch/unet.py", folder / "unet.onnx"
    torch = "`import torch`", [peer, "-c", "import torch"]
    compared(rounds, "`check` a U-Net in Python, unchanged", [convspec, "check", unet], torch)
    export = "`torch.export`", [peer, PEERS, "export_small_unet"]
    summary = "torchinfo, at one size", [peer, PEERS, "summarize_small_unet"]
    compared(rounds, "`sizes` on it, no cache", [convspec, "sizes", unet, FRESH], torch, export, summary)
    subprocess.run([peer, PEERS, "save_small_unet", exported], check=True)
    inference = "onnxruntime's symbolic inference", [peer, PEERS, "infer_shapes", exported]
    compared(rounds, "`shapes` on its ONNX export, no cache", [convspec, "shapes", exported, FRESH], inference)
    for index in range(20):
        saved(folder / f"models/unet{index}.py", (ROOT / unet).read_text().replace("width=16", f"width={8 + index}"))
    many, one = ([convspec, "check", "--run-code", FRESH, folder / name] for name in ("models", "models/unet8.py"))
    compared(rounds, "`check` 20 declared U-Nets, no cache", many, ("one of them", one))
    large = [convspec, "check", saved(folder / "large.py", specs.BILLION), FRESH]
    compared(rounds, "`check` a billion parameters, no cache", large, torch)


def data(rounds, peer, _):
    table("work", "convspec", "beside", "its cost", "ratio")
    resnet = [CONVSPEC, "check", "examples/resnet50.yaml"]
    on_meta = "torchvision on the meta device", [peer, PEERS, "resnet50_on_meta"]
    compared(rounds, "`check` ResNet-50, unchanged", resnet, on_meta)
    floor = "`import yaml, jsonschema`", [sys.executable, "-c", "import yaml, jsonschema"]
    compared(3 * rounds, "`check` ResNet-50, no cache", [*resnet, FRESH], floor)
    unet, export = [CONVSPEC, "sizes", "examples/unet_2015.yaml", FRESH], [peer, PEERS, "export_unet"]
    compared(rounds, "`sizes` on the 2015 U-Net, no cache", unet, ("`torch.export`", export))
    yolo, build = [CONVSPEC, "check", "benchmarks/detector.yaml", FRESH], [peer, PEERS, "build_detectors"]
    compared(rounds, "`check` a YOLO file at five scales, no cache", yolo, ("ultralytics", build))
    for name in ("resnet50", "vgg16", "mobilenet_v2"):
        ours, theirs = printed([peer, PEERS, "forward_passes", name, str(rounds)])
        row(
            f"forward pass, {name}",
            f"{ours * 1000:.0f} ms",
            "PyTorch eager",
            f"{theirs * 1000:.0f} ms",
            f"{ours / theirs:.2f} times as long",
        )


def saved(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_text(text)
    return path


def scaling(rounds, _, folder):
    table("work", "convspec", "beside", "its cost", "ratio of time, of memory")
    first, *_ = [saved(folder / f"many/{index}.yaml", specs.small(index)) for index in range(1000)]
    pairs = [("`check` 1,000 small specs", first.parent, "one of them", first)]
    for kind in ("fixed", "free"):
        large, small = (
            saved(folder / f"{kind}{count}.yaml", specs.long(count, kind == "free")) for count in (10_000, 1_000)
        )
        pairs.append((f"`check` 10,000 layers, {kind} sizes", large, "1,000 layers", small))
    for work, large, beside, small in pairs:
        ours, base = medians(rounds, [CONVSPEC, "check", large, FRESH], [CONVSPEC, "check", small, FRESH])
        row(work, ours, beside, base, f"{ours.seconds / base.seconds:.1f}, {ours.megabytes / base.megabytes:.1f}")

    table("work", "convspec")
    for levels in (8, 20):
        command = [sys.executable, "-c", DECIDE, saved(folder / f"unet{levels}.yaml", specs.unet(levels))]
        seconds = statistics.median(printed(command)[0] for _ in range(rounds))
        row(f"`sizes` on a U-Net of {levels} levels, after imports", f"{seconds:.2f} s")
    row(
        "`solve` twenty unknowns of ten values",
        *medians(rounds, [CONVSPEC, "solve", saved(folder / "u.yaml", specs.twenty_unknowns())]),
    )
    large = [CONVSPEC, "verify", "examples/unet.yaml", "--set", "N=1", "--set", "H=1024", "--set", "W=1024"]
    row("`verify` the U-Net at 1024 by 1024, once", measure(large))


TABLES = {"models": models, "data": data, "scaling": scaling}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", metavar="TABLE", help=f"of {', '.join(TABLES)} (default: all)")
    parser.add_argument("--peers", type=Path, required=True, metavar="PYTHON", help="the frameworks' interpreter")
    parser.add_argument("--rounds", type=int, default=7)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(YOLO_OFFLINE="true", YOLO_CONFIG_DIR=folder, YOLO_VERBOSE="false", XDG_CACHE_HOME=folder)
        for name in ("PYTHONDONTWRITEBYTECODE", "CONVSPEC_NO_CACHE"):  # the first round compiles, as an install would
            os.environ.pop(name, None)
        for name in args.tables or TABLES:
            TABLES[name](args.rounds, args.peers.absolute(), Path(folder))


if __name__ == "__main__":
    main()
