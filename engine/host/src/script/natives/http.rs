//! `http`: one request, to the address that the script names and no other.
//!
//! An error names only the origin, since a path, a query or a header may hold a secret.

use crate::script::started::acting;
use std::collections::VecDeque;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use reqwest::header::{CONTENT_TYPE, HeaderName, HeaderValue, LOCATION};
use reqwest::{Method, Request, Response, StatusCode, Url};
use rhagent_core::script::{Fallible, Invocation, Registrar, from_json, seconds, to_json};
use rhagent_core::text::{MESSAGE_LIMIT, decode, decode_piece, plain};
use rhagent_core::{Arguments, Error, Result};
use rhagent_http::{Http, describe_error};
use rhai::{Dynamic, FnPtr, Map, NativeCallContext};
use serde_json::{Value, json};
use tokio::time::{Instant, timeout_at};

use crate::hosted::Hosted;

const OPTIONS: [&str; 7] = ["method", "headers", "query", "json", "body", "timeout_seconds", "each_line"];
const USUAL_TIMEOUT: Duration = Duration::from_secs(60);
const LONGEST_TIMEOUT: Duration = Duration::from_secs(365 * 24 * 3600);
const MAX_REDIRECTS: usize = 10;

/// Under `script test`, this takes the network's place.
#[derive(Default)]
pub struct ScriptedHttp {
    pub replies: Mutex<VecDeque<Value>>,
    pub requests: Mutex<Vec<Value>>,
}

/// An answer whose body may still be arriving.
struct Answer {
    status: u16,
    headers: Value,
    received: Vec<u8>,
    rest: Option<Response>,
}

pub fn register(add: &mut Registrar) {
    add.function("http", |context: NativeCallContext, url: &str| http(&context, url, Map::new()));
    add.function("http", |context: NativeCallContext, url: &str, options: Map| http(&context, url, options));
}

fn http(context: &NativeCallContext, url: &str, mut options: Map) -> Fallible<Dynamic> {
    let invocation = acting(context)?;
    if let Some(unknown) = options.keys().find(|name| !OPTIONS.contains(&name.as_str())) {
        return Err(Error::unknown("option", unknown, OPTIONS).into());
    }
    options.retain(|_, value| !value.is_unit());
    let each_line = options.remove("each_line").map(|it| it.try_cast::<FnPtr>().ok_or("`each_line` takes a closure"));
    let each_line = each_line.transpose()?;
    let timeout = options.get("timeout_seconds").map_or(Ok(USUAL_TIMEOUT), seconds)?.min(LONGEST_TIMEOUT);
    let request = request(&invocation, url, &to_json(&options.into())?)?;

    let origin = request.url().origin().ascii_serialization();
    let failed = |cause: String| Error::failed(format!("the request to {origin} failed: {cause}"));
    let late = || format!("no answer within {} s", timeout.as_secs_f64());
    let (memory, mut deadline) = (&invocation.library.memory, Instant::now() + timeout);
    let mut answer = invocation.wait_for_work(async {
        let answer = match memory.get::<OnceLock<Arc<ScriptedHttp>>>().get() {
            Some(scripted) => scripted.answer(&request),
            None => timeout_at(deadline, send(&memory.get(), request)).await.unwrap_or_else(|_| Err(late())),
        };
        answer.map_err(failed)
    })?;

    // The body of a refusal is its explanation, and not part of the stream.
    let each_line = each_line.filter(|_| (200..300).contains(&answer.status));
    loop {
        if let Some(each_line) = &each_line {
            let whole_lines = answer.received.iter().rposition(|byte| *byte == b'\n').map_or(0, |at| at + 1);
            let ready = if answer.rest.is_some() { whole_lines } else { answer.received.len() };
            for line in decode_piece(answer.received.drain(..ready).as_slice()).lines() {
                let _: Dynamic = each_line.call_within_context(context, (line.to_owned(),))?;
            }
            deadline = Instant::now() + timeout;
        }
        let Some(rest) = &mut answer.rest else { break };
        let chunk = invocation.wait_for_work(async {
            let chunk = timeout_at(deadline, rest.chunk()).await.map_err(|_| failed(late()))?;
            chunk.map_err(|error| failed(describe_error(&error.without_url())))
        })?;
        match chunk {
            Some(chunk) => answer.received.extend(chunk),
            None => answer.rest = None,
        }
        if answer.received.len() > MESSAGE_LIMIT {
            return Err(failed(format!("the answer is larger than {} MB", MESSAGE_LIMIT >> 20)).into());
        }
    }
    let text = decode(&answer.received);
    let json: Value = rhagent_core::json::parse(&text).unwrap_or_default();
    Ok(from_json(&json!({ "status": answer.status, "headers": answer.headers, "text": text, "json": json })))
}

