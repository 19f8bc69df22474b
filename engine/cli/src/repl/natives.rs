//! The functions that only the REPL's scripts and extensions' commands have.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use rhagent_core::{Error, Result};
use rhagent_host::script::{Fallible, Invocation, Registrar, conversation_of, from_json, to_json};
use rhai::{Dynamic, Map, NativeCallContext, Stmt};
use serde_json::json;

use super::editor::{self, Read};
use super::highlight::Highlighter;
use super::keyboard::FRAME;
use super::plain::read_plain;
use super::state::{Handle, Repl};
use super::text::{Fit, Text, lines_of};
use super::theme::Theme;
use super::{attachments, keyboard, listings, shell};

const NO_EDITOR: &str = "this works only under `rhagent acp`";

pub fn register(add: &mut Registrar, repl: &Weak<Repl>) {
    /// Registers a function that has the REPL as `$repl`.
    macro_rules! native {
        ($name:literal, |$repl:ident $(, $arg:ident: $kind:ty)*| $body:expr) => {{
            let repl = repl.clone();
            add.function($name, move |$($arg: $kind),*| -> Fallible<_> {
                let $repl = repl.upgrade().ok_or("the REPL has ended")?;
                $body
            });
        }};
    }
    native!("paint", |it, text: Dynamic, style: &str| Ok(Text::of(&text).over(it.screen.lock().theme.style(style)?)));
    native!("highlight", |it, code: &str, language: &str| Ok(highlight(&it, code, language)));
    native!("show", |it, text: Dynamic| Ok(show(&it, &text, &Map::new())?));
    native!("show", |it, text: Dynamic, options: Map| Ok(show(&it, &text, &options)?));
    native!("stream", |it, piece: &str| Ok(stream(&it, piece, "")?));
    native!("stream", |it, piece: &str, style: &str| Ok(stream(&it, piece, style)?));
    native!("status", |it, lines: Dynamic| {
        // The line editor holds the lock while it calls the script, and then no key can go astray.
        if let Some(mut claim) = (!lines.is_unit()).then(|| it.console.try_lock_for(FRAME * 4)).flatten() {
            claim.expect_dialog();
        }
        it.screen.lock().set_status(lines_of(&lines));
        Ok(())
    });
    native!("set_theme", |it, name: &str, shade: &str| {
        let (home, mut screen) = (it.engine.config().paths.home.clone(), it.screen.lock());
        screen.theme = Theme::load(home.as_deref(), name, shade, screen.theme.depth)?.into();
        Ok(())
    });
    native!("read_key", |it| {
        Ok(from_json(&json!(keyboard::read_key(&it).map(|key| json!({ "name": key.name, "text": key.text })))))
    });
    native!("read_line", |it, prompt: Dynamic| Ok(from_json(&json!(read_line(&it, &Text::of(&prompt))?))));
    native!("interrupt", |it| {
        it.interrupt();
        Ok(())
    });
    native!("run_hook", |it, name: &str, value: Dynamic| Ok(it.hook(name, [value]).unwrap_or_default()));
    native!("run_shown", |it, context: NativeCallContext, command: &str| shell::run(
        &it,
        &*Invocation::of(&context)?,
        command
    )
    .map(|ran| from_json(&ran)));
    native!("evaluate", |it, code: &str| Ok(evaluate(&it, code)?));
    native!("listing", |it, context: NativeCallContext, kind: &str| {
        Ok(from_json(&Invocation::of(&context)?.wait_for_work(listings::of(&it, kind))?))
    });
    native!("find_paths", |it, part: &str| {
        Ok(from_json(&json!(listings::paths_like(&it.engine.config().paths.cwd, part))))
    });
    native!("find_model", |it, name: Dynamic| {
        Ok(from_json(&it.engine.describe_model(name.into_string().ok().or(it.base.model()).as_deref())?))
    });
    native!("approve_pending", |it, item: Map| Ok(listings::approve(&it, &to_json(&item.into())?)?));
    native!("store_key", |it, provider: &str, key: &str| {
        Ok(it.engine.config().store_key(provider, key, false)?.display().to_string())
    });
    native!("read_attachment", |it, path: &str| Ok(from_json(&attachments::read(&it.engine.library(), path)?)));
    native!("read_prompt", |it, context: NativeCallContext, server: &str, name: &str, args: Map| {
        let args = args.into_iter().map(|(name, value)| (name.into(), value.to_string().into())).collect();
        Ok(from_json(&Invocation::of(&context)?.wait_for_work(it.engine.read_prompt(server, name, args))?))
    });
    native!("read_resource", |it, context: NativeCallContext, server: &str, uri: &str| {
        Ok(from_json(&Invocation::of(&context)?.wait_for_work(it.engine.read_resource(server, uri))?))
    });
    native!("tell_editor", |it, update: Map| {
        it.editor.as_ref().ok_or(NO_EDITOR)?.update(to_json(&update.into())?);
        Ok(())
    });
    native!("ask_editor", |it, method: &str, params: Map| {
        let is_cancelled = || {
            // The user may change the mode while a dialog is open.
            it.tasks.make_calls();
            it.interrupts.load(Relaxed) > 0 || it.end.is_cancelled() || it.is_withdrawn()
        };
        let answer = it.editor.as_ref().ok_or(NO_EDITOR)?.request(method, to_json(&params.into())?, &is_cancelled);
        Ok(from_json(&answer.unwrap_or_default()))
    });
    native!("take_shown", |it| it.editor.as_ref().map(|_| it.screen.lock().take()).ok_or(NO_EDITOR.into()));
    native!("status_lines", |it| Ok(it.scripts().status_lines(&it)));
    native!("queue", |it, line: &str| {
        it.queue(line.into());
        Ok(())
    });

    add.value::<Text>("Text", Text::unstyled);
    add.function("width", |text: Dynamic| Ok(Text::of(&text).width() as i64));
    add.function("clip", |text: Dynamic, width: i64| {
        Ok(Text::of(&text).rows(width.max(0) as usize, Fit::Clip).swap_remove(0))
    });
    add.value::<Handle>("Repl", |_| "repl".into());
    add.function("index$get$", |handle: &mut Handle, name: &str| Ok(get(&handle.0, name)));
    add.function("index$set$", |handle: &mut Handle, name: &str, value: Dynamic| Ok(set(&handle.0, name, value)?));
}

