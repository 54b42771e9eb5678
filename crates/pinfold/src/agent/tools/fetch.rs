//! The `fetch` tool. It is one more client of the gate, so it reaches only what a command would.

use std::sync::Arc;
use std::time::Duration;

use encoding_rs::{Encoding, UTF_8};
use htmd::HtmlToMarkdown;
use htmd::options::{NestingDepthLimit, Options};
use pinfold_files::{ErrorCode, ToolError};
use pinfold_gate::Gate;
use pinfold_model::{proxied_client, root_cause};
use pinfold_policy::Secrets;
use reqwest::header::{ACCEPT, CONTENT_TYPE, LOCATION};
use reqwest::{Response, Url};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::toolbox::{aborted, blocking};
use crate::{Cancel, Content, NoticeKind, Sandbox, Tool, ToolResult};

pub(crate) const TOOL: &str = "fetch";

const MOST_REDIRECTS: usize = 10;
const MOST_BYTES: usize = 5 << 20;
/// Parsing takes time in the square of the nesting, and a long article has a third of these.
const MOST_TAGS: usize = 100_000;
/// The conversion recurses.
const DEEPEST: usize = 100;

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    url: String,
}

/// `None` where commands have the host's network: with no gate to ask, they do the fetching.
pub(crate) fn tool(sandbox: &Sandbox, timeout: Duration) -> Option<Tool> {
    let (gate, sandbox) = (sandbox.gate()?.clone(), sandbox.clone());
    let call = move |Arguments { url }, cancel: Cancel, _| {
        let (gate, sandbox) = (gate.clone(), sandbox.clone());
        async move {
            let fetched = tokio::select! {
                biased;
                () = cancel.cancelled() => Err(aborted()),
                () = tokio::time::sleep(timeout) => {
                    Err(ToolError::new(ErrorCode::Timeout, format!("No answer came in {timeout:?}.")))
                }
                fetched = fetch(&gate, &url, sandbox.secrets().clone()) => fetched,
            };
            match fetched {
                Ok(page) => page,
                Err(error) => explain(sandbox, error).await,
            }
        }
    };
    let description = "Get a web page as markdown, from a host that the user allows.";
    Some(Tool::delegating(TOOL, description, call).read_only())
}

/// To a client, the gate's refusal looks like any other failure.
async fn explain(sandbox: Sandbox, mut error: ToolError) -> ToolResult {
    let notices = blocking(move || sandbox.after_command(None, "", sandbox.workspace(), true, ""));
    let notices = notices.await.unwrap_or_default();
    let is_refused = (notices.iter()).any(|it| it.kind() == NoticeKind::ConnectionRefused);
    if is_refused && error.code() == ErrorCode::IoError {
        error = ToolError::new(ErrorCode::Denied, "The gate refused it.").with("reason", "network");
    }
    let texts = notices.iter().map(ToString::to_string).collect();
    let result = ToolResult::failure(&error.to_json()).with_feedback(texts, true);
    result.with_notices(notices)
}

async fn fetch(gate: &Gate, url: &str, secrets: Secrets) -> Result<ToolResult, ToolError> {
    let url = (Url::parse(url).ok().filter(is_web))
        .ok_or_else(|| ToolError::invalid_input("`url` must be a whole http or https address."))?;
    let (proxy, _serving) = gate.open_proxy().map_err(failed)?;
    let mut response = follow(gate, &proxy, url).await?;
    let (url, status) = (response.url().clone(), response.status());
    if !status.is_success() {
        let message = format!("{url} answered {status}.");
        return Err(ToolError::new(ErrorCode::IoError, message).with("status", status.as_u16()));
    }
    let kind = (response.headers().get(CONTENT_TYPE)).and_then(|it| it.to_str().ok());
    let (kind, mut body) = (kind.unwrap_or_default().to_lowercase(), Vec::new());
    while let Some(chunk) = response.chunk().await.map_err(failed)? {
        body.extend_from_slice(&chunk);
        if body.len() > MOST_BYTES {
            return Err(too_large("is larger than 5 MiB"));
        }
    }
    let content = blocking(move || content(&kind, body, &secrets)).await??;
    Ok(ToolResult::new([
        Content::Text(format!("From {url}:\n")),
        content,
    ]))
}

