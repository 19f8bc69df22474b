//! `read_skill`. Its description is the index of skills, so a model knows only names and descriptions until it asks.

use std::sync::Arc;

use rhagent_core::text::shorten;
use rhagent_core::{Arguments, Effects, Error, FunctionTool, Output, Result, TypeInfo, builtin};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::catalog::{Catalog, Skill};

const PURPOSE: &str = "Load a skill's instructions before a task that it covers, then follow them.";

#[derive(Deserialize, JsonSchema)]
struct Args {
    skill: String,
    /// Values for the skill's arguments.
    args: Option<Arguments>,
    /// A file that the skill names, to load instead.
    resource: Option<String>,
}

pub fn tool(catalog: Arc<Catalog>, budget: usize) -> FunctionTool {
    let skills: Vec<&Skill> = catalog.skills.in_effect().map(Arc::as_ref).filter(|it| !it.is_manual).collect();
    let description = format!("{PURPOSE}{}", index(&skills, budget));
    let text = TypeInfo::scalar("str").meaning("The instructions, or the resource.");
    builtin("read_skill", &description, move |args, _| std::future::ready(read(&catalog, args)))
        .free()
        .returns(text)
        .with_effects(|args| Effects { skill: Effects::argument(args, "skill"), ..Effects::default() })
}

fn read(catalog: &Catalog, args: Args) -> Result<Output> {
    let offered = || catalog.skills.in_effect().filter(|it| !it.is_manual);
    let skill = catalog.skills.get("skill", &args.skill).map_err(|_| {
        let error = Error::unknown("skill", &args.skill, offered().map(|it| it.name.as_str()));
        let wanted = args.skill.to_lowercase();
        let mentions =
            |skill: &&Arc<Skill>| format!("{} {}", skill.name, skill.description).to_lowercase().contains(&wanted);
        let related: Vec<String> = offered().filter(mentions).take(30).map(|it| entry(it, 300)).collect();
        if related.is_empty() {
            error
        } else {
            Error::failed(format!("{}; these mention it:{}", error.message(), related.concat()))
        }
    })?;
    Ok(match args.resource.filter(|resource| !resource.is_empty()) {
        Some(resource) => skill.resource(&resource)?,
        None if skill.is_manual => return Err(Error::failed("only the user may start this skill")),
        None => {
            let folder = skill.folder().map(|folder| format!("\n\n[This skill's files are in {}]", folder.display()));
            skill.render(&args.args.unwrap_or_default(), "") + folder.as_deref().unwrap_or_default()
        }
    }
    .into())
}

/// The fullest index within `budget` bytes: descriptions get shorter, then go, and last of all names go.
fn index(skills: &[&Skill], budget: usize) -> String {
    const SEARCH_HINT: &str = "\nPass any word as `skill` to search all skills, listed or not.";
    let within = |length: usize, room: usize| {
        let mut index = String::new();
        let listed = skills.iter().map(|skill| entry(skill, length)).take_while(|entry| {
            let fits = index.len() + entry.len() <= room;
            index += if fits { entry } else { "" };
            fits
        });
        (listed.count() == skills.len(), index)
    };
    let whole = [1024, 400, 200, 100, 50].into_iter().map(|length| within(length, budget)).find(|(all, _)| *all);
    whole.map_or_else(|| within(0, budget.saturating_sub(SEARCH_HINT.len())).1 + SEARCH_HINT, |(_, index)| index)
}

fn entry(skill: &Skill, length: usize) -> String {
    let names: Vec<&str> = skill.args.keys().map(String::as_str).collect();
    let args = if names.is_empty() { String::new() } else { format!(" (args: {})", names.join(", ")) };
    match length {
        0 => format!("\n- {}", skill.name),
        _ => format!("\n- {}{args}: {}", skill.name, shorten(&skill.description, length).replace('\n', " ")),
    }
}
