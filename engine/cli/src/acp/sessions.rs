//! Opens, finds and closes an editor's sessions. Each has an engine of its own, since each has its own folder and servers.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use agent_client_protocol_schema::ProtocolVersion;
use agent_client_protocol_schema::v1::{Error as Fault, ErrorCode, NewSessionRequest, PromptRequest};
use futures::future::{BoxFuture, join_all};
use parking_lot::Mutex;
use rhagent_core::{Error, ErrorKind};
use rhagent_host::{Builder, HostedLibrary};
use serde_json::{Value, json};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use tokio_util::sync::CancellationToken;

use super::connection::{Connection, Incoming, Reply, fault};
use super::editor::SessionEditor;
use super::requests;
use super::worker::Worker;

const PAGE: usize = 200;
/// Those that an editor with a terminal offers to log in to.
const USUAL_PROVIDERS: [&str; 4] = ["anthropic", "openai", "gemini", "openrouter"];

/// What every session starts from.
pub struct Launcher {
    pub builder: Builder,
    /// The command line, as `repl.flags` shows it.
    pub flags: Value,
}

struct Agent {
    launcher: Launcher,
    connection: Arc<Connection>,
    /// What the editor said that it can do.
    capabilities: Mutex<Value>,
    sessions: Mutex<HashMap<String, Arc<Worker>>>,
    /// Sessions open and close one at a time, since a conversation's file can be held only once.
    changes: UnboundedSender<BoxFuture<'static, ()>>,
}

/// Serves until the editor goes or `end` is cancelled, and then closes every session.
pub async fn serve(launcher: Launcher, end: &CancellationToken) {
    let ((connection, capabilities, sessions), (changes, mut due)) = (Default::default(), unbounded_channel());
    let agent = Arc::new(Agent { launcher, connection, capabilities, sessions, changes });
    let mut incoming = agent.connection.listen();
    tokio::spawn(async move {
        while let Some(change) = due.recv().await {
            change.await;
        }
    });
    while let Some(Some(message)) = end.run_until_cancelled(incoming.recv()).await {
        agent.handle(message);
    }
    let (last, is_settled) = tokio::sync::oneshot::channel::<()>();
    agent.in_turn(async { drop(last) });
    let _ = is_settled.await;
    let sessions = std::mem::take(&mut *agent.sessions.lock());
    join_all(sessions.values().map(|session| session.close())).await;
}

impl Agent {
    fn handle(self: &Arc<Self>, Incoming { method, mut params, reply }: Incoming) {
        requests::complete(&mut params);
        tracing::debug!(%method, "the editor asks");
        let agent = self.clone();
        match method.as_str() {
            "initialize" => reply.send(self.initialize(&params)),
            "authenticate" => {
                let model = self.launcher.builder.clone().build().and_then(|engine| engine.describe_model(None));
                reply.send(model.map(|_| json!({})).map_err(|error| fault(ErrorCode::AuthRequired, error)));
            }
            "session/list" => reply.send(self.list(&params)),
            "session/new" | "session/load" | "session/resume" => {
                self.in_turn(async move {
                    match agent.open(&method, &params).await {
                        Ok((session, answer)) => {
                            reply.send(Ok(answer));
                            // An editor drops news of a session that it does not know yet.
                            session.queue("on_ready", Value::Null, drop);
                        }
                        Err(fault) => reply.send(Err(fault)),
                    }
                });
            }
            "session/prompt"
            | "session/cancel"
            | "session/close"
            | "session/set_mode"
            | "session/set_config_option" => match self.find(&params) {
                Ok(session) => self.pass_on(&method, &params, session, reply),
                Err(fault) => reply.send(Err(fault)),
            },
            _ => reply.send(Err(fault(ErrorCode::MethodNotFound, format!("unknown method `{method}`")))),
        }
    }

    fn in_turn(&self, change: impl Future<Output = ()> + Send + 'static) {
        let _ = self.changes.send(Box::pin(change));
    }

