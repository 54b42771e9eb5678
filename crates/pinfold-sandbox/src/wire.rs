//! Messages and descriptors over a unix socket: a length, then that many bytes.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::retry_on_intr;
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, ReturnFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recvmsg, sendmsg,
};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// The most descriptors that one message carries.
pub(crate) const MAX_FDS: usize = 64;

/// Room for the longest command line, and for a policy with very many masks.
const MAX_REQUEST_BYTES: usize = 256 << 20;

/// Replies come from inside the sandbox, so they cannot make the host allocate much.
const MAX_REPLY_BYTES: usize = 64 << 10;

/// Turns a helper that was stopped, or hangs on a dead file system, into an error.
const PATIENCE: Duration = Duration::from_secs(60);

#[cfg(target_os = "linux")]
const FLAGS: (SendFlags, RecvFlags) = (SendFlags::NOSIGNAL, RecvFlags::CMSG_CLOEXEC);
#[cfg(not(target_os = "linux"))]
const FLAGS: (SendFlags, RecvFlags) = (SendFlags::empty(), RecvFlags::empty());

/// One end of a conversation. Callers see to it that one thread at a time sends, and one receives.
#[derive(Debug)]
pub struct Channel {
    socket: UnixStream,
    max_incoming: usize,
}

impl Channel {
    /// The end that asks, and the socket for the helper that answers.
    pub(crate) fn pair() -> io::Result<(Self, OwnedFd)> {
        let (socket, theirs) = UnixStream::pair()?;
        socket.set_read_timeout(Some(PATIENCE))?;
        socket.set_write_timeout(Some(PATIENCE))?;
        #[cfg(target_vendor = "apple")]
        rustix::net::sockopt::set_socket_nosigpipe(&socket, true)?;
        let max_incoming = MAX_REPLY_BYTES;
        Ok((
            Self {
                socket,
                max_incoming,
            },
            theirs.into(),
        ))
    }

    /// The end that answers.
    pub(crate) fn answering(socket: OwnedFd) -> Self {
        Self::new(socket.into(), MAX_REQUEST_BYTES)
    }

    /// An end that refuses a message of more than `max_incoming` bytes.
    pub fn new(socket: UnixStream, max_incoming: usize) -> Self {
        Self {
            socket,
            max_incoming,
        }
    }

    pub(crate) fn send(&self, message: &impl Serialize) -> io::Result<()> {
        self.send_with(message, &[])
    }

