import re

_NEEDS_A_FRAMEWORK = re.compile(r"^pytestmark = pytest\.mark\.(frameworks|models)$", re.MULTILINE)


def pytest_ignore_collect(collection_path, config):
    """A module marked `frameworks` or `models` imports a framework, so it is read only under `-m` of its mark."""
    if not collection_path.match("test_*.py"):
        return None
    mark = _NEEDS_A_FRAMEWORK.search(collection_path.read_text("utf-8"))
    return True if mark and mark[1] not in config.option.markexpr else None
