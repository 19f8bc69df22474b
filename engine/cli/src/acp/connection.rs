//! JSON-RPC over stdio, one message to a line.
//!
//! A thread of its own reads, so an answer arrives even while every other thread waits for one.

use std::collections::HashMap;
use std::io::{BufRead, Read};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::time::Duration;

use agent_client_protocol_schema::v1::{Error as Fault, ErrorCode};
use parking_lot::Mutex;
use rhagent_core::text::{MESSAGE_LIMIT, decode};

use serde_json::{Value, json};

use crate::console;

const PATIENCE: Duration = Duration::from_millis(20);

pub fn fault(code: ErrorCode, message: impl std::fmt::Display) -> Fault {
    Fault::new(code.into(), message.to_string())
}

/// The duty to answer one request. Dropping it answers with an error, so that no editor waits for ever.
pub struct Reply(Option<Value>);

impl Reply {
    pub fn send(mut self, outcome: Result<Value, Fault>) {
        let Some(id) = self.0.take() else { return };
        console::out_json(&match outcome {
            Ok(result) => json!({ "jsonrpc": "2.0", "id": id, "result": result }),
            Err(fault) => json!({ "jsonrpc": "2.0", "id": id, "error": fault }),
        });
    }
}

impl Drop for Reply {
    fn drop(&mut self) {
        if let Some(id) = self.0.take() {
            Self(Some(id)).send(Err(fault(ErrorCode::RequestCancelled, "the session has ended")));
        }
    }
}

/// A request, or a notification, whose reply goes nowhere.
pub struct Incoming {
    pub method: String,
    pub params: Value,
    pub reply: Reply,
}

/// The editor's result, or the message of its error.
pub type Answer = Result<Value, String>;

#[derive(Default)]
pub struct Connection {
    last_id: AtomicU64,
    waiting: Mutex<HashMap<u64, Sender<Answer>>>,
}

impl Connection {
    /// Reads stdin until it ends, and gives the editor's requests and notifications in their order.
    pub fn listen(self: &Arc<Self>) -> tokio::sync::mpsc::UnboundedReceiver<Incoming> {
        let (connection, (sender, incoming)) = (self.clone(), tokio::sync::mpsc::unbounded_channel());
        std::thread::spawn(move || {
            let (mut stdin, mut line) = (std::io::stdin().lock(), Vec::new());
            while (&mut stdin).take(MESSAGE_LIMIT as u64).read_until(b'\n', &mut line).is_ok_and(|length| length > 0) {
                if line.len() == MESSAGE_LIMIT && !line.ends_with(b"\n") {
                    let _ = stdin.skip_until(b'\n');
                    refuse(
                        id_at_start(&line),
                        ErrorCode::InvalidRequest,
                        format!("a message may have {} MB", MESSAGE_LIMIT >> 20),
                    );
                } else if let Some(message) = connection.sort(decode(&line).trim()) {
                    let _ = sender.send(message);
                }
                line.clear();
            }
            connection.waiting.lock().clear();
        });
        incoming
    }

    /// Hands an answer to whoever waits for it, and refuses what is no message.
    fn sort(&self, line: &str) -> Option<Incoming> {
        let parsed = rhagent_core::json::parse::<Value>(Some(line).filter(|line| !line.is_empty())?);
        let mut message =
            parsed.map_err(|error| refuse(Value::Null, ErrorCode::ParseError, format!("bad JSON: {error}"))).ok()?;
        let id = message.get("id").cloned();
        if let Some(method) = message["method"].as_str().map(String::from) {
            return Some(Incoming { method, params: message["params"].take(), reply: Reply(id) });
        }
        let answer = match (message.get("error").filter(|error| !error.is_null()), message.get("result")) {
            (Some(error), _) => Err(error["message"].as_str().unwrap_or("no reason was given").to_owned()),
            (None, Some(_)) => Ok(message["result"].take()),
            (None, None) => {
                refuse(id.unwrap_or_default(), ErrorCode::InvalidRequest, "a request needs a `method`".into());
                return None;
            }
        };
        let _ = self.waiting.lock().remove(&id?.as_u64()?)?.send(answer);
        None
    }

    pub fn notify(&self, method: &str, params: Value) {
        console::out_json(&json!({ "jsonrpc": "2.0", "method": method, "params": params }));
    }

    /// Blocks until the editor answers, or until `is_cancelled`.
    pub fn request(&self, method: &str, params: Value, is_cancelled: &dyn Fn() -> bool) -> Option<Answer> {
        let (id, (sender, answer)) = (self.last_id.fetch_add(1, Relaxed), channel());
        self.waiting.lock().insert(id, sender);
        console::out_json(&json!({ "jsonrpc": "2.0", "id": id, "method": method, "params": params }));
        loop {
            match answer.recv_timeout(PATIENCE) {
                Ok(answer) => return Some(answer),
                Err(RecvTimeoutError::Timeout) if !is_cancelled() => {}
                Err(_) => break,
            }
        }
        if self.waiting.lock().remove(&id).is_some() {
            self.notify("$/cancel_request", json!({ "requestId": id }));
        }
        None
    }
}

fn refuse(id: Value, code: ErrorCode, message: String) {
    Reply(Some(id)).send(Err(fault(code, message)));
}

/// The id of a request that is too long to read, if that comes before its parameters. The editor waits under it.
fn id_at_start(line: &[u8]) -> Value {
    let start = decode(&line[..200]);
    let head = start.split_once("\"params\"").map(|(head, _)| format!("{head}\"params\": 0}}"));
    head.and_then(|head| serde_json::from_str::<Value>(&head).ok()?.get("id").cloned()).unwrap_or_default()
}
