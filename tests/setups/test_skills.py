"""Skills are instructions that a model loads when it wants them. They grant nothing."""

import json

import pytest

from harness import REPOSITORY, call, say, shell, together


def skill(body="Do it.", fields="", description="Helps."):
    return f"---\ndescription: {description}\n{fields}\n---\n{body}\n"


def listed(world):
    return [row for row in json.loads(world.cli("skills", "list", "--json").stdout) if row["source"] != "built-in"]


def load(world, name="s", **args):
    return world.call("read_skill", skill=name, **args).text.split("\n\n[This skill's files")[0]


def loadable(world, *resources):
    result = world.run(together(*(call("read_skill", skill="s", resource=name) for name in resources)))
    assert result.status == "ok"
    texts = world.model.requests[-1].texts("result")
    return [name for name, text in zip(resources, texts, strict=True) if not text.startswith("ERROR")]


def index(world):
    world.run(say("hi"))
    return world.model.requests[-1].tools["read_skill"]["description"]


def test_skills_are_found_in_every_place_as_folders_and_as_flat_files(world):
    world.configure(skills={"extra_dirs": ["~/collection"]})
    for file in ["skills/a/SKILL.md", "skills/b.md", "../.agents/skills/c/SKILL.md", "../collection/x/y/d/SKILL.md"]:
        world.home_file(file, skill())
    world.write(".rhagent/skills/e.md", skill())
    world.write(".agents/skills/f/SKILL.md", skill())
    sources = {row["name"]: (row["source"], row["approved"]) for row in listed(world)}
    assert sources == dict.fromkeys("abcd", ("home", True)) | dict.fromkeys("ef", ("project", False))


def test_an_approved_project_skill_shadows_the_homes(world):
    in_home = world.home_file("skills/s.md", skill("The home's."))
    world.write(".agents/skills/s/SKILL.md", skill("The project's."))
    assert load(world) == "The home's."
    world.cli("trust", "--all")
    assert load(world) == "The project's."
    assert [row["shadows"] for row in listed(world)] == [[str(in_home)]]


def test_links_cycles_and_a_lower_case_name_load_each_skill_once(world):
    real = world.home_file("../dotfiles/a/skill.md", skill()).parent
    flat = world.home_file("../dotfiles/b.md", skill())
    folder = world.home_file("skills/README.md", "# Mine").parent
    for name, target in {"a": real, "again": real, "b.md": flat, "loop": folder, "up": ".."}.items():
        (folder / name).symlink_to(target)
    world.configure(skills={"extra_dirs": ["~/dotfiles"]})
    assert [(row["name"], row["shadows"]) for row in listed(world)] == [("a", []), ("b", [])]
    assert "0 errors, 0 warnings" in world.cli("check").stdout


def test_one_unreadable_skill_harms_no_other(world):
    world.home_file("skills/bad/SKILL.md", "---\ndescription: Never closed.\n")
    world.home_file("skills/NOTES.md", "Not a skill.")
    world.home_file("skills/changelog.md", skill())
    assert [row["name"] for row in listed(world)] == ["changelog"]
    assert "1 error, 1 warning" in world.cli("check").stdout


def test_every_field_of_the_specification_loads_and_allowed_tools_grants_only_what_it_names(world):
    fields = "name: s\nlicense: MIT\ncompatibility: Needs git\nmetadata:\n  name: other\nallowed-tools: Bash(touch:*)"
    world.home_file("skills/s/SKILL.md", skill("!`touch early`", fields))
    result = world.run(call("read_skill", skill="s"), shell("touch a"), shell("mkdir b"))
    assert result.tool_results[0].text.startswith("!`touch early`") and result.stderr == ""
    assert result.status == "blocked" and [world.exists(it) for it in ["early", "a", "b"]] == [False, True, False]


def test_the_model_sees_only_names_and_descriptions_until_it_asks(world):
    world.home_file("skills/s/SKILL.md", skill("BODY names more.md", description="Ships a release."))
    world.home_file("skills/s/more.md", "RESOURCE")
    world.run(call("read_skill", skill="s"), call("read_skill", skill="s", resource="more.md"))
    seen = [[word in it.raw for word in [b"Ships a release.", b"BODY", b"RESOURCE"]] for it in world.model.requests]
    assert seen == [[True, False, False], [True, True, False], [True, True, True]]


@pytest.mark.parametrize("count", [100, 500, 1500])
def test_the_index_stays_within_its_budget_and_every_skill_can_be_found(world, count):
    for number in range(count):
        world.home_file(f"skills/skill-{number:04}.md", skill(description=f"{'Wordy. ' * 40}topic{number}."))
    assert len(index(world).encode()) <= 12_000 + 100
    assert f"skill-{count - 1:04}" in load(world, f"topic{count - 1}.")


def test_a_description_over_1024_characters_loads(world):
    world.home_file("skills/s.md", skill(description="long " * 400 + "end"))
    assert listed(world)[0]["description"].endswith("long end") and "- s: long" in index(world)


