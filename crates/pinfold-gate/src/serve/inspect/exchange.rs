//! One request and its response: judge, lend, send, and mask.

use std::io;
use std::sync::{Arc, Mutex, Once};

use hyper::body::{Body as _, Incoming};
use hyper::ext::ReasonPhrase;
use hyper::header::{EXPECT, HeaderValue};
use hyper::http::request::Parts;
use hyper::{HeaderMap, Method, Response, StatusCode, Version};
use pinfold_policy::lock;
use pinfold_policy::notice::Cause;
use tokio::time::timeout;

use super::body::Body;
use super::headers;
use super::server::{Server, Unanswered};
use super::websocket::Upgraded;
use crate::admission::Admission;
use crate::lend::{Mask, Secret, Upload};
use crate::meter::{Meter, MeteredRequest, Tap};
use crate::notices::Incident;
use crate::rules::{Decision, Destination, Reason, Request};
use crate::serve::{Connector, LINGER};

/// How much of a body is read before a request is judged by it.
const MAX_UPLOAD_BYTES: usize = 1 << 20;

/// The same, for a meter. Model providers take no more.
const MAX_METERED_BYTES: usize = 32 << 20;

/// The requests of one connection.
pub(super) struct Exchange {
    connector: Arc<Connector>,
    to: Destination,
    is_tls: bool,
    pub(super) server: Server,
    first_request: Once,
}

/// Why the gate answers a request itself.
enum Stop {
    Refused(Box<Decision>),
    Malformed,
    Failed(Cause),
    /// A meter has turned it away.
    Declined(StatusCode, String),
    /// The client's connection breaks, as the server's did.
    Broken(io::Error),
}

/// For each header of a request in turn, the secret that goes into it.
type Loans = Vec<Option<Arc<Secret>>>;

impl Exchange {
    pub(super) fn new(
        connector: Arc<Connector>,
        to: Destination,
        is_tls: bool,
        server: Server,
    ) -> Self {
        Self {
            connector,
            to,
            is_tls,
            server,
            first_request: Once::new(),
        }
    }

    /// If the connection becomes a WebSocket, that is left in `upgraded`.
    pub(super) async fn answer(
        &self,
        request: hyper::Request<Incoming>,
        upgraded: &Mutex<Option<Upgraded>>,
    ) -> io::Result<Response<Body>> {
        self.note_trust();
        let (head, body) = request.into_parts();
        let waits_to_send = head.headers.contains_key(EXPECT);
        let mut body = Body::new(body);
        let (status, text) = match self.forward(head, &mut body, upgraded).await {
            Ok(response) => return Ok(response),
            Err(Stop::Broken(error)) => return Err(error),
            Err(Stop::Malformed) => (StatusCode::BAD_REQUEST, "the request is malformed".into()),
            Err(Stop::Refused(decision)) => {
                self.admission().record(&decision);
                (StatusCode::FORBIDDEN, self.admission().explain(&decision))
            }
            Err(Stop::Failed(cause)) => (StatusCode::BAD_GATEWAY, self.report(cause)),
            Err(Stop::Declined(status @ StatusCode::UPGRADE_REQUIRED, why)) => (status, why),
            Err(Stop::Declined(status, why)) => (status, self.report(Cause::OverBudget(why))),
        };
        // Closing with bytes unread would reset the connection, and could lose the answer.
        let drain = async { while !waits_to_send && matches!(body.next().await, Ok(Some(_))) {} };
        let _ = timeout(LINGER, drain).await;
        let mut response =
            Response::new(Body::default().after(format!("pinfold: {text}\n").into()));
        *response.status_mut() = status;
        headers::set_text(response.headers_mut(), "content-type", "text/plain");
        Ok(response)
    }

    /// The client does not speak HTTP.
    pub(super) fn refuse_connection(&self) {
        self.note_trust();
        self.admission()
            .record(&Decision::new(&self.to, Reason::NotHttp));
    }

