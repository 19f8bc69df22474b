//! `with_setup` and `judge_call`: what a script needs to try the agent as it would be with other settings and scripts.

use std::any::Any;
use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use rhagent_config::{Relocation, expand_path};
use rhagent_core::script::{Fallible, Invocation, from_json, to_arguments};
use rhagent_core::text::plain;
use rhagent_core::{DirectCall, Error, Journal, RunResult, Status};
use rhagent_host::journal::{JournalFile, Redo};
use rhagent_host::script::natives::{Job, Portable};
use rhagent_host::{Builder, Engine};
use rhai::{Dynamic, FnPtr, Map, NativeCallContext};
use serde::Deserialize;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Setup {
    settings: toml::Table,
    extensions: Vec<String>,
    scripts: HashMap<String, String>,
    model: Option<String>,
    mode: Option<String>,
    journal: Option<String>,
    dry_run: bool,
    folder: Option<String>,
    stores: Option<String>,
    hide: Vec<String>,
    show: Vec<String>,
}

impl Setup {
    /// Lays it over the command's own set-up. Nobody approves anything there, whatever the flags say.
    fn over(self, mut builder: Builder, locate: &dyn Fn(&String) -> PathBuf) -> Fallible<Builder> {
        let mut settings = builder.config.unwrap_or_default().parse().map_err(Error::config)?;
        rhagent_config::merge(&mut settings, self.settings);
        builder.config = Some(settings.to_string());
        builder.extensions.extend(self.extensions.iter().map(locate));
        builder.scripts.extend(self.scripts);
        builder.folders.clear();
        builder.relocation = Some(Relocation {
            folder: self.folder.as_ref().map(locate),
            stores: self.stores.as_ref().map(locate),
            hide: self.hide.iter().map(locate).collect(),
            show: self.show.iter().map(locate).collect(),
        });
        (builder.controls.approver, builder.is_dry_run) = (None, self.dry_run);
        builder = self.model.into_iter().fold(builder, Builder::model);
        builder = self.mode.into_iter().fold(builder, Builder::mode);
        // A policy may decide otherwise where there is nobody to ask.
        Ok(if self.dry_run { builder.approve(async |_| false) } else { builder })
    }
}

/// `register` adds the command line's functions, as they are for the new engine.
pub fn with_setup(
    context: &NativeCallContext,
    builder: Builder,
    options: Map,
    work: FnPtr,
    register: impl FnOnce(&Engine, &mut rhai::Engine) -> Box<dyn Any> + Send + 'static,
) -> Fallible<Job> {
    let starter = Invocation::of(context)?;
    let locate = |path: &String| expand_path(path, &starter.cwd());
    let mut options = to_arguments(options)?;
    options.retain(|_, value| !value.is_null());
    let setup = Setup::deserialize(options).map_err(|error| format!("bad set-up: {error}"))?;
    let journal = setup.journal.as_ref().map(locate);
    let engine = setup.over(builder, &locate)?.build()?;

    let cancel = starter.jobs().child_token();
    let mut job = engine.invocation(cancel.clone());
    (job.printer, job.events, job.tap) = (starter.printer.clone(), starter.events.clone(), starter.tap.clone());
    job.set_owner(starter.owner());
    if let Some(file) = journal {
        let redo = Redo { stale: false, failed: true };
        job.options.journal =
            Some(JournalFile::open(&file, redo, engine.runtime().config.clone())? as Arc<dyn Journal>);
    }
    let job = Arc::new(job);
    let work = Portable::new(context, work, &job)?;
    let own = engine.clone();
    let call = move |job: &Arc<Invocation>| {
        let mut rhai = job.engine();
        let _command = register(&own, &mut rhai);
        work.call(job, &rhai)
    };
    Ok(Job::new(starter.clone(), cancel, async move {
        let ended = job.on_thread(call).await;
        engine.shutdown().await;
        let result = |data| RunResult { text: plain(&data), data, ..RunResult::new(Status::Ok) };
        ended.map_or_else(|error| RunResult::from_error(&job.refusal().unwrap_or(error)), result)
    }))
}

pub fn judge_call(context: NativeCallContext, agent: &str, tool: &str, args: Map) -> Fallible<Dynamic> {
    let invocation = Invocation::of(&context)?;
    let call = DirectCall { options: invocation.run_options(), cancel: invocation.work(), ..DirectCall::new(agent) };
    Ok(from_json(&invocation.wait(call.judge(invocation.host()?.runtime(), tool, to_arguments(args)?))?))
}
