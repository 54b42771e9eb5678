//! The HTTP client.

use std::convert::Infallible;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::stream;
use http_body::Frame;
use http_body_util::StreamBody;
use reqwest::header::CONTENT_LENGTH;
use reqwest::{Body, Client, ClientBuilder, Proxy, RequestBuilder, Url, redirect};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use rustls_platform_verifier::BuilderVerifierExt;

use crate::{Error, ErrorKind};

/// A client for requests to `url`. If they carry credentials, `redirects` must not let them leave.
pub fn http_client(url: &Url, redirects: redirect::Policy) -> Result<Client, Error> {
    let roots = (url.scheme() != "https").then(RootCertStore::empty);
    let mut builder = builder(roots)?
        .redirect(redirects)
        .connect_timeout(Duration::from_secs(30));
    if is_loopback(url) {
        builder = builder.no_proxy();
    }
    builder.build().map_err(setup_failed)
}

/// A client that sends every request through `proxy`, and follows no redirect. It trusts the
/// certificates in `pem`, or else the system's.
pub fn proxied_client(proxy: &str, pem: Option<&[u8]>) -> Result<Client, Error> {
    let roots = pem.map(|pem| {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(CertificateDer::pem_slice_iter(pem).flatten());
        roots
    });
    let proxy = Proxy::all(proxy).map_err(setup_failed)?;
    let builder = builder(roots)?.redirect(redirect::Policy::none());
    builder.proxy(proxy).build().map_err(setup_failed)
}

fn builder(roots: Option<RootCertStore>) -> Result<ClientBuilder, Error> {
    Ok(Client::builder()
        .tls_backend_preconfigured(tls_config(roots).map_err(setup_failed)?)
        .user_agent(concat!("pinfold/", env!("CARGO_PKG_VERSION"))))
}

fn setup_failed(error: impl std::error::Error) -> Error {
    let cause = root_cause(&error);
    let fix = "Check that the system's CA certificates are installed.";
    Error::new(
        ErrorKind::Setup,
        format!("Cannot set up HTTPS: {cause}. {fix}"),
    )
}

/// Names ring here, since a library must not set the embedding program's default provider.
fn tls_config(roots: Option<RootCertStore>) -> Result<ClientConfig, rustls::Error> {
    #[allow(
        deprecated,
        reason = "ring lacks post-quantum key exchange, but builds anywhere"
    )]
    let ring = Arc::new(rustls::crypto::ring::default_provider());
    let builder =
        ClientConfig::builder_with_provider(ring).with_safe_default_protocol_versions()?;
    let builder = match roots {
        Some(roots) => builder.with_root_certificates(roots),
        None => builder.with_platform_verifier()?,
    };
    Ok(builder.with_no_client_auth())
}

pub(crate) fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}

/// The innermost cause. The outer ones only say that a request failed, and quote its URL.
pub fn root_cause(mut error: &dyn std::error::Error) -> String {
    while let Some(source) = error.source() {
        error = source;
    }
    error.to_string()
}

/// Gives a request a body in two parts, and copies neither.
pub(crate) fn with_body(request: RequestBuilder, parts: [Bytes; 2]) -> RequestBuilder {
    let length: usize = parts.iter().map(Bytes::len).sum();
    let frames = parts.map(|part| Ok::<_, Infallible>(Frame::data(part)));
    let body = Body::wrap(StreamBody::new(stream::iter(frames)));
    request.header(CONTENT_LENGTH, length).body(body)
}
