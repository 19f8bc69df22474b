//! `web_fetch`: a page as Markdown. An approval is for one host, so a redirect to another is reported, not followed.

use std::sync::Arc;
use std::time::Duration;

use reqwest::header::{ACCEPT, CONTENT_TYPE, LOCATION};
use reqwest::{Response, Url};
use rhagent_core::text::shorten;
use rhagent_core::{Effects, Error, FunctionTool, Output, Result, Tag, TypeInfo, builtin};
use rhagent_http::{Http, describe_error};
use schemars::JsonSchema;
use serde::Deserialize;

const LONGEST_WAIT: Duration = Duration::from_secs(30);
const LARGEST_PAGE: usize = 5 << 20;
const MAX_REDIRECTS: usize = 10;

#[derive(Deserialize, JsonSchema)]
struct Args {
    url: String,
}

pub fn tool(http: Arc<Http>, longest_call: Duration) -> FunctionTool {
    let timeout = LONGEST_WAIT.min(longest_call);
    let run = move |args: Args, _| {
        let http = http.clone();
        async move {
            let fetched = tokio::time::timeout(timeout, async { read(follow(&http, &args.url).await?).await }).await;
            fetched.map_err(|_| Error::failed(format!("timed out after {} s", timeout.as_secs())))?
        }
    };
    let page = TypeInfo::scalar("str").meaning("The page.");
    builtin("web_fetch", "Fetch a web page as Markdown.", run).tag(Tag::Observation).returns(page).with_effects(
        |args| Effects {
            host: Some(Effects::argument(args, "url").and_then(|url| host_of(&url)).unwrap_or_default()),
            ..Effects::default()
        },
    )
}

/// The host that a request for this address would go to, in lower case.
pub fn host_of(url: &str) -> Option<String> {
    Some(Url::parse(url).ok()?.host_str()?.trim_end_matches('.').into())
}

async fn follow(http: &Http, url: &str) -> Result<Response> {
    let parsed = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let mut url = parsed.ok_or_else(|| Error::failed("`url` must start with http:// or https://"))?;
    for _ in 0..=MAX_REDIRECTS {
        let request = http.client(&url)?.get(url.clone()).header(ACCEPT, "text/markdown, text/html;q=0.9, */*;q=0.5");
        let response = request
            .send()
            .await
            .map_err(|error| Error::failed(format!("cannot fetch {url}: {}", describe_error(&error))))?;
        let location = response.headers().get(LOCATION).filter(|_| response.status().is_redirection());
        let Some(next) = location.and_then(|location| url.join(location.to_str().ok()?).ok()) else {
            return Ok(response);
        };
        let is_upgrade = next.scheme() == "https" && next.host() == url.host() && next.port().or(url.port()).is_none();
        if next.origin() != url.origin() && !is_upgrade {
            return Err(Error::failed(format!(
                "it redirects to another host, {next}; call web_fetch with that url to follow"
            )));
        }
        url = next;
    }
    Err(Error::failed(format!("it redirects more than {MAX_REDIRECTS} times")))
}

async fn read(mut response: Response) -> Result<Output> {
    let status = response.status();
    let kind =
        response.headers().get(CONTENT_TYPE).and_then(|kind| kind.to_str().ok()).unwrap_or_default().to_lowercase();
    let mut bytes = Vec::new();
    while bytes.len() <= LARGEST_PAGE
        && let Some(chunk) = response.chunk().await.map_err(|error| Error::failed(describe_error(&error)))?
    {
        bytes.extend(chunk);
    }
    let is_cut = bytes.len() > LARGEST_PAGE;
    // The body was read by hand to bound its size. Wrapped again, it is decoded by its declared charset.
    let bounded = http::Response::builder().header(CONTENT_TYPE, &kind).body(bytes).map_err(Error::failed)?;
    let mut text = Response::from(bounded).text().await.map_err(Error::failed)?;
    if text.contains('\0') {
        return Err(Error::failed(format!("it is binary ({kind}), not text")));
    }
    if kind.contains("html") {
        text = to_markdown(text).await?;
    }
    if !status.is_success() {
        return Err(Error::failed(format!("HTTP {status}: {}", shorten(text.trim(), 500))));
    }
    if is_cut {
        text += "\n[the page is larger than the limit of 5 MB, and is cut here]";
    }
    Ok(text.into())
}

/// The converter recurses once for each level of nesting, which the page's author chooses.
async fn to_markdown(html: String) -> Result<String> {
    const STACK_FOR_A_TAG: usize = 4 << 10;
    const MAX_TAGS: usize = 200_000;
    let tags = html.matches('<').count() - html.matches("</").count();
    if tags > MAX_TAGS {
        return Err(Error::failed(format!("the page has more than {MAX_TAGS} tags")));
    }
    let (send, converted) = tokio::sync::oneshot::channel();
    std::thread::Builder::new().stack_size((1 << 20) + tags * STACK_FOR_A_TAG).spawn(move || {
        let converter =
            htmd::HtmlToMarkdown::builder().skip_tags(vec!["script", "style", "head", "svg", "noscript"]).build();
        let _ = send.send(converter.convert(html.as_str()));
    })?;
    Ok(converted.await.map_err(Error::failed)??)
}
