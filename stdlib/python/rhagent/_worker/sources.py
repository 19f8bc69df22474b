"""Loads plugin files and extension packages, and keeps their tools.

Loading never raises. It gives the tools that are sound, and a problem with a file and line for the rest.
"""

from __future__ import annotations

import inspect
import os
import threading
from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

from rhagent import toolkit
from rhagent._loading import Load, current_load
from rhagent._results import error_text
from rhagent._tool import Tool
from rhagent._worker.imports import Imports

Source = Mapping[str, Any]


class Loaded(NamedTuple):
    """What one source offers."""

    description: str
    tools: dict[str, Tool]
    load: Load


class Sources:
    """Every source that this worker has loaded, by path."""

    def __init__(self) -> None:
        self._imports = Imports()
        self._loaded: dict[str, Loaded] = {}
        self._locks: dict[str, threading.Lock] = {}

    def describe(self, source: Source) -> dict[str, Any]:
        """Load a source afresh, and give its description, contracts and problems."""
        with self._lock(source):
            description, tools, load = self._load(source)
        contracts = []
        for name, tool in tools.items():
            try:
                contracts.append(tool._contract_for_engine)
            except Exception as error:
                load.note(f"tool `{name}` cannot be described: {error_text(error)}")
        return {"description": description, "tools": contracts, "problems": load.problems}

    def tool(self, source: Source, name: str) -> Tool:
        """Give a tool, loading its source at the first use. A source that gave no tools is tried again."""
        with self._lock(source):
            loaded = self._loaded.get(source["path"])
            if loaded is None or not loaded.tools:
                loaded = self._load(source)
        if name not in loaded.tools:
            errors = [_shown(problem) for problem in loaded.load.problems if problem["severity"] == "error"]
            raise LookupError("; ".join([f"{source['path']} has no tool `{name}`", *errors]))
        return loaded.tools[name]

    def source_of_file(self, file: str) -> str | None:
        """Give the path of the source that a file of code is part of."""
        return next((path for path in list(self._locks) if _is_within(file, path)), None)

    def _lock(self, source: Source) -> threading.Lock:
        return self._locks.setdefault(source["path"], threading.Lock())

    def _load(self, source: Source) -> Loaded:
        path, is_plugin = source["path"], source["kind"] == "plugin"
        load = Load(path if is_plugin else os.path.join(path, "extension.py"))
        token = current_load.set(load)
        try:
            for clash in self._imports.add_site(source["site"]) if source.get("site") else ():
                load.note(clash, severity="warning")
            description, tools = self._plugin(load) if is_plugin else self._extension(source, load)
        except BaseException as error:  # `sys.exit()` too
            description, tools = "", []
            folders = [os.path.dirname(load.file), *(source.get("source_paths") or ())]
            message = f"{type(error).__name__}: {error.msg}" if isinstance(error, SyntaxError) else error_text(error)
            if isinstance(error, ModuleNotFoundError):
                message += (
                    "; add it with `rhagent python -m pip install`, or set [python] interpreter to one that has it"
                )
            load.note(message, place=_place_of(error, folders))
        finally:
            load.is_open = False
            current_load.reset(token)
        loaded = self._loaded[path] = Loaded(description, _by_name(tools, load), load)
        return loaded

    def _plugin(self, load: Load) -> tuple[str, list[Tool]]:
        folder, file_name = os.path.split(load.file)
        home = self._imports.home(folder, [folder], helpers_only=True, afresh=load.file in self._loaded)
        module = home.run(file_name.removesuffix(".py").replace(".", "_"), load.file)
        if load.extension:
            load.note("`register` belongs in extensions/NAME/extension.py; a plugin file lists its TOOLS")
        entries = vars(module).get("TOOLS")
        if not isinstance(entries, list | tuple):
            load.note("no TOOLS list; add `TOOLS = [make_cli_tool(fn)]`, or start a helper's file name with `_`")
            return "", []
        for index, entry in enumerate(entries):
            if not isinstance(entry, Tool) and entry is not toolkit._REJECTED:
                load.note(f"TOOLS[{index}] is a {type(entry).__name__}; pass the plain function to `make_cli_tool`")
        return inspect.cleandoc(module.__doc__ or ""), [entry for entry in entries if isinstance(entry, Tool)]

    def _extension(self, source: Source, load: Load) -> tuple[str, list[Tool]]:
        folders = [*(source.get("source_paths") or ()), source["path"]]
        self._imports.home(source["path"], folders, helpers_only=False, afresh=True).run("extension", load.file)
        if load.extension is None:
            load.note("nothing is registered; call `register(Extension(...))` once, at the top level")
            return "", []
        return load.extension.description, [tool for symbol in load.extension.symbols for tool in symbol._tools]


def _by_name(tools: list[Tool], load: Load) -> dict[str, Tool]:
    counts = Counter(tool.name for tool in tools)
    for name, count in counts.items():
        if count > 1:
            load.note(f"{count} tools are named `{name}`, so none of them is loaded; give each its own name=")
    return {tool.name: tool for tool in tools if counts[tool.name] == 1}


def _place_of(error: BaseException, folders: list[str]) -> tuple[str, int | None] | None:
    """Give the last line of the user's own code on the way to an error."""
    places: list[tuple[str, int | None]] = []
    entry = error.__traceback__
    while entry:
        places.append((entry.tb_frame.f_code.co_filename, entry.tb_lineno))
        entry = entry.tb_next
    if isinstance(error, SyntaxError) and error.filename:
        places.append((error.filename, error.lineno or None))
    return next((place for place in reversed(places) if any(_is_within(place[0], top) for top in folders)), None)


def _is_within(file: str, path: str) -> bool:
    return file == path or file.startswith(path.rstrip(os.sep) + os.sep)


def _shown(problem: dict[str, Any]) -> str:
    line = f":{problem['line']}" if problem["line"] else ""
    return f"{problem['file']}{line}: {problem['message']}"
