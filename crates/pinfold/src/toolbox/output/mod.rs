//! The last steps of every call: mask, then cap.

mod clip;
pub(crate) mod json;
mod spill;

use std::borrow::Cow;

use pinfold_policy::Secrets;

pub(crate) use clip::{AS_TEXT, IN_JSON, Size, head, tail};
pub(crate) use spill::{SPILL_BYTES, Spill, Spills};

use crate::{Content, ToolResult};

/// Model providers refuse larger images.
const LARGEST_IMAGE: usize = 5 << 20;

/// Replaces every secret in a result.
pub(crate) fn mask(result: &mut ToolResult, secrets: &Secrets) {
    if secrets.is_empty() {
        return;
    }
    for text in texts(&mut result.content).chain(&mut result.diff) {
        // In JSON a secret may be escaped, or be a number that a bare marker would make invalid.
        let mut value = json::parse(text);
        if let Some(value) = &mut value
            && json::mask(value, secrets)
        {
            *text = value.to_string();
        }
        // A secret may also be JSON itself, as a service account's key is, and lie in no one string.
        let secrets = value.map_or_else(|| secrets.clone(), |_| secrets.known());
        if let Cow::Owned(masked) = secrets.mask(text) {
            *text = masked;
        }
    }
}

/// Cuts a result to `cap`, and keeps the whole text in a file that the notice names.
pub(crate) fn cap(result: &mut ToolResult, cap: Size, spills: &Spills) {
    for part in &mut result.content {
        if let Content::Image { data, .. } = part
            && data.len() > LARGEST_IMAGE
        {
            let size = data.len();
            *part = Content::Text(format!(
                "[... truncated: an image of {size} bytes is past the limit of {LARGEST_IMAGE}; ask for a smaller one ...]"
            ));
        }
    }
    let whole = result.text();
    let size = Size::of(&whole, AS_TEXT);
    if size.fits(cap) {
        return;
    }
    let rest = Spill::describe(spills.keep("result", whole.as_bytes()).as_ref());
    let cut = match json::parse(&whole) {
        Some(value) => json::shrink(&value, cap.bytes, &rest),
        None => {
            let Size { lines, bytes } = size;
            let notice =
                format!("[... truncated: {lines} lines, {bytes} bytes in all; {rest} ...]");
            let (lines, bytes) = (1, notice.len() + 1);
            let kept = head(&whole, room(cap, Size { lines, bytes }), AS_TEXT);
            format!("{}\n{notice}", kept.strip_suffix('\n').unwrap_or(kept))
        }
    };
    result.content.retain(|it| !matches!(it, Content::Text(_)));
    result.content.insert(0, Content::Text(cut));
}

/// What `cap` leaves beside `overhead`. Under a tiny cap, notices do not crowd out all the text.
pub(crate) fn room(cap: Size, overhead: Size) -> Size {
    let left = cap.less(overhead);
    Size {
        lines: left.lines.max(cap.lines.div_ceil(2)),
        bytes: left.bytes.max(cap.bytes / 4),
    }
}

fn texts(content: &mut [Content]) -> impl Iterator<Item = &mut String> {
    content.iter_mut().filter_map(|part| match part {
        Content::Text(text) => Some(text),
        Content::Image { .. } => None,
    })
}
