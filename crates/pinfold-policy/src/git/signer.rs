//! Signs commits and tags for the sandbox, on a unix socket.
//!
//! A request is an object's text and nothing else. The program, the key and every argument come from
//! the user's global config.

use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::retry_on_intr;

use super::signature::Host;
use crate::notice::Cause;
use crate::{Notice, Paths};

const LARGEST_REQUEST: u64 = 16 << 20;

/// Requests are served one at a time, so a silent client must not stay.
const PATIENCE: Duration = Duration::from_secs(10);

/// What `git credential-cache`, the client, says before it relays the object.
const HANDSHAKE: [&str; 2] = ["action=", "timeout="];

/// A thread that serves until this is dropped.
pub(crate) struct Signer {
    _alive: PipeWriter,
}

impl Signer {
    /// Works in `private`, a folder that commands cannot reach.
    pub(crate) fn start(paths: Paths, socket: &Path, private: &Path) -> io::Result<Self> {
        let (listener, private) = (UnixListener::bind(socket)?, private.to_owned());
        let (dropped, alive) = io::pipe()?;
        std::thread::Builder::new().spawn(move || {
            while let Some(client) = accept(&listener, &dropped) {
                let host = Host {
                    policy: &paths.current(),
                    folder: &private,
                    dropped: &dropped,
                };
                // A client that has left needs no reply.
                let _ = serve(client, &host);
            }
        })?;
        Ok(Self { _alive: alive })
    }
}

fn accept(listener: &UnixListener, dropped: &PipeReader) -> Option<UnixStream> {
    let mut ready = [
        PollFd::new(listener, PollFlags::IN),
        PollFd::new(dropped, PollFlags::IN),
    ];
    retry_on_intr(|| poll(&mut ready, None)).ok()?;
    let is_alive = ready[1].revents().is_empty();
    Some(is_alive.then(|| listener.accept())?.ok()?.0)
}

fn serve(mut client: UnixStream, host: &Host<'_>) -> io::Result<()> {
    client.set_read_timeout(Some(PATIENCE))?;
    let mut request = Vec::new();
    (&client).take(LARGEST_REQUEST).read_to_end(&mut request)?;
    let object = after(&HANDSHAKE, &request);
    let signed = match object.filter(|it| is_commit_or_tag(it)) {
        _ if request.len() as u64 == LARGEST_REQUEST => Err(io::Error::other("it is too large")),
        Some(object) => host.sign(object),
        None => Err(io::Error::other("it is neither a commit nor a tag")),
    };
    client.write_all(&signed.unwrap_or_else(|why| {
        let notice = Notice::from(Cause::SigningFailed(why.to_string()));
        format!("pinfold: {notice}").into_bytes()
    }))
}

/// The same key may vouch for mail, packages and pushes, and none of those starts like this.
fn is_commit_or_tag(text: &[u8]) -> bool {
    let commit = after_id("tree ", text).and_then(|mut rest| {
        while let Some(next) = after_id("parent ", rest) {
            rest = next;
        }
        after(&["author ", "committer "], rest)
    });
    let tag = || after(&["type ", "tag ", "tagger "], after_id("object ", text)?);
    commit.or_else(tag).is_some()
}

/// What follows the lines that start with these words.
fn after<'t>(starts: &[&str], text: &'t [u8]) -> Option<&'t [u8]> {
    starts.iter().try_fold(text, |text, start| {
        let line = text.strip_prefix(start.as_bytes())?;
        Some(&line[memchr::memchr(b'\n', line)? + 1..])
    })
}

/// What follows a line that names an object.
fn after_id<'t>(start: &str, text: &'t [u8]) -> Option<&'t [u8]> {
    let rest = after(&[start], text)?;
    let id = &text[start.len()..text.len() - rest.len() - 1];
    (matches!(id.len(), 40 | 64) && id.iter().all(u8::is_ascii_hexdigit)).then_some(rest)
}
