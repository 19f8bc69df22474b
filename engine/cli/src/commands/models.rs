//! `rhagent models`, and the trial of one model by `rhagent check --model`.

use rhagent_config::ModelFacts;
use rhagent_config::providers::Reasoning;
use rhagent_core::text::plain;
use rhagent_core::{Error, Result};
use rhagent_providers::{Outcome, Trial};
use serde_json::{Value, json};

use super::{Exit, Session};
use crate::console;

#[derive(clap::Args)]
pub struct Args {
    /// Only the models whose name holds this
    word: Option<String>,
}

pub async fn list(args: &Args, session: &Session) -> Result<Exit> {
    let runtime = session.engine()?.runtime();
    let word = args.word.as_deref().unwrap_or_default().to_lowercase();
    let names = runtime.models.names().into_iter().filter(|name| name.to_lowercase().contains(&word));
    let models: Vec<_> = names.filter_map(|name| Some((runtime.models.describe(&name).ok()?, name))).collect();
    if session.flags.json {
        let entry = |(facts, name): &(ModelFacts, String)| {
            let mut entry = json!(facts);
            entry.as_object_mut().map(|fields| fields.shift_insert(0, "name".into(), json!(name)));
            entry
        };
        console::out_json(&models.iter().map(entry).collect::<Vec<_>>());
    } else if models.is_empty() {
        console::note(format_args!(
            "No known model has `{word}` in its name. One that is not listed works as PROVIDER:ID."
        ));
    } else {
        let heading = ["model", "window", "output", "$/M in", "cached", "out", ""].map(String::from);
        console::table([heading].into_iter().chain(models.into_iter().map(|(facts, name)| row(name, &facts))));
    }
    Ok(Exit::OK)
}

fn row(name: String, facts: &ModelFacts) -> [String; 7] {
    let price = |price: Option<f64>| price.map_or("?".into(), |price| price.to_string());
    let notes = [
        facts.images.filter(|sees| *sees).map(|_| "images".to_owned()),
        facts.reasoning.filter(|how| *how != Reasoning::No).map(|_| "reasons".to_owned()),
        facts.long_context.map(|step| format!("costs more past {}", tokens(Some(step.above)))),
    ];
    [
        name,
        tokens(facts.context_window),
        tokens(facts.max_output_tokens),
        price(facts.input_price),
        price(facts.cached_price.or(facts.input_price)),
        price(facts.output_price),
        notes.into_iter().flatten().collect::<Vec<_>>().join(", "),
    ]
}

fn tokens(count: Option<u64>) -> String {
    match count {
        None => "?".into(),
        Some(count @ ..10_000) => count.to_string(),
        Some(count @ ..1_000_000) => format!("{}k", count / 1000),
        Some(count) => format!("{}M", (count / 100_000) as f64 / 10.0),
    }
}

/// Tries the model that `--model` names. Under `--json` it prints nothing, and adds a `trial` to `facts`.
pub async fn try_out(session: &Session, facts: &mut Value) -> Result<Exit> {
    let runtime = session.engine()?.runtime();
    let (model, settings) = (runtime.model(None)?, &runtime.config.settings);
    let effort = session.flags.effort.as_deref().or(settings.reasoning_effort.as_deref());
    let origin = model.origin().unwrap_or_default();
    if !session.flags.json {
        console::out(format_args!("\nTrying {} at {origin}", model.name));
    }
    let trial = session.interrupt.run_until_cancelled(Trial::of(&model, effort, &settings.limits)).await;
    let mut trial = trial.ok_or_else(Error::interrupted)?;
    trial.checks.iter_mut().for_each(|check| runtime.config.keys.mask_in_place(&mut check.detail));
    if session.flags.json {
        let mut report = json!(trial);
        (report["model"], report["address"]) = (json!(model.name), json!(origin));
        (report["context_window"], report["window_from"]) = (json!(model.window()), json!(model.window_source()));
        facts["trial"] = report;
    } else {
        for check in &trial.checks {
            let line = format!("{:13}{:9}{}", check.name, plain(&json!(check.outcome)), check.detail);
            console::out(line.trim_end());
        }
        trial.retries.iter().for_each(|reason| console::out(format_args!("retried      {reason}")));
        console::out(format_args!("window       {} tokens, from the {}", model.window(), model.window_source()));
        let cost = trial.cost.map(|cost| format!(", ${cost:.4}")).unwrap_or_default();
        console::out(format_args!("spent        {} tokens{cost}", trial.usage.total()));
    }
    Ok(if trial.checks.iter().any(|check| check.outcome == Outcome::Failed) { Exit::FAILED } else { Exit::OK })
}
