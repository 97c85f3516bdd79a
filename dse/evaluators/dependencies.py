"""Finding the files that runs reach, by reading the command and the scripts that it leads to. Nothing is run.

A program that an argument names, and a module that Python code imports, are certain enough for a change to be refused.
Any other file is an input: it may only be mentioned, or be one that the runs write.
"""

import ast
import glob
import itertools
import os
import re
import shutil
import site
import sysconfig
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from dse.evaluators.protocol import INPUT, PROGRAM
from dse.evaluators.watching import HASHED_BYTES, Watched, file_digest

SCRIPTS = (".py", ".sh", ".bash", ".pl", ".rb", ".jl", ".r", ".lua", ".tcl", ".js", ".jar", ".sif")
#: The system's own files, which differ between machines and change with every update.
_SYSTEM = ("/bin/", "/sbin/", "/usr/bin/", "/usr/sbin/", "/usr/lib/", "/lib/", "/etc/", "/dev/", "/proc/", "/sys/")
#: A folder may hold a great many traces, so only its first files count, and a larger one is sampled.
_FOLDER_FILES, _FOLDER_BYTES = 200, 2**20
#: A longer file is no script that a person wrote.
_SCRIPT_BYTES = 2**20
_QUOTED = re.compile(r"""(["'])([^"'\n]+)\1""")
_WORD = re.compile(r"""[^\s"'`=:;,|&<>()\[\]]+""")
#: The fixed start of a name that a script completes, as in `sim_$1`, `f"inputs/{app}"` or `"model_" + name`.
_STEM = re.compile(r"(\w[\w./-]+?)(?:[${%].*|(?<=[_/-]))")
#: A comment, or the target of a shell's redirection.
_NOT_READ = re.compile(r"""(?m)(?:^|\s)#(?!!).*$|(?<![-=])>>? ?(?:"[^"\n]*"|[^\s"])+""")


def arguments(word: str) -> list[str]:
    """Return what one argument may name: itself, the value of `--key=value`, or the items of a list."""
    value = word.partition("=")[2]
    return [word, value, *re.split("[,:]", value or word)]


def mentions(text: str) -> list[str]:
    """Return the words of a script that may be paths. In `$dir/name`, the variable is taken for a folder nearby."""
    text = _NOT_READ.sub(" ", text)
    words = [*(quoted[2] for quoted in _QUOTED.finditer(text)), *_WORD.findall(text)]
    return [*words, *(re.sub(r"^([$@{][^/]*)?/|^-[A-Za-z]|^@", "", word) for word in words)]


def is_installed(path: str) -> bool:
    """Whether a path lies in Python's own library, an installed package or `dse`."""
    roots = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    return any(Path(path).is_relative_to(root) for root in [*roots, str(Path(__file__).parents[1])])


class Dependencies:
    """What some `watched` files, `named` arguments and `mentioned` words lead to. Paths are relative to `here`."""

    def __init__(
        self,
        here: Path,
        watched: Sequence[Path],
        named: Sequence[str] = (),
        mentioned: Sequence[str] = (),
        path: Sequence[str] = (),
        python_path: Sequence[str] = (),
    ) -> None:
        self._here, self._mentioned = here, list(dict.fromkeys([*named, *mentioned]))
        self._path = os.pathsep.join(each for each in path if each and not f"{each}/".startswith(_SYSTEM))
        self._python_path = [Path(each) for each in python_path if each and not is_installed(each)]
        self._named = list(dict.fromkeys(named))
        self._watched = [_normal(each) for each in watched]
        programs = [place for place in _places(named, [here]) if _is_program(place)]
        for module in (word for flag, word in itertools.pairwise(filter(None, dict.fromkeys(named))) if flag == "-m"):
            programs += _module_files(f"{module}.__main__", self._python_path)
        self._programs = self._with_imports([*self._watched, *programs])
        self._checked = Watched({PROGRAM + self._name(p): p for p in self._programs if p not in self._watched})

    def check(self) -> None:
        """Raise if one of the programs has changed."""
        self._checked.check()

    def fingerprint(self) -> dict[str, str]:
        """Return the programs as they were at the start, and the inputs as they are now."""
        too_wide = {self._here, *self._here.parents, Path(tempfile.gettempdir())}
        folders = [place for place in _places(self._named, [self._here]) if place not in too_wide]
        sizes = {file: _FOLDER_BYTES for folder in folders for file in _members(folder)}
        sizes |= self._reached()
        entries = dict(self._checked.digests)
        for file, most in sizes.items():
            if not os.path.isfile(file):  # noqa: PTH113, since Path's raises in a folder that may not be read
                continue
            if (status := file.stat()).st_size > most:  # its digest misses a change in the middle
                entries[INPUT + self._name(file)] = f"{file_digest(file, most)} of {status.st_mtime:.0f}"
            elif file not in self._programs:
                entries[INPUT + self._name(file)] = file_digest(file)
        return entries

    def _name(self, file: Path) -> str:
        """A file near the campaign keeps its name when both are moved."""
        return os.path.relpath(file, self._here) if file.is_relative_to(self._here.parent) else str(file)

    def _with_imports(self, files: Iterable[Path]) -> list[Path]:
        found = list(dict.fromkeys(files))
        roots = [*dict.fromkeys(file.parent for file in found if file.suffix == ".py"), *self._python_path]
        for file in found:  # which grows
            found += [each for each in dict.fromkeys(_imports(file, roots)) if each not in found]
        return found

    def _reached(self) -> dict[Path, int]:
        """Return the files that the command mentions, or a script that it does, with the most bytes to read of each."""
        sizes = dict.fromkeys([*self._programs, *self._files(self._mentioned, self._here)], HASHED_BYTES)
        found = list(sizes)
        for file in found:  # which grows
            words = mentions(_script(file))
            named = [*self._files(words, file.parent), *_imports(file, [file.parent, *self._python_path])]
            more = dict.fromkeys(_completions(words, file.parent), _FOLDER_BYTES) | dict.fromkeys(named, HASHED_BYTES)
            found += [each for each in more if each not in sizes]
            sizes |= {each: max(most, sizes.get(each, 0)) for each, most in more.items()}
        return sizes

    def _files(self, words: Sequence[str], folder: Path) -> Iterator[Path]:
        # A script may join a folder's name to a file's.
        inner = [place for place in _places(words, [folder]) if folder in place.parents and place.is_dir()]
        yield from (place for place in _places(words, [folder, self._here, *inner]) if place.is_file())
        for word in dict.fromkeys(words) if self._path else ():
            if re.fullmatch(r"[A-Za-z][\w.+-]*", word) and (program := shutil.which(word, path=self._path)):
                yield Path(program)


