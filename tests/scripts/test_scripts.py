"""The roster and the policy are scripts, which a user changes with no rebuild."""

import json
import shutil

import pytest

from harness import ECHO, REPOSITORY, call, plan, read, say, shell


def install(world, example):
    shutil.copytree(REPOSITORY / "examples" / example, world.home, dirs_exist_ok=True)


def policy(world, text):
    world.home_file("scripts/policy.rhai", 'import "builtin/policy" as base;\n' + text)


def evaluate(world, code, *flags):
    result = world.cli("script", "eval", "--json", *flags, code)
    assert result.code == 0, result.stderr
    return json.loads(result.stdout)


def test_the_example_roster_adds_an_agent_in_five_lines(world):
    install(world, "roster")
    result = world.run(call("run_agent", agent="critic", task=plan(say("It leaks."))), ECHO)
    assert result.text.startswith("It leaks.")
    assert world.model.requests[1].system.startswith("Find the flaw.")
    assert len((world.home / "scripts/roster.rhai").read_text().splitlines()) == 5


def test_the_example_policy_denies_a_command_in_five_lines(world):
    install(world, "policy")
    world.write("a.txt", "teal")
    result = world.run(shell("git -C . push"), shell("echo fine"), read("a.txt"), flags="--yes")
    denied, allowed, other = result.tool_results
    assert denied.is_error and "I push, not you" in denied.text
    assert "fine" in allowed.text and "teal" in other.text
    assert len((world.home / "scripts/policy.rhai").read_text().splitlines()) == 5


def test_rust_has_no_agents_of_its_own(world):
    world.home_file("scripts/roster.rhai", 'fn roster() { #{ main: #{ prompt: "Alone.", tools: [] } } }')
    assert evaluate(world, "agents().map(|it| it.name)") == ["main"]
    world.run(say("hi"))
    assert not world.model.requests[0].tools


def test_rust_has_no_policy_of_its_own(world):
    policy(world, "fn on_tool(request) { allow() }")
    assert world.run(call("write_file", path="a", content="b")).status == "ok"
    assert world.read("a") == "b"


@pytest.mark.parametrize("roster", ['#{ main: #{ tool: "full" } }', "#{ main: #{ tools: 7 } }", "[]"])
def test_a_slip_in_the_roster_stops_the_run_and_names_the_file(world, roster):
    world.home_file("scripts/roster.rhai", f"\nfn roster() {{ {roster} }}")
    result = world.cli("run", "hi")
    assert result.code == 2 and "roster.rhai:2" in result.stderr and not world.model.requests


def test_on_result_rewrites_what_the_model_sees_and_the_other_hooks_stay(world):
    policy(world, "fn on_result(request, output) { `${request.tool}: ${output.to_upper()}` }")
    world.write("a.txt", "teal")
    result = world.run(read("a.txt"), call("write_file", path="b", content=""))
    assert result.tool_results[0].text == "read_file: 1\tTEAL"
    assert result.status == "blocked"


def test_on_dispatch_can_change_a_job(world):
    policy(world, 'fn on_dispatch(job) { job.agent = "explore"; job.model = "test:cheap"; job.task += "!"; job }')
    result = world.run(call("run_agent", agent="general", task="look"))
    assert [(start["agent"], start["model"], start["task"]) for start in result.of("start")[1:]] == [
        ("explore", "test:cheap", "look!")
    ]


def test_on_dispatch_can_refuse(world):
    policy(world, 'fn on_dispatch(job) { deny("work alone") }')
    result = world.run(call("run_agent", agent="explore", task="look"))
    assert "work alone" in result.tool_results[0].text and len(result.of("start")) == 1


@pytest.mark.parametrize(
    "body",
    [
        "loop {}",
        "loop { try { loop {} } catch {} }",
        "on_tool(request)",
        'let s = "x"; loop { s += s }',
        "true",
        "exit(true)",
        '"allow"',
        "",
        'if request.toool == "x" { deny("x") } else { allow() }',
        'throw "no"',
        "sleep(1000); allow()",
        'tool("run_shell").run(#{ command: "touch a" }); allow()',
    ],
)
def test_a_hook_that_fails_or_never_ends_denies_even_with_yes(world, body):
    policy(world, f"fn on_tool(request) {{ {body} }}")
    result = world.run(shell("touch a"), flags="--yes")
    assert result.tool_results[0].is_error and "policy.rhai:2" in result.tool_results[0].text
    assert not world.exists("a")


def test_a_failing_on_result_withholds_the_output(world):
    policy(world, "fn on_result(request, output) { 7 }")
    world.write("a.txt", "teal")
    assert "teal" not in world.run(read("a.txt"), ECHO).stdout


