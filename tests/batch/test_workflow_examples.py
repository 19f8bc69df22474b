"""The examples in examples/workflows and examples/team-policy do what they say."""

import json
import shutil

import pytest

from harness import ECHO, REPOSITORY, Turn, call, events_of, failure, read, stream
from harness.snippets import bash, blocks

TEAM = REPOSITORY / "examples/team-policy"
BUG, QUESTION = {"kind": "bug", "priority": "high"}, {"kind": "question", "priority": "low"}


@pytest.fixture(autouse=True)
def examples(world):
    shutil.copytree(REPOSITORY / "examples/workflows", world.project, dirs_exist_ok=True)


def turn(text="", *calls):
    return stream(*events_of("openai-chat", Turn(text, calls, tag=str(abs(hash(repr(calls)))))))


def answer_by_prompt(model, answers):
    """Makes the model take the next answer of the first key that its prompt holds."""

    async def reply(request):
        model.requests.append(request)
        answer = next(rest for words, rest in answers.items() if words in request.texts("user")[0]).pop(0)
        return turn(json.dumps(answer)) if isinstance(answer, list | dict) else answer

    model.reply = reply


def change(world, *paths):
    for path in paths:
        world.write(path, "old\n")
    world.git("add", "--all")
    world.git("commit", "--quiet", "--message", "Begin")
    for path in paths:
        world.write(path, f"new {path}\n")


def test_review_merges_the_findings_of_each_changed_file(world):
    world.write("CONTRIBUTING.md", "Use tabs.")
    world.write("review.toml", blocks("examples/workflows/README.md", "toml")[0])
    change(world, "a.py", "b.py", "deps.lock")
    finding = {"line": 1, "problem": "Off by one."}
    answers = {"+new a.py": [[finding]], "+new b.py": [[]], "Off by one.": [failure(400), turn("The report.")]}
    answer_by_prompt(world.model, answers)
    result = bash(world, "./review.rhai HEAD findings.json")
    assert (result.code, result.stdout) == (0, "The report.\n")
    assert json.loads(world.read("findings.json")) == [finding | {"path": "a.py"}]
    assert "Use tabs." in world.model.requests[0].texts("user")[0] and len(world.model.requests) == 4


def test_review_says_which_file_it_could_not_review(world):
    change(world, "a.py", "b.py")
    answer_by_prompt(world.model, {"+new a.py": [[]], "+new b.py": [failure(400)]})
    result = world.cli("review.rhai")
    assert (result.code, result.stdout) == (1, "No findings in 1 of 2 files.\n")
    assert "b.py was not reviewed" in result.stderr


def test_triage_keeps_the_majoritys_answer(world):
    answers = {"Crash": [QUESTION, BUG, BUG], "dark theme": [failure(400)] * 3, "port": [QUESTION] * 3}
    answer_by_prompt(world.model, answers)
    result = world.cli("triage.rhai", "issues.csv", "triage.schema.json", "triaged.csv")
    header, crash, theme, port = world.read("triaged.csv").splitlines()
    assert header == "\ufeffid,title,kind,priority,votes,error"
    assert crash.endswith(",bug,high,2,") and port.endswith(",question,low,3,") and ",,,0," in theme
    assert result.code == 1 and "2 of 3 issues" in result.stdout


def test_triage_as_a_batch(world):
    answer_by_prompt(world.model, {"Crash": [{"kind": "oops"}, BUG], "": [QUESTION] * 2})
    assert bash(world, blocks("examples/workflows/README.md", "sh")[1]).code == 0
    assert world.read("triaged.csv").splitlines()[1].endswith(",bug,high")


def test_fix_goes_on_until_the_tests_really_pass(world):
    world.write("answer.txt", "41")
    world.write("check.sh", 'echo "got $(cat answer.txt)"; grep -q 42 answer.txt')
    for guess in ["43", "42"]:
        world.model.queue(turn("", ("write_file", {"path": "answer.txt", "content": guess})), turn("Fixed!"))
    result = bash(world, "./fix.rhai --mode auto-edit sh check.sh")
    assert (result.code, result.stdout) == (0, "Fixed!\nThe tests pass after round 2.\n")
    first, second = world.model.requests[-1].texts("user")
    assert "got 41" in first and "got 43" in second


def test_fix_gives_up_and_does_nothing_needless(world):
    assert world.cli("fix.rhai", "true").code == 0 and not world.model.requests
    assert world.cli("fix.rhai", "false").code == 1 and len(world.model.requests) == 5


def test_the_team_policy_passes_its_tests(world):
    assert world.cli("script", "test", str(TEAM)).stdout.endswith("5 passed, 0 failed\n")


def test_its_tests_notice_a_loosened_policy(world):
    shutil.copytree(TEAM, world.project / "team")
    world.write("team/config.toml", world.read("team/config.toml").replace("migrations", "elsewhere"))
    assert world.cli("script", "test", "team").stdout.endswith("4 passed, 1 failed\n")


def test_the_team_policy_holds_in_a_real_run(world):
    world.home_file("scripts/policy.rhai", (TEAM / "scripts/policy.rhai").read_text())
    world.configure(script={"frozen": ["*.lock"]})
    world.write("orders.log", "CUST-123456 paid")
    result = world.run(call("write_file", path="a.lock", content=""), read("orders.log"), ECHO, flags="--yes")
    assert not world.exists("a.lock") and "[customer] paid" in result.text


def write(path, content):
    return turn("", ("write_file", {"path": path, "content": content}))


def test_best_of_three_applies_the_smallest_fix_that_passes(world):
    world.write("answer", "41\n")
    fixes = [write("answer", it) for it in ["43\n", "42\n# since it must be\n", "42\n"]]

    async def reply(request):
        return turn("Fixed.") if request.texts("result") else fixes.pop()

    world.model.reply = reply
    result = world.cli("--mode", "auto-edit", "best-of-three.rhai", "grep", "42", "answer")
    assert result.code == 0 and "-41\n+42\n" in result.stdout and world.read("answer") == "42\n"


def test_migrate_merges_each_file_and_names_the_one_that_conflicts(world):
    names = [f"src/{number}.py" for number in range(10)]
    answers = {name: [write(name, "new\n"), turn("Done.")] for name in names}
    answers["src/3.py"] = [write("src/2.py", "other\n"), turn("Done.")]
    for name in names:
        world.write(name, "old\n")
    answer_by_prompt(world.model, answers)
    command = "--mode", "auto-edit", "script", "run", "--journal", "../j", "migrate.rhai", "src/*.py", "Migrate"
    result = world.cli(*command)
    assert result.code == 1 and "failed: src/3.py: nothing was applied: conflict in src/2.py" in result.stdout
    assert [world.read(name) for name in names] == ["new\n"] * 3 + ["old\n"] + ["new\n"] * 6
    assert world.cli(*command).stdout == result.stdout and len(world.model.requests) == 20


def test_an_incremental_review_pays_for_the_changed_file_alone(world):
    async def reply(request):
        world.model.requests.append(request)
        path, results = request.texts("user")[0].split()[1].rstrip(","), request.texts("result")
        return turn(results[0].split()[1]) if results else turn("", ("read_file", {"path": path}))

    world.model.reply = reply
    for name in "abc":
        world.write(f"src/{name}", "fine\n")
    command = "script", "run", "--journal", "../j", "--refresh", "incremental-review.rhai"
    world.cli(*command)
    world.write("src/b", "broken\n")
    assert world.cli(*command).stdout == "src/a: fine\nsrc/b: broken\nsrc/c: fine\n" and len(world.model.requests) == 8
