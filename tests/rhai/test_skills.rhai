import "std/skills" as skills;

fn test_a_skills_command_becomes_its_instructions() {
    let message = skills::expand("/extend run ruff after each edit");
    assert_contains(message, "run ruff after each edit");
    assert_contains(message, "[This is the skill extend]");
}

fn test_any_other_line_is_no_skill() {
    for line in ["", "extend", "/extended", "/usr/bin is full"] { assert_eq(skills::expand(line), ()); }
}

fn test_a_skill_without_arguments_misses_none() {
    assert_eq(skills::message(skill("extend"), "").missing, []);
}

fn test_a_name_that_no_skill_has_gives_nothing() { assert_eq(skills::named("no:such"), ()); }
