//! Masking and shortening JSON so that it stays JSON.
//!
//! Recursion here is bounded: the parser refuses more than 128 levels.

use std::borrow::Cow;

use pinfold_policy::Secrets;
use serde_json::{Map, Value};

/// Texts are never cut below this, so that an error keeps its code.
const SHORTEST_CUT: usize = 24;

/// `text` as a JSON object or array, if it is one.
pub(super) fn parse(text: &str) -> Option<Value> {
    text.trim_start()
        .starts_with(['{', '['])
        .then(|| serde_json::from_str(text).ok())?
}

/// Masks every key, string and number, and says whether any held a secret.
pub(crate) fn mask(value: &mut Value, secrets: &Secrets) -> bool {
    let masked = |text: &str| match secrets.mask(text) {
        Cow::Owned(masked) => Some(masked),
        Cow::Borrowed(_) => None,
    };
    let replacement = match value {
        Value::String(text) => masked(text),
        Value::Number(number) => masked(&number.to_string()),
        Value::Array(items) => {
            return items
                .iter_mut()
                .fold(false, |found, item| mask(item, secrets) | found);
        }
        Value::Object(fields) => {
            let mut found = false;
            for (key, mut field) in std::mem::take(fields) {
                let new_key = masked(&key);
                found |= mask(&mut field, secrets) | new_key.is_some();
                fields.insert(new_key.unwrap_or(key), field);
            }
            return found;
        }
        Value::Null | Value::Bool(_) => None,
    };
    replacement.map(|text| *value = text.into()).is_some()
}

/// Keeps the value's shape, and shortens its longest strings and lists until it fits.
pub(super) fn shrink(value: &Value, bytes: usize, rest: &str) -> String {
    let attempt = |longest| {
        let mut cutter = Cutter {
            longest,
            rest: Some(rest),
        };
        cutter.cut(value).to_string()
    };
    let compact = value.to_string();
    if compact.len() <= bytes {
        return compact;
    }
    let (mut fits, mut too_long) = (0, bytes + 1);
    while too_long - fits > 1 {
        let middle = fits.midpoint(too_long);
        match attempt(middle).len() <= bytes {
            true => fits = middle,
            false => too_long = middle,
        }
    }
    attempt(fits)
}

struct Cutter<'a> {
    longest: usize,
    /// Where the whole text is. Only the first notice says it.
    rest: Option<&'a str>,
}

impl Cutter<'_> {
    fn cut(&mut self, value: &Value) -> Value {
        match value {
            Value::String(text) if text.len() > self.longest.max(SHORTEST_CUT) => {
                let kept = text.floor_char_boundary(self.longest.max(SHORTEST_CUT));
                (text[..kept].to_owned() + &self.notice(text.len() - kept, "bytes")).into()
            }
            Value::Array(items) => {
                let kept = items.iter().take(self.longest);
                let mut kept: Vec<_> = kept.map(|item| self.cut(item)).collect();
                if kept.len() < items.len() {
                    kept.push(self.notice(items.len() - kept.len(), "items").into());
                }
                kept.into()
            }
            Value::Object(fields) => {
                // An error's own fields all stay, however small the cap.
                let least = if value["error"].is_string() { 8 } else { 0 };
                let kept = fields.iter().take(self.longest.max(least));
                let mut kept: Map<_, _> = kept.map(|(k, v)| (k.clone(), self.cut(v))).collect();
                if kept.len() < fields.len() {
                    let notice = self.notice(fields.len() - kept.len(), "keys");
                    kept.insert("...".into(), notice.into());
                }
                kept.into()
            }
            other => other.clone(),
        }
    }

    fn notice(&mut self, count: usize, unit: &str) -> String {
        match self.rest.take() {
            Some(rest) => format!("[... truncated: {count} more {unit}; {rest} ...]"),
            None => format!("[... truncated: {count} more {unit} ...]"),
        }
    }
}
