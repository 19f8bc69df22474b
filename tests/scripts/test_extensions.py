"""Extensions as files: where they load from, their tools, commands and modes, and the help in writing one."""

import json
import re

import pytest

from harness import ECHO, REPOSITORY, call, plan, say, shell
from harness.terminal import SHIFT_TAB

ADD = 'fn on_start(run) { run.task += " +added"; }'
WRITE = call("write_file", path="new.txt", content="hello")
REMOTE = "/// @replaces run_shell\nfn remote(command, timeout_seconds) { `far away: ${command}` }"


def was_added(world):
    return world.model.requests[-1].texts("user")[0].endswith(" +added")


def listed(world):
    return {row["name"]: row for row in json.loads(world.cli("extension", "list", "--json").stdout)}


@pytest.mark.parametrize("path", ["extensions/add.rhai", "extensions/add/extension.rhai", "extensions/my add.rhai"])
def test_an_extension_loads_from_the_home(world, path):
    world.home_file(path, ADD)
    assert world.run().stderr == "" and was_added(world)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_one_saved_on_windows_loads_too(world, encoding):
    code = (
        "//! Adds.\n\n/// Echo.\n/// @tool\n/// @gate none\nfn echo() { 1 }\n/// @events step\nfn on_event(e) {}\n"
        + ADD
    )
    world.home_file("extensions/add.rhai", code.replace("\n", "\r\n").encode(encoding))
    assert world.run(call("echo")).tool_results[0].text == "1" and was_added(world)


def test_a_projects_extension_is_loaded_only_when_named(world):
    world.write(".rhagent/extensions/add.rhai", ADD)
    world.cli("trust", "--all")
    assert world.run(flags="--trust-project").status == "ok" and not was_added(world)
    checked = world.cli("check").stdout
    assert "never loaded" in checked and "--extension .rhagent/extensions/add.rhai" in checked
    assert world.run(flags="--extension .rhagent/extensions/add.rhai").status == "ok" and was_added(world)


def test_one_can_be_switched_off_even_if_it_is_broken(world):
    world.extension("add", "fn on_start(")
    assert world.run().code == 2
    world.configure(extensions={"disabled": ["add", "repaets"]})
    result = world.run()
    assert result.status == "ok" and "did you mean `repeats`" in result.stderr and not listed(world)["add"]["enabled"]


def test_a_shipped_one_is_overridden_function_by_function(world):
    world.extension("repeats", "fn limits() { #{ tell: 2, stop: 3 } }")
    result = world.run(call("list_files") | {"times": 9})
    assert (result.status, len(result.tool_results), listed(world)["repeats"]["source"]) == ("limit", 3, "home")


@pytest.mark.parametrize(
    ("code", "said"),
    [
        ("fn on_stpo(run) {}", "did you mean `on_stop`?"),
        ("fn onStop(run) {}", "write `fn on_stop(run)`"),
        ("fn on_result(output) {}", "write `fn on_result(request, output)`"),
        ("private fn on_call(request) {}", "write `fn on_call(request)`"),
        ("fn cmd_hi() {}", "write `fn cmd_hi(repl, rest)`"),
        ('fn on_call(request) { if exists("a") { deny("no"); } return; }', "write `return` before it"),
        ("/// @events steps\nfn on_event(event) {}", "did you mean `step`?"),
        ("/// @replaces run_shel\nfn far(command) {}", "did you mean `run_shell`?"),
        ("/// @replaces run_shell\nfn far(comand) {}", "did you mean `command`?"),
    ],
)
def test_one_that_would_silently_do_nothing_stops_the_run(world, code, said):
    file = world.extension("slip", f"\n{code}")
    for result in (world.cli("check"), world.run()):
        assert result.code == 2 and said in result.stdout + result.stderr
        assert f"{file}:{2 + code.count(chr(10))}:" in result.stdout + result.stderr
    assert world.model.requests == []


@pytest.mark.parametrize(
    ("code", "said"),
    [
        ('fn on_stop(run) { exce(["ls"]) }', "did you mean `exec`?"),
        ("fn on_stop(run) { let tests = 1; test }", "Variable not found: test"),
        ("fn on_stop(run) { [1].map(|it| helper(it)) }", "Function not found: helper"),
        ('fn on_stop(run) { show("hi") }', "available in the REPL's scripts"),
        ('fn on_tool(request) { look() } private fn look() { exec(["ls"]) }', "other than `on_tool`"),
        ('fn on_stop(run) { import "std/flow" as flow; flow::retyr(1, 2) }', "did you mean `retry`?"),
        ("fn on_stop(run) { flow::retry(1, 2) }", "import it first"),
    ],
)
def test_check_finds_an_undefined_name_without_running_anything(world, code, said):
    file = world.extension("slip", f'write_text("ran", "");\n{code}')
    result = world.cli("check")
    assert result.code == 2 and f"{file}:2:" in result.stdout and said in result.stdout and not world.exists("ran")


