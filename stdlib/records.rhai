//! What a saved conversation or a journal holds, as data.

/// The records in a conversation's file or a journal, in order. A last line that was cut off is left out.
/// @param path: string
/// @returns [map] Each has one field, which is its kind, such as `message`, `spent` or `decision`.
fn read(path) {
    let lines = read_text(path).split("\n");
    let records = [];
    for (line, at) in lines {
        if trim(line) == "" { continue; }
        let found = ();
        try { found = parse_json(line); } catch { }
        if type_of(found) != "map" {
            if at == lines.len() - 1 { break; }
            throw `${path}:${at + 1}: this line is no record of a conversation; delete it, or name another file`;
        }
        if found.restart == true { records = []; }
        if "key" in found { records += found.records ?? []; } else { records.push(found); }
    }
    records
}

/// Records as a trajectory in ATIF, the format of Harbor. Subagents count toward its totals, and their steps are left out.
/// @param records: [map] From `read`.
/// @param id: string The session's id.
/// @returns map Write it as JSON.
fn as_atif(records, id) {
    let steps = [];
    let model = ();
    let spent = records.filter(|record| "spent" in record).map(|record| record.spent);
    for record in records {
        model = record.turn?.model ?? model;
        let message = record.message;
        if message == () { continue; }
        if message.role != "tool" {
            steps.push(step_of(message, model) + #{ step_id: steps.len() + 1 });
        } else if steps.len() > 0 && (steps[-1].tool_calls ?? []).some(|it| it.tool_call_id == message.id) {
            steps[-1].observation.results.push(#{ source_call_id: message.id, content: message.text });
        }
    }
    let total = |field| spent.reduce(|sum, it| sum + (it[field] ?? 0), 0);
    #{
        schema_version: "ATIF-v1.6", session_id: id, steps: steps,
        agent: #{ name: "rhagent", version: rhagent_version(), model_name: model },
        final_metrics: #{
            total_prompt_tokens: total.call("input_tokens"), total_completion_tokens: total.call("output_tokens"),
            total_cached_tokens: total.call("cached_tokens"), total_steps: steps.len(),
            total_cost_usd: if spent.all(|it| it.cost != ()) { total.call("cost") },
        },
    }
}

private fn step_of(message, model) {
    if message.role == "user" { return #{ source: "user", message: message.text }; }
    let usage = message.usage ?? #{};
    let step = #{
        source: "agent", message: message.text ?? "", model_name: model,
        metrics: #{ prompt_tokens: usage.input_tokens, completion_tokens: usage.output_tokens, cached_tokens: usage.cached_tokens },
    };
    if message.calls == () { return step; }
    let calls = message.calls.map(|it| #{ tool_call_id: it.id, function_name: it.name, arguments: it.args });
    step + #{ tool_calls: calls, observation: #{ results: [] } }
}
