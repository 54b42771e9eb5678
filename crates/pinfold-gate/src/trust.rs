//! The files and variables through which clients come to trust the session's CA.

use std::ffi::{OsStr, OsString};
use std::fmt;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::environment::CERTIFICATE_VARIABLES;

const BUNDLE: &str = "ca-bundle.pem";
const JAVA_STORE: &str = "ca-bundle.jks";

/// The store holds nothing secret. Its format needs a password, and this is Java's own.
const JAVA_PASSWORD: &str = "changeit";

/// The session's CA and the user's roots, in the forms that clients read.
///
/// Several of the variables replace a client's own roots, which is why those are in here too.
pub struct Trust {
    bundle: Vec<u8>,
    java_store: Vec<u8>,
}

impl Trust {
    #[cfg_attr(not(feature = "http"), expect(dead_code))]
    pub(crate) fn new(certificates: &[&[u8]]) -> Self {
        Self {
            bundle: certificates.iter().flat_map(|der| pem(der)).collect(),
            java_store: java_store(certificates),
        }
    }

    /// The certificates, in PEM.
    pub fn bundle(&self) -> &[u8] {
        &self.bundle
    }

    /// The name and the content of each file.
    pub fn files(&self) -> [(&'static str, &[u8]); 2] {
        [(BUNDLE, &self.bundle), (JAVA_STORE, &self.java_store)]
    }

    /// The variables that lead clients to those files in `folder`. `java_options` is the value that
    /// `JAVA_TOOL_OPTIONS` would have otherwise.
    pub fn variables(
        &self,
        folder: &Path,
        java_options: Option<&OsStr>,
    ) -> Vec<(OsString, OsString)> {
        let mut java = OsString::from(java_options.unwrap_or_default());
        java.push(if java.is_empty() { "" } else { " " });
        // Java takes either kind of quotes, and no escapes.
        let has_quote = folder.as_os_str().as_encoded_bytes().contains(&b'"');
        let quote = if has_quote { "'" } else { "\"" };
        java.push(format!("-Djavax.net.ssl.trustStore={quote}"));
        java.push(folder.join(JAVA_STORE));
        java.push(format!(
            "{quote} -Djavax.net.ssl.trustStorePassword={JAVA_PASSWORD}"
        ));

        let names = CERTIFICATE_VARIABLES.iter().chain(&["npm_config_cafile"]);
        let bundle = names.map(|name| (name.into(), folder.join(BUNDLE).into()));
        bundle.chain([("JAVA_TOOL_OPTIONS".into(), java)]).collect()
    }
}

impl fmt::Debug for Trust {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Trust").finish_non_exhaustive()
    }
}

fn pem(der: &[u8]) -> Vec<u8> {
    let lines = der.chunks(48).map(|it| BASE64_STANDARD.encode(it) + "\n");
    let lines = String::from_iter(lines);
    format!("-----BEGIN CERTIFICATE-----\n{lines}-----END CERTIFICATE-----\n").into()
}

/// In the JKS format, which every version of Java reads.
fn java_store(certificates: &[&[u8]]) -> Vec<u8> {
    const MAGIC: u32 = 0xfeed_feed;
    const VERSION: u32 = 2;
    const TRUSTED_CERTIFICATE: u32 = 2;
    let text = |it: &str| [&(it.len() as u16).to_be_bytes(), it.as_bytes()].concat();

    let header = [MAGIC, VERSION, certificates.len() as u32];
    let mut store = header.map(u32::to_be_bytes).concat();
    for (index, der) in certificates.iter().enumerate() {
        store.extend(TRUSTED_CERTIFICATE.to_be_bytes());
        store.extend(text(&format!("root{index}")));
        // When it was added.
        store.extend(0_u64.to_be_bytes());
        store.extend(text("X.509"));
        store.extend((der.len() as u32).to_be_bytes());
        store.extend(*der);
    }
    let password = JAVA_PASSWORD.encode_utf16().flat_map(u16::to_be_bytes);
    let mut digest = sha1_smol::Sha1::from(Vec::from_iter(password));
    // The format's fixed salt.
    digest.update(b"Mighty Aphrodite");
    digest.update(&store);
    store.extend(digest.digest().bytes());
    store
}
