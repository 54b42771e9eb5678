//! Turns what a person typed into a prompt.

use std::sync::Arc;

use super::guidance::Reader;
use super::image::{LARGEST_FILE, fit};
use super::shared::Shared;
use super::{Error, ErrorKind, Prompt};

const MOST_IMAGES: usize = 20;

pub(super) async fn compose(shared: &Shared, text: &str) -> Result<Prompt, Error> {
    let (guidance, text) = (Arc::clone(shared.guidance().await), text.to_owned());
    let composed = shared.reading(move |reader| {
        let expanded = guidance.catalog.expand(reader, &text);
        let prompt = expanded.unwrap_or_else(|| Ok(text.clone()));
        Some(prompt.map(|it| with_images(reader, Prompt::new(it), &text)))
    });
    let composed = (composed.await).unwrap_or_else(|| Err("The message cannot be read".into()));
    composed.map_err(|cause| Error::new(ErrorKind::InvalidOptions, format!("{cause}.")))
}

fn with_images(reader: &mut Reader, mut prompt: Prompt, text: &str) -> Prompt {
    let mut names = Vec::from_iter(mentions(text).filter(|it| Prompt::is_image_name(it)));
    names.dedup();
    if names.len() > MOST_IMAGES {
        reader.notice(format!(
            "Only the first {MOST_IMAGES} images were attached."
        ));
    }
    for name in names.into_iter().take(MOST_IMAGES) {
        match reader.attachment(name, LARGEST_FILE).map(|it| fit(&it)) {
            Some(Ok(parts)) => prompt.0.extend(parts),
            Some(Err(cause)) => reader.notice(format!("{name} was left out: {cause}")),
            None => {}
        }
    }
    prompt
}

/// Each `@PATH` or `@"PATH"` that starts a word, less the punctuation after it.
fn mentions(text: &str) -> impl Iterator<Item = &str> {
    let starts_a_word = |at: usize| !text[..at].ends_with(char::is_alphanumeric);
    let marks = text
        .match_indices('@')
        .filter(move |(at, _)| starts_a_word(*at));
    marks.filter_map(|(at, _)| {
        // No path is longer, and a text that is all marks must not take for ever.
        let rest = &text[at + 1..text.floor_char_boundary(at + 1024)];
        match rest.strip_prefix('"') {
            Some(quoted) => quoted.split('"').next(),
            None => (rest.split(char::is_whitespace).next())
                .map(|it| it.trim_end_matches(|c: char| c.is_ascii_punctuation())),
        }
    })
}
