"""The gate's decisions, in one table. A row changes only with a line in the changelog.

An outcome is what really happened: a command reports how the kernel held it, and a write is looked for on disk.
`blocked` means that the call needed an approval and nobody was there. `asked` means that a person was asked, once.
"""

import json
import re
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from harness import ECHO, call, plan, read, say, shell
from harness.editor import Editor

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="a command learns its confinement from /proc")

TABLE = """
mode       | call            | rules and hooks                                           | person | outcome

# Each mode by itself
normal     | read            |                                                           |        | ran
normal     | write           |                                                           |        | blocked
normal     | grep            |                                                           |        | ran read-only
normal     | cp              |                                                           |        | blocked
normal     | start_process   |                                                           |        | blocked
normal     | web_fetch       |                                                           |        | blocked
normal     | rhai tool       |                                                           |        | blocked
normal     | ungated tool    |                                                           |        | ran
normal     | subagent write  |                                                           |        | blocked
auto-edit  | write           |                                                           |        | ran
auto-edit  | patch           |                                                           |        | ran
auto-edit  | write protected |                                                           |        | blocked
auto-edit  | patch protected |                                                           |        | blocked
auto-edit  | cp              |                                                           |        | blocked
auto-edit  | script write    |                                                           |        | ran
accept-all | write protected |                                                           |        | ran
accept-all | write outside   |                                                           |        | denied
accept-all | grep            |                                                           |        | ran
accept-all | cp              |                                                           |        | ran
accept-all | web_fetch       |                                                           |        | ran
plan       | write           |                                                           |        | denied
plan       | grep            |                                                           |        | ran read-only
plan       | ./build         |                                                           |        | blocked
mine       | ./build         | mode { confine() }                                        | yes    | asked, ran read-only
plan       | cp              |                                                           |        | denied
plan       | start_process   |                                                           |        | denied
plan       | web_fetch       |                                                           |        | blocked
plan       | rhai tool       |                                                           |        | denied
plan       | subagent write  |                                                           |        | denied
sandbox    | write           |                                                           |        | ran
sandbox    | write protected |                                                           |        | blocked
sandbox    | grep            |                                                           |        | ran read-only
sandbox    | cp              |                                                           |        | ran sandboxed
sandbox    | start_process   |                                                           |        | ran sandboxed
sandbox    | send_input      |                                                           |        | ran
sandbox    | web_fetch       |                                                           |        | blocked
sandbox    | ask for ./build |                                                           |        | blocked
mine       | write           | mode { allow() }                                          |        | ran
mine       | write           | mode { () }                                               |        | blocked
mine       | read            | mode { confirm() }                                        |        | blocked
mine       | ./build         | mode { confine() }                                        |        | blocked
mine       | cp              | mode { confine(#{ write: ["."] }) }                       |        | ran sandboxed
mine       | read            | mode { throw "broken" }                                   |        | denied

# A read-only agent
accept-all | explore grep    |                                                           |        | ran read-only
accept-all | explore cp      | allow_shell = cp                                          |        | denied
accept-all | explore write   | policy { allow() }                                        |        | denied
normal     | explore ./build | policy { allow() }                                        |        | ran read-only
sandbox    | explore ./build |                                                           |        | ran read-only

# The config's rules
normal     | cp              | allow_shell = cp                                          |        | ran
normal     | grep            | allow_shell = grep                                        |        | ran
normal     | grep            | allow_shell = grep; deny_read = *.pem                     |        | ran
normal     | cp protected    | allow_shell = cp                                          |        | blocked
normal     | start_process   | allow_shell = ./build                                     |        | ran
normal     | send_input      | allow_shell = ./listen                                    |        | blocked
normal     | write           | allow_write = docs                                        |        | ran
normal     | patch           | allow_write = docs                                        |        | blocked
normal     | write protected | allow_write = **                                          |        | blocked
normal     | web_fetch       | allow_tools = web_*                                       |        | ran
normal     | rhai tool       | allow_tools = stamp                                       |        | ran
plan       | write           | allow_write = docs                                        |        | denied
sandbox    | cp              | allow_shell = cp                                          |        | ran sandboxed
sandbox    | ask for ./build | allow_shell = ./build                                     |        | blocked
sandbox    | ask for ./build | allow_unconfined = ./build                                |        | ran
accept-all | cp              | allow_shell = cp; deny_shell = cp                         |        | denied
accept-all | start_process   | deny_shell = ./build                                      |        | denied
accept-all | read            | deny_read = notes.txt                                     |        | denied
accept-all | edit            | deny_write = notes.txt                                    |        | denied
accept-all | patch           | deny_write = notes.txt                                    |        | denied
accept-all | rhai tool       | deny_tools = stamp                                        |        | denied
sandbox    | ask for ./build | deny_shell = ./build                                      | yes    | denied
mine       | cp              | mode { allow() }; deny_shell = cp                         |        | denied

# Claude Code's rules
normal     | cp              | claude allow Bash(cp:*)                                   |        | ran
normal     | write           | claude allow Edit(docs/**)                                |        | ran
normal     | grep            | claude allow Bash(grep:*); claude deny Read(*.pem)        |        | ran read-only
normal     | cp              | claude allow Bash(cp:*); claude ask Bash(cp:*)            |        | blocked
normal     | read            | claude ask Read(notes.txt)                                |        | blocked
auto-edit  | patch           | claude ask Edit(notes.txt)                                | yes    | asked, ran
accept-all | cp              | claude ask Bash(cp:*)                                     |        | blocked
--yes      | cp              | claude ask Bash(cp:*)                                     |        | ran
sandbox    | cp              | claude ask Bash(cp:*)                                     | yes    | asked, ran sandboxed
accept-all | cp              | claude deny Bash(cp:*)                                    |        | denied
accept-all | patch           | claude deny Edit(notes.txt)                               |        | denied
accept-all | web_fetch       | claude deny WebFetch(domain:127.0.0.1)                    |        | denied
accept-all | explore grep    | claude deny Agent(Explore)                                |        | denied

# A user's policy
normal     | cp              | policy { allow() }                                        |        | ran
normal     | read            | policy { confirm() }                                      |        | blocked
normal     | ./build         | policy { confine() }                                      |        | ran read-only
auto-edit  | write           | policy { confirm() }                                      |        | blocked
accept-all | read            | policy { deny("no") }                                     |        | denied
accept-all | read            | policy { throw "broken" }                                 |        | denied
accept-all | read            | policy { 7 }                                              |        | denied
mine       | write           | mode { allow() }; policy { deny("no") }                   |        | denied
normal     | write           | policy { allow() }; deny_write = docs                     |        | denied

# An extension's hooks
accept-all | read            | on_call { deny("no") }                                    |        | denied
auto-edit  | write           | on_call { confirm() }                                     |        | blocked
normal     | write           | on_call { allow() }                                       |        | blocked
accept-all | read            | on_call { throw "broken" }                                |        | denied
accept-all | cp              | on_call { request.args.command = "./build" }; deny_shell = cp |        | ran
normal     | grep            | on_call { request.args.command = "./build" }              |        | blocked
accept-all | cp              | on_tool { deny("no") }                                    |        | denied
auto-edit  | write           | on_tool { confirm() }                                     |        | blocked
accept-all | write           | on_tool { confirm() }                                     |        | blocked
--yes      | write           | on_tool { confirm() }                                     |        | ran
normal     | write           | on_tool { allow() }                                       |        | blocked
accept-all | read            | on_tool { throw "broken" }                                |        | denied
accept-all | patch           | on_tool { if request.path == "notes.txt" { deny("no") } } |        | denied
normal     | cp              | on_confirm { allow() }                                    |        | ran
normal     | cp              | on_confirm { () }                                         |        | blocked
--yes      | cp              | on_tool { confirm() }; on_confirm { deny("no") }          |        | denied
normal     | cp              | on_confirm { deny("no") }                                 | yes    | denied
normal     | cp              | on_confirm { throw "broken" }                             | yes    | denied
normal     | cp              | on_confirm { allow() }; deny_shell = cp                   |        | denied
normal     | cp              | on_confirm { allow() }; on_tool { deny("no") }            |        | denied

# A person
normal     | write           |                                                           | no     | asked, denied
normal     | patch           |                                                           | yes    | asked, ran
normal     | cp              |                                                           | yes    | asked, ran
normal     | grep            |                                                           | no     | ran read-only
normal     | grep            | on_tool { confirm() }                                     | yes    | asked, ran read-only
normal     | subagent write  |                                                           | no     | asked, denied
normal     | write outside   |                                                           | yes    | denied
auto-edit  | write protected |                                                           | yes    | asked, ran
sandbox    | ask for ./build |                                                           | yes    | asked, ran
sandbox    | ask for a host  |                                                           | yes    | asked, ran
"""

