//! The functions that only the REPL's scripts and extensions' commands have.

use rhagent_core::Conversation;
use rhagent_host::script::natives::conversation_of;
use rhai::Array;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use base64::prelude::{BASE64_STANDARD, Engine as _};
use rhagent_core::script::{Fallible, Invocation, Registrar, from_json, to_json};
use rhagent_core::{Error, Result};
use rhai::{Dynamic, Map, NativeCallContext, Stmt};
use serde_json::json;

use super::state::{Handle, Session};
use super::{attachments, listings, shell};
use crate::view::highlight::Highlighter;
use crate::view::text::{Fit, Text, lines_of};
use crate::view::theme::Theme;

const NO_EDITOR: &str = "this works only under `rhagent acp`";

pub fn register(add: &mut Registrar, session: &Weak<Session>) {
    /// Registers a function that has the session as `$session`.
    macro_rules! native {
        ($name:literal, |$session:ident $(, $arg:ident: $kind:ty)*| $body:expr) => {{
            let session = session.clone();
            add.function($name, move |$($arg: $kind),*| -> Fallible<_> {
                let $session = session.upgrade().ok_or("the session has ended")?;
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
        if !lines.is_unit() {
            it.front_end().expect_keys(true);
        }
        it.screen.lock().set_status(lines_of(&lines));
        Ok(())
    });
    native!("set_theme", |it, name: &str, shade: &str| {
        let (home, mut screen) = (it.engine.config().paths.home.clone(), it.screen.lock());
        screen.theme = Theme::load(home.as_deref(), name, shade, screen.theme.depth)?.into();
        Ok(())
    });
    native!("read_key", |it| Ok(from_json(&json!(it.front_end().read_key()))));
    native!("read_line", |it, prompt: Dynamic| Ok(from_json(&json!(it.front_end().read_line(&Text::of(&prompt))?))));
    native!("interrupt", |it| {
        it.interrupt();
        Ok(())
    });
    native!("run_hook", |it, name: &str, value: Dynamic| Ok(it.hook(name, [value]).unwrap_or_default()));
    native!("run_shown", |it, context: NativeCallContext, command: &str| {
        Ok(from_json(&shell::run(&it, &*Invocation::of(&context)?, command)?))
    });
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
        it.front_end().editor().ok_or(NO_EDITOR)?.update(to_json(&update.into())?);
        Ok(())
    });
    native!("ask_editor", |it, method: &str, params: Map| {
        let is_cancelled = || {
            // The user may change the mode while a dialog is open.
            it.tasks.make_calls();
            it.interrupts.load(Relaxed) > 0 || it.end.is_cancelled() || it.is_withdrawn()
        };
        let (front_end, params) = (it.front_end(), to_json(&params.into())?);
        let answer = front_end.editor().ok_or(NO_EDITOR)?.request(method, params, &is_cancelled);
        Ok(from_json(&answer.unwrap_or_default()))
    });
    native!("take_shown", |it| {
        it.front_end().editor().ok_or(NO_EDITOR)?;
        Ok(it.screen.lock().last_frame())
    });
    native!("status_lines", |it| {
        let in_words = |error: Error| format!("{}: {}", error.place(), error.message()).into();
        let lines = it.scripts().ask_extensions(&it, "status_line", &[]);
        Ok(lines.into_iter().map(|line| line.unwrap_or_else(in_words)).collect::<Array>())
    });
    native!("ask_extensions", |it, function: &str, args: Array| {
        let answers = it.scripts().ask_extensions(&it, function, &args);
        Ok(answers
            .into_iter()
            .filter_map(|answer| answer.inspect_err(|error| it.report(error)).ok())
            .collect::<Array>())
    });
    native!("copy_text", |it, text: &str| {
        if !it.screen.lock().is_plain {
            crate::console::write_raw(&format!("\x1b]52;c;{}\x07", BASE64_STANDARD.encode(text)));
        }
        Ok(())
    });
    native!("send_to_background", |it| {
        it.engine.send_to_background();
        Ok(())
    });
    native!("edit_text", |it, text: &str| Ok(it.front_end().edit_text(text)?));
    native!("add_folder", |it, path: &str| Ok(it.engine.add_folder(path)?));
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

fn get(session: &Session, name: &str) -> Dynamic {
    from_json(&match name {
        "mode" => json!(session.mode()),
        "model" => json!(session.base.model()),
        "effort" => json!(session.base.effort()),
        "draft" => json!(session.front_end().draft()),
        "queued" => json!(*session.queued.lock()),
        "columns" => json!(session.screen.lock().columns),
        "rows" => json!(session.screen.lock().rows),
        "plain" => json!(session.screen.lock().is_plain),
        "in_editor" => json!(session.front_end().editor().is_some()),
        "background" => json!(session.front_end().background()),
        "flags" => session.flags.clone(),
        _ => return session.state.lock().get(name).cloned().unwrap_or_default(),
    })
}

fn set(session: &Session, name: &str, value: Dynamic) -> Result<()> {
    let words = || (!value.is_unit()).then(|| value.to_string());
    match name {
        "mode" => {
            let mode = words().unwrap_or_else(|| session.engine.runtime().config.mode.clone());
            [session.base.clone()].into_iter().chain(session.conversation()).try_for_each(|it| it.set_mode(&mode))?;
        }
        "model" => session.base.set_model(words().as_deref()),
        "effort" => session.base.set_effort(words().as_deref()),
        "chat" if conversation_of(&value).is_some() => {
            // A hook may have changed the last conversation's mode, and the user expects to find it as they left it.
            let _ = session.base.set_mode(&session.mode());
            let is_other = |old: &Conversation| {
                conversation_of(&value).is_some_and(|new| !Arc::ptr_eq(&new.background, &old.background))
            };
            session.conversation().filter(is_other).inspect(Conversation::close);
            session.state.lock().insert(name.into(), value);
            session.open_conversation();
        }
        "draft" => session.front_end().set_draft(words().unwrap_or_default()),
        _ => drop(session.state.lock().insert(name.into(), value)),
    }
    Ok(())
}

fn highlight(session: &Session, code: &str, language: &str) -> Text {
    let theme = session.screen.lock().theme.clone();
    let mut highlighter = Highlighter::new(language, &theme);
    let lines = code.split('\n').map(|line| highlighter.line(line, &theme));
    lines.reduce(|above, line| above.then(&Text::plain("\n")).then(&line)).unwrap_or_default()
}

fn show(session: &Session, text: &Dynamic, options: &Map) -> Result<()> {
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
    session.screen.lock().show(&Text::of(text), &lead, &indent, fit);
    Ok(())
}

fn stream(session: &Session, piece: &str, words: &str) -> Result<()> {
    let mut screen = session.screen.lock();
    let style = screen.theme.style(words)?;
    screen.stream(piece, words, style);
    Ok(())
}

fn evaluate(session: &Arc<Session>, code: &str) -> Result<Dynamic> {
    let (scripts, mut kept) = (session.scripts(), std::mem::take(&mut *session.eval_scope.lock()));
    if !kept.variables.contains("repl") {
        kept.variables.push("repl", Handle(session.clone()));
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
    *session.eval_scope.lock() = kept;
    value
}
