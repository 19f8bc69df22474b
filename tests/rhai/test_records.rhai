import "std/records" as records;

fn test_a_line_that_was_cut_off_is_left_out_and_a_damaged_one_is_named() {
    let line = to_json(#{ message: #{ role: "user", text: "Hello" } }) + "\n";
    write_text("a.jsonl", line + `{"mess`);
    let steps = records::as_atif(records::read("a.jsonl"), "one").steps;
    assert_eq(steps.map(|step| [step.source, step.message]), [["user", "Hello"]]);
    write_text("a.jsonl", "?\n" + line);
    assert_throws(|| records::read("a.jsonl"), "a.jsonl:1");
}
