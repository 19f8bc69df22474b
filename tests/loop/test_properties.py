"""Promises that must hold for any input, tried on seeded random ones. `RHAGENT_TEST_SEEDS=100` tries more."""

import json
import os
import random
import subprocess

import pytest

from harness import ECHO, Turn, call, events_of, plan, read, say, shell, stream, together

each_seed = pytest.mark.parametrize("seed", range(int(os.environ.get("RHAGENT_TEST_SEEDS", "1"))))
NAMES = ["a", "b", "c", "d/e", "d/f"]


def quoted(text):
    return json.dumps(text, ensure_ascii=False)


def random_change(dice, mark):
    """Steps of a turn that change a file, and need not keep what it held."""
    name, other = dice.sample(NAMES, 2)
    commands = [f"echo {mark} >{name}", f"echo {mark} >>{name}", f"sed -i 's/$/ {mark}/' {name}", f"rm {name}"]
    commands += [f"mv {name} {other}", f"cp {name} {other}", "rm -r d"]
    if dice.random() < 0.5:
        return [shell(f"mkdir -p d; {dice.choice(commands)}")]
    write = call("write_file", path=name, content=f"{mark}\n")
    return [read(name), dice.choice([write, call("edit_file", path=name, old_string="\n", new_string=f" {mark}\n")])]


def random_history(dice, length):
    """Yields the kind of each action, and its Rhai. The first turn is only taken back by the last action."""
    turns = 0
    for number in range(length):
        kind = dice.choice(["save", "turn", "turn", "rewind"])
        if kind == "save":
            yield "save", f'write_text("{dice.choice(NAMES)}", "user {number}\\n")'
        elif kind == "turn" or not turns:
            steps = [step for at in range(dice.randint(1, 3)) for step in random_change(dice, f"{number}.{at}")]
            turns += 1
            yield "turn", f"chat.send({quoted(plan(*steps))}).wait()"
        else:
            count, what = dice.randint(1, min(turns, 3)), dice.choice(["both", "both", "files", "conversation"])
            yield "rewind", f'chat.rewind({count}, "{what}")'
            if dice.random() < 0.3:
                yield "save", f'write_text("{dice.choice(NAMES)}", "user {number}\\n")'
            if dice.random() < 0.4:
                yield "redo", "chat.redo()"
            elif what != "files":
                turns -= count
    yield "rewind", f"chat.rewind({turns + 1})"


def play(world, actions):
    """What each file holds at the start, and after each action."""
    show = f"print(to_json({json.dumps(NAMES)}.map(|name| if exists(name) {{ read_text(name) }})));"
    code = 'let chat = agent("main").chat(); chat.send("Hello").wait();\n'
    code += "".join(f"{action}; {show}\n" for _, action in actions)
    result = world.cli("--yes", "script", "run", str(world.write("../history.rhai", code)))
    assert result.code == 0
    return [dict.fromkeys(NAMES), *(dict(zip(NAMES, it, strict=True)) for it in result.events)]


@each_seed
def test_no_rewind_or_redo_overwrites_a_save_and_each_is_exact(world, seed):
    actions = list(random_history(random.Random(seed), 30))
    states, saved = play(world, actions), {}
    for at, ((kind, action), before, after) in enumerate(zip(actions, states[:-1], states[1:], strict=True)):
        if kind == "save":
            saved |= {name: after[name] for name in NAMES if after[name] != before[name]}
        elif kind == "turn":
            saved = {name: text for name, text in saved.items() if after[name] == text}
        elif kind == "rewind":
            assert {name: after[name] for name in saved} == saved, (at, action)
            if actions[at - 1][0] == "turn" and action in ('chat.rewind(1, "both")', 'chat.rewind(1, "files")'):
                assert after == states[at - 1], at
        elif actions[at - 1][0] == "rewind":
            assert after == states[at - 1], at
        else:
            assert all(after[name] == before[name] for name in NAMES if before[name] != states[at - 1][name]), at


def distinct_line(dice):
    return f"line {dice.random()}".encode() + dice.choice([b"\n", b"\n", b"\n", b"\r\n", b" \xe9\n", b" \xc3\xa9\n"])


def three_versions(dice, line):
    """A text and two edits of it. They may share a change, and any may lack its last newline."""

    def edited(lines, times):
        lines = lines.copy()
        for _ in range(times):
            at = dice.randint(0, len(lines))
            lines[at : at + dice.randint(0, 2)] = [line(dice) for _ in range(dice.randint(0, 2))]
        return lines

    base = [line(dice) for _ in range(dice.randint(0, 25))]
    shared = edited(base, dice.randint(0, 1))
    texts = [b"".join(lines) for lines in (base, edited(shared, dice.randint(0, 2)), edited(shared, 2))]
    return [text.removesuffix(b"\n") if dice.random() < 0.15 else text for text in texts]


