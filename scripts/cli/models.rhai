//! List models

/// List known models, with their windows and prices
/// @param word: string? Only the models whose name holds this
fn cli_models(word) {
    let word = (word ?? "").to_lower();
    let models = catalog("models").filter(|it| word in it.name.to_lower());
    if flags().json { return print_json(models); }
    if models.is_empty() {
        return log("No known model has `" + word + "` in its name. One that is not listed works as PROVIDER:ID.");
    }
    print_table([["model", "window", "output", "$/M in", "cached", "out"]] + models.map(|it| row(it)));
}

private fn row(model) {
    let notes = [];
    if model.images == true { notes.push("images"); }
    if model.reasoning !in [(), "no"] { notes.push("reasons"); }
    if model.long_context != () { notes.push(`costs more past ${tokens(model.long_context.above)}`); }
    let prices = [model.input_price, model.cached_price ?? model.input_price, model.output_price].map(|it| number(it));
    [model.name, tokens(model.context_window), tokens(model.max_output_tokens)] + prices + [notes.join(", ")]
}

private fn tokens(count) {
    if count == () || count < 10_000 { return number(count); }
    if count < 1_000_000 { `${count / 1000}k` } else { number(count / 100_000 / 10.0) + "M" }
}

private fn number(value) { `${value ?? "?"}`.replace_all("\\.0$", "") }