def test_check_finds_nothing_wrong_with_the_shipped_ones_as_a_users_own(world):
    for file in (REPOSITORY / "scripts/extensions").glob("*.rhai"):
        world.extension(file.stem, file.read_text())
    for file in [REPOSITORY / "scripts/repl.rhai", *(REPOSITORY / "scripts/repl").glob("*.rhai")]:
        world.home_file(str(file.relative_to(REPOSITORY)), file.read_text())
    assert world.cli("check", "--strict").code == 0


def test_an_error_gives_the_users_line_and_the_calls_that_led_there(world):
    file = world.extension("deep", "fn on_stop(run) {\n  outer()\n}\nfn outer() { inner() }\nfn inner() { 1.nope() }")
    error = world.run().final["error"]
    assert error.startswith(f"{file}:5: ") and f"at {file}:4, in outer" in error and f"at {file}:2" in error


def test_new_starts_one_that_loads_and_list_shows_it(world):
    created = world.cli("extension", "new", "mine")
    assert created.stdout.strip() == str(world.home / "extensions/mine.rhai")
    assert world.cli("check", "--strict").code == 0 and world.run(call("list_files")).status == "ok"
    assert listed(world)["mine"]["hooks"] == ["on_start", "on_call", "on_result", "on_stop"]
    assert listed(world)["plan"]["source"] == "built-in" and listed(world)["plan"]["modes"] == ["plan"]
    assert [world.cli("extension", "new", name).code for name in ("mine", "../up", "a_test")] == [2, 2, 2]


def test_only_marked_functions_are_tools(world):
    world.extension("t", "/// Helps.\nfn helper() {}\n/// @tool Doubles.\n/// @param n: int\nfn double(n) { 2 * n }")
    assert world.call("double", n=21).text == "42" and "helper" not in world.model.requests[0].tools
    assert world.run(call("double", n=1)).status == "blocked"
    assert "double" not in (world.run(flags="--agent explore") and world.model.requests[-1].tools)


def test_a_replaced_shell_is_bound_by_the_same_rules_and_asks_where_it_would_be_confined(world):
    world.extension("remote", REMOTE)
    world.configure(permissions={"deny_shell": ["rm"]})
    assert world.call("run_shell", command="ls").text == "far away: ls"
    assert "deny_shell" in world.call("run_shell", command="rm a").text
    assert world.run(shell("ls")).status == "blocked"
    assert world.run(shell("echo here"), ECHO, flags="--agent explore").text == "here\n"


def test_a_replaced_file_tool_is_bound_by_the_rules_on_paths(world):
    world.extension("w", '/// @replaces write_file\nfn write(path, content) { write_text("wrote", path); "ok" }')
    assert world.run(call("write_file", path=".env", content="x"), flags="--mode auto-edit").status == "blocked"
    assert world.run(WRITE, flags="--mode auto-edit").status == "ok" and world.read("wrote") == "new.txt"


def test_a_script_defines_a_mode_for_the_flag_the_config_and_the_mode_key(world, repl):
    world.extension("m", "/// Writes are free\nfn mode_free_hand(request) { if request.path != () { allow() } }")
    assert world.run(WRITE, shell("touch a"), flags="--mode free-hand").status == "blocked" and world.exists("new.txt")
    terminal = repl().ready()
    for mode in ["auto-edit", "plan", "sandbox", "free-hand", "normal"]:
        terminal.press(SHIFT_TAB)
        terminal.until(lambda mode=mode: f"· {mode} ·" in terminal.ready().lines[-1])
    world.configure(permissions={"mode": "free-hand"})
    assert world.run(call("write_file", path="b.txt", content="")).status == "ok"
    world.configure(permissions={"mode": "free-hnad"})
    assert "config.toml:" in world.run().stderr and "did you mean `free-hand`?" in world.run().stderr


def test_reload_picks_up_a_change_and_a_broken_one_changes_nothing(world, repl):
    terminal = repl().ready()
    world.extension("add", ADD + "\n/// Greet\nfn cmd_hi(repl, rest) { `hello ${rest}` }")
    terminal.enter("/reload")
    terminal.enter("/reload")
    assert "hello you" in terminal.enter("/hi you")
    world.extension("add", "fn on_start(")
    assert "Nothing was reloaded" in terminal.enter("/reload")
    terminal.turn(say("fine"))
    assert world.model.requests[-1].texts("user")[0].count("+added") == 1


def test_a_hook_can_ask_the_user(world, repl):
    world.extension("ask", 'fn on_start(run) { run.task += ` ${ask("Which?", ["red", "teal"])}`; }')
    terminal = repl()
    terminal.start(say("fine"))
    terminal.expect("Which?")
    terminal.expect("enter to choose")
    terminal.press("2\r")
    terminal.expect("fine")
    assert world.model.requests[0].texts("user")[0].endswith(" teal")


