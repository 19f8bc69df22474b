"""Random commands in random trees: a rewind gives the tree back, and whatever happens, no content is beyond recovery.

RHAGENT_TEST_CASES sets how many cases each seed has.
"""

import os
import random
import shutil
import time

import pytest

from harness import shell

CASES = int(os.environ.get("RHAGENT_TEST_CASES", "25"))
NAMES = ["a", "b", "c.log", "d/a", "d/b.log", "d/e/a", "ignored/a", "inner/a"]
FOLDERS = ["d", "d/e", "ignored", "inner", "new"]
COMMANDS = [
    "mv -f {0} {1}",
    "rm -rf {0}",
    "cp -a {0} {1}",
    "ln -sfn {0} {1}",
    "ln -f {0} {1}",
    "sed -i s/text/edit/ {0}",
    "echo more >>{0}",
    "echo other >{0}",
    "gzip {0}",
    "chmod 700 {0}",
    "mkdir -p {0}",
    "mv {0} {1} && ln -s {1} {0}",
]


def plant(world, dice):
    for entry in world.project.iterdir():
        if entry.name != ".git":
            shutil.rmtree(entry) if entry.is_dir() and not entry.is_symlink() else entry.unlink()
    shutil.rmtree(world.user / ".local/state/rhagent", ignore_errors=True)
    world.write(".gitignore", "*.log\nignored/\n")
    world.write("theirs", "before the turn")
    for name in dice.sample(NAMES, dice.randint(2, len(NAMES))):
        padding = 11 << 20 if dice.random() < 0.005 else 0
        world.write(name, f"text of {name}\n" + "x" * padding).chmod(dice.choice([0o644, 0o755, 0o600]))
    if world.exists("inner"):
        world.write("inner/.git/HEAD", "ref: refs/heads/main\n")
    (world.project / "link").symlink_to(dice.choice(NAMES + FOLDERS))
    time.sleep(0.025)  # A file that is as new as the turn counts as the turn's.


def tree(folder):
    def facts(path):
        return path.lstat().st_mode, os.readlink(path) if path.is_symlink() else path.is_file() and path.read_bytes()

    return {
        str(it.relative_to(folder)): facts(it) for it in folder.rglob("*") if it.relative_to(folder).parts[0] != ".git"
    }


def contents(*folders):
    return {facts[1] for folder in folders for facts in tree(folder).values() if isinstance(facts[1], bytes)}


@pytest.mark.timeout(120 + CASES)
@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("flags", ["--yes", "--mode sandbox"])
def test_a_rewind_loses_nothing(world, seed, flags):
    for case in range(CASES):
        dice = random.Random(f"{seed} {case} {flags}")
        plant(world, dice)
        before, existed = tree(world.project), contents(world.project)
        paths = [*NAMES, *FOLDERS, "link"]
        line = "; ".join(dice.choice(COMMANDS).format(*dice.sample(paths, 2)) for _ in range(dice.randint(1, 6)))
        upset = dice.choice([None, None, "second writer", "kill"])

        running = world.start(shell(f"touch began; {line}" + "; sleep 0.03" * bool(upset)), flags=flags)
        if upset:
            while running.process.poll() is None and not world.exists("began"):
                time.sleep(0.001)
            time.sleep(dice.random() * 0.04)
        if upset == "kill":
            running.process.kill()
        elif upset:
            existed = existed - {b"before the turn"} | {world.write("theirs", "saved meanwhile").read_bytes()}
        running.finish()
        done = world.cli("script", "eval", 'to_json(agent("main").chat(#{ resume: true }).rewind(1))')

        story = f"case {case}, {upset}: {line}\n{done.stdout}{done.stderr}"
        assert done.code == 0, story
        assert existed <= contents(world.project, world.user / ".local/state/rhagent"), story
        if upset is None:
            assert tree(world.project) == before, story
        if upset == "second writer" and "sandbox" in flags:
            assert world.read("theirs") == "saved meanwhile", story
