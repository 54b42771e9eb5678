//! `NAME@HOST`: a value from the user's settings, from their variable, or from `.env`.

use std::path::{Path, PathBuf};
use std::{fmt, io};

use super::loans::is_telling;
use super::{Audience, Credential, Found, Place};
use crate::git::index::{self, LARGEST_INDEX};
use crate::git::places::repository_of;
use crate::git::{LARGEST_CONFIG, hash_length};
use crate::{PathPolicy, dotenv, folder, host};

const DOTENV: &str = ".env";

/// What the user has said of one secret.
#[derive(Clone, Debug)]
pub struct SecretSource {
    /// The secret's name.
    pub name: String,
    /// Where its value is, if that is neither in the variable nor in `.env`.
    pub origin: Option<Origin>,
    /// A header that may carry it, besides the usual ones.
    pub header: Option<String>,
}

/// Where a value is kept.
#[derive(Clone)]
pub enum Origin {
    /// This file holds nothing else.
    File(PathBuf),
    /// This program prints it, given these arguments.
    Command(String, Vec<String>),
}

/// Leaves the arguments out, since one may be a vault's own token.
impl fmt::Debug for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(path) => f.debug_tuple("File").field(path).finish(),
            Self::Command(program, _) => f.debug_tuple("Command").field(program).finish(),
        }
    }
}

pub(super) fn find(
    policy: &PathPolicy,
    name: &str,
    host: &str,
    sources: &[SecretSource],
    found: &mut Found,
) -> io::Result<()> {
    let sources = || sources.iter().filter(|it| it.name == name);
    let variable = policy.variables().get(name).filter(|it| !it.is_empty());
    let origin = sources().filter_map(|it| it.origin.as_ref()).next_back();
    let (source, read) = match (origin, variable) {
        (Some(Origin::File(path)), _) => (policy.display(path), from_file(policy, path)),
        (Some(Origin::Command(program, arguments)), _) => (
            format!("the command {program}"),
            from_command(policy, program, arguments).map(|value| (value, None)),
        ),
        (None, Some(value)) => (
            format!("${name}"),
            Ok((value.to_string_lossy().into_owned(), None)),
        ),
        (None, None) => (DOTENV.into(), from_dotenv(policy, name)),
    };
    let failed = |why: &dyn fmt::Display| io::Error::other(format!("{source}: {why}"));
    let (value, place) = read.map_err(|why| failed(&why))?;
    let value = value.trim();
    if value.is_empty() {
        return Err(failed(&"it gives no value"));
    } else if value.contains(|c: char| c.is_control() || c == char::REPLACEMENT_CHARACTER) {
        return Err(failed(&"its value is not one line of text"));
    }
    let (audience, variable) = (Audience::Host(host.into()), Place::Variable(name.into()));
    let mut credential = Credential::new(name, value, audience, variable);
    credential.headers = sources().filter_map(|it| it.header.clone()).collect();
    credential.places.extend(place);
    found.credentials.push(credential);
    Ok(())
}

/// Wherever a value came from, `.env` may have it too.
pub(super) fn find_copy(policy: &PathPolicy, credential: &mut Credential) -> io::Result<()> {
    let Ok((path, text)) = read(policy, DOTENV.as_ref()) else {
        return Ok(());
    };
    let value = &credential.value;
    let holds = text.contains(value) || dotenv::entries(&text).any(|it| it.value.contains(value));
    if holds && is_telling(value) {
        check_hidable(policy, &path).map_err(|why| io::Error::other(format!("{DOTENV}: {why}")))?;
        credential.places.push(Place::Dotenv(path));
    }
    Ok(())
}

fn from_file(policy: &PathPolicy, path: &Path) -> io::Result<(String, Option<Place>)> {
    let (path, text) = read(policy, path)?;
    check_hidable(policy, &path)?;
    Ok((text, Some(Place::File(path))))
}

fn from_command(policy: &PathPolicy, program: &str, arguments: &[String]) -> io::Result<String> {
    let mut command = policy.host_command(program)?;
    (arguments.iter()).try_for_each(|it| policy.check_paths_in(it))?;
    let printed = host::output(command.args(arguments), "")?;
    Ok(dotenv::decode(&printed).into_owned())
}

fn from_dotenv(policy: &PathPolicy, name: &str) -> io::Result<(String, Option<Place>)> {
    let unset = || {
        let text = format!("it does not set {name}, and nor do your variables or `secret_sources`");
        io::Error::other(text)
    };
    let (path, text) = read(policy, DOTENV.as_ref()).map_err(|why| match why.kind() {
        io::ErrorKind::NotFound => unset(),
        _ => why,
    })?;
    let entry = dotenv::entries(&text).filter(|it| it.name == name).last();
    let value = entry.ok_or_else(unset)?.value.into_owned();
    if value.contains("${") || value.starts_with("$(") {
        return Err(io::Error::other("its value would have to be expanded"));
    }
    check_hidable(policy, &path)?;
    Ok((value, Some(Place::Dotenv(path))))
}

/// Where `path` leads, and the text there. A command's symlink must not get it a file that is closed
/// to it.
fn read(policy: &PathPolicy, path: &Path) -> io::Result<(PathBuf, String)> {
    let path = policy.workspace().join(path);
    let resolved = policy.resolve_unplanted(&path).or_else(|| {
        let resolved = policy.resolve(&path);
        let decision = policy.judge_resolved(&resolved);
        (decision.access.can_read() || decision.rule.hides_values()).then_some(resolved)
    });
    let planted = "it is a symlink that commands can change, to a place that they cannot read";
    let resolved = resolved.ok_or_else(|| io::Error::other(planted))?;
    let text = dotenv::decode(&folder::read(&resolved, LARGEST_CONFIG)?).into_owned();
    Ok((resolved, text))
}

/// Fails if hiding the resolved `path` would leave commands another way to what it holds.
fn check_hidable(policy: &PathPolicy, path: &Path) -> io::Result<()> {
    let accepted = &policy.base.options.accept_loss;
    let refusal = if accepted.iter().any(|it| it == "hidden_paths") {
        "it cannot be hidden from commands, since `sandbox.accept_loss` lists hidden_paths"
    } else if policy.examined_root(path).is_none() {
        return Ok(());
    } else if policy.has_other_names(path)? {
        "it has another hard link, through which commands could read it"
    } else if is_tracked(path)? {
        "git tracks it, so commands could read it in the history. Untrack it, and replace the secret"
    } else {
        return Ok(());
    };
    Err(io::Error::other(refusal))
}

fn is_tracked(path: &Path) -> io::Result<bool> {
    let Some(repository) = repository_of(path) else {
        return Ok(false);
    };
    let saved = match folder::read(&repository.git_dir.join("index"), LARGEST_INDEX) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(false),
        saved => saved?,
    };
    let top = repository.work_tree.as_deref();
    let name = top.and_then(|top| path.strip_prefix(top).ok());
    let mut is_tracked = false;
    let read = index::read(&saved, hash_length(&repository), |it, _| {
        is_tracked |= Some(it) == name;
    });
    read.ok_or_else(|| io::Error::other("git's index cannot be read, and may hold a copy"))?;
    Ok(is_tracked)
}
