//! The process behind the Python and Node packages: one toolbox or agent session, on stdio.
//!
//! A process of its own keeps a crash away from the interpreter, needs no native module for each
//! interpreter version, and ends with its parent, since that closes stdin. Each package carries its
//! own binary, so the protocol is private and has no version.
//!
//! Every message is one line of JSON.
//!
//! | From | Message | |
//! |---|---|---|
//! | Package | `{id, method, …}` | A [`request::Request`]. The first is `open` |
//! | Bridge | `{id, result}` or `{id, error: {kind, message}}` | Its answer |
//! | Bridge | `{id, output}` | What a call with `stream` prints |
//! | Bridge | `{event}` | An event of the toolbox or the session |
//! | Bridge | `{ask, approval}` or `{ask, tool, arguments}` | A question, which `reply` answers. `call` is the call that waits for it, if any |
//! | Bridge | `{withdrawn}` | That question no longer needs an answer |
//!
//! When stdin is a socket, a request with `direct` is answered there. Its caller can then read the
//! answer itself, which saves Python a switch of threads.
//!
//! The bytes of programs and files go another way: see [`streams`].

mod drafts;
#[cfg(any(test, feature = "fuzzing"))]
#[cfg_attr(not(feature = "fuzzing"), expect(unreachable_pub))]
pub mod fuzzing;
mod open;
mod peer;
mod request;
mod review;
mod serving;
mod streams;
mod undo;

use std::io;
use std::os::fd::{AsFd, OwnedFd};

use crate::lock;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::unix::pipe;

use crate::bridge::peer::{Outgoing, Peer};
use crate::bridge::serving::Bridge;

/// Serves a package until it closes stdin. Both streams must be pipes or sockets.
pub(crate) async fn serve() -> io::Result<()> {
    let input = pipe::Receiver::from_owned_fd_unchecked(polled(io::stdin())?)?;
    let (peer, outgoing) = Peer::new();
    let (direct, direct_outgoing) = Peer::new();
    tokio::spawn(write(direct_outgoing, polled(io::stdin())?));

    let reading = async {
        let mut bridge = Bridge::new(peer.clone(), direct);
        let mut lines = BufReader::new(input).split(b'\n');
        while let Some(line) = lines.next_segment().await? {
            bridge.receive(&line).await;
            peer.keeps_up().await;
        }
        drop(bridge);
        peer.hang_up();
        std::future::pending().await
    };
    let writing = write(outgoing, polled(io::stdout())?);
    tokio::select! {
        failed = reading => failed,
        written = writing => written,
    }
}

async fn write(mut outgoing: Outgoing, stream: OwnedFd) -> io::Result<()> {
    let mut output = pipe::Sender::from_owned_fd_unchecked(stream)?;
    while let Some(line) = outgoing.next().await {
        output.write_all(line.as_bytes()).await?;
    }
    Ok(())
}

fn polled(stream: impl AsFd) -> io::Result<OwnedFd> {
    rustix::io::ioctl_fionbio(&stream, true)?;
    stream.as_fd().try_clone_to_owned()
}
