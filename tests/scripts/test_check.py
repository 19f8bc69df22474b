"""`rhagent check` loads everything, and places each problem."""

import json

import pytest

PLUGIN = (
    'from rhagent.toolkit import make_cli_tool\n\ndef f():\n    "F."\n\nTOOLS = [make_cli_tool(f, gate="aprove")]\n'
)
BROKEN = {
    "agents/a.md": ("---\ndescription: A.\ntools: full\ntools: []\n---\n", 4),
    "skills/s/SKILL.md": ("\n---\ndescription: Never closed.\n", 2),
    "tools/syntax.rhai": ("/// A.\nfn a() { let = }", 2),
    "tools/contract.rhai": ("\n/// B.\n/// @param y: int\nfn b(x) { x }", 4),
    "tools/syntax.py": ("\n\ndef (", 3),
    "tools/gate.py": (PLUGIN, 6),
    "scripts/mine.rhai": ("\nfn (", 2),
}


def test_a_sound_set_up_passes_and_shows_the_sandbox_and_where_keys_are_from(world):
    world.provider(api_key_env="TEST_KEY")
    world.env["TEST_KEY"] = "sk-test-0123456789"
    result = world.cli("check")
    assert result.code == 0 and "0 errors, 0 warnings" in result.stdout
    assert "test (from the environment)" in result.stdout and "sk-test" not in result.stdout
    assert "\nsandbox " in result.stdout and not world.model.requests


def test_every_problem_is_reported_with_its_file_and_line(world):
    for file, (text, _) in BROKEN.items():
        world.home_file(file, text)
    result = world.cli("check", "--json")
    places = [(problem["file"], problem["line"]) for problem in json.loads(result.stdout)["problems"]]
    assert sorted(places) == sorted((str(world.home / file), line) for file, (_, line) in BROKEN.items())
    assert result.code == 2


@pytest.mark.parametrize(("file", "text"), [("config.toml", "\nmodel = ["), ("scripts/policy.rhai", "\nfn on_tool(")])
def test_what_stops_the_engine_is_reported_too(world, file, text):
    world.home_file(file, text)
    result = world.cli("check")
    assert result.code == 2 and f"{file}:2" in result.stdout and "sandbox" in result.stdout


def test_warnings_alone_pass_and_each_has_a_remedy(world):
    world.home_file("agents/a.md", "---\ndescription: A.\ntools: serch\n---\n")
    result = world.cli("check")
    assert result.code == 0 and "a.md:3: unknown tool `serch`\n  help: did you mean `search`?" in result.stdout


def test_a_projects_files_are_checked_before_they_are_approved(world):
    world.write(".rhagent/agents/a.md", "---\ndescription: A.\ntools: serch\n---\n")
    report = json.loads(world.cli("check", "--json").stdout)
    assert report["pending"] == ["agent a"] and [problem["line"] for problem in report["problems"]] == [3]


def test_a_missing_folder_and_a_server_that_does_not_start_are_reported(world):
    world.configure(skills={"extra_dirs": ["~/gone"]}, mcp_servers={"notes": {"command": "no-such-program"}})
    result = world.cli("check")
    assert result.code == 2 and "gone" in result.stdout and "no-such-program" in result.stdout


def test_strict_fails_on_a_warning_too(world):
    world.configure(modle="x")
    assert (world.cli("check").code, world.cli("check", "--strict").code) == (0, 2)


BASE = 'import "builtin/roster" as base;\n'


@pytest.mark.parametrize(
    ("file", "text", "said"),
    [
        ("policy.rhai", "", "move it to scripts/policy.rhai"),
        ("scripts/policies.rhai", "", "did you mean `policy.rhai`?"),
        ("agent/a.md", "", "did you mean `agents`?"),
        ("scripts/roster.rhai", "fn rooster() { #{} }", "did you mean `roster`?"),
        ("scripts/roster.rhai", BASE + 'fn roster() { base::roster() + #{ explore: #{ model: "x" } } }', "one field"),
        ("scripts/roster.rhai", 'fn roster() { #{ a: #{ prompt: "A." } } }', "no `main`"),
        (
            "scripts/policy.rhai",
            "fn on_tool(r) { if r.args.command.contains(`x`) { deny(``) } else { allow() } }",
            "??",
        ),
        ("scripts/policy.rhai", "fn on_tool(r) { base::on_tool(r) }", 'import "builtin/policy" as base;'),
        ("scripts/policy.rhai", "fn on_tool(r) { deny('not now') }", "double quotes"),
        ("scripts/policy.rhai", "fn on_tool(r) { r.tool.startsWith(`a`) }", "`starts_with`"),
        ("scripts/repl.rhai", "fn cmd_hello(repl) {}", "cmd_hello"),
        ("brand.toml", "name = [", "brand.toml:1"),
        ("config.toml", 'theme = "sunst"', "`sunset`"),
        ("config.toml", '[permissions]\ndeny_shell = ["git * --force"]', "matches only itself"),
        ("config.toml", '[permissions]\ndeny_shell = ["Bash(*)"]', "matches only itself"),
        ("config.toml", '[permissions]\ndeny_shell = ["touch a*"]', "matches only itself"),
    ],
)
def test_a_slip_that_would_be_silent_is_named_with_its_remedy(world, file, text, said):
    world.home_file(file, text)
    result = world.cli("check", "--strict")
    assert result.code == 2 and said in result.stdout


def test_a_named_home_that_is_missing_is_reported(world):
    world.env["RHAGENT_HOME"] = "~/team"
    result = world.cli("check", "--strict")
    assert result.code == 2 and str(world.user / "team") in result.stdout.partition("warning")[2]


def test_a_visvoai_folder_that_ours_hides_is_reported_and_its_project_id_is_not(world):
    world.write(".visvoai/config.toml", 'project_id = "abc"')
    world.write(".visvoai/agents/a.md", "---\ndescription: A.\n---\n")
    assert world.cli("check", "--strict").code == 0
    world.write(".rhagent/config.toml", "")
    assert ".visvoai: it is not read" in world.cli("check").stdout
