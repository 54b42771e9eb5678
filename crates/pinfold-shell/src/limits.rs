//! What bounds the time and the stack that one verdict takes.
//!
//! Passing a limit is always `deny`. Were it `ask`, padding would carry a denied command through
//! a mode that never asks.

pub(crate) const MAX_BYTES: usize = 1 << 20;
const MAX_DEPTH: usize = 64;

/// Counted in bytes read or produced, since expansion can make much of a short string.
const MAX_WORK: usize = 16 << 20;

/// What a word or a command costs besides its bytes.
pub(crate) const ITEM_COST: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Limit {
    #[error("it is longer than 1 MiB, too long to judge; put it in a file")]
    Length,
    #[error("it nests more than {MAX_DEPTH} levels deep, too deep to judge")]
    Depth,
    #[error("it expands into too much to judge; split it up, or put it in a file")]
    Work,
    #[error("it holds a NUL byte, which a shell string cannot")]
    Nul,
}

pub(crate) type Bounded<T = ()> = Result<T, Limit>;

#[derive(Debug, Default)]
pub(crate) struct Budget {
    work: usize,
    depth: usize,
}

impl Budget {
    pub(crate) fn spend(&mut self, work: usize) -> Bounded {
        self.work = self.work.saturating_add(work);
        if self.work > MAX_WORK {
            return Err(Limit::Work);
        }
        Ok(())
    }

    /// Every cycle of calls passes through here. An error ends the verdict, so needs no `ascend`.
    pub(crate) fn descend(&mut self) -> Bounded {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return Err(Limit::Depth);
        }
        self.spend(ITEM_COST)
    }

    pub(crate) fn ascend(&mut self) {
        self.depth -= 1;
    }
}
