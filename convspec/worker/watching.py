"""Notes what some work reads, so that its result can be kept for as long as none of that changes."""

from __future__ import annotations

import hashlib
import os
import stat
import sys
from collections.abc import Callable, ItemsView, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from types import FrameType
from typing import Any

from convspec.folders import is_installed

_HASHED_BYTES = 2**20  # a larger file goes by its size, times and inode, as one of a library does
_SYSTEM = ("/proc/", "/sys/", "/dev/")
_UNSEEN = {"subprocess.Popen", "os.system", "os.exec", "os.posix_spawn", "os.fork", "socket.connect", "sqlite3.connect"}
_EVENTS = {"open", "os.listdir", "os.scandir", "tempfile.mkdtemp", *_UNSEEN}
# On Windows those of `os.path` are compiled, and so do not call `os.stat`.
_ASKING = {os: ("stat", "lstat", "access"), os.path: ("exists", "lexists", "isfile", "isdir", "islink")}
# Called by the user's code, these give what no content shows, such as a file's time of change.
_UNSEEN_CALLS = ("stat", "lstat", "urandom")
_PASS_ON_TIMES = ("stat", "lstat", "getmtime", "getctime", "getatime")  # of `Path` and `os.path`
_OF_THE_MACHINE = ("platform", "ctypes.util")  # they run `uname` and `ldconfig`, as TensorFlow's import has them do
_MODULES = ("importlib._bootstrap_external", "importlib.metadata")  # their listings are of what is installed

EVERY_VARIABLE = "="


class Dependencies:
    """The files, folders and variables that some work has read."""

    def __init__(self) -> None:
        self.contents: dict[str, str] = {}
        """Each path with its `content`, as it was before it was first read."""
        self.listings: dict[str, str] = {}
        self.stamped: set[str] = set()
        """The files that go by their `stamp`."""
        self.variables: set[str] = set()
        """Of the environment."""
        self.is_complete = True
        """False if it asked another process or compiled code, which may have read anything."""
        self.seconds = 0.0
        """The longest that another process took over it."""

    def add(self, other: Dependencies, but: str = "") -> None:
        for own, others in ((self.contents, other.contents), (self.listings, other.listings)):
            self.is_complete &= all(own.setdefault(path, x) == x for path, x in others.items() if path != but)
        self.stamped |= other.stamped - {but}
        self.variables |= other.variables
        self.is_complete &= other.is_complete

    def add_modules(self) -> None:
        """Those that this process has imported. Python's own go by its version."""
        files = (getattr(module, "__dict__", {}).get("__file__") for module in list(sys.modules.values()))
        library = os.path.dirname(os.__file__)
        whole = (file for file in files if isinstance(file, str) and os.path.isabs(file))
        self.stamped |= {file for file in whole if not file.startswith(library) or "-packages" in file}
        self.stamped -= self.contents.keys()


_reads: Dependencies | None = None
_written: set[str] = set()


def content(path: str) -> str | None:
    """What is at a path, in short. None for a file that goes by its `stamp`."""
    try:
        found = os.stat(path)
        link = os.readlink(path) if os.path.islink(path) else ""
        if not stat.S_ISREG(found.st_mode):
            return f"{link} {stat.S_IFMT(found.st_mode)} {os.path.exists(f'{path}/__init__.py')}"
        if found.st_size > _HASHED_BYTES or is_installed(path):
            return None
        with open(path, "rb") as file:
            return link + digest(file.read())
    except (OSError, ValueError) as error:
        return type(error).__name__


def stamp(path: str) -> tuple[int, ...]:
    """The time of its last change comes first. Unlike that of its last modification, nobody can set it back."""
    try:
        found = os.stat(path)
    except OSError:
        return (0,)
    return found.st_ctime_ns, found.st_mtime_ns, found.st_size, found.st_ino


def listing(path: str) -> str:
    try:
        return digest(sorted({*os.listdir(path)} - {"__pycache__"}))
    except (OSError, ValueError) as error:
        return type(error).__name__


def digest(value: object) -> str:
    return hashlib.sha256(value if isinstance(value, bytes) else ascii(value).encode()).hexdigest()


def depend_on(*paths: str) -> None:
    """For what Python's importer looks for, which it does unseen."""
    if (reads := _reads) is not None:
        for path in paths:
            _note_path(reads, path)


def depend_on_unseen() -> None:
    """For the clock, for chance, and for compiled code that may open files without telling Python."""
    if _reads is not None:
        _reads.is_complete = False


def is_on() -> bool:
    return _reads is not None


