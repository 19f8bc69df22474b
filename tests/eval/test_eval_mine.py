"""`rhagent eval mine` and `eval check`, on a history that each test makes."""

import subprocess
import sys

from harness import plan, shell
from harness.world import put

CHECK = "for test in tests/test_*.py; do python3 $test || exit; done"


def commit(world, message, files):
    for path, text in files.items():
        world.write(path, text)
    world.git("add", ".")
    world.git("commit", "--quiet", "--message", message)


def history(world):
    commit(world, "Start", {"calc.py": "", "tests/test_0.py": "", ".gitignore": "__pycache__\n"})
    test = "import sys; sys.path.insert(0, '.'); import calc; assert calc.{}\n"
    files = {"calc.py": "ONE = 1\n", "tests/test_one.py": test.format("ONE == 1")}
    commit(world, "Add ONE\n\nSigned-off-by: Test <test@example.invalid>", files)
    commit(world, "Only words", {"README.md": "words", "tests/test_0.py": "# words"})
    commit(world, "Tidy", {"calc.py": "ONE = 1  # one\n", "tests/test_0.py": "# tidy"})
    commit(world, "Break it", {"other.py": "", "tests/test_two.py": test.format("TWO == 2")})


def mine(world, evals, *flags, check=CHECK):
    return world.cli("eval", "mine", "--check", check, "--out", str(evals.tasks), *flags)


def test_only_commits_that_make_the_check_pass_become_tasks(world, evals):
    history(world)

    result = mine(world, evals)

    assert result.code == 0
    assert "tidy: the check passes without the change" in result.stdout
    assert "break-it: the check fails with the real change" in result.stdout
    (task,) = evals.tasks.iterdir()
    assert (task / "instruction.md").read_text().endswith("\n\nAdd ONE\n")
    assert world.cli("eval", "check", str(evals.tasks)).code == 0
    assert world.git("status", "--porcelain") == "" and not world.model.requests


def test_the_commits_tests_are_withheld_until_grading(world, evals):
    history(world)
    mine(world, evals)
    (task,) = evals.tasks.iterdir()
    put(task / "instruction.md", plan(shell("ls tests; git log --format=%s; echo 'ONE = 1' >calc.py")))

    assert evals.run().code == 0

    assert evals.rewards == {task.name: 1}
    assert evals.seen(task.name)[0].split()[:2] == ["test_0.py", "Start"]
    assert mine(world, evals).code == 0 and "PLAN" in (task / "instruction.md").read_text()


def test_a_commit_whose_old_files_no_longer_run_is_taken_back_from_todays(world, evals):
    commit(world, "Start", {"calc.py": "", "tests/test_0.py": "import gone"})
    commit(world, "Add ONE", {"calc.py": "ONE = 1\n", "tests/test_one.py": "assert 'ONE' in open('calc.py').read()"})
    commit(world, "Drop what is gone", {"tests/test_0.py": ""})

    assert mine(world, evals).code == 0

    (task,) = evals.tasks.iterdir()
    assert "-ONE = 1" in (task / "start.patch").read_text()
    assert world.cli("eval", "check", str(task)).code == 0


def test_an_editable_install_imports_the_trials_code(world, evals):
    commit(world, "Start", {"src/calc.py": "", ".gitignore": ".venv\n__pycache__\n"})
    commit(world, "Add ONE", {"src/calc.py": "ONE = 1\n", "tests/test_one.py": "import calc; assert calc.ONE"})
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", world.project / ".venv"], check=True)
    (packages,) = world.project.glob(".venv/lib/*/site-packages")
    put(packages / "calc.pth", str(world.project / "src"))

    assert mine(world, evals, check=".venv/bin/python tests/test_one.py").code == 0
    assert len(list(evals.tasks.iterdir())) == 1


def test_a_model_rewords_the_instruction_without_the_solution(world, evals):
    history(world)

    assert mine(world, evals, "--reword").code == 0

    (task,) = evals.tasks.iterdir()
    assert (task / "instruction.md").read_text() == "done\n"
    sent = world.model.requests[0].raw.decode()
    assert "calc.ONE == 1" in sent and "ONE = 1" not in sent


def test_a_task_that_passes_untouched_fails_the_check(world, evals):
    evals.task("idle", check="true")

    result = world.cli("eval", "check", str(evals.tasks))

    assert result.code == 1 and "passes without the change" in result.stdout
