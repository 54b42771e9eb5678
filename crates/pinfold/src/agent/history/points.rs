//! The messages to which a conversation can be rewound. A live session and a resumed one keep them alike.

/// One of the user's messages that is still in the conversation word for word.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RewindPoint {
    /// What it said.
    pub text: String,
    /// The first [step](crate::undo::Step) since, if a file was changed.
    /// [`Request::to`](crate::undo::Request::to) takes it.
    pub step: Option<u64>,
    /// How many messages come before it.
    place: usize,
}

/// Oldest first.
#[derive(Clone, Default)]
pub(crate) struct Points(pub(crate) Vec<RewindPoint>);

impl Points {
    pub(crate) fn add(&mut self, place: usize, text: String) {
        let step = None;
        self.0.push(RewindPoint { text, step, place });
    }

    pub(crate) fn note_step(&mut self, step: u64) {
        let without = self.0.iter_mut().rev().take_while(|it| it.step.is_none());
        without.for_each(|point| point.step = Some(step));
    }

    /// One summary has replaced the first `cut` messages.
    pub(crate) fn compact(&mut self, cut: usize) {
        self.0.retain(|point| point.place >= cut);
        (self.0.iter_mut()).for_each(|point| point.place = point.place - cut + 1);
    }

    /// Drops the last `count`, and returns how many messages stay. `None` if there are not so many.
    pub(crate) fn rewind(&mut self, count: usize) -> Option<usize> {
        let kept = self.0.len().checked_sub(count)?;
        let place = self.0.get(kept)?.place;
        self.0.truncate(kept);
        Some(place)
    }
}