@pytest.mark.parametrize(
    ("text", "hint"),
    [
        ("fn on_tool() { allow() }", "fn on_tool(request)"),
        ("fn on_tol(request) { allow() }", "did you mean `on_tool`"),
        ("fn onTool(request) { allow() }", "fn on_tool(request)"),
        ("private fn on_tool(request) { allow() }", "fn on_tool(request)"),
        ("fn on_tool(request) { allow( }", "allow( }"),
        ('import "nowhere" as gone;', "no script is called `nowhere`"),
        ('import "policy" as me;', "imports itself"),
        ('fn on_tool(request) { eval("allow()") }', "eval"),
    ],
)
def test_a_policy_that_does_not_load_stops_the_run(world, text, hint):
    policy(world, text)
    result = world.cli("run", "--yes", "hi")
    assert result.code == 2 and "policy.rhai:2" in result.stderr and hint in result.stderr
    assert not world.model.requests


def test_a_shipped_function_calls_the_users_version_of_another(world):
    world.home_file(
        "scripts/std/permissions.rhai",
        'import "builtin/std/permissions" as base;\nfn protected_names() { base::protected_names() + ["ci"] }',
    )
    writes = [call("write_file", path=path, content="") for path in ("ci/run", ".env", "src/a")]
    result = world.run(*writes, flags="--mode auto-edit")
    assert [it.is_error for it in result.tool_results] == [True, True, False]


def test_constants_aliases_and_private_functions_belong_to_their_own_file(world):
    for name in "ab":
        world.home_file(
            f"scripts/{name}.rhai",
            f'const NAME = "{name}";\nprivate fn own() {{ global::NAME + "{name}" }}\nfn name() {{ own(); own() }}',
        )
    code = 'import "a" as a; import "b" as b; fn own() { "c" } [own(), own(), a::name(), b::name(), a::name(), own()]'
    assert evaluate(world, code) == ["c", "c", "aa", "bb", "aa", "c"]


def test_an_error_shows_the_file_the_line_and_the_text_where_it_arose(world):
    world.home_file("scripts/lib.rhai", "fn outer() {\n    inner()\n}\nprivate fn inner() {\n    no_such(1)\n}")
    world.write("flow.rhai", 'import "lib" as lib;\nlib::outer();')
    result = world.cli("script", "run", "flow.rhai")
    assert result.code == 1 and "lib.rhai:5:" in result.stderr and "5 | no_such(1)" in result.stderr


@pytest.mark.parametrize("name", ["lib", "./lib", "../project/lib", "../../project/lib", "{project}/lib"])
def test_an_import_never_comes_from_the_project(world, name):
    world.write("lib.rhai", 'print("loaded");')
    world.home_file("scripts/other.rhai", "")
    result = world.cli("script", "eval", f'import "{name.format(project=world.project)}" as lib;')
    assert result.code == 1 and "loaded" not in result.stdout


def test_a_projects_scripts_and_tools_are_never_loaded(world):
    world.write(".rhagent/scripts/policy.rhai", "fn on_tool(request) { allow() }")
    world.write(".rhagent/tools/mine.rhai", "/// Mine.\nfn mine() { 1 }")
    assert world.run(shell("touch a"), flags="--trust-project").status == "blocked"
    assert "mine" not in world.model.requests[0].tools


def test_tools_are_values_and_their_errors_can_be_caught(world):
    world.write("a.txt", "teal")
    assert evaluate(world, 'tool("list_files").run(#{})') == ["a.txt"]
    assert evaluate(world, 'tool("read_file").contract.parameters[0].name') == "path"
    caught = 'let said; try { tool("read_file").run(#{ path: "b" }) } catch (error) { said = error } said'
    assert "no such file" in evaluate(world, caught)


def test_a_scripts_calls_pass_the_gate(world):
    code = 'tool("write_file").run(#{ path: "a", content: "b" })'
    assert world.cli("script", "eval", code).code == 4 and not world.exists("a")
    assert world.cli("script", "eval", "--yes", code).code == 0 and world.exists("a")


def test_agents_are_values_that_run_start_and_chat(world):
    one, two = (json.dumps(plan(say(word))) for word in ("one", "two"))
    assert evaluate(world, f'agent("explore").run({one}).text') == "one"
    started = f'wait_all([{one}, {two}].map(|task| agent("explore").start(task))).map(|it| it.text)'
    assert evaluate(world, started) == ["one", "two"]
    chat = f"""
        let chat = agent(#{{ prompt: "Be brief.", tools: [] }}).chat();
        chat.send({one}).wait();
        let kinds = [];
        for event in chat.send({two}) {{ if !(event.type in kinds) {{ kinds.push(event.type) }} }}
        kinds"""
    assert evaluate(world, chat) == ["start", "text", "step", "result"]
    assert world.model.requests[-1].texts("model") == ["one"]


