//! The modes, models and commands that an editor offers.

import "repl/look" as look;

/// The commands that need a terminal, or would leave the conversation that the editor knows.
fn terminal_commands() { ["/clear", "/copy", "/fork", "/help", "/last", "/login", "/quit", "/resume", "/runs", "/theme"] }

/// The session's `modes` and `configOptions`.
fn describe(repl) {
    import "repl/models" as models;
    let all = modes();
    let options = [choice("mode", "Mode", "mode", repl.mode, all.map(|it| it.name))];
    let model = look::model_now(repl)?.name;
    if model != () {
        let others = models::known().filter(|it| it != model);
        options.push(choice("model", "Model", "model", model, [model] + others));
        let efforts = ["default", "low", "medium", "high"];
        let effort = repl.effort ?? "default";
        options.push(choice("effort", "Effort", "thought_level", effort, if effort in efforts { efforts } else { efforts + [effort] }));
    }
    repl.told_choices = choices(repl);
    let available = all.map(|it| #{ id: it.name, name: it.name, description: it.description });
    #{ modes: #{ currentModeId: repl.mode, availableModes: available }, configOptions: options }
}

fn change(repl, id, value) {
    if type_of(value) != "string" { throw `${id} needs a name as its value`; }
    switch id {
        "mode" => repl.mode = value,
        "model" => repl.model = find_model(value).name,
        "effort" => repl.effort = if value != "default" { value },
        _ => throw `there is no setting ${id}`,
    }
    announce_choices(repl);
    #{ configOptions: describe(repl).configOptions }
}

/// Tells the editor whatever has changed of the commands and the choices.
fn announce(repl) {
    import "repl/input" as input;
    let offered = input::commands("/").filter(|it| it.value !in terminal_commands());
    let commands = offered.map(|it| #{ name: it.value.sub_string(1), description: it.help, input: #{ hint: "arguments" } });
    if commands != repl.told_commands { tell_editor(#{ sessionUpdate: "available_commands_update", availableCommands: commands }); }
    repl.told_commands = commands;
    announce_choices(repl);
}

/// A hook or a command may change these too.
fn announce_choices(repl) {
    let told = repl.told_choices;
    if told == choices(repl) { return; }
    if told[0] != repl.mode { tell_editor(#{ sessionUpdate: "current_mode_update", currentModeId: repl.mode }); }
    tell_editor(#{ sessionUpdate: "config_option_update", configOptions: describe(repl).configOptions });
}

private fn choices(repl) { [repl.mode, look::model_now(repl)?.name, repl.effort] }

private fn choice(id, name, category, current, values) {
    let options = values.map(|it| #{ value: it, name: it });
    #{ id: id, name: name, category: category, type: "select", currentValue: current, options: options }
}
