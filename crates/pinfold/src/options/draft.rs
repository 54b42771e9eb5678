//! The options about drafts.

use super::Options;
use crate::event::Observer;

/// How a sandbox comes to be in its draft.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Entry {
    MakeOrResume,
    Resume,
    /// To compare or merge it, which does not count as using it.
    Visit,
}

/// [Drafts](crate::draft).
impl Options {
    /// Works in the draft `name`, and leaves the workspace as it is. The draft is made on first use,
    /// and resumed after that.
    pub fn draft(mut self, name: impl Into<String>) -> Self {
        self.draft = Some((name.into(), Entry::MakeOrResume));
        self
    }

    /// Makes it an error if the [draft](Self::draft) that has been named does not exist yet.
    pub fn without_new_draft(mut self) -> Self {
        self.draft = self.draft.map(|(name, _)| (name, Entry::Resume));
        self
    }

    /// The real workspace under the same policy, with nothing that the network or a model needs.
    pub(crate) fn for_drafts(&self) -> Self {
        let mut options = Self {
            paths: self.paths.clone(),
            draft: None,
            observer: Observer::default(),
            ..self.for_helper()
        };
        options.undo.recorder = None;
        options.origin("draft")
    }
}
