"""What is ignored, and how lines merge, set beside git's own answers. `RHAGENT_TEST_SEEDS=100` tries more."""

import json
import os
import random
import subprocess

import pytest

from harness import say, shell

each_seed = pytest.mark.parametrize("seed", range(int(os.environ.get("RHAGENT_TEST_SEEDS", "1"))))
PIECES = ["a", "b", "x", "*", "*", "**", "/", "/", "?", "*.o", "[a-c]", "[!a]", "[[:digit:]]", "{a,b}", "\\#", " ", "["]
FILES = [folder + name for folder in ["", "a/", "a/b/"] for name in ["x", "a.o", "{a,b}", "[x]", "#x", "1", "x "]]


def applied(world, command, meanwhile=""):
    """The files that a workspace applies, after a command there and another in the project."""
    code = f"""let copy = workspace(); copy.exec(["sh", "-c", {json.dumps(command)}]);
        exec(["sh", "-c", {json.dumps(meanwhile)}]); to_json(copy.apply())"""
    return world.cli("--yes", "script", "eval", code)


@each_seed
def test_a_workspace_counts_the_files_that_git_counts(world, seed):
    dice = random.Random(seed)
    for case in range(40):
        rules = [dice.choice(["", "", "!"]) + "".join(dice.choices(PIECES, k=dice.randint(1, 3))) for _ in range(3)]
        world.write(f"{case}/.gitignore", "\n".join(rules) + "\n")
        for name in FILES:
            world.write(f"{case}/{name}", "old\n")
    tracked = [f"{case}/{dice.choice(FILES)}" for case in range(40)]
    world.git("--literal-pathspecs", "add", "--force", *tracked)
    counted = set(world.git("ls-files", "-z", "--cached", "--others", "--exclude-standard").split("\0"))
    [files] = applied(world, "find [0-9]* -type f ! -name .gitignore -exec truncate -s 1 {} +").events
    expected = {name for name in counted if name and not name.endswith(".gitignore")}
    assert {name.removeprefix(f"{world.project}/") for name in files} == expected


def changed(dice, lines):
    lines, at = list(lines), dice.randrange(len(lines))
    lines[at : at + dice.randint(0, 2)] = dice.choices(["a\n", "b\n", "new\n"], k=dice.randint(0, 3))
    return "".join(lines)


@each_seed
def test_lines_among_many_equal_ones_merge_as_in_git(world, seed):
    dice, merged = random.Random(seed), {}
    for case in range(100):
        base = dice.choices(["a\n", "b\n", "c\n"], k=12)
        texts = {"ours": changed(dice, base), "base": "".join(base), "theirs": changed(dice, base)}
        files = [world.write(f"../{side}/{case}", text) for side, text in texts.items()]
        gits = subprocess.run(["git", "merge-file", "-p", *files], env=world.env, capture_output=True, text=True)
        if gits.returncode == 0:
            merged[str(case)] = gits.stdout
            world.write(str(case), texts["base"])
    ours, theirs = (f"for it in *; do cp {world.root}/{side}/$it .; done" for side in ["ours", "theirs"])
    assert applied(world, ours, theirs).code == 0
    assert {name: world.read(name) for name in merged} == merged


@pytest.mark.parametrize("name", ["local.cfg", "out/kept", "fixtures/node_modules/a.js"])
def test_a_tracked_file_is_covered_whatever_the_rules_say(world, name):
    world.write(".gitignore", "*.cfg\nout/\n")
    world.write(name, "staged\n")
    world.git("add", "--force", name)
    world.write(name, "mine\n")
    world.run(shell(f"echo lost >{name}"), say("done"), flags="--yes")
    world.cli("script", "eval", 'agent("main").chat(#{ resume: true }).rewind(1)')
    assert world.read(name) == "mine\n"
