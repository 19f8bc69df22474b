//! The functions that only the REPL's scripts and extensions' commands have.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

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
use crate::script::{Fallible, Invocation, Registrar, conversation_of, from_json, to_json};
use crate::types::{Error, Result};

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
    add.describe(
        "paint(text, style)",
        "Style some text. Wherever the REPL takes text, it takes a string, a `Text`, or an array of those.
         Control characters in it are spelled out, so nothing that a model or a tool says can drive the terminal.
         @param text: any
         @param style: string Styles of the palette, colours and attributes, such as `bold accent on #202020`.
         @returns Text",
    );
    native!("paint", |it, text: Dynamic, style: &str| Ok(Text::of(&text).over(it.screen.lock().theme.style(style)?)));
    add.describe(
        "highlight(code, language)",
        "Code in the palette's colours.
         @param code: string
         @param language: string A name or a file's ending. Code in an unknown one is left as it is.
         @returns Text",
    );
    native!("highlight", |it, code: &str, language: &str| Ok(highlight(&it, code, language)));
    add.describe("show(text, options)", "Add text to the scrollback, fitted to the window. `show(\"\")` makes a blank line unless there is one already.
         @param text: any
         @param options: map? `lead` goes before the first row and `indent` before the others. `fit` is `words`, `anywhere` or `clip`.");
    native!("show", |it, text: Dynamic| Ok(show(&it, &text, &Map::new())?));
    native!("show", |it, text: Dynamic, options: Map| Ok(show(&it, &text, &options)?));
    add.describe(
        "stream(piece, style)",
        "Add the next piece of some Markdown. Other output, or another style, ends it.
         @param piece: string
         @param style: string? A style for all of it.",
    );
    native!("stream", |it, piece: &str| Ok(stream(&it, piece, "")?));
    native!("stream", |it, piece: &str, style: &str| Ok(stream(&it, piece, style)?));
    add.describe(
        "status(lines)",
        "Replace the live lines at the bottom of the screen. While a script waits, they come from `repl::activity`.
         @param lines: array The lines, or `()` for none.",
    );
    native!("status", |it, lines: Dynamic| {
        // The line editor holds the lock while it calls the script, and then no key can go astray.
        if let Some(mut claim) = (!lines.is_unit()).then(|| it.console.try_lock_for(FRAME * 4)).flatten() {
            claim.expect_dialog();
        }
        it.screen.lock().set_status(lines_of(&lines));
        Ok(())
    });
    add.describe(
        "set_theme(name, shade)",
        "Use a palette from now on.
         @param name: string A shipped palette, or a file of the home's `themes/`.
         @param shade: string `light` or `dark`.",
    );
    native!("set_theme", |it, name: &str, shade: &str| {
        let (home, mut screen) = (it.engine.config().paths.home.clone(), it.screen.lock());
        screen.theme = Theme::load(home.as_deref(), name, shade, screen.theme.depth)?.into();
        Ok(())
    });
    add.describe(
        "read_key()",
        "Wait for a key. It is `()` after Ctrl-C, when the question has been withdrawn, and with no terminal.
         @returns map Its `name`, such as `y`, `enter`, `ctrl+t` or `paste`, and the `text` that it types.",
    );
    native!("read_key", |it| {
        Ok(from_json(&json!(keyboard::read_key(&it).map(|key| json!({ "name": key.name, "text": key.text })))))
    });
    add.describe(
        "read_line(prompt)",
        "Read a line that is kept out of the history. It is `()` if dismissed, and with nobody there.
         @param prompt: any
         @returns string",
    );
    native!("read_line", |it, prompt: Dynamic| Ok(from_json(&json!(read_line(&it, &Text::of(&prompt))?))));
    add.describe("interrupt()", "Stop the turn and the script's jobs, as Ctrl-C does.");
    native!("interrupt", |it| {
        it.interrupt();
        Ok(())
    });
    add.describe("run_hook(name, value)", "Call a function of `repl.rhai`, or an extension's command, by name, in the version that is in effect. Its error is shown, and gives `()`.
         @param name: string Such as `on_event` or `cmd_help`.
         @param value: any What it takes after `repl`.");
    native!("run_hook", |it, name: &str, value: Dynamic| Ok(it.hook(name, [value]).unwrap_or_default()));
    add.describe(
        "run_shown(command)",
        "Run a bash command with no gate. On a terminal, the command has that terminal until it ends.
         @param command: string
         @returns map Its `code`, and its `output` capped as a tool's is.",
    );
    native!("run_shown", |it, context: NativeCallContext, command: &str| shell::run(
        &it,
        &*Invocation::of(&context)?,
        command
    )
    .map(|ran| from_json(&ran)));
    add.describe(
        "evaluate(code)",
        "Evaluate Rhai. Variables, functions and imports last from one call to the next, and `repl` is among them.
         @param code: string",
    );
    native!("evaluate", |it, code: &str| Ok(evaluate(&it, code)?));
    add.describe("listing(kind)", "Facts that the commands list.
         @param kind: string `commands`, `pending`, `servers`, `processes`, `providers`, `models`, `themes`, `notes` or `brand`.");
    native!("listing", |it, context: NativeCallContext, kind: &str| {
        Ok(from_json(&Invocation::of(&context)?.wait_for_work(listings::of(&it, kind))?))
    });
    add.describe(
        "find_paths(part)",
        "The paths that start with `part`, or failing any, the project's that hold it. A folder ends in a slash.
         @param part: string
         @returns [string]",
    );
    native!("find_paths", |it, part: &str| {
        Ok(from_json(&json!(listings::paths_like(&it.engine.config().paths.cwd, part))))
    });
    add.describe(
        "find_model(name)",
        "A model's full `name` and its `context_window`. It throws if the model cannot be used, as for want of a key.
         @param name: any `PROVIDER:ID`, an alias, or `()` for the one in use.
         @returns map",
    );
    native!("find_model", |it, name: Dynamic| {
        Ok(from_json(&it.engine.describe_model(name.into_string().ok().or(it.base.model()).as_deref())?))
    });
    add.describe(
        "approve_pending(item)",
        "Approve something that the project supplies, exactly as it was listed. It takes effect at `reload()`.
         @param item: map A row of `listing(\"pending\")`.",
    );
    native!("approve_pending", |it, item: Map| Ok(listings::approve(&it, &to_json(&item.into())?)?));
    add.describe(
        "store_key(provider, key)",
        "Store a provider's key in the home. It takes effect at `reload()`.
         @param provider: string
         @param key: string
         @returns string The file that holds it.",
    );
    native!("store_key", |it, provider: &str, key: &str| {
        Ok(it.engine.config().store_key(provider, key, false)?.display().to_string())
    });
    add.describe(
        "read_attachment(path)",
        "Read a file of at most 5 MB to send to a model. Files that hold keys are refused.
         @param path: string
         @returns map Its `text`, a folder's names as `text`, or an `image` for the option `images`.",
    );
    native!("read_attachment", |it, path: &str| Ok(from_json(&attachments::read(&it.engine.library(), path)?)));
    add.describe(
        "read_prompt(server, name, args)",
        "Fill in one of an MCP server's prompts. `listing(\"servers\")` has their names and arguments.
         @param server: string
         @param name: string
         @param args: map Strings by name.
         @returns map Its `text` and `images`.",
    );
    native!("read_prompt", |it, context: NativeCallContext, server: &str, name: &str, args: Map| {
        let args = args.into_iter().map(|(name, value)| (name.into(), value.to_string().into())).collect();
        Ok(from_json(&Invocation::of(&context)?.wait_for_work(it.engine.read_prompt(server, name, args))?))
    });
    add.describe(
        "read_resource(server, uri)",
        "Read one of an MCP server's resources.
         @param server: string
         @param uri: string
         @returns map Its `text` and `images`.",
    );
    native!("read_resource", |it, context: NativeCallContext, server: &str, uri: &str| {
        Ok(from_json(&Invocation::of(&context)?.wait_for_work(it.engine.read_resource(server, uri))?))
    });
    add.describe(
        "tell_editor(update)",
        "In an editor, send a `session/update` of the Agent Client Protocol.
         @param update: map With its `sessionUpdate`.",
    );
    native!("tell_editor", |it, update: Map| {
        it.editor.as_ref().ok_or(NO_EDITOR)?.update(to_json(&update.into())?);
        Ok(())
    });
    add.describe(
        "ask_editor(method, params)",
        "In an editor, send a request for this session and wait. It is `()` if refused, cancelled or withdrawn.
         @param method: string Such as `session/request_permission`.
         @param params: map",
    );
    native!("ask_editor", |it, method: &str, params: Map| {
        let is_cancelled = || {
            // The user may change the mode while a dialog is open.
            it.tasks.make_calls();
            it.interrupts.load(Relaxed) > 0 || it.end.is_cancelled() || it.is_withdrawn()
        };
        let answer = it.editor.as_ref().ok_or(NO_EDITOR)?.request(method, to_json(&params.into())?, &is_cancelled);
        Ok(from_json(&answer.unwrap_or_default()))
    });
    add.describe(
        "take_shown()",
        "In an editor, the text that scripts have shown or printed since this was last called.
         @returns string",
    );
    native!("take_shown", |it| it.editor.as_ref().map(|_| it.screen.lock().take()).ok_or(NO_EDITOR.into()));
    add.describe(
        "status_lines()",
        "What each extension's `status_line(repl)` gives, for the footer to show.
         @returns array",
    );
    native!("status_lines", |it| Ok(it.scripts().status_lines(&it)));
    add.describe("queue(line)", "Handle a line after the turn, as if it were entered then. If the user stopped the turn, it becomes their draft.
         @param line: string");
    native!("queue", |it, line: &str| {
        it.queue(line.into());
        Ok(())
    });

    add.value::<Text>("Text", Text::unstyled);
    add.describe(
        "width(text)",
        "How many cells of the screen some text takes.
         @param text: any
         @returns int",
    );
    add.function("width", |text: Dynamic| Ok(Text::of(&text).width() as i64));
    add.describe(
        "clip(text, width)",
        "The first line of some text, cut to a width with an ellipsis.
         @param text: any
         @param width: int
         @returns Text",
    );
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
