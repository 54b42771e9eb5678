//! The seam at which the gate's owner counts what requests cost. The gate knows no prices.

use std::sync::Arc;

use crate::BoxFuture;

/// Decides on each request to the hosts of a [metered](crate::Secret::metered) secret.
pub trait Meter: Send + Sync {
    /// It may wait for other requests to end. The error says why the request is not sent.
    fn admit(self: Arc<Self>, request: MeteredRequest) -> BoxFuture<Result<Admitted, String>>;
}

/// A request that the rules allow.
#[derive(Debug)]
#[non_exhaustive]
pub struct MeteredRequest {
    /// Such as `POST`.
    pub method: String,
    /// With its path in one spelling, and no query.
    pub url: String,
    /// Whether a metered secret would go into it.
    pub has_secret: bool,
    /// `None` if it cannot be told what the server would read: a WebSocket, a body that is too long
    /// or compressed, or a header that overrides the method.
    pub body: Option<Vec<u8>>,
}

/// How a request goes on.
#[derive(Default)]
pub struct Admitted {
    /// Replaces the request's, if the meter was given that.
    pub body: Option<Vec<u8>>,
    /// Dropped when the response has ended or broken, or the client has left.
    pub tap: Option<Box<dyn Tap>>,
}

/// Follows one request. It runs on the gate's thread, so it must not block.
pub trait Tap: Send + Sync {
    /// The request is about to leave.
    fn sent(&mut self);

    /// The response begins. The media type is in lower case.
    fn answered(&mut self, status: u16, media_type: &str);

    /// The next bytes of the response's body.
    fn read(&mut self, bytes: &[u8]);
}
