//! Puts the calls of past conversations through other set-ups, and lists those that are decided otherwise.

import "std/cli" as cli;
import "std/records" as records;
import "cli/eval/programs" as programs;
import "cli/eval/validate" as validate;

/// The first of `variants` is the present set-up.
fn compare(variants, most) {
    let calls = [];
    for saved in conversations(most) {
        try { calls += calls_in(saved); } catch (error) { log("warning", error); }
    }
    if calls.is_empty() { cli::refuse("this project's conversations have no call to replay"); }
    let decided = variants.map(|variant| cli::or_refuse(|| decisions(variant, calls)));
    let before = if variants.len() > 1 { decided[0] } else { calls.map(|it| #{ decision: it.decided }) };
    let rows = [];
    for number in min(1, variants.len() - 1)..variants.len() {
        for (now, at) in decided[number] {
            let then = before[at].decision;
            if then == () || then == now.decision { continue; }
            let it = calls[at];
            rows.push(#{ variant: variants[number].name, conversation: it.conversation, tool: it.name, args: it.args, before: then, now: now.decision, reason: now.reason });
        }
    }
    if flags().json { return print_json(rows); }
    let words = #{ allow: "let through", confine: "confined", confirm: "asked about", deny: "denied", error: "not judged" };
    print_table(rows.map(|row| {
        let what = row.args.command ?? row.args.path ?? row.args.url ?? to_json(row.args);
        let variant = if variants.len() > 2 { [row.variant] } else { [] };
        variant + [words[row.now], `was ${words[row.before]}`, row.conversation, row.tool, what, row.reason ?? ""]
    }));
    print(`${rows.len()} of ${cli::counted(calls.len() * max(1, variants.len() - 1), "call")} would be decided otherwise.`);
    let unjudged = before.filter(|it| it.decision in [(), "error"]);
    if !unjudged.is_empty() { log("warning", `${unjudged.len()} could not be compared: ${unjudged[0].reason ?? "no decision was recorded"}`); }
}

private fn calls_in(saved) {
    let calls = [];
    let place_of = #{};
    let agent = "main";
    let mode = ();
    for record in records::read(saved.path) {
        agent = record.turn?.agent ?? agent;
        mode = record.turn?.mode ?? if record.value?.key == "mode" && record.value.owner == "repl" { record.value.value } else { mode };
        for made in (record.message ?? record.subagent?.message)?.calls ?? [] {
            place_of[made.id] = calls.len();
            calls.push(#{ conversation: saved.id, agent: record.subagent?.agent ?? agent, mode: flags().mode ?? mode, name: made.name, args: made.args ?? #{} });
        }
        // The gate's word comes first. A later one is an approver's.
        let at = place_of[record.decision?["call"] ?? ""];
        if at != () && calls[at].decided == () { calls[at].decided = record.decision.decision; }
    }
    calls
}

// Each call is judged in the mode that it was made in, if that still exists.
private fn decisions(variant, calls) {
    let known = modes().map(|it| it.name);
    let groups = #{};
    for (it, at) in calls {
        let mode = if it.mode in known { it.mode } else { "" };
        if mode !in groups { groups[mode] = []; }
        groups[mode].push(it + #{ at: at });
    }
    let stores = validate::folder_for(`replay ${clock()}`);
    let found = calls.map(|it| ());
    for mode in groups.keys() {
        let own = groups[mode];
        let setup = variant.setup + #{ dry_run: true, stores: stores, mode: if mode != "" { mode } };
        let job = with_setup(setup, || own.map(|it| judge_call(it.agent, it.name, it.args))).wait();
        programs::remove_tree(stores);
        if job.error != () { throw job.error; }
        for (decision, at) in job.data { found[own[at].at] = decision; }
    }
    found
}