    async fn forward(
        &self,
        mut head: Parts,
        body: &mut Body,
        upgraded: &Mutex<Option<Upgraded>>,
    ) -> Result<Response<Body>, Stop> {
        let request = headers::request(&head, body, &self.to).ok_or(Stop::Malformed)?;
        let authority = headers::authority(&head, &self.to);
        let authority = authority.ok_or_else(|| refuse(&request, Reason::OtherHost))?;
        let upgrades = headers::is_websocket(&head.headers) && head.method == Method::GET;
        headers::rewrite_hop(&mut head.headers, upgrades);

        let bound = self.admission().secrets_bound_to(&self.to);
        let (mut upload, mut _place) = (Upload::default(), None);
        let meter = bound.iter().find_map(|it| it.meter.clone());
        if meter.is_some() || bound.iter().any(|it| it.scope.reads_body(&request)) {
            _place = self.connector.uploads.acquire().await.ok();
            let most = meter
                .as_ref()
                .map_or(MAX_UPLOAD_BYTES, |_| MAX_METERED_BYTES);
            upload = read_upload(&head.headers, body, most).await?;
        }
        let loans = self.judge(&request, &head.headers, &bound, &mut upload)?;
        let mut tap = None;
        if let Some(meter) = meter {
            let is_plain = !upgrades && !headers::is_encoded(&head.headers);
            upload.is_whole &= is_plain && request.doubt.is_none();
            let admitted = self.consult(meter, &request, &loans, &mut upload).await;
            // On this status, a client that prefers WebSocket goes on without it.
            let status = match upgrades {
                true => StatusCode::UPGRADE_REQUIRED,
                false => StatusCode::PAYMENT_REQUIRED,
            };
            tap = admitted.map_err(|why| Stop::Declined(status, why))?;
        }
        let sent = lend(&request, &mut head.headers, &loans)?;

        let body = std::mem::take(body).after(upload.bytes);
        let origin = (if self.is_tls { "https" } else { "http" }, authority);
        headers::rewrite_request(&mut head, &request, origin, &body)
            .map_err(|_| Stop::Malformed)?;
        if !bound.is_empty() {
            headers::ask_for_plain_content(&mut head.headers);
        }
        let mut outgoing = hyper::Request::from_parts(head, body);
        let client_side = upgrades.then(|| hyper::upgrade::on(&mut outgoing));
        let lent = Vec::from_iter(loans.iter().flatten());
        let tell = || {
            tap.iter_mut().for_each(|tap| tap.sent());
            lent.iter()
                .for_each(|it| self.admission().record_use(it, &request))
        };
        let mut response = self.server.send(outgoing, tell).await?;
        if let Some(tap) = &mut tap {
            let media_type = headers::media_type(response.headers());
            tap.answered(response.status().as_u16(), &media_type);
        }

        // Also when this request carried no secret, since the server may have kept an earlier one's.
        let bound = Vec::from_iter(bound.iter().map(Arc::as_ref));
        let mask = (!bound.is_empty()).then(|| Mask::new(&bound, &sent));
        let switches = response.status() == StatusCode::SWITCHING_PROTOCOLS;
        if switches {
            let client = client_side.filter(|_| headers::is_websocket(response.headers()));
            *lock(upgraded) = Some(Upgraded {
                client: client.ok_or_else(|| unusable("it switched to another protocol"))?,
                server: hyper::upgrade::on(&mut response),
                mask: mask.clone(),
            });
        }
        headers::rewrite_hop(response.headers_mut(), switches);
        Ok(pass_on(response, mask)?.map(|body| body.tapped(tap)))
    }

    /// The meter may change `upload`, if that is whole.
    async fn consult(
        &self,
        meter: Arc<dyn Meter>,
        request: &Request,
        loans: &Loans,
        upload: &mut Upload,
    ) -> Result<Option<Box<dyn Tap>>, String> {
        let scheme = if self.is_tls { "https" } else { "http" };
        let asked = meter.admit(MeteredRequest {
            method: request.method.clone(),
            url: format!("{scheme}://{}{}", self.to, request.canonical_path()),
            has_secret: loans.iter().flatten().any(|it| it.meter.is_some()),
            body: upload.is_whole.then(|| upload.bytes.clone()),
        });
        let admitted = asked.await?;
        if let Some(body) = admitted.body.filter(|_| upload.is_whole) {
            upload.bytes = body;
        }
        Ok(admitted.tap)
    }

    /// Leaves a notice, and returns its text.
    fn report(&self, cause: Cause) -> String {
        let notice = cause.connecting(self.to.to_string(), None);
        self.admission().report(Incident::Limit(notice.clone()));
        notice.to_string()
    }

