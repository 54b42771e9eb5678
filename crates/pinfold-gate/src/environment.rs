//! The variables and files through which commands find the gate, and trust whom the user trusts.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use pinfold_policy::resolve;

use crate::gate::State;
use crate::inside::RESOLVER;
use crate::lock;
use crate::user::User;

const HOSTS: &str = "127.0.0.1 localhost pinfold\n::1 localhost ip6-localhost ip6-loopback\n";
const KNOWN_HOSTS: &str = "/run/pinfold/known_hosts";
const SYSTEM_SSH_CONFIG: &str = "/etc/ssh/ssh_config";

/// The sandbox's own loopback needs no proxy, and allowed ports of the host's appear on it.
const NO_PROXY: &str = "localhost,.localhost,127.0.0.1,::1,0.0.0.0,pinfold";

/// Variables that outrank the usual ones. The user's value names a proxy which is out of reach.
const TOOL_PROXY_VARIABLES: [&str; 8] = [
    "CARGO_HTTP_PROXY",
    "FTP_PROXY",
    "GRPC_PROXY",
    "NPM_CONFIG_HTTPS_PROXY",
    "NPM_CONFIG_PROXY",
    "PIP_PROXY",
    "YARN_HTTPS_PROXY",
    "YARN_HTTP_PROXY",
];

const CERTIFICATE_VARIABLES: [&str; 10] = [
    "AWS_CA_BUNDLE",
    "CARGO_HTTP_CAINFO",
    "CURL_CA_BUNDLE",
    "DENO_CERT",
    "GIT_SSL_CAINFO",
    "NODE_EXTRA_CA_CERTS",
    "NPM_CONFIG_CAFILE",
    "PIP_CERT",
    "REQUESTS_CA_BUNDLE",
    "SSL_CERT_FILE",
];

/// What in the user's ssh configuration says where a host is. None of it runs a program.
const SSH_ADDRESS_KEYS: [&str; 5] = ["host", "hostname", "hostkeyalias", "port", "user"];

/// A copy of the certificates in a file that commands cannot see, and the variables that name it.
pub(crate) struct Certificates {
    variables: Vec<String>,
    original: PathBuf,
    copy: String,
    text: String,
}

pub(crate) fn proxy_variables(user: &User, authority: &str) -> Vec<(String, String)> {
    let url = format!("http://{authority}");
    let mut variables = Vec::new();
    // Not SOCKS in ALL_PROXY: some clients refuse to start when they see it, lacking a library.
    for (name, value) in [
        ("HTTP_PROXY", url.as_str()),
        ("HTTPS_PROXY", &url),
        ("ALL_PROXY", &url),
        ("NO_PROXY", NO_PROXY),
    ] {
        variables.push((name.to_owned(), value.to_owned()));
        variables.push((name.to_ascii_lowercase(), value.to_owned()));
    }
    variables.push(("SOCKS5_PROXY".to_owned(), format!("socks5h://{authority}")));
    let overridden = among(user, &TOOL_PROXY_VARIABLES);
    variables.extend(overridden.map(|(name, _)| (name.to_owned(), url.clone())));
    variables
}

pub(crate) fn certificate_variables(state: &State) -> impl Iterator<Item = (String, String)> {
    certificates(state).iter().flat_map(|certificates| {
        let names = certificates.variables.iter();
        names.map(|name| (name.clone(), certificates.copy.clone()))
    })
}

pub(crate) fn files(state: &State) -> Vec<(PathBuf, Vec<u8>)> {
    let mut files = vec![
        ("/etc/hosts", hosts(state)),
        (
            "/etc/resolv.conf",
            format!("nameserver {}\n", RESOLVER.ip()),
        ),
    ];
    if state.host_sockets.has_agent() {
        let user = &state.user;
        let read = |name| user.read(&user.in_home(name)?);
        let system = user.read(Path::new(SYSTEM_SSH_CONFIG)).unwrap_or_default();
        files.push((KNOWN_HOSTS, read(".ssh/known_hosts").unwrap_or_default()));
        files.push((
            SYSTEM_SSH_CONFIG,
            ssh_config(&read(".ssh/config").unwrap_or_default(), &system),
        ));
    }
    files.extend(
        certificates(state)
            .iter()
            .map(|found| (found.copy.as_str(), found.text.clone())),
    );
    files
        .into_iter()
        .map(|(path, text)| (path.into(), text.into()))
        .collect()
}

/// Lists the allowed names too, for clients that cannot reach the resolver.
fn hosts(state: &State) -> String {
    let allowed = lock(&state.policy).exact_names();
    let mut names = lock(&state.names);
    let line = |name: String| Some(format!("{} {name}\n", names.address_of(name.clone())?));
    HOSTS.to_owned() + &allowed.into_iter().filter_map(line).collect::<String>()
}

/// `~/.ssh` is hidden, so the system's file has to say what ssh needs from it.
fn ssh_config(users: &str, system: &str) -> String {
    let key_of = |line: &str| {
        let key = line.trim_start().split([' ', '\t', '=']).next();
        key.unwrap_or_default().to_ascii_lowercase()
    };
    let mut lines = Vec::new();
    let mut in_match = false;
    for line in users.lines() {
        let key = key_of(line);
        in_match = key == "match" || (in_match && key != "host");
        if !in_match && SSH_ADDRESS_KEYS.contains(&key.as_str()) {
            lines.push(line);
        }
    }
    lines.push("Host *");
    // ssh rejects an included file whose owner the sandbox does not know.
    lines.extend(system.lines().filter(|line| key_of(line) != "include"));
    format!(
        "GlobalKnownHostsFile {KNOWN_HOSTS} /etc/ssh/ssh_known_hosts\n{}\n",
        lines.join("\n")
    )
}

fn certificates(state: &State) -> &[Certificates] {
    let user = &state.user;
    let is_visible = |path: &Path| {
        let mut policy = user.paths.iter().map(|paths| paths.current());
        policy.any(|policy| {
            [path, &resolve(path)]
                .iter()
                .all(|path| policy.judge_for_commands(path).access.can_read())
        })
    };
    state.certificates.get_or_init(|| {
        let mut found = Vec::<Certificates>::new();
        let mut tried = HashSet::new();
        for (name, value) in among(user, &CERTIFICATE_VARIABLES) {
            let path = Path::new(value);
            if let Some(same) = found.iter_mut().find(|other| other.original == path) {
                same.variables.push(name.to_owned());
            } else if tried.insert(path)
                && !is_visible(path)
                && let Some(text) = user.read(path)
            {
                found.push(Certificates {
                    variables: vec![name.to_owned()],
                    original: path.to_owned(),
                    copy: format!("/run/pinfold/ca-{}.pem", found.len()),
                    text: only_certificates(&text),
                });
            }
        }
        found
    })
}

/// A bundle may hold a private key too, which stays behind.
fn only_certificates(text: &str) -> String {
    let mut kept = String::new();
    let mut inside = false;
    for line in text.lines().map(str::trim) {
        if line.starts_with("-----BEGIN ") {
            inside = line.ends_with(" CERTIFICATE-----");
        }
        if inside {
            kept.extend([line, "\n"]);
        }
        inside &= !line.starts_with("-----END ");
    }
    kept
}

fn among<'a>(user: &'a User, names: &'a [&str]) -> impl Iterator<Item = (&'a str, &'a str)> {
    let variables = user.variables();
    variables.filter(|(name, _)| names.iter().any(|known| name.eq_ignore_ascii_case(known)))
}
