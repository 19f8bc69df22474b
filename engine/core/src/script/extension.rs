//! One extension: where it is from, and the hooks, modes, commands and tools that it defines.

use std::cell::LazyCell;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use rhai::{AST, FnAccess};
use serde_json::{Value, json};

use super::analysis::Outline;
use super::comment::{contract_of, mark};
use super::hook_table::{HOOKS, HookInfo};
use super::library::Library;
use super::overrides::{Function, Script};
use super::rhai_tools::RhaiTool;
use super::sources::line_of;
use crate::runtime::hooks::Hook;
use crate::types::text::first_line;
use crate::types::{Entry, Error, EventKind, Origin, Result};

pub const PREFIX: &str = "extensions/";
/// The first extension. It is always there, must answer, and has no effects.
pub const POLICY: &str = "policy";

/// A tool that an extension defines.
pub struct ExtensionTool {
    pub entry: Entry,
    /// It takes the place of the built-in tool of its name, except for read-only agents.
    pub replaces: bool,
    /// It is only for the agent that a person is talking to.
    pub needs_person: bool,
}

pub struct Extension {
    /// Its name as a script, such as `extensions/green`.
    pub id: Arc<str>,
    pub script: Arc<Script>,
    pub functions: Vec<Function>,
    origin: Origin,
    /// Each hook that it has, and whether that one needs a thread.
    hooks: Vec<(Hook, bool)>,
    /// The types of event that its `on_event` wants. With none, it wants all.
    events: Vec<String>,
    /// Its `on_event` has run out of time, and would again at every event.
    pub is_stuck: AtomicBool,
}

pub fn name_of(id: &str) -> &str {
    id.strip_prefix(PREFIX).unwrap_or(id)
}

impl Extension {
    pub fn load(library: &Library, id: &str) -> Result<Self> {
        let script = library.script(id)?;
        let [shipped, own] = script.files();
        if id != POLICY {
            check_signatures(library, own)?;
        }
        let in_home = |file: &str| library.config.home.iter().any(|home| Path::new(file).starts_with(home));
        let origin =
            own.source().map_or(Origin::BuiltIn, |it| if in_home(it) { Origin::Home } else { Origin::Program });
        let (mut functions, outlines) =
            (script.functions(), script.files().map(|ast| LazyCell::new(move || Outline::of(ast))));
        if id == POLICY {
            // Its other functions are the user's helpers, and the shipped hooks but `on_tool` change nothing.
            let is_idle = |name: &str| ["on_result", "on_dispatch"].contains(&name) && !script.is_overridden(name);
            let text = library.sources.text_of(shipped.source().unwrap_or_default()).unwrap_or_default();
            functions.retain(|it| line_of(&text, &it.name).is_some() && !is_idle(&it.name));
            functions.sort_by_key(|it| line_of(&text, &it.name));
        }
        let may_wait = |name: &str| {
            // The embedding program's functions may block.
            id != POLICY
                && (!library.functions.is_empty() || outlines[usize::from(script.is_overridden(name))].may_wait(name))
        };
        let defined = HOOKS.iter().filter(|hook| functions.iter().any(|it| it.name == hook.name()));
        let hooks = defined.map(|hook| (hook.hook, may_wait(hook.name()))).collect();
        let mut events = Vec::new();
        for wanted in functions.iter().filter(|it| it.name == "on_event").filter_map(|it| mark(it, "events")) {
            for name in first_line(wanted).split([' ', ',']).filter(|name| !name.is_empty()) {
                if !EventKind::NAMES.contains(&name) {
                    let unknown = Error::unknown("event", name, EventKind::NAMES);
                    return Err(library.sources.blame(unknown, script.defining("on_event", 1), "on_event"));
                }
                events.push(name.to_owned());
            }
        }
        Ok(Self { id: id.into(), script: script.clone(), functions, origin, hooks, events, is_stuck: false.into() })
    }

    /// `None` if it lacks the hook, else whether that needs a thread.
    pub fn hook(&self, hook: Hook) -> Option<bool> {
        self.hooks.iter().find(|(own, _)| *own == hook).map(|(_, waits)| *waits)
    }

    pub fn defines(&self, function: &str, arity: usize) -> bool {
        self.functions.iter().any(|it| it.name == function && it.params.len() == arity)
    }

    pub fn is_policy(&self) -> bool {
        *self.id == *POLICY
    }

    pub fn wants(&self, event: &str) -> bool {
        !self.is_stuck.load(Relaxed) && (self.events.is_empty() || self.events.iter().any(|wanted| wanted == event))
    }

    /// Its public functions that start with `prefix`, each with the rest of its name.
    pub fn named(&self, prefix: &'static str) -> impl Iterator<Item = (&str, &Function)> {
        self.functions.iter().filter_map(move |function| Some((function.name.strip_prefix(prefix)?, function)))
    }

    /// Each mode's name, and the function that decides in it.
    pub fn modes(&self) -> impl Iterator<Item = (String, &Function)> {
        self.named("mode_").map(|(name, function)| (name.replace('_', "-"), function))
    }