def absorb(other: Dependencies | None) -> None:
    """Count what another process read for the work that is being watched. None if that is not known."""
    if _reads is not None:
        _reads.add(other or Dependencies())
        _reads.is_complete &= other is not None
        _reads.seconds = max(_reads.seconds, other.seconds if other else 0)


@contextmanager
def paused() -> Iterator[None]:
    global _reads
    before, _reads = _reads, None
    try:
        yield
    finally:
        _reads = before


@contextmanager
def watched(reads: Dependencies, *, files: bool = True) -> Iterator[None]:
    """Python reports each file that is opened, but only to a hook that slows it down for good."""
    global _reads
    _watch_environment()
    with ExitStack() as stack:
        stack.enter_context(paused())
        if files:
            _hook()
            for owner, name in ((owner, name) for owner, names in _ASKING.items() for name in names):
                stack.callback(setattr, owner, name, real := getattr(owner, name))
                setattr(owner, name, _noting(real, _note_path))
            for name in _UNSEEN_CALLS:
                stack.callback(setattr, os, name, real := getattr(os, name))
                setattr(os, name, _noting(real, _note_caller))
        _reads = reads
        yield


@cache
def _watch_environment() -> None:
    """For good: once a class has been changed some hundred times, Python 3.13 goes on calling its old `__getitem__`."""
    environ: Any = type(os.environ)
    environ.__getitem__ = _noting(environ.__getitem__, lambda x, _, key: x.variables.add(os.fsdecode(key)))
    environ.__iter__ = _noting(environ.__iter__, lambda x, _: x.variables.add(EVERY_VARIABLE))
    environ.items = _items


def _items(environ: Any) -> ItemsView[Any, Any]:
    """tqdm, which PyTorch imports, looks through every variable for its own. Then no result would outlast a shell."""
    if not sys._getframe(1).f_globals.get("__name__", "").startswith("tqdm"):
        return ItemsView(environ)
    with paused():
        return dict(environ).items()


def _noting(real: Callable[..., Any], note: Callable[..., None]) -> Callable[..., Any]:
    def noting(*args: Any, **kwargs: Any) -> Any:
        if _reads is not None and args:
            note(_reads, *args)
        return real(*args, **kwargs)

    return noting


@cache
def _hook() -> None:
    def hook(event: str, args: tuple[Any, ...]) -> None:
        if event in _EVENTS and _reads is not None:
            _note_event(_reads, event, args, sys._getframe(1).f_globals.get("__name__", ""))

    sys.addaudithook(hook)


def _note_event(reads: Dependencies, event: str, args: tuple[Any, ...], caller: str) -> None:
    if event in _UNSEEN:
        reads.is_complete &= any(name in _OF_THE_MACHINE for name in _callers())
    elif event == "tempfile.mkdtemp" or (event == "open" and args[2] & (os.O_TRUNC | os.O_EXCL)):
        _written.add(_absolute(args[0]))
    elif event == "open":
        _note_path(reads, args[0])
    elif not caller.startswith(_MODULES) and (path := _absolute(args[0] or ".")) and path not in reads.listings:
        with paused():
            reads.listings[path] = listing(path)


def _callers() -> Iterator[str]:
    frame: FrameType | None = sys._getframe()
    while frame:
        yield frame.f_globals.get("__name__", "")
        frame = frame.f_back


def _note_caller(reads: Dependencies, *_: Any) -> None:
    frame = sys._getframe(2)
    while frame.f_back and frame.f_code.co_name in _PASS_ON_TIMES and is_installed(frame.f_code.co_filename):
        frame = frame.f_back
    reads.is_complete &= is_installed(frame.f_code.co_filename)


def _note_path(reads: Dependencies, name: Any, *_: Any) -> None:
    path = _absolute(name)
    folder, file = os.path.split(path)
    if folder.endswith("__pycache__"):
        path = os.path.join(os.path.dirname(folder), f"{file.partition('.')[0]}.py")
    if path and path not in reads.contents and path not in reads.stamped:
        with paused():
            found = content(path)
        if found is None:
            reads.stamped.add(path)
        else:
            reads.contents[path] = found


def _absolute(name: Any) -> str:
    """Empty for what says nothing about the model: a descriptor, the system's own files, and the work's."""
    if not isinstance(name, str | bytes | os.PathLike):
        return ""
    path = os.path.join(os.getcwd(), os.fsdecode(name))
    is_system = path.startswith(_SYSTEM) and not path.startswith("/dev/shm/")
    return "" if is_system or any(path == each or path.startswith(each + os.sep) for each in _written if each) else path