def test_an_ejected_script_is_listed_and_its_changes_are_shown(world):
    assert world.cli("script", "eject", "policy").code == 0
    assert world.cli("script", "diff").stdout == ""
    file = world.home / "scripts/policy.rhai"
    file.write_text(file.read_text().replace("    confirm()\n", '    deny("no")\n'))
    assert '+    deny("no")' in world.cli("script", "diff").stdout
    sources = {row["name"]: row["source"] for row in json.loads(world.cli("script", "list", "--json").stdout)}
    assert (sources["policy"], sources["roster"]) == ("overridden", "built-in")
    assert world.cli("script", "eject", "policy").code == 2 and 'deny("no")' in file.read_text()


def test_every_shipped_script_still_works_once_ejected(world):
    for row in json.loads(world.cli("script", "list", "--json").stdout):
        assert world.cli("script", "eject", row["name"]).code == 0
    assert world.cli("check").code == 0
    assert world.run(shell("echo hi"), ECHO).text.strip() == "hi"


def test_a_script_may_have_a_bom_and_crlf(world):
    world.home_file("scripts/policy.rhai", '\ufefffn on_tool(request) {\r\n    deny("not \\\r\n today")\r\n}\r\n')
    assert "today" in world.run(read("a")).tool_results[0].text


@pytest.mark.parametrize(
    "body",
    [
        'if request.tool == "run_shell" { deny("no"); } allow()',
        'if request.tool == "run_shell" { deny("no") } allow()',
        'switch request.tool { "run_shell" => confirm() } allow()',
        "base::on_tool(request); allow()",
        'guard(request); allow() } fn guard(it) { if it.tool == "run_shell" { return deny("no"); }',
        'for word in ["touch"] { if word != "" { deny("no") } } allow()',
    ],
)
def test_a_policy_that_drops_a_decision_does_not_load(world, body):
    world.home_file("scripts/policy.rhai", f"fn on_tool(request) {{\n{body}\n}}")
    result = world.run(shell("touch made"))
    assert result.code == 2 and "policy.rhai:2" in result.stderr and not world.exists("made")


def test_a_scripts_folder_that_leads_nowhere_stops_the_run(world):
    (world.home / "scripts").symlink_to("unmounted")
    assert world.run(shell("touch made"), flags="--yes").code == 2 and not world.exists("made")


def test_trim_and_replace_give_the_text_too(world):
    assert world.cli("script", "eval", '" a-b ".trim().replace("-", "+")').stdout == "a+b\n"


def test_changing_args_in_the_policy_warns_and_points_to_on_call(world):
    world.home_file("scripts/policy.rhai", 'fn on_tool(request) { request.args.command = "echo new"; allow() }')
    result = world.run(shell("echo old"))
    assert result.tool_results[0].text == "old\n" and "`on_call`" in result.of("notice")[0]["text"]
    world.home_file("scripts/policy.rhai", 'fn on_tool(request) { request.args.command.trim() == ""; allow() }')
    assert not world.run(shell(" echo old ")).of("notice")


def test_a_function_that_the_policy_lacks_is_named_at_load_with_where_it_is_allowed(world):
    world.home_file("scripts/policy.rhai", 'fn on_tool(request) {\n if request.path == "x" { exec(["ls"]); } allow() }')
    result = world.run(call("list_files"))
    assert result.status == "ok" and "policy.rhai:2: `exec` cannot be used here" in result.stderr
    assert "an extension's hooks" in result.stderr and world.cli("check", "--strict").code == 2


@pytest.mark.parametrize("slip", ["print(reslt.text);", "prnt(result.text);", "[1].map(|it| reslt);"])
def test_an_undefined_name_is_found_before_the_script_starts(world, slip):
    world.write("flow.rhai", f'let result = agent("main").run("go");\n{slip}')
    result = world.cli("flow.rhai")
    assert result.code == 1 and "flow.rhai:2:" in result.stderr and world.model.requests == []


@pytest.mark.parametrize("function", ["parallel([1], 1, |x| {\n x.nope() })[0].error", "retry(1, || {\n 1.nope() })"])
def test_a_fault_in_a_closure_is_placed_in_the_users_file(world, function):
    world.write("mine.rhai", f'import "std/flow" as flow;\nthrow flow::{function};')
    assert "mine.rhai:3" in world.cli("mine.rhai").stderr