    /// Sends a message, and copies of `fds` with it.
    pub fn send_with(&self, message: &impl Serialize, fds: &[BorrowedFd<'_>]) -> io::Result<()> {
        let mut frame = postcard::to_extend(message, vec![0; 4]).map_err(io::Error::other)?;
        let length = u32::try_from(frame.len() - 4).map_err(io::Error::other)?;
        frame[..4].copy_from_slice(&length.to_le_bytes());

        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_FDS))];
        let mut control = SendAncillaryBuffer::new(&mut space);
        if !fds.is_empty() && !control.push(SendAncillaryMessage::ScmRights(fds)) {
            return Err(io::Error::other("too many descriptors for one message"));
        }
        let mut rest = &frame[..];
        while !rest.is_empty() {
            let bytes = [IoSlice::new(rest)];
            rest = &rest[retry_on_intr(|| sendmsg(&self.socket, &bytes, &mut control, FLAGS.0))?..];
            control.clear();
        }
        Ok(())
    }

    pub(crate) fn receive<T: DeserializeOwned>(&self) -> io::Result<T> {
        self.receive_with().map(|(message, _)| message)
    }

    /// Waits for a message and its descriptors.
    pub fn receive_with<T: DeserializeOwned>(&self) -> io::Result<(T, Vec<OwnedFd>)> {
        let mut fds = Vec::new();
        let mut length = [0; 4];
        self.fill(&mut length, &mut fds)?;
        let length = u32::from_le_bytes(length) as usize;
        if length > self.max_incoming {
            return Err(io::Error::new(
                io::ErrorKind::InvalidData,
                "an oversized message",
            ));
        }
        let mut body = vec![0; length];
        self.fill(&mut body, &mut fds)?;
        let message = postcard::from_bytes(&body)
            .map_err(|cause| io::Error::new(io::ErrorKind::InvalidData, cause))?;
        Ok((message, fds))
    }

    fn fill(&self, mut buffer: &mut [u8], fds: &mut Vec<OwnedFd>) -> io::Result<()> {
        while !buffer.is_empty() {
            let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_FDS))];
            let mut control = RecvAncillaryBuffer::new(&mut space);
            let mut bytes = [IoSliceMut::new(buffer)];
            let received =
                retry_on_intr(|| recvmsg(&self.socket, &mut bytes, &mut control, FLAGS.1))?;
            for message in control.drain() {
                if let RecvAncillaryMessage::ScmRights(rights) = message {
                    fds.extend(rights);
                }
            }
            #[cfg(not(target_os = "linux"))]
            for fd in fds.iter() {
                rustix::io::fcntl_setfd(fd, rustix::io::FdFlags::CLOEXEC)?;
            }
            if received.flags.contains(ReturnFlags::CTRUNC) || fds.len() > MAX_FDS {
                return Err(rustix::io::Errno::MFILE.into());
            }
            if received.bytes == 0 {
                return Err(io::Error::new(
                    io::ErrorKind::UnexpectedEof,
                    "the helper has ended",
                ));
            }
            buffer = &mut buffer[received.bytes..];
        }
        Ok(())
    }

    /// Whether a message, or the other end's departure, is waiting.
    pub(crate) fn is_ready(&self) -> bool {
        ready([self.as_fd()], Some(Duration::ZERO)) == [true]
    }

    /// Blocks until [`Self::is_ready`], however long that takes.
    pub(crate) fn wait(&self) {
        while ready([self.as_fd()], None) == [false] {}
    }

    /// Shows the other end the end of its input. It can still answer.
    pub(crate) fn stop_sending(&self) {
        let _ = self.socket.shutdown(std::net::Shutdown::Write);
    }

    /// Ends the conversation for both ends, whoever else holds their descriptors.
    pub fn hang_up(&self) {
        let _ = self.socket.shutdown(std::net::Shutdown::Both);
    }
}

impl AsFd for Channel {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

/// Waits until one of `fds` can be read, a signal arrives or the time is up.
pub(crate) fn ready<const N: usize>(
    fds: [BorrowedFd<'_>; N],
    timeout: Option<Duration>,
) -> [bool; N] {
    let mut polled = fds.map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN));
    let timeout = timeout.and_then(|timeout| Timespec::try_from(timeout).ok());
    let _ = poll(&mut polled, timeout.as_ref());
    polled.map(|fd| !fd.revents().is_empty())
}

/// A path as its bytes: serde's own form refuses names that are not UTF-8.
pub(crate) mod path {
    use std::ffi::OsString;
    use std::path::{Path, PathBuf};

    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub(crate) fn serialize<S: Serializer>(path: &Path, to: S) -> Result<S::Ok, S::Error> {
        path.as_os_str().serialize(to)
    }

    pub(crate) fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<PathBuf, D::Error> {
        OsString::deserialize(from).map(PathBuf::from)
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    fn reply(bytes: &[u8]) -> io::Result<String> {
        let (host, helper) = Channel::pair()?;
        UnixStream::from(helper).write_all(bytes)?;
        host.receive()
    }

    #[test]
    fn a_bad_reply_is_an_error() {
        assert_eq!(reply(b"\x03\0\0\0\x02ok").unwrap(), "ok");
        let kind = |bytes| reply(bytes).unwrap_err().kind();
        assert_eq!(kind(b"\xff\xff\xff\xff"), io::ErrorKind::InvalidData);
        assert_eq!(kind(b"\x03\0\0\0\x7fok"), io::ErrorKind::InvalidData);
        assert_eq!(kind(b"\x09\0\0\0\x02ok"), io::ErrorKind::UnexpectedEof);
    }
}