fn get(repl: &Repl, name: &str) -> Dynamic {
    from_json(&match name {
        "mode" => json!(repl.mode()),
        "model" => json!(repl.base.model()),
        "effort" => json!(repl.base.effort()),
        "draft" => json!(repl.type_ahead.lock().draft),
        "queued" => json!(repl.type_ahead.lock().queued),
        "columns" => json!(repl.screen.lock().columns),
        "rows" => json!(repl.screen.lock().rows),
        "plain" => json!(repl.is_plain),
        "in_editor" => json!(repl.editor.is_some()),
        "background" => json!(super::background::shade(repl)),
        "flags" => repl.flags.clone(),
        _ => return repl.state.lock().get(name).cloned().unwrap_or_default(),
    })
}

fn set(repl: &Repl, name: &str, value: Dynamic) -> Result<()> {
    let words = || (!value.is_unit()).then(|| value.to_string());
    match name {
        "mode" => {
            let mode = words().unwrap_or_else(|| repl.engine.config().settings.permissions.mode.0.clone());
            [repl.base.clone()].into_iter().chain(repl.conversation()).try_for_each(|it| it.set_mode(&mode))?;
        }
        "model" => repl.base.set_model(words().as_deref()),
        "effort" => repl.base.set_effort(words().as_deref()),
        "chat" if conversation_of(&value).is_some() => {
            // A hook may have changed the last conversation's mode, and the user expects to find it as they left it.
            let _ = repl.base.set_mode(&repl.mode());
            repl.state.lock().insert(name.into(), value);
        }
        "draft" => repl.set_draft(words().unwrap_or_default()),
        _ => drop(repl.state.lock().insert(name.into(), value)),
    }
    Ok(())
}

