//! Where systems, toolchains and package managers keep their files.

#[cfg(not(target_os = "macos"))]
#[rustfmt::skip]
pub(super) const SYSTEM: &[&str] = &[
    "/bin", "/etc", "/gnu/store", "/lib", "/lib32", "/lib64", "/libx32", "/nix/store", "/opt",
    "/sbin", "/usr",
];

#[cfg(target_os = "macos")]
#[rustfmt::skip]
pub(super) const SYSTEM: &[&str] = &[
    "/Applications/Xcode.app", "/Library", "/System/Library", "/bin", "/etc", "/nix/store", "/opt",
    "/sbin", "/usr",
];

/// A tool's own folder: the variable that moves it, and otherwise its place. In a place, `~` is the
/// home folder, and `~cache`, `~config` and `~data` are XDG's. Then come the parts that are wanted.
pub(super) type Known = (&'static str, &'static str, &'static [&'static str]);

const WHOLE: &[&str] = &[""];

pub(super) const TOOLCHAINS: &[Known] = &[
    ("ASDF_DATA_DIR", "~/.asdf", WHOLE),
    ("CARGO_HOME", "~/.cargo", &["bin"]),
    ("CONDA_PREFIX", "", WHOLE),
    ("FNM_DIR", "~data/fnm", WHOLE),
    ("GOROOT", "", WHOLE),
    ("JAVA_HOME", "", WHOLE),
    (
        "MISE_DATA_DIR",
        "~data/mise",
        &["installs", "plugins", "shims"],
    ),
    ("NVM_DIR", "~/.nvm", WHOLE),
    ("PIPX_HOME", "~data/pipx", &["shared", "venvs"]),
    ("PYENV_ROOT", "~/.pyenv", WHOLE),
    ("RBENV_ROOT", "~/.rbenv", WHOLE),
    ("RUSTUP_HOME", "~/.rustup", WHOLE),
    ("SDKMAN_DIR", "~/.sdkman", &["candidates"]),
    ("UV_PYTHON_INSTALL_DIR", "~data/uv/python", WHOLE),
    ("UV_TOOL_DIR", "~data/uv/tools", WHOLE),
    ("VIRTUAL_ENV", "", WHOLE),
    ("VOLTA_HOME", "~/.volta", WHOLE),
];

pub(super) const CACHES: &[Known] = &[
    ("BUN_INSTALL_CACHE_DIR", "~/.bun/install/cache", WHOLE),
    ("CARGO_HOME", "~/.cargo", &["git", "registry"]),
    ("COREPACK_HOME", "~cache/node/corepack", WHOLE),
    ("GOCACHE", "~cache/go-build", WHOLE),
    ("GOMODCACHE", "", WHOLE),
    ("GOPATH", "~/go", &["pkg/mod", "pkg/sumdb"]),
    (
        "GRADLE_USER_HOME",
        "~/.gradle",
        &["caches/modules-2", "wrapper"],
    ),
    ("MAVEN_USER_HOME", "~/.m2", &["repository", "wrapper"]),
    ("NPM_CONFIG_CACHE", "~/.npm", &["_cacache"]),
    ("PIP_CACHE_DIR", "~cache/pip", WHOLE),
    ("PNPM_HOME", "~data/pnpm", &["store"]),
    ("POETRY_CACHE_DIR", "~cache/pypoetry", WHOLE),
    ("UV_CACHE_DIR", "~cache/uv", WHOLE),
    ("YARN_CACHE_FOLDER", "~cache/yarn", WHOLE),
    ("YARN_GLOBAL_FOLDER", "~/.yarn/berry", &["cache"]),
];

/// Files that decide which toolchain and which cache a build uses, and that sometimes hold a token.
pub(super) const SETTINGS: &[Known] = &[
    (
        "ASDF_DEFAULT_TOOL_VERSIONS_FILENAME",
        "~/.tool-versions",
        WHOLE,
    ),
    ("CARGO_HOME", "~/.cargo", &["config", "config.toml"]),
    ("GOENV", "~config/go/env", WHOLE),
    ("MISE_GLOBAL_CONFIG_FILE", "~config/mise/config.toml", WHOLE),
    ("PIP_CONFIG_FILE", "~config/pip/pip.conf", WHOLE),
    ("PIP_CONFIG_FILE", "~/.pip/pip.conf", WHOLE),
    ("UV_CONFIG_FILE", "~config/uv/uv.toml", WHOLE),
];

#[rustfmt::skip]
pub(super) const CERTIFICATE_VARIABLES: &[&str] = &[
    "CARGO_HTTP_CAINFO", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "NODE_EXTRA_CA_CERTS", "PIP_CERT",
    "REQUESTS_CA_BUNDLE", "SSL_CERT_FILE",
];

/// A folder that holds one of these is an installation and nothing else, so all of it is provided.
#[rustfmt::skip]
pub(super) const INSTALLATION_MARKS: &[&str] = &[
    "Cellar", "conda-meta", "include/node", "lib/modules", "lib/rustlib", "pkg/tool", "pyvenv.cfg",
];

/// What the programs in any other `bin` folder may need from beside it.
pub(super) const BESIDE_BIN: &[&str] = &["include", "lib", "lib64", "libexec"];

/// Folders that hold too much else to be taken for a toolchain, as does any folder above them.
#[rustfmt::skip]
pub(super) const BROAD: &[&str] = &[
    "/home", "/media", "/mnt", "/root", "/run/user", "/srv", "/tmp", "/var/tmp", "~cache",
    "~config", "~data", "~/Desktop", "~/Documents", "~/Downloads",
];
