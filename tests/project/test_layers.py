"""The source keeps the structure that docs/architecture.md describes."""

import graphlib
import re

import pytest

from harness import REPOSITORY

ENGINE = REPOSITORY / "engine"
ROWS = re.findall(r"(?m)^\| (`\w+`(?:, `\w+`)*) \|", (REPOSITORY / "docs/architecture.md").read_text())
MODULES = [name for row in ROWS for name in re.findall(r"\w+", row)]


def code_of(path):
    """A file without its comments and unit tests."""
    return re.sub(r"(?m)^\s*//.*", "", re.split(r"#\[cfg\(test\)\]\nmod tests \{", path.read_text())[0])


def sources(*places):
    found = [path for place in places for path in ENGINE.glob(place) if "tests" not in path.with_suffix("").parts[-2:]]
    assert found
    return found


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


def reexports(file):
    trees = re.findall(r"(?m)^pub(?:\(\w+\))? use ([^;]+);", code_of(file))
    renamed = {old: new for tree in trees for old, new in re.findall(r"(\w+) as (\w+)", tree)}
    return {renamed.get(path[-1], path[-1]): path for tree in trees for path in paths_in(tree)}


def defining_file(file, path):
    """The file that defines what `path` names, as seen from `file`. Other crates give `file` itself."""
    if not path:
        return file
    name, *rest = path
    has_children = file.name in ("mod.rs", "lib.rs")
    if name == "crate":
        return defining_file(ENGINE / "lib.rs", rest)
    if name == "super":
        return defining_file((file.parent.parent if has_children else file.parent) / "mod.rs", rest)
    for child in (file.parent / f"{name}.rs", file.parent / name / "mod.rs"):
        if has_children and child.exists():
            return defining_file(child, rest)
    source = reexports(file).get(name)
    return defining_file(file, source) if source and source[0] != name else file


def imports_of(file):
    code = re.sub(r"(?m)^pub(?:\(\w+\))? use [^;]+;", "", code_of(file))
    paths = [path for tree in re.findall(r"(?m)^\s*use ([^;]+);", code) for path in paths_in(tree)]
    code = re.sub(r"(?m)^\s*use [^;]+;", "", code)
    paths += [path.split("::") for path in re.findall(r"(?<![\w:])[a-z_]+(?:::\w+)+", code)]
    paths += [path for name, path in reexports(file).items() if re.search(rf"\b{name}\b", code)]
    return {defining_file(file, path) for path in paths} - {file, ENGINE / "lib.rs"}


def test_the_page_lists_every_module():
    assert sorted(MODULES) == sorted(path.name for path in ENGINE.iterdir() if path.is_dir())


@pytest.mark.parametrize("module", MODULES)
def test_a_module_imports_only_those_above_it(module):
    for file in sources(f"{module}/**/*.rs"):
        used = {other.relative_to(ENGINE).parts[0] for other in imports_of(file)}
        assert used <= set(MODULES[: MODULES.index(module) + 1]), file


@pytest.mark.parametrize("module", MODULES)
def test_no_files_import_each_other_in_a_circle(module):
    def short(path):
        return str(path.relative_to(ENGINE))

    graph = {short(file): set(map(short, imports_of(file))) for file in sources(f"{module}/**/*.rs")}
    graphlib.TopologicalSorter(graph).prepare()


FRONT_ENDS = [
    "repl/*.rs",
    "acp/*.rs",
    "batch/*.rs",
    "python/*.rs",
    "cli/run.rs",
    "cli/repl.rs",
    "cli/batch*.rs",
    "cli/mcp_serve.rs",
]
# What a front end may use besides the public API: ways to host its own scripts, and facts to show.
FOR_SCRIPTS_AND_LISTINGS = {"config", "library", "extensions", "invocation", "eval_with", "start_up_notes"} | set(
    re.findall(r"fn (\w+)", (ENGINE / "api/listings.rs").read_text())
)


@pytest.mark.parametrize("place", FRONT_ENDS)
def test_a_front_end_runs_conversations_through_the_public_api_alone(place):
    api = "".join(map(code_of, sources("api/*.rs", "agent/conversation.rs", "agent/run.rs", "agent/options.rs")))
    public = set(re.findall(r"pub (?:async )?fn (\w+)", api))
    private = set(re.findall(r"pub\(crate\) (?:async )?fn (\w+)", api)) - public - FOR_SCRIPTS_AND_LISTINGS
    assert "runtime" in private
    for file in sources(place):
        code = code_of(file)
        # The crate's top has only public names, so a private one needs its module's path.
        assert not re.findall(r"crate::(?:agent|api|model)\b|crate::tools::(?!terminal|files_matching)", code), file
        assert not re.findall(r"\.controls\b|\.services\b", code), file
        assert (
            private & set(re.findall(r"(?:engine|conversation|chat|base|run)(?:\(\))?\s*\.(\w+)\(", code)) == set()
        ), file


def test_an_embedding_program_keeps_rhais_other_integer_types():
    assert "only_i64" not in (REPOSITORY / "Cargo.toml").read_text()