    /// Which secrets the request gets, if it may go at all.
    fn judge(
        &self,
        request: &Request,
        headers: &HeaderMap,
        bound: &[Arc<Secret>],
        upload: &mut Upload,
    ) -> Result<Loans, Stop> {
        let mut loans = Vec::new();
        for (name, text) in headers {
            let (name, text) = (name.as_str(), text.as_bytes());
            self.admission().report_strays(&self.to, name, text);
            let asked_for = bound.iter().filter(|it| it.is_asked_for(name, text));
            let loan = first_in_scope(asked_for, request, upload)?;
            if let Some(secret) = &loan
                && !self.is_tls
                && !self.to.host.is_loopback()
            {
                return Err(not_lent(
                    request,
                    secret,
                    "only over TLS. Use https://".into(),
                ));
            }
            loans.push(loan);
        }
        let decision = self.admission().policy().judge_request(request);
        if !decision.is_allowed() {
            return Err(Stop::Refused(Box::new(decision)));
        } else if decision.is_by_secret() {
            // What only a secret opens is open no further for a command that brings its own login.
            first_in_scope(bound.iter(), request, upload)?;
        }
        Ok(loans)
    }

    /// A client that sends anything has taken the gate's certificate.
    fn note_trust(&self) {
        let note = || self.admission().incidents().certificate_taken(&self.to);
        if self.is_tls {
            self.first_request.call_once(note);
        }
    }

    fn admission(&self) -> &Admission {
        &self.connector.admission
    }
}

/// `None` if there are no `secrets`, and a refusal if none of them is lent for this request.
fn first_in_scope<'a>(
    secrets: impl Iterator<Item = &'a Arc<Secret>>,
    request: &Request,
    upload: &mut Upload,
) -> Result<Option<Arc<Secret>>, Stop> {
    let mut refusal = None;
    for secret in secrets {
        match secret.scope.judge(request, upload) {
            Ok(()) => return Ok(Some(secret.clone())),
            // The scope that comes closest has the most useful words.
            Err(why) if refusal.is_none() || secret.scope.covers(request) => {
                refusal = Some(not_lent(request, secret, why));
            }
            Err(_) => {}
        }
    }
    refusal.map_or(Ok(None), Err)
}

async fn read_upload(headers: &HeaderMap, body: &mut Body, most: usize) -> Result<Upload, Stop> {
    let mut bytes = Vec::new();
    while bytes.len() < most
        && let Some(data) = body.next().await.map_err(|_| Stop::Malformed)?
    {
        bytes.extend_from_slice(&data);
    }
    Ok(Upload {
        bytes,
        is_whole: body.is_end_stream(),
        media_type: headers::media_type(headers),
    })
}

/// Puts the real values in, and returns the headers that now hold one.
fn lend(request: &Request, headers: &mut HeaderMap, loans: &Loans) -> Result<Vec<Vec<u8>>, Stop> {
    let places = headers.values_mut().zip(loans);
    let places = places.filter_map(|(text, loan)| Some((text, loan.as_ref()?)));
    let mut sent = Vec::new();
    for (text, secret) in places {
        let unfit = || {
            not_lent(
                request,
                secret,
                "only in Basic's encoding after `Basic`".into(),
            )
        };
        let swapped = secret.swap(text.as_bytes()).ok_or_else(unfit)?;
        *text = HeaderValue::from_bytes(&swapped).map_err(|_| Stop::Malformed)?;
        // Compressed with the client's own headers, it could be guessed from their size.
        text.set_sensitive(true);
        sent.push(swapped);
    }
    Ok(sent)
}

fn pass_on(response: Response<Incoming>, mask: Option<Mask>) -> Result<Response<Body>, Stop> {
    let (mut head, body) = response.into_parts();
    let mut body = Body::new(body);
    if head.version == Version::HTTP_10 {
        head.version = Version::HTTP_11;
    }
    if let Some(mask) = mask {
        if headers::is_encoded(&head.headers) && !body.is_end_stream() {
            return Err(unusable(
                "it compressed its answer although asked not to, so a secret in it could not be masked",
            ));
        }
        head.extensions.remove::<ReasonPhrase>();
        headers::mask(&mut head.headers, &mask);
        body = body.masked(mask, headers::is_grpc(&head.headers));
    }
    Ok(Response::from_parts(head, body))
}

fn refuse(request: &Request, reason: Reason) -> Stop {
    Stop::Refused(Box::new(Decision::about(request, reason)))
}

fn not_lent(request: &Request, secret: &Secret, why: String) -> Stop {
    refuse(
        request,
        Reason::NotLent(format!("{} is lent {why}", secret.name())),
    )
}

fn unusable(why: &str) -> Stop {
    Stop::Failed(Cause::Unreachable(why.to_owned()))
}

impl From<Unanswered> for Stop {
    fn from(failure: Unanswered) -> Self {
        match failure {
            Unanswered::Stale(error) => Self::Broken(error),
            Unanswered::Failed(error) => unusable(&error.to_string()),
        }
    }
}
