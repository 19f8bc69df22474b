"""Lets users' files import their own modules, without putting their folders on `sys.path`.

All sources share one interpreter, yet none may hide a module from another. A plugin's folder offers only its
`_helpers`. An extension's module whose name is taken is loaded under a private one, which only that extension sees.
"""

from __future__ import annotations

import builtins
import os
import sys
import threading
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader, all_suffixes
from types import CodeType, ModuleType
from typing import Any

_SDK_NAMES = ("rhagent", "visvoai", "blockether")


class Home:
    """The folders that hold one extension's modules, or the plugins' helpers."""

    def __init__(self, package: str, folders: Sequence[str]) -> None:
        self.package = package
        self.folders = list(folders)
        self.public: set[str] = set()
        self.private: set[str] = set()

    def run(self, name: str, file: str) -> ModuleType:
        """Run a file as a fresh module of this home's private package."""
        from importlib.util import module_from_spec, spec_from_file_location

        full_name = f"{self.package}.{name}"
        loader = _Loader(full_name, file, self)
        spec = spec_from_file_location(full_name, file, loader=loader)
        assert spec is not None
        module = sys.modules[full_name] = module_from_spec(spec)
        loader.exec_module(module)
        return module

    def forget_modules(self) -> None:
        """Make the next import of each module read its file again."""
        for name in list(sys.modules):
            if name.startswith(f"{self.package}.") or name.partition(".")[0] in self.public:
                sys.modules.pop(name, None)
        package = sys.modules[self.package] = ModuleType(self.package)
        package.__path__ = self.folders
        # `importlib.invalidate_caches` would import `importlib.metadata`, which is slow to load.
        for folder in list(sys.path_importer_cache):
            if folder.startswith(tuple(self.folders)):
                sys.path_importer_cache.pop(folder, None)

    def import_for_own_code(
        self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
    ) -> ModuleType:
        """Serve as `__import__` in this home's modules."""
        top = name.partition(".")[0]
        if level or top not in self.private:
            return builtins.__import__(name, globals, locals, fromlist, level)
        module = builtins.__import__(f"{self.package}.{name}", globals, locals, fromlist)
        return module if fromlist else sys.modules[f"{self.package}.{top}"]


class _Loader(SourceFileLoader):
    def __init__(self, name: str, path: str, home: Home) -> None:
        super().__init__(name, path)
        self._home = home

    def get_code(self, fullname: str) -> CodeType:
        # Bytecode is neither written nor read: it would hold default values, and miss an edit within one second.
        return compile(self.get_data(self.path), self.path, "exec", dont_inherit=True)

    def exec_module(self, module: ModuleType) -> None:
        if self._home.private:
            vars(module)["__builtins__"] = {**vars(builtins), "__import__": self._home.import_for_own_code}
        exec(self.get_code(module.__name__), vars(module))


class Imports:
    """The finder for every home's modules."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._homes: dict[str, Home] = {}
        self._owners: dict[str, Home] = {}
        self._sites: list[str] = []
        sys.meta_path.insert(0, self)

    def home(self, key: str, folders: Sequence[str], *, helpers_only: bool, afresh: bool) -> Home:
        """Give the home for `key`, with each module that its folders offer now given a public or a private name."""
        with self._lock:
            is_new = key not in self._homes
            home = self._homes.setdefault(key, Home(f"_rhagent_source_{len(self._homes)}", folders))
            self._owners[home.package] = home
            home.folders = list(folders)
            if is_new or afresh:
                home.forget_modules()
            for name in _offered(folders) - home.public - home.private:
                if helpers_only and not name.startswith("_"):
                    continue
                if name in self._owners or name in sys.modules or _is_installed(name):
                    home.private.add(name)
                else:
                    home.public.add(name)
                    self._owners[name] = home
            return home

    def add_site(self, folder: str) -> list[str]:
        """Put a folder of installed dependencies ahead of the interpreter's own, and give any version clashes."""
        import site

        with self._lock:
            if folder not in self._sites:
                after = self._sites[-1] if self._sites else None
                sys.path.insert(sys.path.index(after) + 1 if after in sys.path else 2, folder)  # 2: after the SDK
                site.addsitedir(folder)
                self._sites.append(folder)
            earlier = self._sites[: self._sites.index(folder)]
        loaded = {name: version for other in reversed(earlier) for name, version in _versions(other).items()}
        return [
            f"it has {name} {version} installed, but gets the {loaded[name]} of another extension; use one version"
            for name, version in _versions(folder).items()
            if loaded.get(name, version) != version
        ]

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        """Find a module that belongs to a home, and leave any other to Python."""
        home = self._owners.get(name.partition(".")[0])
        spec = PathFinder.find_spec(name, path or home.folders) if home else None
        if home and spec and spec.origin and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _Loader(name, spec.origin, home)
        elif spec and spec.loader is None:
            # Left alone, a namespace package would look for its folders on `sys.path` again.
            spec.submodule_search_locations = list(spec.submodule_search_locations or ())
        return spec


def _entries(folder: str) -> list[str]:
    return sorted(os.listdir(folder)) if os.path.isdir(folder) else []


def _offered(folders: Sequence[str]) -> set[str]:
    """Give the top-level names that the folders would add to `sys.path`."""
    names = set()
    for folder in folders:
        for entry in _entries(folder):
            name, dot, suffix = entry.partition(".")
            path = os.path.join(folder, entry)
            if not name.isidentifier() or name.startswith("__") or name in _SDK_NAMES:
                continue
            if dot + suffix in all_suffixes() or (not dot and os.path.isfile(os.path.join(path, "__init__.py"))):
                names.add(name)
            elif not dot and os.path.isdir(path) and not _is_installed(name):
                names.add(name)  # a folder with no `__init__.py` counts only when nothing else has its name
    return names


def _is_installed(name: str) -> bool:
    return name in sys.stdlib_module_names or PathFinder.find_spec(name) is not None


def _versions(folder: str) -> dict[str, str]:
    stems = [entry.removesuffix(".dist-info") for entry in _entries(folder) if entry.endswith(".dist-info")]
    return {name.lower(): version for name, _, version in (stem.partition("-") for stem in stems)}