fn highlight(repl: &Repl, code: &str, language: &str) -> Text {
    let theme = repl.screen.lock().theme.clone();
    let mut highlighter = Highlighter::new(language, &theme);
    let lines = code.split('\n').map(|line| highlighter.line(line, &theme));
    lines.reduce(|above, line| above.then(&Text::plain("\n")).then(&line)).unwrap_or_default()
}

fn show(repl: &Repl, text: &Dynamic, options: &Map) -> Result<()> {
    const OPTIONS: [&str; 3] = ["lead", "indent", "fit"];
    if let Some(unknown) = options.keys().find(|name| !OPTIONS.contains(&name.as_str())) {
        return Err(Error::unknown("option", unknown, OPTIONS));
    }
    let fit = match options.get("fit").map(Dynamic::to_string).as_deref() {
        None | Some("words") => Fit::Words,
        Some("anywhere") => Fit::Anywhere,
        Some("clip") => Fit::Clip,
        Some(other) => return Err(Error::unknown("fit", other, ["words", "anywhere", "clip"])),
    };
    let lead = options.get("lead").or(options.get("indent")).map(Text::of).unwrap_or_default();
    let indent = options.get("indent").map_or_else(|| Text::plain(&" ".repeat(lead.width())), Text::of);
    repl.screen.lock().show(&Text::of(text), &lead, &indent, fit);
    Ok(())
}

fn stream(repl: &Repl, piece: &str, words: &str) -> Result<()> {
    let mut screen = repl.screen.lock();
    let style = screen.theme.style(words)?;
    screen.stream(piece, words, style);
    Ok(())
}

/// A pipe's lines are prompts, so they never answer a question.
fn read_line(repl: &Arc<Repl>, prompt: &Text) -> Result<Option<String>> {
    if repl.is_plain {
        return Ok(repl.has_person.then(|| read_plain(repl, prompt)).flatten());
    }
    let (mut typed, mut position) = (String::new(), None);
    while !repl.end.is_cancelled() && !repl.is_withdrawn() {
        repl.ring();
        repl.wake.store(false, Relaxed);
        match editor::read(repl, prompt, &typed, position, false)? {
            Read::Line(line) => return Ok(Some(line)),
            Read::Paused { draft, cursor, .. } => (typed, position) = (draft, Some(cursor)),
            Read::Cancelled(_) | Read::End | Read::Again => break,
        }
    }
    Ok(None)
}

fn evaluate(repl: &Arc<Repl>, code: &str) -> Result<Dynamic> {
    let (scripts, mut kept) = (repl.scripts(), std::mem::take(&mut *repl.eval_scope.lock()));
    if !kept.variables.contains("repl") {
        kept.variables.push("repl", Handle(repl.clone()));
    }
    let value = scripts.invocation.library.compile("input", &format!("{}{code}", kept.imports)).and_then(|ast| {
        let mut whole = kept.functions.merge(&ast);
        kept.functions = whole.set_source("input").clone_functions_only();
        let value = scripts.invocation.evaluate(&scripts.engine, &mut kept.variables, &whole)?;
        // Rhai forgets an import when its line ends, so the statement is run again before each later one.
        let imports = ast.statements().iter().filter_map(|statement| match statement {
            Stmt::Import(import, _) if !import.1.name.is_empty() => {
                Some(format!("import {} as {}; ", json!(import.0.get_literal_value(None)?.to_string()), import.1.name))
            }
            _ => None,
        });
        kept.imports = imports.collect();
        Ok(value)
    });
    *repl.eval_scope.lock() = kept;
    value
}