def merges(world, cases):
    """What `apply` and what git make of each case: the merged text, or None for a conflict."""
    names, by_git = [str(number) for number in range(len(cases))], []
    for name, texts in zip(names, cases, strict=True):
        base, ours, theirs = map(world.write, [name, f"../ours/{name}", f"../theirs/{name}"], texts)
        done = subprocess.run(["git", "merge-file", "-p", theirs, base, ours], env=world.env, capture_output=True)
        by_git.append(None if done.returncode else done.stdout)
    code = f"""let copy = workspace();
        copy.exec(["cp", "-r", "{world.root}/ours/.", "."]);
        exec(["cp", "-r", "../theirs/.", "."]);
        let conflicts = [];
        try {{ copy.apply(); }} catch (error) {{ conflicts = `${{error}}`.split("conflict in ")[1].split(", "); }}
        print(to_json([conflicts, exec(["diff", "-rq", "-x", ".git", ".", "../theirs"]).stdout]));
        copy.exec(["cp"] + conflicts.map(|name| `{world.root}/theirs/${{name}}`) + ["."]);
        copy.apply();"""
    result = world.cli("script", "eval", code)
    conflicts, changed_by_the_refusal = result.events[0]
    assert result.code == 0 and conflicts and changed_by_the_refusal == ""
    return [None if name in conflicts else (world.project / name).read_bytes() for name in names], by_git


@each_seed
def test_apply_merges_as_git_does_whatever_the_line_ends_and_shared_changes(world, seed):
    dice = random.Random(seed)
    cases = [three_versions(dice, distinct_line) for _ in range(150)]
    applied, by_git = merges(world, cases)
    assert [it for it in zip(cases, applied, by_git, strict=True) if it[1] != it[2]] == []
    assert 10 < by_git.count(None) < 140


def random_workflow(dice):
    """Rhai that prints the results of runs, jobs, turns of a chat, `once` and work in a workspace."""

    def task():
        reads = [together(*map(read, dice.sample(NAMES, dice.randint(1, 2)))) for _ in range(dice.randint(0, 2))]
        return quoted(plan(*reads, ECHO if reads else say("é🙂" * dice.randint(1, 9))))

    statements = [
        lambda: f'print(agent("explore").run({task()}).text);',
        lambda: f'for it in wait_all([{task()}, {task()}].map(|it| agent("explore").start(it))) {{ print(it.text); }}',
        lambda: f"print(chat.send({task()}).wait().text);",
        lambda: f'print(once("key", || {dice.random()}));',
        lambda: f'print(copy.exec(["sh", "-c", "echo {dice.random()} >>a; cat a"]).stdout);',
        lambda: f'print(agent("explore").run({task()}, #{{ workspace: copy }}).text);',
    ]
    body = "\n".join(statement() for statement in dice.sample(statements * 2, 8))
    return f'let chat = agent("main").chat(); let copy = workspace();\n{body}\nprint(copy.diff());'


@each_seed
def test_any_workflow_prints_the_same_however_often_and_wherever_its_journal_is_cut(world, seed):
    dice, journal = random.Random(seed), world.root / "journal"
    for name in NAMES:
        world.write(name, f"{name} é\n")
    command = "--yes", "script", "run", "--journal", str(journal), str(world.write("../f.rhai", random_workflow(dice)))
    whole = world.cli(*command)
    assert whole.code == 0
    for _ in range(5):
        os.truncate(journal, dice.randrange(journal.stat().st_size))
        assert world.cli(*command).stdout == whole.stdout
    world.model.requests.clear()
    assert world.cli(*command).stdout == whole.stdout and world.model.requests == []


def random_mangling(dice):
    """Rhai that does one thing to `all`, a list of messages that is not empty."""
    one, other = (f"{dice.randrange(1000)} % all.len()" for _ in range(2))
    role, text = quoted(dice.choice(["user", "assistant", "tool"])), quoted(dice.choice(["", " ", "text"]))
    return dice.choice(
        [
            f"all.remove({one});",
            f"all.truncate({one});",
            f"all = all.extract({one});",
            "all.reverse();",
            f"all.insert({one}, all[{other}]);",
            f"let moved = all[{one}]; all[{one}] = all[{other}]; all[{other}] = moved;",
            f"all.insert({one}, #{{ role: {role}, text: {text} }});",
            f"all[{one}].role = {role};",
            f"all[{one}].text = {text};",
            f"all[{one}] = #{{ role: all[{one}].role, text: all[{one}].text }};",
            f"let from = all[{other}]; all[{one}] = from + #{{ role: all[{one}].role }};",
        ]
    )


@each_seed
def test_every_request_is_valid_however_a_step_hook_mangles_the_messages(world, api, seed):
    dice, steps, arms = random.Random(seed), 25, ""
    for number in range(1, steps + 1):
        manglings = (f"if all.len() > 0 {{ {random_mangling(dice)} }}" for _ in range(dice.randint(1, 5)))
        arms += f"{number} => {{ {' '.join(manglings)} }}\n"
        calls = [("read_file", {"path": f"{number}.{at}"}) for at in range(dice.randint(1, 3))]
        turn = Turn(dice.choice(["", "Looking."]), calls, dice.choice(["", "Hm."]), str(number))
        world.model.queue(stream(*events_of(api, turn)))
    hook = f"fn on_step(step) {{ let all = step.messages; switch step.number {{ {arms} }} step.messages = all; }}"
    world.extension("mangle", hook)
    assert world.run(flags=f"--max-steps {steps + 5}").status == "ok" and len(world.model.requests) == steps + 1
    for request in world.model.requests:
        spoken = [entry for entry in request.history if entry.kind != "system"]
        assert request.flaw() is None and spoken
