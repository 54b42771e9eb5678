//! A frame is a byte for its [`Kind`], a length of four bytes with the high one first, and the data.

use std::io::{self, IoSlice, Read, Write};
use std::os::unix::net::UnixStream;

use serde::de::DeserializeOwned;
use serde_json::Value;

/// Far more than the kernel takes for a program's arguments and variables.
const MOST_JSON_BYTES: u64 = 64 << 20;

#[derive(Clone, Copy)]
pub(super) enum Kind {
    Json = 0,
    /// A program's input or output, or a file's content. An empty frame ends the input.
    Data = 1,
    Stderr = 2,
}

pub(super) fn send(mut socket: &UnixStream, kind: Kind, data: &[u8]) -> io::Result<()> {
    let length = u32::try_from(data.len()).map_err(io::Error::other)?;
    let mut header = [kind as u8; 5];
    header[1..].copy_from_slice(&length.to_be_bytes());
    let mut parts = &mut [IoSlice::new(&header), IoSlice::new(data)][..];
    while !parts.is_empty() {
        match socket.write_vectored(parts) {
            Err(cause) if cause.kind() == io::ErrorKind::Interrupted => {}
            written => IoSlice::advance_slices(&mut parts, written?),
        }
    }
    Ok(())
}

pub(super) fn send_json(socket: &UnixStream, message: &Value) -> io::Result<()> {
    send(socket, Kind::Json, message.to_string().as_bytes())
}

pub(super) fn receive_json<T: DeserializeOwned>(
    socket: &UnixStream,
) -> io::Result<serde_json::Result<T>> {
    let (length, mut text) = (next_length(socket)?, Vec::new());
    let mut frame = socket.take(length);
    (&mut frame).take(MOST_JSON_BYTES).read_to_end(&mut text)?;
    io::copy(&mut frame, &mut io::sink())?;
    Ok(serde_json::from_slice(&text))
}

fn next_length(mut socket: &UnixStream) -> io::Result<u64> {
    let mut header = [0; 5];
    socket.read_exact(&mut header)?;
    let [_, length @ ..] = header;
    Ok(u32::from_be_bytes(length).into())
}

/// Sends what is written to it as data.
pub(super) struct Output<'a>(pub(super) &'a UnixStream);

impl Write for Output<'_> {
    fn write(&mut self, data: &[u8]) -> io::Result<usize> {
        send(self.0, Kind::Data, data).map(|()| data.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The data that follows an operation. A connection that ends before the empty frame is an error.
pub(super) struct Input<'a> {
    frame: io::Take<&'a UnixStream>,
    has_ended: bool,
}

impl<'a> Input<'a> {
    pub(super) fn new(socket: &'a UnixStream) -> Self {
        Self {
            frame: socket.take(0),
            has_ended: false,
        }
    }
}

impl Read for Input<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.frame.limit() == 0 && !self.has_ended {
            let length = next_length(self.frame.get_ref())?;
            self.frame.set_limit(length);
            self.has_ended = length == 0;
        }
        match self.frame.read(buffer)? {
            0 if !self.has_ended && !buffer.is_empty() => Err(io::ErrorKind::UnexpectedEof.into()),
            count => Ok(count),
        }
    }
}
