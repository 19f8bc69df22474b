import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from sdk_support import SDK, write

ENTRYPOINT = """
    from rhagent.extension import *
    {imports}
    def value():
        "Give a value."
        {body}
    register(Extension(name="x", description="An extension.", symbols=[Symbol(value)]))
"""


def names(described):
    return [tool["name"] for tool in described["tools"]]


def problems(described):
    return [(Path(problem["file"]).name, problem["line"], problem["message"]) for problem in described["problems"]]


def test_a_plugin_is_described_without_its_defaults(worker):
    source = worker.plugin("""
        def login(token: str = "secret"): "Log in."
        TOOLS = [make_cli_tool(login), make_cli_tool(login, name="free", gate=None, cap=5)]
    """)
    described = worker.describe(source)
    assert [(tool["name"], tool["gate"], tool["cap"]) for tool in described["tools"]] == [
        ("login", "approve", 1000),
        ("free", "none", 5),
    ]
    assert "secret" not in json.dumps(described)


def test_a_mistyped_gate_costs_only_that_tool(worker):
    source = worker.plugin("""
        TOOLS = [
            make_cli_tool(lambda: 1, name="typo", gate="aprove"),
            make_cli_tool(lambda: 2, name="fine"),
        ]
    """)
    described = worker.describe(source)
    message = 'tool `typo`: unknown gate \'aprove\'; use "approve", "self" or None'
    assert (names(described), problems(described)) == (["fine"], [("plugin.py", 3, message)])
    assert worker.call(source, "typo").endswith(message)


def test_a_bad_symbol_or_method_costs_only_itself(worker):
    entrypoint = """
        from rhagent.extension import *
        class Box:
            def fine(self): "Doc."
            def undocumented(self): ...
            @method(gate="aprove")
            def typo(self): "Doc."
        register(Extension(name="x", description="Boxes.", symbols=[
            Symbol(Box(), name="box", gate=None),
            Symbol(Box(), name="other", gate="aprove"),
        ]))
    """
    described = worker.describe(worker.extension("x", {"extension.py": entrypoint}))
    assert (described["description"], names(described)) == ("Boxes.", ["box.fine"])
    assert [(line, message.split()[1]) for _, line, message in problems(described)] == [
        (8, "`box.undocumented`"),
        (8, "`box.typo`:"),
        (9, "`other`:"),
    ]


@pytest.mark.parametrize(
    ("text", "line", "message"),
    [
        ("def broken(:", 2, "SyntaxError"),
        ("\n\nx = 1\nimport not_installed", 3, "ModuleNotFoundError: No module named 'not_installed'"),
        ("import json\njson.loads('')", 3, "JSONDecodeError"),
        ("raise SystemExit(1)", 2, "SystemExit: 1"),
        ("tools = []", None, "no TOOLS list"),
        ("TOOLS = [len]", None, "TOOLS[0] is a builtin_function_or_method"),
        ("TOOLS = [make_cli_tool(lambda: 1, name='a')] * 2", None, "2 tools are named `a`"),
    ],
)
def test_a_broken_plugin_is_reported_with_its_line(worker, text, line, message):
    described = worker.describe(worker.plugin(text))
    [problem] = problems(described)
    assert (described["tools"], problem[:2]) == ([], ("plugin.py", line))
    assert message in problem[2]


@pytest.mark.parametrize(
    ("files", "place", "message"),
    [
        ({"extension.py": ""}, ("extension.py", None), "nothing is registered"),
        ({"other.py": ""}, ("extension.py", None), "FileNotFoundError"),
        ({"extension.py": "import inner", "src/inner.py": "x = 1\n1 / 0"}, ("inner.py", 2), "ZeroDivisionError"),
        (
            {
                "extension.py": "from rhagent.extension import *\n"
                + "register(Extension(name='x', description='d'))\n" * 2
            },
            ("extension.py", 3),
            "only once",
        ),
    ],
)
def test_a_broken_extension_is_reported_with_its_line(worker, files, place, message):
    [problem] = problems(worker.describe(worker.extension("x", files)))
    assert problem[:2] == place
    assert message in problem[2]


def test_a_file_with_a_bom_and_crlf_loads(worker):
    source = worker.tools("def fine():\n    return 'é'", name="my tools.v2")
    path = Path(source["path"])
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert worker.call(source, "fine") == "é"


def test_describing_again_reads_a_plugin_and_its_helpers_afresh(worker):
    write(worker.home / "tools/_shared.py", "VALUE = 1")
    source = worker.tools("import _shared\ndef value(): return _shared.VALUE")
    assert worker.call(source, "value") == 1
    write(worker.home / "tools/_shared.py", "VALUE = 2")
    worker.describe(source)
    assert worker.call(source, "value") == 2
    assert list(worker.home.rglob("__pycache__")) == []