    fn tool_functions(&self) -> impl Iterator<Item = &Function> {
        self.functions.iter().filter(|it| is_tool(it))
    }

    pub fn tools(&self, library: &Arc<Library>, built_in: &[Entry]) -> Result<Vec<ExtensionTool>> {
        let tool_of = |function: &Function| {
            let ast = self.script.defining(&function.name, function.params.len());
            let new = |contract| RhaiTool::new(library, Arc::new(ast.clone()), function, contract, &self.id);
            let tool = match mark(function, "replaces").map(first_line) {
                Some(name) => replaced(name, function, built_in)
                    .map(|it| new(it.tool.contract().clone()).replacing(it.tool.clone())),
                None => contract_of(function, true).map(|contract| new(contract.into())),
            };
            Ok(ExtensionTool {
                entry: Entry::new(
                    tool.map_err(|it| library.sources.blame(it, ast, &function.name))?,
                    ast.source().unwrap_or_default(),
                ),
                replaces: mark(function, "replaces").is_some(),
                needs_person: mark(function, "interactive").is_some(),
            })
        };
        self.tool_functions().map(tool_of).collect()
    }

    /// Its row in `rhagent extension list`.
    pub fn describe(&self) -> Value {
        let [shipped, own] = self.script.files();
        let description = [own, shipped].into_iter().map(|ast| first_line(ast.doc())).find(|it| !it.is_empty());
        let tool_name = |it: &Function| mark(it, "replaces").map_or(it.name.as_str(), first_line).to_owned();
        json!({
            "name": name_of(&self.id),
            "source": self.origin,
            "path": own.source(),
            "description": description.unwrap_or_default().trim_start_matches("//!").trim(),
            "hooks": self.hooks.iter().map(|(hook, _)| HookInfo::of(*hook).name()).collect::<Vec<_>>(),
            "commands": self.named("cmd_").map(|(name, _)| name).collect::<Vec<_>>(),
            "subcommands": self.named("cli_").map(|(name, _)| name.replace("__", " ").replace('_', "-")).collect::<Vec<_>>(),
        "tools": self.tool_functions().map(tool_name).collect::<Vec<_>>(),
            "modes": self.modes().map(|(name, _)| name).collect::<Vec<_>>(),
        })
    }
}

pub fn is_tool(function: &Function) -> bool {
    mark(function, "tool").or(mark(function, "replaces")).is_some()
}

fn replaced<'a>(name: &str, function: &Function, built_in: &'a [Entry]) -> Result<&'a Entry> {
    let entry = built_in.iter().find(|entry| entry.name() == name);
    let entry = entry.ok_or_else(|| Error::unknown("built-in tool", name, built_in.iter().map(Entry::name)))?;
    let known = || entry.tool.contract().parameters.iter().map(|it| it.name.as_str());
    match function.params.iter().find(|param| known().all(|known| known != *param)) {
        Some(unknown) => Err(Error::unknown(&format!("parameter of {name}:"), unknown, known())),
        None => Ok(entry),
    }
}

/// Refuses a function that looks like a hook, a command or a mode, and would silently never be called.
pub fn check_signatures(library: &Library, ast: &AST) -> Result<()> {
    let loosely = |name: &str| name.to_lowercase().replace('_', "");
    let (source, is_mark) =
        (ast.source().unwrap_or_default(), |it: &str| it == "@tool" || it.starts_with("@replaces "));
    let text = library.sources.text_of(source).unwrap_or_default();
    if let Some(at) = text.lines().position(|line| line.trim().strip_prefix("// ").is_some_and(is_mark))
        // With the whole function commented out, the mark is meant to do nothing.
        && text.lines().skip(at).find(|line| line.contains("fn ")).is_some_and(|line| line.starts_with("fn "))
    {
        let fault = Error::config("this mark has no effect").help("a tool's comment lines begin with `///`");
        return Err(library.sources.place(fault, source, Some(at + 1)));
    }
    for function in ast.iter_functions() {
        let (name, is_public) = (function.name, function.access == FnAccess::Public);
        let wanted = match HOOKS.iter().find(|hook| loosely(hook.name()) == loosely(name)) {
            Some(hook) => hook.signature.to_owned(),
            None if !is_public => continue,
            None if name.starts_with("on_") => {
                let unknown = Error::unknown("hook", name, HOOKS.iter().map(HookInfo::name));
                return Err(library.sources.blame(unknown, ast, name));
            }
            None if name.starts_with("cmd_") => format!("{name}(repl, rest)"),

            None if name.starts_with("mode_") => format!("{name}(request)"),
            None if loosely(name) == "statusline" => "status_line(repl)".into(),
            None => continue,
        };
        if !is_public || !wanted.starts_with(&format!("{name}(")) || wanted.split(',').count() != function.params.len()
        {
            let fault = Error::config(format!("`{name}` would never be called as it stands"))
                .help(format!("write `fn {wanted}`"));
            return Err(library.sources.blame(fault, ast, name));
        }
    }
    Ok(())
}
