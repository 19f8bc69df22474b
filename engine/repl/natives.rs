//! The functions that only the REPL's scripts have. Each is described in `stdlib/native/7-repl.txt`.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, LazyLock};

use base64::prelude::{BASE64_STANDARD, Engine as _};
use regex::Regex;
use rhai::{AST, Dynamic, Map, Module, NativeCallContext, Scope};
use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};

use super::editor::{self, Read};
use super::highlight::Highlighter;
use super::scripts::Scripts;
use super::text::{Fit, Text};
use super::theme::Theme;
use super::{Repl, driver, keyboard, listings, tasks};
use crate::config::{disk, expand_path};
use crate::script::{Fallible, Invocation, Registrar, from_json};
use crate::types::text::cap;
use crate::types::{Error, Result};

/// The most that providers commonly accept.
const LARGEST_IMAGE: u64 = 5 << 20;

/// The value of `repl`: state that scripts keep, and a few properties that reach the engine.
#[derive(Clone)]
pub struct Handle(pub Arc<Repl>);

/// What `evaluate` keeps from one line to the next.
#[derive(Default)]
pub struct EvalScope {
    variables: Scope<'static>,
    functions: AST,
    imports: String,
}

pub fn module(repl: &Arc<Repl>) -> Arc<Module> {
    let mut module = Module::new();
    let add = &mut Registrar(&mut module);
    /// Registers a function that has the REPL as `$repl`.
    macro_rules! native {
        ($name:literal, |$repl:ident $(, $arg:ident: $kind:ty)*| $body:expr) => {{
            let $repl = repl.clone();
            add.function($name, move |$($arg: $kind),*| -> Fallible<_> { $body });
        }};
    }
    native!("paint", |it, text: Dynamic, style: &str| Ok(Text::of(&text).over(it.screen.lock().theme.style(style)?)));
    native!("highlight", |it, code: &str, language: &str| Ok(highlight(&it, code, language)));
    native!("show", |it, text: Dynamic| Ok(show(&it, &text, &Map::new())?));
    native!("show", |it, text: Dynamic, options: Map| Ok(show(&it, &text, &options)?));
    native!("stream", |it, piece: &str| Ok(stream(&it, piece, "")?));
    native!("stream", |it, piece: &str, style: &str| Ok(stream(&it, piece, style)?));
    native!("status", |it, lines: Dynamic| {
        it.screen.lock().set_status(tasks::lines_of(&lines));
        Ok(())
    });
    native!("set_theme", |it, name: &str, shade: &str| {
        let (home, mut screen) = (it.engine.runtime().config.paths.home.clone(), it.screen.lock());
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
    native!("run_shown", |it, context: NativeCallContext, command: &str| run_shown(&it, &context, command));
    native!("evaluate", |it, code: &str| Ok(evaluate(&it, code)?));
    native!("reload", |it| Ok(reload(&it)?));
    native!("listing", |it, context: NativeCallContext, kind: &str| {
        Ok(from_json(&Invocation::of(&context)?.wait_for_work(listings::of(&it, kind))?))
    });
    native!("find_paths", |it, part: &str| {
        Ok(from_json(&json!(listings::paths_like(&it.engine.runtime().config.paths.cwd, part))))
    });
    native!("find_model", |it, name: Dynamic| {
        let model = it.engine.runtime().model(name.into_string().ok().as_deref())?;
        Ok(from_json(&json!({ "name": model.name, "context_window": model.context_window })))
    });
    native!("approve_pending", |it, item: Map| Ok(listings::approve(&it, &crate::script::to_json(&item.into())?)?));
    native!("store_key", |it, provider: &str, key: &str| {
        Ok(it.engine.runtime().config.store_key(provider, key, false)?.display().to_string())
    });
    native!("read_attachment", |it, path: &str| Ok(read_attachment(&it, path)?));

    add.value::<Text>("Text", Text::unstyled);
    add.function("width", |text: Dynamic| Ok(Text::of(&text).width() as i64));
    add.function("clip", |text: Dynamic, width: i64| {
        Ok(Text::of(&text).rows(width.max(0) as usize, Fit::Clip).swap_remove(0))
    });
    add.value::<Handle>("Repl", |_| "repl".into());
    add.function("index$get$", |handle: &mut Handle, name: &str| Ok(get(&handle.0, name)));
    add.function("index$set$", |handle: &mut Handle, name: &str, value: Dynamic| Ok(set(&handle.0, name, value)?));
    module.build_index();
    module.into()
}

fn get(repl: &Repl, name: &str) -> Dynamic {
    let controls = &repl.engine.services.controls;
    from_json(&match name {
        "mode" => json!(repl.engine.runtime().mode()),
        "model" => json!(controls.read().model),
        "effort" => json!(controls.read().effort),
        "draft" => json!(repl.type_ahead.lock().draft),
        "queued" => json!(repl.type_ahead.lock().queued),
        "columns" => json!(repl.screen.lock().columns),
        "rows" => json!(repl.screen.lock().rows),
        "plain" => json!(repl.is_plain),
        "background" => json!(super::background::shade(repl)),
        "flags" => repl.flags.clone(),
        _ => return repl.state.lock().get(name).cloned().unwrap_or_default(),
    })
}

fn set(repl: &Repl, name: &str, value: Dynamic) -> Result<()> {
    let (controls, words) = (&repl.engine.services.controls, || (!value.is_unit()).then(|| value.to_string()));
    match name {
        "mode" => controls.write().mode = words().map(|mode| mode.parse()).transpose()?,
        "model" => controls.write().model = words(),
        "effort" => controls.write().effort = words(),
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
        return Ok(repl.has_person.then(|| driver::read_plain(repl, prompt)).flatten());
    }
    let (mut typed, mut position) = (String::new(), None);
    while !repl.end.is_cancelled() && !repl.tasks.is_withdrawn() {
        repl.wake.store(false, Relaxed);
        match editor::read(repl, prompt, &typed, position, false)? {
            Read::Line(line) => return Ok(Some(line)),
            Read::Paused { draft, cursor, .. } => (typed, position) = (draft, Some(cursor)),
            Read::Cancelled(_) | Read::End => break,
        }
    }
    Ok(None)
}

fn run_shown(repl: &Repl, context: &NativeCallContext, command: &str) -> Fallible<Dynamic> {
    const LONGEST_LINE: u64 = 64 << 10;
    static COLOURS: LazyLock<Regex> = LazyLock::new(|| Regex::new("\x1b\\[[0-9;]*[mK]").expect("it is valid"));
    let (invocation, library) = (Invocation::of(context)?, repl.engine.library());
    let (environment, limits) = (&library.environment, &library.config.settings.limits);
    let (most_lines, most_bytes) = (limits.result_lines.get(), limits.result_bytes.get());
    let work = async {
        let mut child =
            environment.children.spawn(environment.launch(&["bash", "-c", command], &invocation.cwd(), false))?;
        let mut pipe = BufReader::new(child.stdout.take().ok_or_else(|| Error::failed("it has no output"))?);
        let (mut output, mut bytes) = (String::new(), Vec::new());
        while (&mut pipe).take(LONGEST_LINE).read_until(b'\n', &mut bytes).await? > 0 {
            let whole = String::from_utf8_lossy(&bytes);
            // Of a line that redraws itself, as a progress bar does, the last state is shown.
            let last = whole.trim_end_matches(['\n', '\r']).rsplit('\r').next().unwrap_or_default();
            let line = library.config.keys.mask(&COLOURS.replace_all(last, "")).into_owned();
            repl.screen.lock().print(&Text::plain(&line));
            output.extend([&line, "\n"]);
            if output.len() > 4 * most_bytes {
                output = cap(&output, most_lines, most_bytes, 0).into_owned();
            }
            bytes.clear();
        }
        Ok(json!({ "code": child.wait().await?.code(), "output": cap(&output, most_lines, most_bytes, 0) }))
    };
    Ok(from_json(&invocation.wait_for_work(work)?))
}

fn evaluate(repl: &Arc<Repl>, code: &str) -> Result<Dynamic> {
    static IMPORT: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"\bimport +"[^"]+" +as +\w+"#).expect("it is valid"));
    let (scripts, mut bench) = (repl.scripts(), std::mem::take(&mut *repl.eval_scope.lock()));
    if !bench.variables.contains("repl") {
        bench.variables.push("repl", Handle(repl.clone()));
    }
    let value = scripts.invocation.library.compile("input", &format!("{}{code}", bench.imports)).and_then(|ast| {
        let mut whole = bench.functions.merge(&ast);
        bench.functions = whole.set_source("input").clone_functions_only();
        scripts.invocation.evaluate(&scripts.engine, &mut bench.variables, &whole)
    });
    // Rhai forgets an import when its line ends, so the statement is run again before each later one.
    bench.imports.extend(IMPORT.find_iter(code).filter(|_| value.is_ok()).map(|found| format!("{}; ", found.as_str())));
    *repl.eval_scope.lock() = bench;
    value
}

/// Reloads the engine, and then the REPL's scripts if they are sound. The function that is running ends as it began.
fn reload(repl: &Arc<Repl>) -> Result<()> {
    repl.engine.reload().map_err(|error| Error::failed(format!("{error}\nNothing was reloaded.")))?;
    let checked = Scripts::load(repl).and_then(|scripts| scripts.prompt(repl).map(|_| scripts));
    let kept = |error| Error::failed(format!("{error}\nThe REPL keeps its last good scripts. The rest was reloaded."));
    *repl.scripts.lock() = Some(checked.map_err(kept)?);
    Ok(())
}

/// A picture, known by its first bytes, or a text. Files that hold keys are refused, as they are for the file tools.
fn read_attachment(repl: &Repl, shown: &str) -> Result<Dynamic> {
    let library = repl.engine.library();
    let path = expand_path(shown, &library.config.paths.cwd);
    if path.is_dir() {
        let names = disk::entries(&path).into_iter().filter_map(|it| Some(it.file_name()?.display().to_string()));
        return Ok(from_json(&json!({ "text": names.collect::<Vec<_>>().join("\n") })));
    }
    library.environment.open(&path, shown)?;
    let bytes =
        disk::read_bytes(&path, LARGEST_IMAGE).map_err(|it| Error::failed(format!("cannot attach {shown}: {it}")))?;
    let kind = match bytes.as_slice() {
        [0x89, b'P', b'N', b'G', ..] => "png",
        [0xff, 0xd8, 0xff, ..] => "jpeg",
        [b'G', b'I', b'F', b'8', b'7' | b'9', b'a', ..] => "gif",
        [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => "webp",
        _ => {
            let text = crate::types::text::decode(&bytes);
            if text.contains('\0') {
                return Err(Error::failed(format!("cannot attach {shown}: it is neither text nor a picture")));
            }
            return Ok(from_json(&json!({ "text": text })));
        }
    };
    Ok(from_json(&json!({ "image": { "media_type": format!("image/{kind}"), "data": BASE64_STANDARD.encode(bytes) } })))
}
