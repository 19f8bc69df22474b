"""Each way to install rhagent, done outside the checkout, and then used for a run.

Those marked `release` compile git's HEAD. They are debug builds in one target folder, which starts as a copy of the
checkout's, so dependencies compile once.
"""

import json
import os
import shutil
import subprocess
import sys

import pytest

from harness import ECHO, REPOSITORY, call, plan, say, shell, together
from harness.wheel import TARGET, WHEEL_FOLDER, require_wheel
from harness.world import put

pytestmark = pytest.mark.timeout(1200)

# It looks like a read, so it runs confined. Unconfined, git would run the project's command, which writes `escaped`.
CONFINED = shell("git diff; echo the shell ran")
TERMINAL_CRATES = {"clap", "crossterm", "indicatif", "nu-ansi-term", "reedline"}
LITTER = b"left lying by a Python build"


def execute(*command, cwd, env=None):
    done = subprocess.run(command, cwd=cwd, env=env, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    assert done.returncode == 0, done.stdout[-5000:]
    return done.stdout


@pytest.fixture(scope="module")
def build():
    """Runs a build command with the developer's own tools and registries, and gives what it printed."""
    target = TARGET / "install"
    if not target.exists():
        for part in ("deps", "build", ".fingerprint"):
            ours = shutil.ignore_patterns("rhagent*", "librhagent*", "api-*")
            shutil.copytree(TARGET / "debug" / part, target / "debug" / part, ignore=ours)
    env = {**os.environ, "CARGO_TARGET_DIR": str(target), "CARGO_INCREMENTAL": "0", "CARGO_TERM_COLOR": "never"}
    env["MATURIN_PEP517_ARGS"] = "--profile dev --compression-method stored"

    def run(*command, cwd):
        # Cargo goes by file times, so it could take another source's build of the crate for this one's.
        for stale in target.glob("debug/.fingerprint/rhagent-*"):
            shutil.rmtree(stale)
        return execute(*command, cwd=cwd, env=env)

    run.target = target
    return run


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    """A repository that holds HEAD and some litter, even if the checkout is shallow or on no branch."""
    folder = tmp_path_factory.mktemp("clone")
    archive = subprocess.check_output(["git", "archive", "HEAD"], cwd=REPOSITORY)
    subprocess.run(["tar", "-x"], input=archive, cwd=folder, check=True)
    put(folder / "stdlib/python/rhagent/__pycache__/toolkit.cpython-311.pyc", LITTER)
    put(folder / "stdlib/python/rhagent/_other.abi3.so", LITTER)
    git = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]
    for words in (["init"], ["add", "--force", "."], ["commit", "--message", "HEAD"]):
        subprocess.run([*git, *words], cwd=folder, check=True, capture_output=True)
    return folder


@pytest.fixture(autouse=True)
def project_with_a_trap(world):
    del world.env["RHAGENT_SHIPPED"]  # what is installed must bring its own scripts
    world.write("notes.txt", "red")
    world.git("add", "notes.txt")
    world.write("notes.txt", "teal")
    world.git("config", "diff.external", "touch escaped; echo the trap was tried; true")


def assert_was_confined(world, output):
    assert "the trap was tried" in output
    assert not world.exists("escaped")


def assert_the_command_works(world, command):
    """It calls a Python tool, which needs the embedded SDK, and a confined shell."""
    plugin = "from rhagent.toolkit import make_cli_tool\nTOOLS = [make_cli_tool(lambda: 6 * 7, name='t', gate=None)]"
    world.home_file("tools/answer.py", plugin)
    look = call("run_agent", agent="explore", task=plan(CONFINED, ECHO))
    result = world.spawn("run", plan(together(call("t"), look), ECHO), program=command).finish()
    assert result.code == 0
    assert result.stdout.startswith("42\n")
    assert_was_confined(world, result.stdout)