    fn initialize(&self, params: &Value) -> Result<Value, Fault> {
        // Whichever version the editor names, it is told ours, and decides.
        params.get("protocolVersion").ok_or(fault(ErrorCode::InvalidParams, "`protocolVersion` is missing"))?;
        *self.capabilities.lock() = params["clientCapabilities"].clone();
        // Some editors try the first method unasked, so that one only looks for a key.
        let advice = "Run `rhagent login PROVIDER` in a terminal, and then choose this";
        let mut methods = vec![json!({ "id": "stored", "name": "Use a stored key", "description": advice })];
        if params["clientCapabilities"]["auth"]["terminal"] == true {
            let login = |it| json!({ "type": "terminal", "id": it, "name": format!("Log in to {it}"), "args": ["--login", it] });
            methods.extend(USUAL_PROVIDERS.map(login));
        }
        Ok(json!({
            "protocolVersion": ProtocolVersion::V1,
            "agentInfo": { "name": "rhagent", "title": "rhagent", "version": env!("CARGO_PKG_VERSION") },
            "authMethods": methods,
            "agentCapabilities": {
                "loadSession": true,
                "promptCapabilities": { "image": true, "audio": false, "embeddedContext": true },
                "mcpCapabilities": { "http": true, "sse": true },
                "sessionCapabilities": { "list": {}, "resume": {}, "close": {} },
            },
        }))
    }

    fn builder_in(&self, cwd: &Path) -> Result<Builder, Fault> {
        if !cwd.is_absolute() || !cwd.is_dir() {
            return Err(fault(ErrorCode::InvalidParams, format!("{} is no absolute path of a folder", cwd.display())));
        }
        Ok(self.launcher.builder.clone().cwd(cwd))
    }

    fn list(&self, params: &Value) -> Result<Value, Fault> {
        let cwd = params["cwd"].as_str().map_or_else(std::env::current_dir, |it| Ok(PathBuf::from(it)));
        let (cwd, now) = (cwd.map_err(|error| failure(error.into()))?, jiff::Timestamp::now().as_second());
        let row = |saved: Value| {
            let updated = jiff::Timestamp::from_second(now - saved["age_seconds"].as_i64().unwrap_or(0));
            let updated = updated.unwrap_or_default().to_string();
            json!({ "sessionId": saved["id"], "cwd": cwd.to_string_lossy(), "title": saved["title"], "updatedAt": updated })
        };
        let start = params["cursor"].as_str().map_or(Ok(0), str::parse::<u32>);
        let start = start.map_err(|_| fault(ErrorCode::InvalidParams, "that is no cursor of ours"))? as usize;
        let saved = self.builder_in(&cwd)?.build().map_err(failure)?.list_conversations(start + PAGE + 1);
        let next = (saved.len() > start + PAGE).then(|| (start + PAGE).to_string());
        Ok(
            json!({ "sessions": saved.into_iter().skip(start).take(PAGE).map(row).collect::<Value>(), "nextCursor": next }),
        )
    }

    async fn open(&self, method: &str, params: &Value) -> Result<(Arc<Worker>, Value), Fault> {
        // A request to load or resume has the same fields, and an id.
        let opening: NewSessionRequest = requests::read(params)?;
        let id = (method != "session/new").then(|| id_in(params)).transpose()?;
        let already_open = id.and_then(|id| self.sessions.lock().get(id).cloned());
        let (session, editor) = match already_open {
            Some(session) => (session, None),
            None => self.start(&opening, id).await.map(|(session, editor)| (session, Some(editor)))?,
        };
        let (sender, opened) = tokio::sync::oneshot::channel();
        session.interject("on_open", json!({ "replay": method == "session/load" }), |it| drop(sender.send(it)));
        let mut answer = match opened.await.unwrap_or_else(|_| Err(Error::interrupted())) {
            Ok(answer) if answer["sessionId"].is_string() => answer,
            other => {
                if editor.is_some() {
                    session.close().await;
                }
                let error = other.err().unwrap_or(Error::new(ErrorKind::Script, "`on_open` gave no `sessionId`"));
                return Err(fault(
                    if id.is_some() && editor.is_some() {
                        ErrorCode::ResourceNotFound
                    } else {
                        ErrorCode::InternalError
                    },
                    error,
                ));
            }
        };
        if let Some(editor) = editor {
            let id = editor.id.get_or_init(|| answer["sessionId"].as_str().unwrap_or_default().into());
            self.sessions.lock().insert(id.clone(), session.clone());
        }
        if let Some(fields) = answer.as_object_mut().filter(|_| id.is_some()) {
            fields.shift_remove("sessionId");
        }
        Ok((session, answer))
    }