def test_a_plugin_may_be_named_after_a_module_that_it_imports(worker):
    source = worker.tools("import colorsys\ndef grey(): return colorsys.rgb_to_hsv(0, 0, 0)", name="colorsys")
    assert worker.call(source, "grey") == [0, 0, 0]


@pytest.mark.parametrize("python_path", [None, ":", ".", "lib", "{project}"])
def test_the_project_is_never_on_the_import_path(worker, python_path):
    for name in ("planted.py", "lib/planted.py", "json.py", "lib/json.py"):
        write(worker.project / name, "raise SystemExit('the project was imported')")
    if python_path:
        worker.env["PYTHONPATH"] = python_path.format(project=worker.project)
    assert "No module named 'planted'" in worker.call(worker.tools("def load(): import planted"), "load")


@pytest.mark.parametrize(
    ("name", "files"), [("core", ["__init__", "part"]), ("calendar", ["__init__", "part"]), ("core", ["part"])]
)
def test_extensions_keep_their_own_modules_when_names_clash(worker, name, files):
    entrypoint = ENTRYPOINT.format(imports=f"import {name}.part", body=f"from {name} import part; return part.VALUE")
    sources = [
        worker.extension(
            word, {"extension.py": entrypoint} | {f"src/{name}/{f}.py": f"VALUE = {word!r}" for f in files}
        )
        for word in ("first", "second")
    ]
    assert [worker.call(source, "value") for source in sources * 2] == ["first", "second"] * 2
    assert worker.call(worker.tools("import calendar\ndef leap(): return calendar.isleap(2000)"), "leap") is True
    assert list(worker.home.rglob("__pycache__")) == []


def test_dependencies_are_imported_and_a_version_clash_is_reported(worker, tmp_path):
    sources = []
    for version in ("1.0", "2.0"):
        write(tmp_path / version / "dependency.py", f"VERSION = {version!r}")
        (tmp_path / version / f"dependency-{version}.dist-info").mkdir()
        entrypoint = ENTRYPOINT.format(imports="import dependency", body="return dependency.VERSION")
        sources.append(worker.extension(version, {"extension.py": entrypoint}, site=str(tmp_path / version)))
    assert worker.call(sources[0], "value") == "1.0"
    [problem] = worker.describe(sources[1])["problems"]
    assert problem["severity"] == "warning"
    assert "dependency 2.0 installed, but gets the 1.0" in problem["message"]


def test_an_extension_written_for_vis_loads_with_a_warning_for_each_part_we_lack(worker):
    entrypoint = """
        import blockether.vis.extension as vis
        class Counter:
            @vis.method(tag="mutation", activity=vis.Activity(label="Count"))
            def bump(self):
                "Count."
                vis.publish_activity(vis.ActivityPresentation("a", "b"))
                vis.state["n"] = vis.state.get("n", 0) + 1
                return vis.state["n"]
        vis.register(vis.Extension(
            name="counter", description="Counts.", alias="c", version="1", kind="tools", env=["TOKEN"],
            symbols=[vis.Symbol(Counter(), name="counter")], prompt="Count things.",
            slash_commands=[vis.SlashCommand("count", lambda context: vis.ok("Done"))],
        ))
    """
    source = worker.extension("counter", {"extension.py": entrypoint})
    warnings = [(problem["severity"], problem["message"].split()[2]) for problem in worker.describe(source)["problems"]]
    assert warnings == [("warning", "`prompt`"), ("warning", "`slash_commands`"), ("warning", "`activity`")]
    assert [worker.call(source, "counter.bump") for _ in range(2)] == [1, 2]


COMPATIBLE = """
import blockether.vis.extension as vis, visvoai.other
from blockether.vis import extension
from visvoai.cli.toolkit import make_cli_tool
def found(): return [vis.__name__, extension.__name__, make_cli_tool.__module__, visvoai.other.NAME]
"""
OURS = ["rhagent.extension", "rhagent.extension", "rhagent.toolkit", "theirs"]


@pytest.fixture
def real_packages(tmp_path):
    for file in ("blockether/vis/__init__.py", "blockether/vis/extension.py", "visvoai/cli/toolkit.py"):
        write(tmp_path / "site" / file, "raise ImportError('the real package')")
    write(tmp_path / "site/visvoai/other.py", "NAME = 'theirs'")
    return str(tmp_path / "site")


def test_the_other_products_names_resolve_to_ours_in_the_worker(worker, real_packages):
    worker.env["PYTHONPATH"] = real_packages
    assert worker.call(worker.tools(COMPATIBLE), "found") == OURS


def test_the_other_products_names_resolve_to_ours_on_the_python_path(real_packages):
    env = {"PYTHONPATH": os.pathsep.join([str(SDK), str(SDK / "compat"), real_packages])}
    assert (
        subprocess.check_output([sys.executable, "-c", COMPATIBLE + "print(found())"], env=env, text=True)
        == f"{OURS}\n"
    )