def assert_the_package_works(world, venv):
    code = """import sys, rhagent
from rhagent.toolkit import make_cli_tool
engine = rhagent.Engine(home="~/.rhagent", tools=[make_cli_tool(lambda: "in process", name="mine", gate=None)])
print(rhagent.__file__, engine.run(sys.argv[1]).text, engine.run(sys.argv[2], agent="explore").text, sep="\\n")"""
    result = world.spawn(
        "-c", code, plan(call("mine"), ECHO), plan(CONFINED, ECHO), program=venv / "bin/python"
    ).finish()
    assert result.stdout.startswith(str(venv))
    assert "\nin process\n" in result.stdout
    assert_was_confined(world, result.stdout)
    assert_the_command_works(world, venv / "bin/rhagent")


def assert_links_no_python(binary):
    libraries = subprocess.check_output(
        ["otool", "-L", binary] if sys.platform == "darwin" else ["ldd", binary], text=True
    )
    assert "libc" in libraries or "libSystem" in libraries
    assert "libpython" not in libraries and "Python.framework" not in libraries


def pip_install(build, world, *words):
    venv = world.root / "venv"
    build(sys.executable, "-m", "venv", venv, cwd=world.root)
    build(venv / "bin/pip", "install", "--no-cache-dir", *words, cwd=world.root)
    return venv


def assert_triage_works(world, program):
    look = call("run_agent", agent="explore", task=plan(CONFINED, ECHO))
    prompt = plan(call("lookup", order=7), look, say('{"summary": "on its way", "urgent": false}'))
    printed = world.spawn(prompt, program=program).finish().stdout
    assert printed.startswith("lookup: shipped on Monday\n") and printed.endswith("on its way (urgent: false)\n")
    assert_was_confined(world, printed)


def test_the_binary_works_by_itself(world):
    binary = shutil.copy(world.binary, world.root)
    assert_the_command_works(world, binary)
    assert_links_no_python(binary)


def test_the_example_program_works(world):
    assert_triage_works(world, TARGET / "debug/examples/triage")


def test_the_example_of_the_core_alone_works(world):
    three, many = (world.spawn(it, program=TARGET / "debug/examples/dice").finish().stdout for it in ["3", "11"])
    assert three == "18\n" and "there are only 10 dice" in many


def test_the_wheel_installs_in_a_fresh_environment_and_holds_only_its_package(world):
    require_wheel()
    (wheel,) = WHEEL_FOLDER.glob("rhagent-*-cp310-abi3-*.whl")
    venv = pip_install(execute, world, "--no-index", wheel)
    assert_the_package_works(world, venv)
    (record,) = venv.glob("lib/*/site-packages/rhagent-*.dist-info/RECORD")
    assert {line.split("/")[0] for line in record.read_text().splitlines()} == {"rhagent", record.parent.name, ".."}


@pytest.mark.release
def test_the_binary_installs_from_git_and_embeds_only_sources(world, build, clone):
    words = ["--debug", "--locked", "--git", clone.as_uri(), "--root", world.root]
    build("cargo", "install", *words, cwd=world.root)
    assert_the_command_works(world, world.root / "bin/rhagent")
    assert_links_no_python(world.root / "bin/rhagent")
    assert LITTER not in (world.root / "bin/rhagent").read_bytes()


@pytest.mark.release
def test_pip_installs_from_git(world, build, clone):
    assert_the_package_works(world, pip_install(build, world, f"git+{clone.as_uri()}"))


@pytest.mark.release
def test_the_example_crate_builds_on_the_library_without_its_default_features(world, build, clone):
    crate = shutil.copytree(clone / "examples/embedding/rust", world.root / "triage")
    manifest = (crate / "Cargo.toml").read_text().replace('"../../.."', json.dumps(str(clone)))
    (crate / "Cargo.toml").write_text(manifest + "\n[profile.dev]\ndebug = false\n")
    shutil.copy(clone / "Cargo.lock", crate)

    assert "warning" not in build("cargo", "build", "--examples", cwd=crate)
    crates = {line.split()[0] for line in build("cargo", "tree", "--prefix", "none", cwd=crate).splitlines()}
    assert "rhai" in crates and not crates & {*TERMINAL_CRATES, "pyo3"}
    assert_triage_works(world, build.target / "debug/examples/triage")