fn is_web(url: &Url) -> bool {
    matches!(url.scheme(), "http" | "https")
}

/// The client would do this itself, but drops the proxy's password on the way to another host.
async fn follow(gate: &Gate, proxy: &str, mut url: Url) -> Result<Response, ToolError> {
    for _ in 0..=MOST_REDIRECTS {
        let response = get(gate, proxy, &url).await?;
        let location = (response.headers().get(LOCATION))
            .filter(|_| response.status().is_redirection())
            .and_then(|it| url.join(&String::from_utf8_lossy(it.as_bytes())).ok());
        match location.filter(is_web) {
            Some(next) => url = next,
            None => return Ok(response),
        }
    }
    let message = format!("It redirects more than {MOST_REDIRECTS} times.");
    Err(ToolError::new(ErrorCode::IoError, message))
}

async fn get(gate: &Gate, proxy: &str, url: &Url) -> Result<Response, ToolError> {
    loop {
        let trust = gate.trust();
        let client = proxied_client(proxy, trust.as_ref().map(|it| it.bundle())).map_err(failed)?;
        let request = client.get(url.clone());
        let wanted = "text/markdown, text/html;q=0.9, */*;q=0.5";
        let sent = request.header(ACCEPT, wanted).send().await;
        // The user's answer can be a method rule, for which the gate ends TLS with a new certificate.
        let now = gate.trust();
        if sent.is_ok() || now.as_ref().map(Arc::as_ptr) == trust.as_ref().map(Arc::as_ptr) {
            return sent.map_err(failed);
        }
    }
}

fn content(content_type: &str, body: Vec<u8>, secrets: &Secrets) -> Result<Content, ToolError> {
    let (kind, parameters) = content_type.split_once(';').unwrap_or((content_type, ""));
    if kind.starts_with("image/") && !kind.contains("svg") {
        return Ok(Content::image(kind, body));
    }
    let label = (parameters.split(';')).find_map(|it| it.trim().strip_prefix("charset="));
    let encoding = label.and_then(|it| Encoding::for_label(it.trim_matches('"').as_bytes()));
    let text = encoding.unwrap_or(UTF_8).decode(&body).0;
    if text.contains('\0') || kind == "application/pdf" {
        let message = format!("The page is not text, but {kind}. Download it with a command.");
        return Err(ToolError::new(ErrorCode::IsBinary, message));
    } else if !kind.contains("html") {
        return Ok(Content::Text(text.into()));
    } else if text.matches('<').count() > MOST_TAGS {
        return Err(too_large("has more than 100,000 tags"));
    }
    let options = Options {
        nesting_depth_limit: NestingDepthLimit::Error(DEEPEST),
        ..Options::default()
    };
    let unseen = vec!["script", "style", "svg", "img", "noscript", "template"];
    let converter = HtmlToMarkdown::builder().options(options).skip_tags(unseen);
    let markdown = converter.build().convert(&*secrets.mask(&text));
    let markdown = markdown.map_err(|_| too_large("is nested too deeply"))?;
    let lines = markdown.split_inclusive('\n');
    Ok(Content::Text(lines.map(|it| masked(it, secrets)).collect()))
}

/// A secret that the page spelled with entities shows only now, and `\_` would hide it from the mask.
/// So a line with a secret or a marker loses its escapes.
fn masked(line: &str, secrets: &Secrets) -> String {
    if !line.contains('\\') {
        return line.into();
    }
    let (mut plain, as_it_is) = (String::new(), secrets.mask(line));
    let mut chars = as_it_is.chars().peekable();
    while let Some(c) = chars.next() {
        let escaped = chars.next_if(|next| c == '\\' && next.is_ascii_punctuation());
        plain.push(escaped.unwrap_or(c));
    }
    let plain = secrets.mask(&plain);
    let has_marker = Secrets::markers(&plain).next().is_some();
    if has_marker { &*plain } else { line }.into()
}

fn too_large(what: &str) -> ToolError {
    let message = format!("The page {what}. Download it with a command.");
    ToolError::new(ErrorCode::TooLarge, message)
}

fn failed(error: impl std::error::Error) -> ToolError {
    let message = format!("Cannot fetch it: {}.", root_cause(&error));
    ToolError::new(ErrorCode::IoError, message)
}
