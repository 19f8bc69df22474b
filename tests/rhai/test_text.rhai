import "std/text" as text;

fn test_fill_puts_values_in_once() {
    assert_eq(text::fill("$a and $b", #{ a: "$b", b: 2 }), "$b and 2");
}

fn test_fill_drops_the_indentation_of_the_template_but_not_of_its_values() {
    let filled = text::fill(`

        Steps:

          - $step
    `, #{ step: "one\n    two" });
    assert_eq(filled, "Steps:\n\n  - one\n    two");
}

fn test_fill_keeps_dollar_signs() {
    assert_eq(text::fill("$5, $$HOME and $", #{}), "$5, $HOME and $");
    assert_eq(text::fill("", #{}), "");
}

fn test_fill_names_a_placeholder_with_no_value() {
    assert_throws(|| text::fill("$titel", #{ title: "x" }), "no value for $titel");
}

fn test_fence_cannot_be_closed_from_inside() {
    assert_eq(text::fence("a"), "```\na\n```");
    assert_eq(text::fence("```\nx\n```\n"), "````\n```\nx\n```\n````");
}

fn test_tail_keeps_the_last_lines_and_counts_the_rest() {
    assert_eq(text::tail("a\nb\nc\nd\n", 2), "[2 earlier lines left out]\nc\nd");
    assert_eq(text::tail("a\nb", 2), "a\nb");
    assert_eq(text::tail("", 2), "");
}
