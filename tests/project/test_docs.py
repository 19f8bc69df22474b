"""The manual is true: its snippets run, its links lead somewhere, and its reference is the generated one."""

import json
import re
import shlex
import subprocess

import pytest

from harness import REPOSITORY

PAGES = [REPOSITORY / "README.md", *sorted((REPOSITORY / "docs").glob("*.md"))]


def snippets(language, *pages):
    found = [
        pytest.param(code, id=f"{page}-{number}")
        for page in pages
        for number, code in enumerate(re.findall(rf"(?ms)^```{language}\n(.*?)^```", (REPOSITORY / page).read_text()))
    ]
    assert found
    return found


def headings(page):
    titles = re.findall(r"(?m)^#+ (.*)", page.read_text())
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_each_link_leads_somewhere(page):
    prose = re.sub(r"(?ms)^```.*?^```|`[^`\n]*`", "", page.read_text())
    for link in re.findall(r"\]\((?!https?:)([^)]*)\)", prose):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists() and (not anchor or anchor in headings(target)), link


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []


@pytest.mark.parametrize(
    "settings",
    snippets("toml", *(f"docs/{it}.md" for it in ["configuration", "models", "extensions", "sandbox", "security"])),
)
def test_each_setting_shown_is_known(world, settings):
    world.home_file("config.toml", settings)
    result = world.cli("tools", "list")
    assert (result.code, result.stderr) == (0, "")


def test_the_limits_shown_are_all_the_limits_with_their_defaults(world):
    world.home_file("config.toml", "")
    world.write("shown.toml", snippets("toml", "docs/configuration.md")[-1].values[0])
    both = '[config().limits, parse_toml(read_text("shown.toml")).limits]'
    defaults, shown = json.loads(world.cli("script", "eval", "--json", both).stdout)
    assert defaults == shown


@pytest.mark.parametrize(
    "code",
    snippets(
        "rhai",
        "README.md",
        *(f"docs/{it}.md" for it in ["tour", "scripting", "extensions", "sandbox", "workspaces", "editors"]),
    ),
)
def test_each_script_shown_runs(world, code):
    world.write("src/a.rs", "")
    world.write("src/a.py", "")
    if place := re.match(r"// (?:~/.rhagent/)?((?:scripts|extensions)/\S+)", code):
        world.home_file(place[1], code)
        result = world.run({"call": "run_agent", "args": {"agent": "explore", "task": "look"}})
        assert result.status == "ok" and not result.tool_results[0].is_error and not result.of("notice")
        assert world.cli("check", "--strict").code == 0
    else:
        world.write("shown.rhai", code)
        result = world.cli("script", "run", "shown.rhai")
        assert result.code == 0 and "done" in result.stdout


@pytest.mark.parametrize("commands", snippets("sh", "docs/command-line.md"))
def test_each_command_shown_runs(world, commands):
    script = f'set -e; rhagent() {{ {shlex.quote(str(world.binary))} "$@"; }}\n{commands}'
    ran = subprocess.run(["bash", "-c", script], cwd=world.project, env=world.env, input=b"", capture_output=True)
    assert ran.returncode == 0 and ran.stdout.split() == [b"done"] * commands.count("rhagent "), ran.stderr


def test_the_rhai_reference_is_what_doc_prints(world):
    stale = "run `rhagent doc > docs/rhai-reference.md` with an empty home"
    assert world.cli("doc").stdout == (REPOSITORY / "docs/rhai-reference.md").read_text(), stale


def test_every_native_function_is_described(world):
    rust = "".join(path.read_text() for path in (REPOSITORY / "engine").rglob("*.rs"))
    registered = set(re.findall(r'add\.function\(\s*"([a-z_]+)"', rust))
    described = {entry["name"].split(".")[-1] for entry in json.loads(world.cli("doc", "--json").stdout)}
    assert len(registered) > 50 and registered - described == set()


def test_each_path_that_the_architecture_names_exists():
    named = re.findall(r"`(\w+/src/[\w/.]*)`", (REPOSITORY / "docs/architecture.md").read_text())
    assert named and [it for it in named if not (REPOSITORY / "engine" / it).exists()] == []


def test_the_guides_stay_short():
    guides = [page for page in PAGES if page.name != "rhai-reference.md"]
    assert sum(len(page.read_text().split()) for page in guides) <= 22_000
