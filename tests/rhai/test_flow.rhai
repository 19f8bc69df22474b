import "std/flow" as flow;
import "std/text" as text;

private fn question(word) { text::fill("Say $word", #{ word: word }) }

private fn result(text, data) { #{ status: "ok", text: text, data: data } }

fn test_parallel_gives_results_in_order_and_one_failure_loses_no_other() {
    model_replies(["one", #{ error: "down" }, "three"]);
    let results = flow::parallel(["a", "b", "c"], 1, |word| agent("explore").start(question(word)));
    assert_eq(results.map(|it| it.status), ["ok", "failed", "ok"]);
    assert_eq(results[2].text, "three");
    assert_eq(model_requests().map(|it| it.messages[0].text), ["Say a", "Say b", "Say c"]);
}

fn test_parallel_keeps_to_its_limit() {
    model_replies(["a", "b", "c", "d", "e", "f"]);
    let started = [];
    flow::parallel([1, 2, 3, 4, 5, 6], 2, |item| {
        assert(started.filter(|job| !job.done).len() < 2);
        started.push(agent("explore").start("Go"));
        started[-1]
    }).for_each(|| assert_eq(this.status, "ok"));
    assert_eq(started.len(), 6);
}

fn test_parallel_turns_a_throw_into_that_items_failure() {
    model_replies(["fine"]);
    let results = flow::parallel(["absent", "explore"], 2, |name| agent(name).start("Go"));
    assert_eq(results.map(|it| it.status), ["failed", "ok"]);
    assert_contains(results[0].error, "unknown agent `absent`");
}

fn test_parallel_explains_a_misuse() {
    assert_eq(flow::parallel([], 2, |item| item), []);
    assert_throws(|| flow::parallel([1], 2, |item| item), "must return a job");
    assert_throws(|| flow::parallel([1], 0, |item| item), "at least 1");
}

fn test_retry_goes_on_until_a_run_succeeds() {
    model_replies([#{ error: "down" }, "up", "never asked for"]);
    assert_eq(flow::retry(5, || agent("explore").run("Go")).text, "up");
    assert_eq(model_requests().len(), 2);
}

fn test_retry_gives_the_last_failure_or_throw() {
    model_replies([#{ error: "first" }, #{ error: "second" }]);
    assert_contains(flow::retry(2, || agent("explore").run("Go")).error, "second");
    let tries = 0;
    assert_throws(|| flow::retry(3, || { tries += 1; throw `try ${tries}`; }), "try 3");
}

fn test_vote_picks_the_most_common_answer() {
    let winner = flow::vote([result("no", ()), result("yes\n", ()), result("yes", ())]);
    assert_eq([winner.text, winner.votes], ["yes\n", 2]);
    let by_data = flow::vote([result("a", #{ n: 1 }), result("b", #{ n: 2 }), result("c", #{ n: 2 })]);
    assert_eq(by_data.data, #{ n: 2 });
}

fn test_vote_ignores_failures_and_gives_a_tie_to_the_earliest() {
    let failed = #{ status: "failed", text: "", data: () };
    assert_eq(flow::vote([failed, failed, result("a", ()), result("b", ())]).text, "a");
    assert_eq(flow::vote([failed]), failed + #{ votes: 0 });
    assert_throws(|| flow::vote([]), "no results");
}

fn test_revise_hands_each_objection_to_the_writer() {
    let ended = flow::revise(5, |objection| objection ?? "first", |draft| if draft == "first" { "second" });
    assert_eq(ended, #{ accepted: true, draft: "second", objection: (), rounds: 2 });
}

fn test_revise_gives_up_after_its_rounds() {
    let ended = flow::revise(3, |objection| "draft", |draft| "no");
    assert_eq(ended, #{ accepted: false, draft: "draft", objection: "no", rounds: 3 });
}
