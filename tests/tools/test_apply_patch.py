"""`apply_patch`: the format that OpenAI's models write, under the same rules as any other edit."""

import pytest

from harness import call, read, shell

TWO_FUNCTIONS = "def a():\n    return 1\n\ndef b():\n    return 1\n"


def patch(body):
    return call("apply_patch", patch=f"*** Begin Patch\n{body}\n*** End Patch\n")


def apply(world, body, flags="--yes"):
    return world.run(patch(body), flags=flags).tool_results[0]


@pytest.mark.parametrize(("model", "offered"), [("gpt-5.1-codex", "apply_patch"), ("claude-sonnet", "edit_file")])
def test_the_roster_offers_each_model_the_edit_tool_that_it_knows(world, model, offered):
    world.home_file("scripts/roster.rhai", 'fn roster() { #{ main: #{ description: "Mine.", tools: "full" } } }')
    world.run(flags=f"--model test:{model}")
    assert {"apply_patch", "edit_file"} & set(world.model.requests[0].tools) == {offered}


def test_one_patch_adds_edits_moves_and_deletes_and_undo_takes_it_all_back(world):
    world.write("a.txt", "one\n")
    for name in ("run.sh", "gone.sh"):
        world.write(name, "echo old\n").chmod(0o755)
    body = (
        "*** Add File: new/b.txt\n+first\n+\n+third\n*** Update File: a.txt\n@@\n-one\n+1\n*** Delete File: gone.sh\n"
        "*** Update File: run.sh\n*** Move to: bin/run.sh\n@@\n-echo old\n+echo new"
    )
    assert not apply(world, body).is_error
    assert [world.read(it) for it in ("new/b.txt", "a.txt", "bin/run.sh")] == ["first\n\nthird\n", "1\n", "echo new\n"]
    assert not world.exists("gone.sh") and not world.exists("run.sh")
    assert (world.project / "bin/run.sh").stat().st_mode & 0o777 == 0o755

    assert world.cli("script", "eval", 'agent("main").chat(#{ resume: true }).undo(); ()').code == 0
    assert [world.read(it) for it in ("a.txt", "run.sh", "gone.sh")] == ["one\n", "echo old\n", "echo old\n"]
    assert not world.exists("bin/run.sh") and (world.project / "gone.sh").stat().st_mode & 0o777 == 0o755


@pytest.mark.parametrize(
    ("file", "hunks", "wanted"),
    [
        (TWO_FUNCTIONS, "@@ def b():\n-    return 1\n+    return 2", TWO_FUNCTIONS[:-2] + "2\n"),
        (TWO_FUNCTIONS, "@@\n-    return 1\n+    return 2\n*** End of File", TWO_FUNCTIONS[:-2] + "2\n"),
        (TWO_FUNCTIONS, "@@ def b():\n def b():\n-    return 1\n+    return 2", TWO_FUNCTIONS[:-2] + "2\n"),
        (TWO_FUNCTIONS, "     return 1\n\n-def b():\n+def c():\n\n", TWO_FUNCTIONS.replace("b()", "c()")),
        ("A\n f\n x\nB\n f\n x\n", "@@ B\n@@ f\n- x\n+ y", "A\n f\n x\nB\n f\n y\n"),
        ("x\nx\nx\n", "@@\n-x\n+1\n@@\n-x\n+2", "1\n2\nx\n"),
        ("a\nb\nc\n", "@@\n-c\n+3\n@@\n-a\n+1", "1\nb\n3\n"),
        ("a\nb\n", "@@ -7,1 +7,1 @@\n-b\n+2", "a\n2\n"),
        ("a\nb\n", "@@ a\n+after a", "a\nafter a\nb\n"),
        ("a\nb", "@@\n+c", "a\nb\nc"),
        ("", "@@\n+c", "c\n"),
        ("a\n", "@@\n-a", ""),
        ("ab\nb\n", "@@\n-b\n+2", "ab\n2\n"),
        ("\ufeffa\r\nb\r\nc\n", "@@\n a\n-b\n+2\n+3\n c", "\ufeffa\r\n2\r\n3\r\nc\n"),
        ("if a: \n\tb\n", "@@\n if a:\n-    b\n+    c", "if a: \n\tc\n"),
        ("*** End Patch\n-- a\n", "@@\n *** End Patch\n--- a\n+++ b", "*** End Patch\n++ b\n"),
    ],
    ids=range(16),
)
def test_a_hunk_finds_its_place(world, file, hunks, wanted):
    world.write("a.txt", file)
    result = apply(world, f"*** Update File: a.txt\n{hunks}")
    assert world.read("a.txt") == wanted, result.text


