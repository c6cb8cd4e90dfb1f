"""Print the JSON Schema of a spec, plugins included."""

from __future__ import annotations

import argparse

from convspec.cli import options
from convspec.cli.printing import print_file, warn_of_plugins


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_format(parser, ("text", "json"), "the schema is JSON either way")


def run(args: argparse.Namespace) -> int:
    from convspec.layers.registry import registry
    from convspec.readers.spec.published import schema_text

    warn_of_plugins()
    print_file(schema_text(registry()))
    return 0