def _normal(path: Path | str) -> Path:
    return Path(os.path.normpath(path))


def _places(words: Iterable[str], folders: Sequence[Path]) -> Iterator[Path]:
    """Yield the files and folders that words name. `os.path` takes any text for a path, where `Path` would raise."""
    for word, folder in itertools.product(dict.fromkeys(words), dict.fromkeys(folders)):
        place = os.path.normpath(os.path.join(folder, os.path.expanduser(word.replace("\0", ""))))  # noqa: PTH111, PTH118
        if word and os.access(place, os.R_OK) and not f"{place}/".startswith(_SYSTEM):
            yield Path(place)


def _completions(words: Iterable[str], folder: Path) -> Iterator[Path]:
    """Yield the files in a script's folder whose names start as one that it puts together."""
    for stem in dict.fromkeys(found[1] for word in words if (found := _STEM.fullmatch(word))):
        places = map(_normal, sorted(glob.glob(glob.escape(f"{folder}/{stem}") + "*")))  # noqa: PTH207
        files = (file for place in places for file in (_members(place) if place.is_dir() else [place]))
        yield from itertools.islice(files, _FOLDER_FILES)


def _members(folder: Path) -> Iterator[Path]:
    def walk() -> Iterator[Path]:
        for parent, inner, names in os.walk(folder):
            results = "campaign.json" in names
            inner[:] = sorted(name for name in inner if not results and not name.startswith((".", "__pycache__")))
            yield from (Path(parent, name) for name in sorted(names) if not results and not name.startswith("."))

    return itertools.islice(walk(), _FOLDER_FILES)


def _start(file: Path, size: int) -> bytes:
    if not file.is_file() or not os.access(file, os.R_OK):
        return b""
    with file.open("rb") as opened:
        return opened.read(size)


def _is_program(file: Path) -> bool:
    start = _start(file, 4)
    known = start.startswith((b"#!", b"\x7fELF")) or file.suffix.lower() in SCRIPTS
    return bool(start) and known


def _script(file: Path) -> str:
    """Return a script's text, or nothing for any other file. An installed package's scripts are not followed."""
    if is_installed(str(file)) or str(file).startswith(_SYSTEM) or not _is_program(file):
        return ""
    content = _start(file, _SCRIPT_BYTES)
    return "" if b"\0" in content else content.decode("utf-8-sig", errors="replace")


def _imports(file: Path, roots: Sequence[Path]) -> Iterator[Path]:
    """Yield the user's modules that Python code imports, within its functions too."""
    text = _script(file)
    try:
        tree = ast.parse(text if file.suffix == ".py" or "python" in text.partition("\n")[0] else "")
    except (SyntaxError, ValueError, RecursionError):  # it may be meant for another version of Python
        return
    for node in ast.walk(tree):
        names, where = [], [file.parent, *roots]
        match node:
            case ast.Import():
                names = [alias.name for alias in node.names]
            case ast.ImportFrom():
                names = [f"{node.module or ''}.{alias.name}" for alias in node.names]
                where = list(file.parents)[node.level - 1 : node.level] if node.level else where
            case ast.Call(
                func=ast.Attribute(attr="import_module") | ast.Name(id="import_module" | "__import__"),
                args=[ast.Constant(value=str(name)), *_],
            ):
                names = [name]
        for name in names:
            yield from (each for each in _module_files(name, where) if not is_installed(str(each)))


def _module_files(name: str, roots: Sequence[Path]) -> list[Path]:
    """Return the files that importing `a.b.c` runs, from the first root that has any."""
    parts = [part for part in name.split(".") if part.isidentifier()]
    for root in roots:
        stems = [root.joinpath(*parts[:length]) for length in range(1, len(parts) + 1)]
        files = [file for stem in stems for file in (stem / "__init__.py", stem.with_suffix(".py"))]
        files += [file for stem in stems for end in (".so", ".*.so") for file in stem.parent.glob(stem.name + end)]
        if files := [_normal(file) for file in files if os.path.isfile(file)]:  # noqa: PTH113
            return files
    return []
