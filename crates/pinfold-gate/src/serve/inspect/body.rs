//! The one kind of body that the gate sends, in either direction.

use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use hyper::HeaderMap;
use hyper::body::{Body as _, Bytes, Frame, Incoming, SizeHint};

use super::headers;
use crate::lend::{Mask, MaskedStream};
use crate::meter::Tap;

/// The bytes at hand, then the rest as it arrives, then the trailers.
#[derive(Default)]
pub(super) struct Body {
    at_hand: Bytes,
    rest: Option<Incoming>,
    trailers: Option<HeaderMap>,
    masked: Option<MaskedStream>,
    /// Set for gRPC, whose messages must not wait for the next one.
    messages: Option<Messages>,
    tap: Option<Box<dyn Tap>>,
}

impl Body {
    pub(super) fn new(rest: Incoming) -> Self {
        Self {
            rest: Some(rest).filter(|it| !it.is_end_stream()),
            ..Self::default()
        }
    }

    pub(super) fn masked(self, mask: Mask, is_grpc: bool) -> Self {
        Self {
            masked: Some(MaskedStream::new(mask)),
            messages: is_grpc.then(Messages::default),
            ..self
        }
    }

    pub(super) fn tapped(self, tap: Option<Box<dyn Tap>>) -> Self {
        Self { tap, ..self }
    }

    /// With `bytes` in front.
    pub(super) fn after(self, bytes: Vec<u8>) -> Self {
        let at_hand = bytes.into();
        Self { at_hand, ..self }
    }

    /// The next data. Trailers are dropped.
    pub(super) async fn next(&mut self) -> hyper::Result<Option<Bytes>> {
        let frame = poll_fn(|context| Pin::new(&mut *self).poll_frame(context)).await;
        Ok(frame.transpose()?.and_then(|it| it.into_data().ok()))
    }

    fn take(&mut self, frame: Option<Frame<Bytes>>) {
        let data = match frame.map(Frame::into_data) {
            Some(Ok(data)) => Some(data),
            Some(Err(frame)) => {
                self.trailers = frame.into_trailers().ok();
                None
            }
            None => None,
        };
        self.rest
            .take_if(|rest| data.is_none() || rest.is_end_stream());
        self.at_hand = data.unwrap_or_default();
        self.tap.iter_mut().for_each(|tap| tap.read(&self.at_hand));
        self.tap.take_if(|_| self.rest.is_none());
        if let Some(stream) = &mut self.masked {
            let mut messages = self.messages.iter_mut();
            let ends_message = messages.any(|it| it.end_with(&self.at_hand));
            let is_last = ends_message || self.rest.is_none();
            self.at_hand = stream.push(&self.at_hand, is_last).into();
            if let Some(trailers) = &mut self.trailers {
                headers::mask(trailers, &stream.mask);
            }
        }
    }
}

impl hyper::body::Body for Body {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<hyper::Result<Frame<Bytes>>>> {
        while self.at_hand.is_empty() {
            let Some(rest) = &mut self.rest else {
                return Poll::Ready(self.trailers.take().map(|it| Ok(Frame::trailers(it))));
            };
            let frame = ready!(Pin::new(rest).poll_frame(context)).transpose()?;
            self.take(frame);
        }
        Poll::Ready(Some(Ok(Frame::data(std::mem::take(&mut self.at_hand)))))
    }

    fn is_end_stream(&self) -> bool {
        self.at_hand.is_empty() && self.rest.is_none() && self.trailers.is_none()
    }

    fn size_hint(&self) -> SizeHint {
        let here = self.at_hand.len() + self.masked.as_ref().map_or(0, MaskedStream::held);
        let rest = self
            .rest
            .as_ref()
            .map_or(Some(0), |it| it.size_hint().exact());
        let whole = rest.and_then(|rest| rest.checked_add(here as u64));
        whole.map(SizeHint::with_exact).unwrap_or_default()
    }
}

/// Follows gRPC's messages, each of which starts with a flag and its length.
#[derive(Default)]
struct Messages {
    prefix: Vec<u8>,
    left: usize,
}

impl Messages {
    /// Whether a message ends where `bytes` do.
    fn end_with(&mut self, mut bytes: &[u8]) -> bool {
        while let [first, rest @ ..] = bytes {
            let skipped = self.left.min(bytes.len());
            if skipped > 0 {
                (self.left, bytes) = (self.left - skipped, &bytes[skipped..]);
                continue;
            }
            self.prefix.push(*first);
            bytes = rest;
            if let [_flag, a, b, c, d] = self.prefix[..] {
                self.left = u32::from_be_bytes([a, b, c, d]) as usize;
                self.prefix.clear();
            }
        }
        self.left == 0 && self.prefix.is_empty()
    }
}
