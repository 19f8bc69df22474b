"""The workspace keeps its structure: no circle between files, a small core, and one set of features."""

import graphlib
import re
import subprocess
from functools import cache

import pytest

from harness import REPOSITORY

ENGINE = REPOSITORY / "engine"
CRATES = sorted(manifest.parent.name for manifest in ENGINE.glob("*/Cargo.toml"))
MAX_CORE_LINES = 12_000
MAX_CORE_CRATES = 110
NOT_IN_THE_CORE = {
    "HTTP": {"h2", "http", "hyper", "reqwest", "rmcp", "rustls"},
    "terminal": {"clap", "console", "crossterm", "indicatif", "nu-ansi-term", "reedline", "syntect", "vte"},
    "sandbox": {"landlock", "seccompiler", "tree-sitter"},
}


def outside_tests(file):
    return re.split(r"(?m)^#\[cfg\((?:all\()?test\b.*\]\nmod \w+ \{", file.read_text())[0]


@cache
def code_of(file):
    """A file without its comments and unit tests."""
    return re.sub(r"(?m)^\s*//.*", "", outside_tests(file))


def sources(crate):
    top = ENGINE / crate / "src"
    return [file for file in top.rglob("*.rs") if "tests" not in file.relative_to(top).with_suffix("").parts]


def paths_in(tree):
    """The paths that `a::{b, c::{d, e}}` stands for."""
    head, brace, rest = tree.strip().partition("{")
    if not brace:
        return [head.split(" as ")[0].removesuffix("::self").split("::")]
    parts, depth = [""], 0
    for letter in rest[:-1]:
        depth += {"{": 1, "}": -1}.get(letter, 0)
        if letter == "," and depth == 0:
            parts.append("")
        else:
            parts[-1] += letter
    return [path for part in parts if part.strip() for path in paths_in(head + part.strip())]


@cache
def uses(file, start=""):
    """Each name that a `use` at the file's top level brings in, with its path. With "pub", the re-exported ones."""
    trees = re.findall(rf"(?m)^(?={start})(?:pub(?:\(\w+\))? )?use ([^;]+);", code_of(file))
    renamed = {old: new for tree in trees for old, new in re.findall(r"(\w+) as (\w+)", tree)}
    return [(renamed.get(path[-1], path[-1]), path) for tree in trees for path in paths_in(tree)]


def folder_of(file):
    """Where a module's children are."""
    return file.parent if file.name in ("mod.rs", "lib.rs") else file.with_suffix("")


def module_at(folder):
    return next((it for it in (folder / "lib.rs", folder / "mod.rs", folder.with_suffix(".rs")) if it.exists()), None)


def route(file, path):
    """The files that `path` leads through from `file`. The last defines the item, and another crate's has none."""
    if not path:
        return [file]
    name, *rest = path
    if name == "crate":
        return route(ENGINE / file.relative_to(ENGINE).parts[0] / "src/lib.rs", rest)
    if name in ("self", "super"):
        return route(file if name == "self" else module_at(folder_of(file).parent), rest)
    if child := module_at(folder_of(file) / name):
        leads = [(child, rest)]
    elif re.search(rf"\b(?:struct|enum|trait|type|fn|const|static|macro_rules!) {re.escape(name)}\b", code_of(file)):
        return [file]
    else:
        leads = [(file, source + rest) for own, source in uses(file) if own == name and source[0] != name]
        leads += [(file, source[:-1] + path) for own, source in uses(file, "pub") if own == "*" and name != source[0]]
    return next(([file, *found] for lead in leads if (found := route(*lead))), [])


def imports_of(file):
    """The files of its crate whose items it uses. Only passing an item on is no use of it."""
    code = re.sub(r"(?m)^pub(?:\(\w+\))? use [^;]+;", "", code_of(file))
    paths = [path for tree in re.findall(r"(?m)^\s*use ([^;]+);", code) for path in paths_in(tree)]
    code = re.sub(r"(?m)^\s*use [^;]+;", "", code)
    paths += [path.split("::") for path in re.findall(r"(?<![\w:])[a-z_]+(?:::\w+)+", code)]
    paths += [path for name, path in uses(file, "pub") if name != "*" and re.search(rf"\b{name}\b", code)]
    used = set()
    for path in paths:
        if found := route(file, [name for name in path if name != "*"]):
            # To reach into a folder from outside is to use its `mod.rs` too.
            used |= {found[-1], *(step for step in found if folder_of(step) not in file.parents)}
    return used - {file}


def dependencies(*selection):
    """Each crate that a build compiles, as its name, version and features."""
    command = ["cargo", "tree", "--locked", "--prefix", "none", "--format", "{p}|{f}", *selection]
    lines = subprocess.check_output(command, cwd=REPOSITORY, text=True).replace(" (*)", "").splitlines()
    return {(*line.split("|")[0].split()[:2], line.split("|")[1]) for line in lines if line}


@pytest.mark.parametrize("crate", CRATES)
def test_no_files_import_each_other_in_a_circle(crate):
    def short(file):
        return str(file.relative_to(ENGINE))

    graph = {short(file): set(map(short, imports_of(file))) for file in sources(crate)}
    assert len(graph) == 1 or any(graph.values()), "no import was understood"
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        pytest.fail(" uses ".join(reversed(error.args[1])), pytrace=False)


def test_the_core_is_small():
    assert sum(len(outside_tests(file).splitlines()) for file in sources("core")) <= MAX_CORE_LINES


def test_the_core_needs_few_crates_and_none_for_http_a_terminal_or_a_sandbox():
    crates = {crate[:2] for crate in dependencies("--package", "rhagent-core", "--edges", "normal,build")}
    names = {name for name, _ in crates}
    assert "rhai" in names and len(crates) <= MAX_CORE_CRATES
    assert {name for name in names if name.startswith("rhagent")} == {"rhagent-core"}
    assert {kind: names & others for kind, others in NOT_IN_THE_CORE.items() if names & others} == {}


def test_without_its_default_features_the_library_needs_no_terminal_crate_and_no_python():
    names = {name for name, _, _ in dependencies("--no-default-features", "--edges", "normal,build")}
    assert "rhai" in names and not names & {"clap", "crossterm", "indicatif", "nu-ansi-term", "reedline", "pyo3"}


@pytest.mark.parametrize("selection", ["--workspace", "--package rhagent-python --edges normal,build"])
def test_the_tests_and_the_wheel_reuse_the_dependencies_that_the_binary_compiled(selection):
    binary, other = dependencies("--edges", "normal,build"), dependencies(*selection.split())
    shared = {crate[:2] for crate in binary}
    assert {crate for crate in other - binary if crate[:2] in shared} == set(), "other features compile a crate again"


def test_the_architecture_names_every_crate():
    page = (REPOSITORY / "docs/architecture.md").read_text()
    assert [crate for crate in CRATES if not re.search(rf"`(engine/)?{crate}/?`", page)] == []


def test_an_embedding_program_keeps_rhais_other_integer_types():
    (features,) = [features for name, _, features in dependencies() if name == "rhai"]
    assert "only_i64" not in features