fn request(invocation: &Invocation, url: &str, options: &Value) -> Result<Request> {
    let url = Url::parse(url).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
    let mut url = url.ok_or_else(|| Error::config("`http` needs an address that starts with http:// or https://"))?;
    let pairs = |option: &str| -> Result<Vec<(String, String)>> {
        let given: Option<Arguments> = serde_json::from_value(options[option].clone())
            .map_err(|_| Error::config(format!("`{option}` takes a map")))?;
        Ok(given.into_iter().flatten().filter(|it| !it.1.is_null()).map(|(name, it)| (name, plain(&it))).collect())
    };
    for (name, value) in pairs("query")? {
        url.query_pairs_mut().append_pair(&name, &value);
    }
    let body = match (options.get("json"), options.get("body")) {
        (Some(_), Some(_)) => return Err(Error::config("give `json` or `body`, not both")),
        (json, body) => json.map(Value::to_string).or(body.map(plain)),
    };
    let method = options.get("method").map_or(if body.is_some() { "POST" } else { "GET" }.into(), plain);
    let method = method.to_uppercase().parse().map_err(|_| Error::config(format!("`{method}` is no HTTP method")))?;
    let mut request = Request::new(method, url);
    *request.body_mut() = body.map(Into::into);
    if options.get("json").is_some() {
        request.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    }
    for (name, value) in pairs("headers")? {
        let header = HeaderName::try_from(&name).ok().zip(HeaderValue::try_from(&value).ok());
        let bad = || Error::config(format!("the header {name:?} has a character that HTTP does not allow"));
        request.headers_mut().extend([header.ok_or_else(bad)?]);
        invocation.config().keys.remember_if_secret(&name, value.trim_start_matches("Bearer "));
    }
    Ok(request)
}

/// Follows redirects within the origin. Any other is the answer.
async fn send(http: &Http, mut request: Request) -> Result<Answer, String> {
    let client = http.client(request.url()).map_err(|error| error.to_string())?;
    for _ in 0..=MAX_REDIRECTS {
        let copy = request.try_clone().ok_or("the request cannot be sent again")?;
        let response = client.execute(copy).await.map_err(|error| describe_error(&error.without_url()))?;
        let (status, url) = (response.status(), request.url());
        let next = response.headers().get(LOCATION).and_then(|it| url.join(it.to_str().ok()?).ok());
        let Some(next) = next.filter(|next| status.is_redirection() && next.origin() == url.origin()) else {
            let headers = headers_as_json(response.headers());
            return Ok(Answer { status: status.as_u16(), headers, received: Vec::new(), rest: Some(response) });
        };
        *request.url_mut() = next;
        if status == StatusCode::SEE_OTHER || (status.as_u16() < 303 && request.method() == Method::POST) {
            (*request.method_mut(), *request.body_mut()) = (Method::GET, None);
        }
    }
    Err("it redirects without end".into())
}

fn headers_as_json(headers: &reqwest::header::HeaderMap) -> Value {
    let joined = |name| headers.get_all(name).iter().map(|it| decode(it.as_bytes())).collect::<Vec<_>>().join(", ");
    headers.keys().map(|name| (name.as_str(), joined(name))).collect()
}

impl ScriptedHttp {
    fn answer(&self, request: &Request) -> Result<Answer, String> {
        let body = decode(request.body().and_then(|body| body.as_bytes()).unwrap_or_default());
        self.requests.lock().push(json!({
            "method": request.method().as_str(), "url": request.url().as_str(),
            "query": request.url().query_pairs().collect::<Value>(), "headers": headers_as_json(request.headers()),
            "json": rhagent_core::json::parse::<Value>(&body).unwrap_or_default(), "body": body,
        }));
        let reply = self.replies.lock().pop_front().ok_or("the test has no reply left; add one with http_replies")?;
        if let Some(error) = reply.get("error") {
            return Err(plain(error));
        }
        let text = reply.get("json").map(Value::to_string).or(reply.as_str().map(String::from));
        let (status, headers) = (reply["status"].as_u64().unwrap_or(200), reply.get("headers").cloned());
        let received = text.unwrap_or_else(|| plain(&reply["text"])).into_bytes();
        Ok(Answer { status: status as u16, headers: headers.unwrap_or(json!({})), received, rest: None })
    }
}