@pytest.mark.parametrize("name", ["input", "patchText"])
def test_a_patch_may_come_wrapped_with_crlf_and_under_another_name(world, name):
    text = "apply_patch <<'EOF'\r\n*** Begin Patch\r\n*** Add File: a b.txt\r\n+é\r\n*** End Patch\r\nEOF"
    world.call("apply_patch", **{name: text})
    assert world.read("a b.txt") == "é\n"


@pytest.mark.parametrize(
    ("rest", "complaint"),
    [
        ("*** Update File: b.txt\n@@\n-retrun 1\n+x", "1\treturn 1"),
        ("*** Update File: b.txt\n@@ nowhere\n-return 1\n+x", "several places"),
        ("*** Update File: b.txt\n@@\nreturn 1", "line 7 of the patch"),
        ("*** Update File: b.txt\n@@\n return 1", "changes nothing"),
        ("*** Update File: c.txt\n@@\n-a\n+b", "no such file"),
        ("*** Update File: b.txt\n*** Move to: a.txt", "exists"),
        ("*** Delete File: link", "is a link"),
        ("*** Add File: ../outside.txt\n+x", "outside the project"),
        ("*** Update File: b.txt\n*** Move to: .git/hooks/pre-commit", "inside .git"),
    ],
    ids=range(9),
)
def test_a_patch_with_a_fault_changes_nothing_and_names_it(world, rest, complaint):
    world.write("a.txt", "one\n")
    (world.project / "link").symlink_to(world.write("b.txt", "return 1\nreturn 1\n"))
    result = apply(world, f"*** Update File: a.txt\n-one\n+1\n{rest}")
    assert result.is_error and complaint in result.text
    assert (world.read("a.txt"), world.read("link")) == ("one\n", "return 1\nreturn 1\n")


def test_a_patch_that_fails_halfway_leaves_none_of_its_folders(world):
    (world.project / "empty").mkdir()
    result = apply(world, "*** Add File: empty/new/deep/a\n+1\n*** Add File: empty/new/deep/a/b\n+2")
    assert result.is_error and "cannot write" in result.text
    assert list((world.project / "empty").iterdir()) == []


def test_a_patch_that_is_cut_off_is_refused(world):
    result = world.call("apply_patch", patch="*** Begin Patch\n*** Add File: a.txt\n+half")
    assert result.is_error and "*** End Patch" in result.text and not world.exists("a.txt")


@pytest.mark.parametrize("body", ["*** Delete File: a.txt", "*** Add File: a.txt\n+new"], ids=["delete", "add"])
def test_a_patch_does_not_drop_a_change_made_since_the_read(world, body):
    world.write("a.txt", "old\n")
    *_, result = world.run(read("a.txt"), shell("echo mine >> a.txt"), patch(body), flags="--yes").tool_results
    assert result.is_error and world.read("a.txt") == "old\nmine\n"


@pytest.mark.parametrize(
    "body",
    [
        "*** Update File: locked.txt\n-old\n+new",
        "*** Add File: locked.txt\n+new",
        "*** Delete File: locked.txt",
        "*** Update File: locked.txt\n*** Move to: elsewhere.txt",
        "*** Delete File: b.txt\n*** Update File: free.txt\n*** Move to: locked/free.txt",
    ],
    ids=range(5),
)
def test_a_policy_written_for_the_file_tools_binds_each_file_of_a_patch(world, body):
    rule = 'request.tool in ["edit_file", "write_file"] && request.args.path.starts_with("locked")'
    world.home_file(
        "scripts/policy.rhai", f'fn on_tool(request) {{ if {rule} {{ deny("locked") }} else {{ allow() }} }}'
    )
    world.write("locked.txt", "old\n")
    result = apply(world, f"*** Add File: free.txt\n+x\n{body}")
    assert result.text == "ERROR: denied: locked" and not world.exists("free.txt")


def test_auto_edit_covers_a_patch_unless_one_of_its_files_is_protected(world):
    two = "*** Add File: a.txt\n+x\n*** Add File: {}\n+x"
    assert "needs approval" in apply(world, two.format(".mcp.json"), "--mode auto-edit").text
    assert not world.exists("a.txt")
    assert not apply(world, two.format("b.txt"), "--mode auto-edit").is_error


def test_adding_a_file_that_exists_is_refused_unless_the_patch_deletes_it_first(world):
    world.write("a.txt", "old\n")
    add = "*** Add File: a.txt\n+new\n*** End Patch"
    steps = [call("apply_patch", patch=f"*** Begin Patch\n{it}{add}") for it in ["", "*** Delete File: a.txt\n"]]
    _, refused, done = world.run(read("a.txt"), *steps, flags="--yes").tool_results
    assert "exists already" in refused.text and not done.is_error and world.read("a.txt") == "new\n"
