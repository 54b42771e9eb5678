//! Random placeholders.

use pinfold_policy::lending;

pub(super) fn shaped_like(value: &str) -> Result<String, String> {
    let mut bytes = vec![0; value.len()];
    getrandom::fill(&mut bytes).map_err(|error| format!("there is no random source: {error}"))?;
    Ok(lending::shaped_like(value, bytes))
}