    async fn start(
        &self,
        opening: &NewSessionRequest,
        id: Option<&str>,
    ) -> Result<(Arc<Worker>, Arc<SessionEditor>), Fault> {
        let (mut flags, capabilities) = (self.launcher.flags.clone(), self.capabilities.lock().clone());
        let editor = Arc::new(SessionEditor {
            connection: self.connection.clone(),
            id: id.map(|id| id.to_owned().into()).unwrap_or_default(),
            folder: (opening.cwd.clone(), rhagent_config::resolve(&opening.cwd)),
            reads: capabilities["fs"]["readTextFile"] == true,
            writes: capabilities["fs"]["writeTextFile"] == true,
        });
        (flags["resume"], flags["capabilities"]) = (json!(id), capabilities);
        let mut builder = self.builder_in(&opening.cwd)?;
        let servers = requests::config_of(&opening.mcp_servers, &opening.cwd);
        builder.config = Some(format!("{}\n{servers}", builder.config.unwrap_or_default()));
        builder.buffers = Some(editor.clone());
        Ok((Worker::start(builder, flags, editor.clone()).await.map_err(failure)?.into(), editor))
    }

    fn find(&self, params: &Value) -> Result<Arc<Worker>, Fault> {
        let id = id_in(params)?;
        self.sessions
            .lock()
            .get(id)
            .cloned()
            .ok_or_else(|| fault(ErrorCode::ResourceNotFound, format!("no session {id} is open")))
    }

    fn pass_on(&self, method: &str, params: &Value, session: Arc<Worker>, reply: Reply) {
        let invalid = |error| fault(ErrorCode::InvalidParams, error);
        match method {
            "session/prompt" => {
                let engine = session.session.engine.clone();
                let environment = engine.library().environment();
                match requests::read(params).and_then(|it: PromptRequest| requests::parts_of(it.prompt, &environment)) {
                    Ok(parts) => session.queue("on_prompt", parts, move |outcome| {
                        let failure = |error: Error| match engine.describe_model(None) {
                            Err(lack) if error.message().contains(lack.message()) => {
                                fault(ErrorCode::AuthRequired, error)
                            }
                            _ => failure(error),
                        };
                        let reason = outcome.unwrap_or(Ok("cancelled".into()));
                        reply.send(reason.map(|reason| json!({ "stopReason": reason })).map_err(failure));
                    }),
                    Err(fault) => reply.send(Err(fault)),
                }
            }
            "session/cancel" => {
                session.cancel();
                reply.send(Ok(json!({})));
            }
            "session/close" => {
                self.sessions.lock().retain(|_, other| !Arc::ptr_eq(other, &session));
                self.in_turn(async move {
                    session.close().await;
                    reply.send(Ok(json!({})));
                });
            }
            "session/set_mode" => {
                let setting = json!({ "id": "mode", "value": params["modeId"] });
                session.interject("on_setting", setting, move |it| reply.send(it.map(|_| json!({})).map_err(invalid)));
            }
            _ => {
                let setting = json!({ "id": params["configId"], "value": params["value"] });
                session.interject("on_setting", setting, move |it| reply.send(it.map_err(invalid)));
            }
        }
    }
}

fn id_in(params: &Value) -> Result<&str, Fault> {
    let id = params["sessionId"].as_str().filter(|id| !id.is_empty());
    id.ok_or_else(|| fault(ErrorCode::InvalidParams, "`sessionId` is missing"))
}

fn failure(error: Error) -> Fault {
    let was_cancelled = error.kind() == ErrorKind::Interrupted;
    fault(if was_cancelled { ErrorCode::RequestCancelled } else { ErrorCode::InternalError }, error)
}
