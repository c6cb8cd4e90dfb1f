"""Names for the layers and sizes of a model file."""

from __future__ import annotations

import keyword
import re
from collections.abc import Iterable

_LONGEST = 200


def identifier(text: str) -> str:
    """`text` as a name that a spec or `--set` can use."""
    name = re.sub(r"\W+", "_", text[-_LONGEST:], flags=re.ASCII).strip("_")
    if not name[:1].isalpha():
        return f"x{name}"
    return f"{name}_" if keyword.iskeyword(name) or name in ("min", "max") else name


class Names:
    """Hands out each name once: `conv`, then `conv_2`."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._uses = dict.fromkeys(taken, 1)

    def claim(self, wanted: str) -> str:
        name = wanted
        while name in self._uses:
            self._uses[wanted] += 1
            name = f"{wanted}_{self._uses[wanted]}"
        self._uses[name] = 1
        return name
