"""The hunt for wrong verdicts, with PyTorch in the executor's place."""

import warnings

from tools.hunt import main
from tools.oracles import with_pytorch


def in_pytorch(step, arrays):
    """A layer that PyTorch has no form for counts as refused, so no network is grown with it."""
    try:
        with warnings.catch_warnings(action="ignore"):
            outputs = with_pytorch.answer(step.entry, arrays).outputs
    except Exception:
        return None
    return outputs if all(output.size for output in outputs) else None


if __name__ == "__main__":
    raise SystemExit(main(frameworks=["pytorch"], run=in_pytorch))
