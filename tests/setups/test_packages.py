"""Python extension packages, from installing to removing."""

import json
import shutil
import zipfile

import pytest

from harness import REPOSITORY, call

GREETER = REPOSITORY / "examples/extensions/greeter"
ENTRYPOINT = """\
from {sdk} import Extension, Symbol, register
{code}
def answer():
    "Gives the answer."
    return VALUE
register(Extension(name="mine", description="Mine.", symbols=[Symbol(answer, name="answer")]{more}))
"""


def package(world, code="VALUE = 42", dependencies=(), table="rhagent", sdk="rhagent.extension", more=""):
    manifest = f'[project]\nname = "mine"\ndependencies = {json.dumps(dependencies)}\n[tool.{table}]\n'
    world.write("mine/pyproject.toml", manifest + 'source_paths = ["lib"]\n')
    world.write("mine/lib/domain.py", "VALUE = 'from lib'")
    world.write("mine/extension.py", ENTRYPOINT.format(sdk=sdk, code=code, more=more))
    return world.cli("extension", "install", "mine")


def names(world, *command):
    return [row["name"] for row in json.loads(world.cli(*command, "--json").stdout) if row.get("source") != "built-in"]


def evaluate(world, code):
    result = world.cli("script", "eval", code)
    assert result.code == 0
    return result.stdout.strip()


@pytest.fixture
def greeter(world):
    assert world.cli("extension", "install", str(GREETER)).stdout == "Installed greeter: greet.hello, greet.remember\n"
    return world


@pytest.fixture
def wheels(world):
    """Makes wheels in a folder, which is all that pip may look at."""
    folder = world.root / "wheels"
    folder.mkdir()
    world.env |= {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(folder), "PIP_CONFIG_FILE": "/dev/null"}

    def build(name, version):
        info = f"{name}-{version}.dist-info"
        with zipfile.ZipFile(folder / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
            wheel.writestr(f"{name}.py", f"VALUE = '{version}'")
            wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")
            wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
            wheel.writestr(f"{info}/RECORD", "")

    return build


def test_the_example_is_found_called_and_removed_with_its_skill(greeter):
    assert names(greeter, "extension", "list") == ["greeter"]
    assert names(greeter, "apropos", "^greet") == ["greet.hello", "greet.remember", "greeting"]
    result = greeter.run(call("greet_hello", name="Ada", language="fr"), call("read_skill", skill="greeting"))
    assert json.loads(result.tool_results[0].text) == {"text": "Bonjour, Ada!", "language": "fr"}
    assert 'doc("greet.hello")' in result.tool_results[1].text
    assert greeter.cli("extension", "remove", "greeter").code == 0
    assert names(greeter, "apropos", "^greet") == names(greeter, "extension", "list") == []


def test_the_commands_of_the_guide_work(greeter):
    assert "Hello, Ada!" in greeter.cli("tools", "call", "greet.hello", '{"name": "Ada"}').stdout
    assert evaluate(greeter, 'greet.hello("Ada").text') == "Hello, Ada!"
    assert evaluate(greeter, 'tool("greet.hello").run(#{ name: "Ada", language: "es" }).text') == "Hola, Ada!"
    assert evaluate(greeter, "greet.hello.contract.parameters[1].kind") == "keyword_only"
    assert greeter.call("greet_hello", name=" ").text == "ERROR: ValueError: the name is blank; say who to greet"


def test_reload_takes_up_edited_code_and_keeps_state(greeter):
    script = """
        let file = "~/.rhagent/extensions/greeter/src/greeter/__init__.py";
        print(greet.hello("Ada").text);
        greet.remember("Grace");
        let code = read_text(file);
        code.replace("Hello", "Howdy");
        write_text(file, code);
        reload();
        print(greet.hello("Ada").text);
        greet.remember("Ada").join("+")"""
    assert evaluate(greeter, script).splitlines() == ["Hello, Ada!", "Howdy, Ada!", "Ada+Grace"]


def test_tools_and_skills_come_and_go_across_a_reload(world):
    def count_after(*command):
        argv = json.dumps([str(world.binary), "extension", *command])
        return f'exec({argv}); reload(); print(apropos("^greet").len());'

    assert evaluate(world, count_after("install", str(GREETER)) + count_after("remove", "greeter")) == "3\n0"


def test_rhagent_python_runs_the_examples_own_tests(world):
    shutil.copytree(GREETER, world.project / "greeter")
    result = world.cli("python", "-m", "pytest", "-q", cwd="greeter")
    assert result.code == 0 and "4 passed" in result.stdout


def test_a_symbol_asks_by_default(world):
    package(world)
    assert world.run(call("answer")).status == "blocked"
    assert world.call("answer").text == "42"


def test_a_vis_package_runs_unchanged_and_what_we_lack_is_a_warning(world):
    vis = {"table": "vis", "sdk": "blockether.vis.extension", "more": ", prompt='Be brief.'"}
    result = package(world, "from domain import VALUE", ["vis-agent>=0.1"], **vis)
    assert result.code == 0 and "warning" in result.stderr and "prompt" in result.stderr
    assert world.call("answer").text == "from lib"


def test_dependencies_go_into_an_environment_of_our_own(world, wheels):
    wheels("tinydep", "1.0")
    assert package(world, "from tinydep import VALUE", ["rhagent", "tinydep"]).code == 0
    assert world.call("answer").text == "1.0"
    assert world.cli("python", "-c", "import tinydep; print(tinydep.VALUE)").stdout == "1.0\n"
    assert "No module named" in world.call("run_shell", command="python3 -c 'import tinydep'").text
    assert not list(world.home.rglob("tinydep*"))


def test_pip_under_rhagent_python_installs_into_that_environment(world, wheels):
    wheels("tinydep", "1.0")
    assert world.cli("python", "-m", "pip", "install", "tinydep").code == 0
    assert len(list((world.user / ".local/state/rhagent").rglob("tinydep.py"))) == 1
    assert world.cli("python", "-c", "import tinydep").code == 0


def test_a_plugin_file_is_told_how_to_get_a_package_and_then_has_it(world, wheels):
    wheels("tinydep", "1.0")
    code = 'import tinydep\nfrom rhagent.toolkit import *\ndef t():\n    "T."\n    return tinydep.VALUE\n'
    world.home_file("tools/t.py", code + "TOOLS = [make_cli_tool(t)]")
    assert "rhagent python -m pip install" in world.cli("check").stdout
    world.cli("python", "-m", "pip", "install", "tinydep")
    assert world.call("t").text == "1.0"


def test_a_dependency_that_cannot_be_had_installs_nothing(world, wheels):
    result = package(world, dependencies=["tinydep"])
    assert result.code == 1 and "tinydep" in result.stderr and names(world, "extension", "list") == []


def test_installing_again_replaces_it_unless_the_new_one_is_broken(world):
    package(world)
    assert package(world, "VALUE = 43").code == 0
    broken = package(world, "import missing")
    assert broken.code == 1 and "extension.py:2" in broken.stderr
    assert world.call("answer").text == "43"


@pytest.mark.parametrize(
    ("command", "hint"), [("install nowhere", "nowhere"), ("install .", "extension.py"), ("remove ..", "unknown")]
)
def test_a_command_that_cannot_be_done_says_why(world, command, hint):
    result = world.cli("extension", *command.split())
    assert result.code == 2 and hint in result.stderr