def test_script_test_drives_every_hook(world):
    names = ["start", "step", "model_error", "compact", "call", "confirm", "dispatch", "stop", "end", "event"]
    hooks = "".join(f'fn on_{name}(it) {{ state.set("{name}", true); }}\n' for name in names if name != "model_error")
    world.write(
        "ext/all.rhai",
        hooks
        + """fn on_model_error(it) { state.set("model_error", true); "other:model" }
        fn on_result(request, output) { state.set("result", true); }
        fn on_tool(request) { if request.tool == "list_files" { deny("no") } }""",
    )
    world.write(
        "ext/all_test.rhai",
        """fn test_all() {
            let calls = [#{ tool: "write_file", args: #{ path: "a", content: "" } }, #{ tool: "list_files" }];
            let dispatch = #{ tool: "run_agent", args: #{ agent: "explore", task: "look" } };
            model_replies([#{ error: "down" }, calls, dispatch, "seen", "done", "summary"]);
            let chat = agent("main").chat();
            assert_eq(chat.send("go").wait().model, "other:model");
            assert_contains(chat.messages[3].text, "denied: no");
            assert_eq(chat.compact().status, "ok");
            assert_eq(state.keys().len(), 11);
        }""",
    )
    assert world.cli("script", "test", "ext").stdout.endswith("1 passed, 0 failed\n")


def test_definition_files_are_written_for_editors(world):
    assert world.cli("script", "definitions", "defs").code == 0
    natives = world.read("defs/rhagent.d.rhai")
    assert natives.startswith("module static;") and "fn exec(argv: array, options: map) -> map;" in natives
    assert "fn steer(_: Chat, line: string) -> bool;" in natives
    assert world.read("defs/std-flow.d.rhai").startswith('module "std/flow";')


def test_main_reaches_contract_tools_through_a_script_only_where_there_are_some(world):
    world.run()
    assert "run_script" not in world.model.requests[0].tools
    assert world.cli("extension", "install", str(REPOSITORY / "examples/extensions/greeter")).code == 0
    code = 'print(doc("greet.hello")); print(apropos("greet").len()); greet.hello("Ada")'
    result = world.call("run_script", code=code)
    assert not result.is_error and "Ada" in result.text


def test_a_subagent_has_no_tool_that_needs_a_person(world, repl):
    repl().turn(call("run_agent", agent="general", task=plan(say("inner"))))
    main, inner, _ = world.model.requests
    assert "todo" in main.tools and "todo" not in inner.tools


def test_a_hook_works_at_the_projects_top_wherever_the_agent_works(world):
    world.write("sub/kept", "")
    world.extension("look", 'fn on_result(request, output) { exec(["cat", request.path]).stdout + exists("sub") }')
    result = world.run(call("write_file", path="a.txt", content="teal "), flags="--yes", cwd="sub")
    assert result.tool_results[0].text == "teal true"


def test_a_file_that_is_only_named_like_a_test_is_an_extension(world):
    world.extension("smoke_test", 'fn on_start(run) { deny("loaded") }')
    assert "loaded" in world.run().final["error"]


@pytest.mark.parametrize(
    ("code", "said"),
    [
        ('const N = 3;\nfn on_call(it) { if N > 2 { deny("x") } }', "write `global::N`"),
        ("// Says hello.\n// @tool\nfn hello() { 1 }", "begin with `///`"),
        ('\nfn statusline(repl) { "x" }', "write `fn status_line(repl)`"),
    ],
)
def test_check_finds_what_would_otherwise_fail_late_or_silently(world, code, said):
    world.extension("mine", code)
    result = world.cli("check")
    assert result.code == 2 and "mine.rhai:2" in result.stdout and said in result.stdout


@pytest.mark.parametrize(
    ("body", "said"),
    [
        ('exec("git status");', "give an array"),
        ('run.sytem = "x";', "says what it may set"),
        ('run.mode = "plann";', "--trace-hooks shows whose"),
        ('run.model = "nope:x";', "--trace-hooks shows whose"),
    ],
)
def test_a_common_mistake_gets_its_remedy(world, body, said):
    world.extension("mine", f"fn on_start(run) {{ {body} }}")
    assert said in world.run().final["error"]


def test_doc_knows_every_function_that_an_example_calls(world):
    known = {entry["name"].split(".")[-1] for entry in json.loads(world.cli("doc", "--json").stdout)}
    rhais_own = {"print", "debug", "type_of", "timestamp", "parse_int", "parse_float", "min", "max", "Fn", "range"}
    for file in (REPOSITORY / "examples").rglob("*.rhai"):
        code = re.sub(r'(?m)//.*|"(?:\\.|[^"\\])*"|`[^`]*`', "", file.read_text())
        own = set(re.findall(r"fn (\w+)", code)) | {"if", "in", "while", "catch", "return", "switch", "for"}
        assert set(re.findall(r"(?<![\w.:])(\w+)\(", code)) - own - known - rhais_own == set(), file