def test_only_declared_arguments_are_replaced_and_only_once(world):
    world.home_file("skills/s.md", skill("$5 $HOME ${x} $tag_name $tag. $to", "args:\n  tag: A tag.\n  to: An end."))
    assert load(world, args={"tag": "$to", "to": "$tag", "HOME": "x"}) == "$5 $HOME ${x} $tag_name $to. $tag"


@pytest.mark.parametrize(
    "declared", ["[tag, to]", "tag, to", "\n  - name: tag\n  - name: to", "\n  tag:\n  to: An end."]
)
def test_a_missing_argument_is_named(world, declared):
    world.home_file("skills/s.md", skill("From $tag to $to", f"args: {declared}"))
    text = load(world, args={"tag": "v1"})
    assert text.startswith("From v1 to $to") and "missing argument `to`" in text and "`tag`" not in text


def test_all_arguments_become_lines(world):
    world.home_file("skills/s.md", skill("$ARGUMENTS"))
    assert load(world, args={"tag": "v1", "count": 2}) == "tag: v1\ncount: 2"


def test_a_resource_loads_only_if_the_skill_or_a_named_resource_names_it_or_its_folder(world):
    body = "See [a](./ref/a.sql), GUIDE.md, `.claude/skills/s/run.sh` and all in templates/."
    world.home_file("skills/s/SKILL.md", skill(body))
    named = ["ref/a.sql", "guide.md", "run.sh", "templates/deep/t.txt", "ref/near.sql"]
    unnamed = ["ref/b.sql", "private.txt", "a.sql"]
    for name in named + unnamed:
        world.home_file(f"skills/s/{name}", "Then near.sql." if name == "ref/a.sql" else "text")
    assert loadable(world, "./ref/a.sql", "GUIDE.md", *named, *unnamed) == ["./ref/a.sql", "GUIDE.md", *named]


def test_no_resource_comes_from_outside_the_skills_folder(world):
    outside = world.home_file("skills/outside.txt", "private")
    names = ["../outside.txt", str(outside), "link.txt", "linked/outside.txt"]
    folder = world.home_file("skills/s/SKILL.md", skill(" ".join(names))).parent
    (folder / "link.txt").symlink_to(outside)
    (folder / "linked").symlink_to("..")
    assert loadable(world, *names) == []


def test_a_skill_is_a_rhai_value(world):
    world.home_file("skills/s.md", skill("Since $tag", "args: [tag]"))
    assert world.cli("script", "eval", 'skill("s").read(#{ tag: "v1" })').stdout == "Since v1\n"


def test_create_show_and_remove(world):
    assert world.cli("skills", "create", "s", "--description", "Use when: shipping").code == 0
    assert "description: Use when: shipping" in world.cli("skills", "show", "s").stdout
    assert world.cli("skills", "remove", "s").code == 0 and not (world.home / "skills/s").exists()


def test_removing_a_linked_skill_removes_only_the_link(world):
    real = world.home_file("../dotfiles/s/SKILL.md", skill())
    (world.home / "skills").mkdir()
    (world.home / "skills/s").symlink_to(real.parent)
    assert world.cli("skills", "remove", "s").code == 0
    assert real.exists() and listed(world) == []


@pytest.fixture
def examples(world):
    world.configure(skills={"extra_dirs": [str(REPOSITORY / "examples/skills")]})
    return world


def test_the_example_release_notes_skill_gives_a_command_that_runs(examples):
    for subject in ["Old", "New"]:
        examples.git("commit", "--allow-empty", "-qm", subject)
        examples.git("tag", subject)
    text = load(examples, "release-notes", args={"from_tag": "Old", "version": "2.0"})
    assert "## 2.0" in text and "$" not in text
    assert examples.run(shell(text.split("`")[1])).tool_results[0].text.split() == ["New"]


def test_the_example_review_skill_offers_two_checklists_and_loads_one(examples):
    assert "Can it be undone" not in load(examples, "review")
    assert load(examples, "review", resource="checklists/migration.md").startswith("# Migration")
    assert load(examples, "review", resource="checklists/code.md").startswith("# Code")


def test_a_skill_that_only_the_user_may_start_is_kept_from_the_model(world):
    world.home_file("skills/deploy.md", skill(fields="disable-model-invocation: true"))
    assert "only the user" in load(world, "deploy") and "deploy" not in index(world)


def test_a_claude_code_command_needs_no_frontmatter_and_may_lie_in_a_subfolder(world):
    world.home_file("../.claude/commands/tidy.md", "Tidy the imports.\n")
    world.home_file("../.claude/commands/git/squash.md", "Squash the branch.\n")
    world.configure(skills={"extra_dirs": ["~/.claude/commands"]})
    assert load(world, "tidy").strip() == "Tidy the imports."
    assert load(world, "squash").strip() == "Squash the branch."
