//! The providers that a model's name can start with.

use crate::api::Api;

/// One row of the provider table.
#[derive(Debug, PartialEq, Eq)]
pub struct Provider {
    /// What comes before the slash in `--model`.
    pub name: &'static str,
    /// The variables that hold its key, most preferred first.
    pub key_variables: &'static [&'static str],
    /// Its own address. `compatible` has none.
    pub default_url: Option<&'static str>,
    pub(crate) api: Api,
    /// Whether its own address refuses requests without a key.
    pub(crate) needs_key: bool,
    /// Its name in the price catalog.
    pub(crate) catalog_id: Option<&'static str>,
}

impl Provider {
    /// Every provider.
    pub const ALL: &[Self] = &[
        Self {
            name: "anthropic",
            key_variables: &["ANTHROPIC_API_KEY"],
            default_url: Some("https://api.anthropic.com"),
            api: Api::Messages,
            needs_key: true,
            catalog_id: Some("anthropic"),
        },
        Self {
            name: "openai",
            key_variables: &["OPENAI_API_KEY"],
            default_url: Some("https://api.openai.com"),
            api: Api::Responses,
            needs_key: true,
            catalog_id: Some("openai"),
        },
        Self {
            name: "gemini",
            key_variables: &["GEMINI_API_KEY", "GOOGLE_API_KEY"],
            default_url: Some("https://generativelanguage.googleapis.com/v1beta/openai"),
            api: Api::Chat,
            needs_key: true,
            catalog_id: Some("google"),
        },
        Self {
            name: "openrouter",
            key_variables: &["OPENROUTER_API_KEY"],
            default_url: Some("https://openrouter.ai/api"),
            api: Api::Chat,
            needs_key: true,
            catalog_id: Some("openrouter"),
        },
        Self {
            name: "ollama",
            key_variables: &["OLLAMA_API_KEY"],
            default_url: Some("http://127.0.0.1:11434"),
            api: Api::Chat,
            needs_key: false,
            catalog_id: None,
        },
        Self {
            name: "compatible",
            key_variables: &["PINFOLD_API_KEY"],
            default_url: None,
            api: Api::Chat,
            needs_key: false,
            catalog_id: None,
        },
    ];

    /// The provider with this name.
    pub fn named(name: &str) -> Option<&'static Self> {
        Self::ALL.iter().find(|provider| provider.name == name)
    }
}
