//! Common ways to combine runs. A result is a map of `status`, `text`, `data`, `usage` and `error`.

/// Start a job for each item, with a limit on how many run at once. One failure loses no other result.
/// @param items: array
/// @param limit: int The most jobs at once.
/// @param start: Fn Takes an item and returns a job, as `|file| reviewer.start(file)` does. If it throws, that item fails.
/// @returns [map] The results, in the order of `items`.
fn parallel(items, limit, start) {
    if limit < 1 { throw "the limit must be at least 1"; }
    let jobs = [];
    let running = [];
    for item in items {
        if running.len() >= limit { running.remove(wait_any(running)); }
        let job = ();
        try { job = traced(|| start.call(item)); } catch (error) { jobs.push(result_of_throw(error)); continue; }
        if type_of(job) != "Job" { throw "the closure must return a job: use `start` in place of `run`"; }
        jobs.push(job);
        running.push(job);
    }
    jobs.map(|job| if type_of(job) == "Job" { wait(job) } else { job })
}

/// Try again while an attempt throws, or returns a result whose status is `failed` or `limit`.
/// @param times: int The most attempts.
/// @param attempt: Fn Takes nothing.
/// @returns any What the last attempt returned. If that one throws, so does this.
fn retry(times, attempt) {
    for earlier in 1..times {
        try {
            let value = attempt.call();
            if type_of(value) != "map" || value.status !in ["failed", "limit"] { return value; }
        } catch {}
    }
    attempt.call()
}

/// The answer that most runs gave. Runs agree when their `data` is equal, or with no data their `text`.
/// Only `ok` results count, and a tie goes to the earliest.
/// @param results: [map]
/// @returns map That result, with the number of its `votes`. With no `ok` result it is the first, with 0 votes.
fn vote(results) {
    if results.is_empty() { throw "there are no results to vote on"; }
    let ballots = results.filter(|result| result.status == "ok");
    let answers = ballots.map(|result| answer_to_count(result));
    let winner = results[0] + #{ votes: 0 };
    for (answer, at) in answers {
        let votes = answers.filter(|other| other == answer).len();
        if votes > winner.votes { winner = ballots[at] + #{ votes: votes }; }
    }
    winner
}

/// Write, review, and write again until the review has no objection.
/// @param rounds: int The most drafts.
/// @param write: Fn Takes the last objection, which is `()` at first, and returns a draft.
/// @param review: Fn Takes a draft, and returns an objection, or `()` to accept it.
/// @returns map Whether it was `accepted`, the last `draft` and `objection`, and the `rounds` taken.
fn revise(rounds, write, review) {
    let last = #{ accepted: false, draft: (), objection: (), rounds: 0 };
    while !last.accepted && last.rounds < rounds {
        let draft = write.call(last.objection);
        let objection = review.call(draft);
        last = #{ accepted: objection == (), draft: draft, objection: objection, rounds: last.rounds + 1 };
    }
    last
}

private fn result_of_throw(error) {
    let usage = #{ input_tokens: 0, output_tokens: 0, cached_tokens: 0 };
    let said = if type_of(error) == "map" && "message" in error { error.message } else { `${error}` };
    #{ status: "failed", text: "", data: (), usage: usage, cost: 0.0, model: (), error: said, steps: 0 }
}

private fn answer_to_count(result) {
    if result.data != () { to_json(result.data) } else { result.text.trim() }
}
