//! Long pastes and images, for each of which the editor shows a label.

use pinfold::agent::Prompt;

use crate::text::figures::counted;

/// A paste with more of either is folded.
const MOST_LINES: usize = 10;
const MOST_BYTES: usize = 1000;

/// What the user sends.
pub(crate) struct Message {
    /// As the editor showed it. Only this can make it a command.
    pub(crate) typed: String,
    /// With each paste in the place of its label.
    pub(crate) text: String,
    pub(crate) images: Vec<Prompt>,
}

impl Message {
    pub(crate) fn new(text: impl Into<String>) -> Self {
        let text = text.into();
        Self {
            typed: text.clone(),
            text,
            images: Vec::new(),
        }
    }
}

/// They outlive their message, so that it can be recalled and sent again.
#[derive(Default)]
pub(super) struct Attachments(Vec<(String, Content)>);

enum Content {
    Text(String),
    Image(Prompt),
}

impl Attachments {
    /// What the editor gets for a paste.
    pub(super) fn fold(&mut self, text: String) -> String {
        let size = match text.lines().count() {
            ..=MOST_LINES if text.len() <= MOST_BYTES => return text,
            1 => counted(text.chars().count(), "character"),
            lines => counted(lines, "line"),
        };
        self.add("Paste", &size, Content::Text(text))
    }

    pub(super) fn add_image(&mut self, name: &str, image: Prompt) -> String {
        self.add("Image", name, Content::Image(image))
    }

    fn add(&mut self, kind: &str, about: &str, content: Content) -> String {
        let label = format!("[{kind} {}: {about}]", self.0.len() + 1);
        self.0.push((label.clone(), content));
        label
    }

    /// Where the label starts with which `text` ends, if it does.
    pub(super) fn label_at_end(&self, text: &str) -> Option<usize> {
        (self.0.iter()).find_map(|(label, _)| Some(text.strip_suffix(label)?.len()))
    }

    pub(super) fn unfold(&self, typed: &str) -> Message {
        let (mut text, mut images, mut rest) = (String::new(), Vec::new(), typed);
        while let Some(start) = rest.find('[') {
            text += &rest[..start];
            rest = &rest[start..];
            let (label, meaning) = match self.0.iter().find(|(label, _)| rest.starts_with(label)) {
                Some((label, Content::Text(paste))) => (&**label, &**paste),
                Some((label, Content::Image(image))) => {
                    images.push(image.clone());
                    (&**label, &**label)
                }
                None => ("[", "["),
            };
            text += meaning;
            rest = &rest[label.len()..];
        }
        Message {
            typed: typed.to_owned(),
            text: text + rest,
            images,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_label_inside_a_paste_stays_text() {
        let mut attachments = Attachments::default();
        let first = attachments.fold("a\n".repeat(11));
        let quoting = format!("{first}\n").repeat(11);
        let second = attachments.fold(quoting.clone());
        let message = attachments.unfold(&format!("[{second}]"));
        assert_eq!(message.text, format!("[{quoting}]"));
    }
}
