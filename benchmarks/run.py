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
# A child's peak memory starts at its parent's, so a bare interpreter launches each command.
LAUNCH = """
import os, sys, time
start = time.perf_counter()
quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ, file_actions=quiet), 0)
print(time.perf_counter() - start, usage.ru_maxrss)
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

    def __str__(self):
        return f"{self.seconds:.2f} s, {self.megabytes:,.0f} MB"


def measure(command):
    seconds, peak = printed([sys.executable, "-S", "-c", LAUNCH, *command])
    return Cost(seconds, peak / (10**6 if sys.platform == "darwin" else 10**3))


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


def beside_peers(rounds, peer):
    table("work", "convspec", "beside", "its cost", "ratio")
    resnet = [CONVSPEC, "check", "examples/resnet50.yaml"]
    ours, floor = medians(3 * rounds, resnet, [sys.executable, "-c", "import yaml, jsonschema"])
    row(
        "`check` ResNet-50",
        ours,
        "`import yaml, jsonschema`",
        floor,
        f"{ours.seconds / floor.seconds:.2f} times as long",
    )
    for work, command, beside, function in (
        ("`check` ResNet-50", resnet, "torchvision on the meta device", "resnet50_on_meta"),
        ("`sizes` on the 2015 U-Net", [CONVSPEC, "sizes", "examples/unet_2015.yaml"], "`torch.export`", "export_unet"),
        (
            "`check` a YOLO file, five scales",
            [CONVSPEC, "check", "benchmarks/detector.yaml"],
            "ultralytics",
            "build_detectors",
        ),
    ):
        ours, theirs = medians(rounds, command, [peer, PEERS, function])
        row(work, ours, beside, theirs, f"{theirs.seconds / ours.seconds:.1f} times faster")
    for name in ("resnet50", "vgg16", "mobilenet_v2"):
        ours, theirs = printed([peer, PEERS, "forward_passes", name, str(rounds)])
        row(
            f"forward pass, {name}",
            f"{ours * 1000:.0f} ms",
            "PyTorch eager",
            f"{theirs * 1000:.0f} ms",
            f"{ours / theirs:.2f} times as long",
        )


def scaling(rounds, folder):
    def saved(name, text):
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)
        return folder / name

    table("work", "convspec", "beside", "its cost", "ratio of time, of memory")
    first, *_ = [saved(f"many/{index}.yaml", specs.small(index)) for index in range(1000)]
    pairs = [("`check` 1,000 small specs", first.parent, "one of them", first)]
    for kind in ("fixed", "free"):
        large, small = (saved(f"{kind}{count}.yaml", specs.long(count, kind == "free")) for count in (10_000, 1_000))
        pairs.append((f"`check` 10,000 layers, {kind} sizes", large, "1,000 layers", small))
    for work, large, beside, small in pairs:
        ours, base = medians(rounds, [CONVSPEC, "check", large], [CONVSPEC, "check", small])
        row(work, ours, beside, base, f"{ours.seconds / base.seconds:.1f}, {ours.megabytes / base.megabytes:.1f}")

    table("work", "convspec")
    for levels in (8, 20):
        command = [sys.executable, "-c", DECIDE, saved(f"unet{levels}.yaml", specs.unet(levels))]
        seconds = statistics.median(printed(command)[0] for _ in range(rounds))
        row(f"`sizes` on a U-Net of {levels} levels, after imports", f"{seconds:.2f} s")
    row(
        "`solve` twenty unknowns of ten values",
        *medians(rounds, [CONVSPEC, "solve", saved("u.yaml", specs.twenty_unknowns())]),
    )
    large = [CONVSPEC, "verify", "examples/unet.yaml", "--set", "N=1", "--set", "H=1024", "--set", "W=1024"]
    row("`verify` the U-Net at 1024 by 1024, once", measure(large))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", metavar="PYTHON", help="an interpreter with torch, torchvision and ultralytics")
    parser.add_argument("--rounds", type=int, default=7)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(YOLO_OFFLINE="true", YOLO_CONFIG_DIR=folder, YOLO_VERBOSE="false")
        if args.peers:
            beside_peers(args.rounds, args.peers)
        scaling(args.rounds, Path(folder))


if __name__ == "__main__":
    main()