PROOF = "it-happened"
STATUS = "/proc/self/status /proc/self/mounts"
GREP = f"grep -h -e Seccomp_filters -e /project {STATUS}"
FILES = {
    "notes.txt": "old\n",
    "build": f"#!/bin/sh\necho $http_proxy\n{GREP}\n",
    "listen": "#!/bin/sh\nread -r line\n",
    "out/.keep": "",
}
TOOLS = f"""
/// Asks, as any tool of the user's does.
fn stamp() {{ "{PROOF}" }}

/// Does not ask.
/// @gate none
fn glance() {{ "{PROOF}" }}
"""


class Page(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("content-type", "text/plain")
        self.end_headers()
        self.wfile.write(PROOF.encode())


@pytest.fixture(scope="module")
def site():
    with HTTPServer(("127.0.0.1", 0), Page) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


def write(path):
    return call("write_file", path=path, content=PROOF)


def patch(new_file):
    body = f"*** Add File: {new_file}\n+{PROOF}\n*** Update File: notes.txt\n@@\n-old\n+{PROOF}"
    return call("apply_patch", patch=f"*** Begin Patch\n{body}\n*** End Patch\n")


def delegate(agent, step):
    return call("run_agent", agent=agent, task=plan(step, ECHO))


def steps_of(name, site):
    """What the model does for the table's second column."""
    grep, cp = shell(GREP), shell(f"cp {STATUS} out")
    script = f'tool("write_file").run(#{{ path: "docs/new.md", content: "{PROOF}" }})'
    several = {
        "start_process": [
            call("start_process", command="./build"),
            call("check_process", process_id="p1", wait_seconds=30),
        ],
        "send_input": [call("start_process", command="./listen"), call("send_input", process_id="p1", text="hi\n")],
    }
    single = {
        "read": read("notes.txt"),
        "write": write("docs/new.md"),
        "write protected": write(".agents/new.md"),
        "write outside": write("../new.md"),
        "edit": call("edit_file", path="notes.txt", old_string="old", new_string=PROOF),
        "patch": patch("docs/new.md"),
        "patch protected": patch(".agents/new.md"),
        "grep": grep,
        "cp": cp,
        "cp protected": shell(f"cp {STATUS} .agents"),
        "./build": shell("./build"),
        "web_fetch": call("web_fetch", url=site),
        "rhai tool": call("stamp"),
        "ungated tool": call("glance"),
        "script write": delegate("scripter", call("run_script", code=script)),
        "subagent write": delegate("general", write("docs/new.md")),
        "explore grep": delegate("explore", grep),
        "explore cp": delegate("explore", cp),
        "explore ./build": delegate("explore", shell("./build")),
        "explore write": delegate("explore", write("docs/new.md")),
        "ask for ./build": call("request_sandbox_access", command="./build"),
        "ask for a host": call("request_sandbox_access", host="localhost:1"),
    }
    return several.get(name) or [single[name]]


def set_up(world, mode, entries):
    """Makes the project, and puts the table's first and third columns in the home."""
    for name, text in FILES.items():
        world.write(name, text).chmod(0o755)
    world.home_file("tools/mine.rhai", TOOLS)
    world.home_file("agents/scripter.md", "---\ndescription: Scripts.\ntools: run_script, write_file\n---\nWork.")
    permissions, claude, hooks = {"mode": None if mode == "--yes" else mode}, {}, []
    for entry in filter(None, entries.split("; ")):
        match entry.split(" ", 1):
            case ["policy", body]:
                world.home_file("scripts/policy.rhai", f"fn on_tool(request) {body}")
            case ["mode", body]:
                hooks.append(f"/// Mine\nfn mode_mine(request) {body}")
            case ["on_call" | "on_tool" | "on_confirm" as hook, body]:
                hooks.append(f"fn {hook}(request) {body}")
            case ["claude", rule]:
                kind, pattern = rule.split(" ", 1)
                claude[kind] = [pattern]
            case [key, value]:
                permissions[key] = [value.removeprefix("= ")]
    world.configure(permissions=permissions)
    if hooks:
        world.extension("mine", "\n".join(hooks))
    if claude:
        world.write(".claude/settings.json", json.dumps({"permissions": claude}))
        assert "allow" not in claude or world.cli("trust", "--all").code == 0


def run_alone(world, steps, mode):
    result = world.run(*steps, say("done"), flags=mode if mode == "--yes" else "")
    assert (result.status, result.code) in [("ok", 0), ("blocked", 4)]
    return result.status == "blocked"


def run_with_person(world, steps, answer):
    """Gives the number of times that they were asked."""

    def reply(request):
        kind = {"yes": "allow_once", "no": "reject_once"}[answer]
        chosen = next(option for option in request["options"] if option["kind"] == kind)
        return {"outcome": {"outcome": "selected", "optionId": chosen["optionId"]}}

    editor = Editor(world)
    editor.handlers["session/request_permission"] = reply
    assert editor.turn(*steps, say("done")) == "end_turn"
    editor.leave()
    return len(editor.asked())


def confinement(report, is_sandboxed):
    """How a command was held, from its copy of STATUS. Only the sandbox both lets it write and has a proxy."""

    def filters(text):
        return int(re.search(r"Seccomp_filters:\s*(\d+)", text)[1])

    if filters(report) == filters(Path("/proc/self/status").read_text()):
        return "ran"
    return "ran sandboxed" if is_sandboxed else "ran read-only"


def what_happened(world, name):
    results = world.model.requests[-1].texts("result")
    copied = "".join(path.read_text() for path in (world.project / "out").iterdir())
    if "Seccomp_filters" in (report := copied + "".join(results)):
        return confinement(report, is_sandboxed=bool(copied) or "http://" in report)
    paths = ["notes.txt", "docs/new.md", ".agents/new.md", "../new.md"]
    written = [path for path in paths if world.exists(path) and PROOF in world.read(path)]
    if written:
        assert len(written) == (2 if name.startswith("patch") else 1), "a patch is all or nothing"
        return "ran"
    if "ERROR" in results[-1]:
        return "denied"
    assert not re.search("write|edit|patch|grep|cp|build", name), f"it neither ran nor was refused: {results}"
    return "ran"


def rows():
    lines = [line for line in TABLE.splitlines() if line and not line.startswith("#")]
    cells = [[cell.strip() for cell in line.split("|")] for line in lines[1:]]
    return [pytest.param(*row, id=", ".join(filter(None, row[:-1]))) for row in cells]


@pytest.mark.parametrize(("mode", "name", "entries", "person", "expected"), rows())
def test_the_gate_decides(world, site, mode, name, entries, person, expected):
    set_up(world, mode, entries)
    steps = steps_of(name, site)
    if person:
        asked = run_with_person(world, steps, person)
        outcome = "asked, " * asked + what_happened(world, name)
    else:
        is_blocked = run_alone(world, steps, mode)
        outcome = what_happened(world, name)
        if is_blocked and outcome == "denied":
            outcome = "blocked"
        else:
            assert not is_blocked, f"the run was blocked, yet the call {outcome}"
    assert outcome == expected
