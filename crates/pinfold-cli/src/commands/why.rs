//! `pinfold why`

use std::ffi::OsString;
use std::path::Path;

use pinfold::policy::{Access, Decision, HostAccess, Source};
use pinfold::settings::{Key, Settings};
use pinfold::visible;
use pinfold::{Grant, Sandbox};
use serde_json::{Value, json};

use super::Run;
use crate::console;
use crate::flags::{Flags, start_folder};
use crate::outcome::{Outcome, Status};

/// Say what access applies to a path or a host, and which rule decides it
#[derive(clap::Args)]
pub(super) struct Why {
    /// A path, which need not exist; or a host and port; or a URL; or a request, as in 'POST URL'
    #[arg(value_name = "PATH|HOST:PORT", value_hint = clap::ValueHint::AnyPath)]
    subject: OsString,
    /// Print {path, tools, commands}, the last two each {access, reason}; or {destination, allowed, reason, secrets}
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    flags: Flags,
}

impl Run for Why {
    fn run(self) -> Outcome {
        let settings = self.flags.load()?;
        let sandbox = Sandbox::new(settings.options().checkpoints(false).without_new_draft())?;
        let path = start_folder(&settings).join(&self.subject);
        let destination =
            (self.subject.to_str()).filter(|text| looks_like_a_destination(text) && !path.exists());
        let lines = match destination.map(|it| sandbox.why_host(it)).transpose()? {
            Some(access) if self.json => return print_json(&host_as_json(&access)),
            None if self.json => return print_json(&path_as_json(&sandbox, &path)),
            Some(access) => about_host(&sandbox, &settings, access),
            None => about_path(&sandbox, &settings, &path),
        };
        let lines: Vec<_> = lines.iter().map(|line| visible(line)).collect();
        console::print(lines.join("\n  "))?;
        Ok(Status::SUCCESS)
    }
}

fn print_json(answer: &Value) -> Outcome {
    console::print_json(answer).map(|()| Status::SUCCESS)
}

fn host_as_json(access: &HostAccess) -> Value {
    json!({ "destination": access.destination, "allowed": access.allowed, "reason": access.reason, "secrets": access.secrets })
}

fn path_as_json(sandbox: &Sandbox, path: &Path) -> Value {
    let describe = |decision: &Decision| {
        let access = match decision.access {
            _ if decision.is_held() => "held",
            Access::Outside => "outside",
            Access::Hidden => "hidden",
            Access::ReadOnly => "read_only",
            Access::ReadWrite => "read_write",
        };
        json!({ "access": access, "reason": decision.to_string() })
    };
    let access = sandbox.why(path);
    json!({
        "path": access.path.to_string_lossy(),
        "tools": describe(&access.tools),
        "commands": sandbox.is_confined().then(|| describe(&access.commands)),
    })
}

fn looks_like_a_destination(text: &str) -> bool {
    let is_port = |port: &str| !port.is_empty() && port.bytes().all(|byte| byte.is_ascii_digit());
    let is_method = |word: &str| word.len() > 2 && word.bytes().all(|it| it.is_ascii_uppercase());
    text.contains("://")
        || text
            .split_once(' ')
            .is_some_and(|(word, _)| is_method(word))
        || (!text.contains('/') && text.rsplit_once(':').is_some_and(|(_, port)| is_port(port)))
}

fn about_host(sandbox: &Sandbox, settings: &Settings, access: HostAccess) -> Vec<String> {
    let Some(decision) = access.reason else {
        let reason = match sandbox.is_confined() {
            true => {
                let source = source_of(settings, "sandbox.unrestricted_network");
                format!("commands have the host's network ({source})")
            }
            false => sandbox_is_off(settings),
        };
        return vec![format!("{}: allowed: {reason}", access.destination)];
    };
    let mut lines = vec![decision];
    if let Some(Grant::Host(rule)) = access.grant {
        let quote = if rule.contains(' ') { "'" } else { "" };
        lines.push(format!("--allow-host {quote}{rule}{quote} would open it"));
    }
    let secrets = access.secrets.iter();
    lines.extend(secrets.map(|name| format!("the secret {name} is lent to it")));
    lines
}

fn about_path(sandbox: &Sandbox, settings: &Settings, path: &Path) -> Vec<String> {
    let access = sandbox.why(path);
    let (resolved, for_tools, for_commands) = (access.path, access.tools, access.commands);

    let mut lines = vec![format!("{}: {for_tools}", resolved.display())];
    if resolved != path {
        lines.push(format!("resolved from {}", path.display()));
    }
    if for_tools.access != Access::Outside && for_tools.origin != resolved {
        lines.push(format!("the rule covers {}", for_tools.origin.display()));
    }
    if !sandbox.is_confined() {
        lines.push(format!(
            "commands are not bound: {}",
            sandbox_is_off(settings)
        ));
    } else if for_commands.access != for_tools.access {
        lines.push(format!("for commands, {for_commands}"));
    }
    lines.extend(remedy(&for_tools).map(str::to_owned));
    lines
}

fn remedy(decision: &Decision) -> Option<&'static str> {
    match decision.access {
        Access::Outside => Some("--read-root or --writable-root would grant it"),
        _ if decision.is_held() => {
            Some("a change waits for `pinfold review`; --unprotect would let it through at once")
        }
        _ if decision.rule.can_be_unprotected() => {
            Some("no grant lifts this; only --unprotect does")
        }
        _ if decision.rule.is_protection() => Some("no grant lifts this"),
        _ => None,
    }
}

fn sandbox_is_off(settings: &Settings) -> String {
    let source = source_of(settings, "sandbox.enabled");
    format!("the sandbox is off ({source})")
}

fn source_of(settings: &Settings, name: &str) -> Source {
    let entry = Key::named(name).and_then(|key| settings.entries(key).pop());
    entry.map(|it| it.source().clone()).unwrap_or_default()
}
