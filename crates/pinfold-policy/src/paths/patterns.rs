//! Matches paths against many gitignore patterns, and compiles only those that come close.
//!
//! One automaton for thousands of globs takes seconds to build. But nearly every glob has a piece of
//! literal text that a path must hold, and a search for all those pieces is quick to make.

use std::collections::BTreeMap;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::OnceLock;

use aho_corasick::{AhoCorasick, AhoCorasickKind};
use ignore::Match;
use ignore::gitignore::{Gitignore, GitignoreBuilder};

const IGNORES_CASE: bool = cfg!(target_os = "macos");

/// The time to build a search can grow with the square of its literals.
const LITERALS_A_SEARCH: usize = 500;

#[derive(Debug)]
pub(super) struct Patterns {
    pub(super) globs: Vec<String>,
    compiled: Vec<OnceLock<Option<Box<Gitignore>>>>,
    searches: Vec<AhoCorasick>,
    /// For each literal of the `searches`, the globs that need it. The empty one is in every path.
    needed_by: Vec<Vec<usize>>,
}

impl Patterns {
    /// Each glob has to be [valid](is_valid).
    pub(super) fn new(globs: Vec<String>) -> Option<Self> {
        let mut needs = BTreeMap::<_, Vec<_>>::new();
        for (index, glob) in globs.iter().enumerate() {
            needs.entry(longest_literal(glob)).or_default().push(index);
        }
        let mut builder = AhoCorasick::builder();
        builder
            .ascii_case_insensitive(IGNORES_CASE)
            .kind(Some(AhoCorasickKind::NoncontiguousNFA));
        let literals = Vec::from_iter(needs.keys());
        let searches = literals
            .chunks(LITERALS_A_SEARCH)
            .map(|it| builder.build(it).ok());
        Some(Self {
            searches: searches.collect::<Option<_>>()?,
            needed_by: needs.into_values().collect(),
            compiled: globs.iter().map(|_| OnceLock::new()).collect(),
            globs,
        })
    }

    /// The index of the last glob that matches the relative `path`, unless that starts with `!`.
    pub(super) fn listing(&self, path: &Path, is_dir: bool) -> Option<usize> {
        let mut found = Vec::new();
        for (search, first) in self.searches.iter().zip((0..).step_by(LITERALS_A_SEARCH)) {
            let matches = search.find_overlapping_iter(path.as_os_str().as_bytes());
            found.extend(matches.map(|it| first + it.pattern().as_usize()));
        }
        found.sort_unstable();
        found.dedup();
        let mut close = Vec::from_iter(found.iter().flat_map(|&it| &self.needed_by[it]).copied());
        close.sort_unstable();
        let decide = |index: usize| {
            let compile = || Some(builder(&self.globs[index])?.build().ok()?.into());
            let compiled = self.compiled[index].get_or_init(compile).as_ref();
            match compiled.map(|it| it.matched(path, is_dir)) {
                Some(Match::None) => None,
                Some(Match::Whitelist(_)) => Some(None),
                // One that is too large to compile hides all that comes close.
                Some(Match::Ignore(_)) | None => Some(Some(index)),
            }
        };
        close.into_iter().rev().find_map(decide)?
    }
}

pub(super) fn is_valid(glob: &str) -> bool {
    builder(glob).is_some()
}

fn builder(glob: &str) -> Option<GitignoreBuilder> {
    let mut builder = GitignoreBuilder::new(".");
    builder.allow_unclosed_class(false);
    builder.case_insensitive(IGNORES_CASE).ok()?;
    builder.add_line(None, glob).ok()?;
    Some(builder)
}

/// The longest text that every match of `glob` holds, as far as that is plain to see.
fn longest_literal(glob: &str) -> &str {
    let glob = glob.strip_prefix('!').unwrap_or(glob).trim_end();
    // What follows the last `]` is outside every class.
    let before = glob.split('[').next().unwrap_or_default();
    let after = glob.rsplit(']').next().filter(|it| !it.contains('['));
    let pieces = [before].into_iter().chain(after);
    let pieces = pieces.flat_map(|it| it.split(['*', '?', '\\', '/']));
    pieces.max_by_key(|it| it.len()).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn the_answer_is_that_of_one_matcher_for_all(
            globs in prop::collection::vec(r"!?([ab./*?]|\*\*|\[a?b\]|\[!a\]|\\[a*\[ ]|\]){1,6}", 1..6),
            paths in prop::collection::vec(r"[ab*\] ]{1,3}(/[ab]\.?[ab]?){0,2}", 20),
            is_dir: bool,
        ) {
            let globs = Vec::from_iter(globs.into_iter().filter(|it| is_valid(it)));
            let mut whole = builder("").unwrap();
            for glob in &globs {
                whole.add_line(None, glob).unwrap();
            }
            let (whole, patterns) = (whole.build().unwrap(), Patterns::new(globs).unwrap());
            for path in paths {
                let is_listed = patterns.listing(path.as_ref(), is_dir).is_some();
                prop_assert_eq!(is_listed, whole.matched(&path, is_dir).is_ignore(), "{}", path);
            }
        }
    }

    #[test]
    fn a_path_compiles_only_the_globs_that_come_close() {
        let patterns = Patterns::new((0..20_000).map(|it| format!("*k{it}x*")).collect()).unwrap();
        assert_eq!(patterns.listing("src/a-k7x.pem".as_ref(), false), Some(7));
        assert_eq!(
            patterns.compiled.iter().filter_map(OnceLock::get).count(),
            1
        );
    }
}
