//! Brace expansion: `a{b,c}` and `{1..3}`.

use std::ops::Range;

use super::Atom;
use crate::limits::{Bounded, Budget, ITEM_COST};

/// A longer range of numbers is not listed.
const MAX_LISTED: u64 = 16;

type Words<'a> = Vec<Vec<Atom<'a>>>;

#[derive(Default)]
pub(super) struct Expansion<'a> {
    pub(super) words: Words<'a>,
    /// Set where bash may see other words than these, which share only so many leading bytes.
    pub(super) doubtful_after: Option<usize>,
    /// Bash expands braces first, as text, so `{$,}{x@P}` or `{Z..a}` can make new syntax.
    pub(super) forms_code: bool,
}

pub(super) fn expand<'a>(atoms: Vec<Atom<'a>>, budget: &mut Budget) -> Bounded<Expansion<'a>> {
    let is = |atom: &Atom<'_>, wanted| matches!(atom, Atom::Bare(bare) if *bare == wanted);
    let separates = |pair: &[Atom<'_>]| is(&pair[0], ',') || is(&pair[0], '.') && is(&pair[1], '.');
    let open = atoms.iter().position(|atom| is(atom, '{'));
    let close = atoms.iter().rposition(|atom| is(atom, '}'));
    let inside = open
        .zip(close)
        .and_then(|(open, close)| atoms.get(open..=close));
    if !inside.is_some_and(|inside| inside.windows(2).any(separates)) {
        return Ok(Expansion {
            words: vec![atoms],
            ..Expansion::default()
        });
    }

    let mut expander = Expander {
        atoms: &atoms,
        partners: partners(&atoms),
        budget,
        forms_code: atoms.iter().any(|atom| is(atom, '$')),
    };
    let words = expander.sequence(0..atoms.len())?;
    // Bash pairs leftover braces by rules of its own, and reads `$a{b,c}` as `$ab $ac`.
    let irregular = |atom: &Atom<'_>| matches!(atom, Atom::Bare('{' | '}') | Atom::Value { .. });
    let doubtful = words.iter().flatten().any(irregular);
    let plain_start = atoms.iter().take_while(|atom| !irregular(atom));
    Ok(Expansion {
        doubtful_after: doubtful.then(|| plain_start.map(|atom| atom.len()).sum()),
        forms_code: expander.forms_code,
        words,
    })
}

/// For each `{`, the index of its `}`.
fn partners(atoms: &[Atom<'_>]) -> Vec<Option<usize>> {
    let (mut partners, mut open) = (vec![None; atoms.len()], Vec::new());
    for (index, atom) in atoms.iter().enumerate() {
        if let Atom::Bare('{') = atom {
            open.push(index);
        } else if let Atom::Bare('}') = atom
            && let Some(start) = open.pop()
        {
            partners[start] = Some(index);
        }
    }
    partners
}

struct Expander<'w, 'a> {
    atoms: &'w [Atom<'a>],
    partners: Vec<Option<usize>>,
    budget: &'w mut Budget,
    forms_code: bool,
}

impl<'a> Expander<'_, 'a> {
    fn sequence(&mut self, range: Range<usize>) -> Bounded<Words<'a>> {
        self.budget.descend()?;
        let mut words = vec![Vec::new()];
        let mut at = range.start;
        while at < range.end {
            if let Some(close) = self.partners[at]
                && let Some(endings) = self.alternatives(at + 1..close)?
            {
                words = self.product(&words, &endings)?;
                at = close;
            } else {
                self.budget.spend(words.len())?;
                words.iter_mut().for_each(|word| word.push(self.atoms[at]));
            }
            at += 1;
        }
        self.budget.ascend();
        Ok(words)
    }

    fn product(&mut self, starts: &Words<'a>, endings: &Words<'a>) -> Bounded<Words<'a>> {
        let mut words = Vec::new();
        for start in starts {
            for ending in endings {
                let atoms = start.len() + ending.len();
                self.budget.spend(ITEM_COST + atoms * size_of::<usize>())?;
                words.push([start.as_slice(), ending].concat());
            }
        }
        Ok(words)
    }

    /// What the inside of a pair of braces stands for, unless it stands for itself.
    fn alternatives(&mut self, inside: Range<usize>) -> Bounded<Option<Words<'a>>> {
        let mut words = Vec::new();
        let (mut start, mut at) = (inside.start, inside.start);
        while at < inside.end {
            if let Atom::Bare(',') = self.atoms[at] {
                words.append(&mut self.sequence(start..at)?);
                start = at + 1;
            }
            at = self.partners[at].unwrap_or(at) + 1;
        }
        if start == inside.start {
            return Ok(self.range(inside));
        }
        words.append(&mut self.sequence(start..inside.end)?);
        Ok(Some(words))
    }

    fn range(&mut self, inside: Range<usize>) -> Option<Words<'a>> {
        let characters = self.atoms[inside].iter().map(|atom| match atom {
            Atom::Bare(bare) if *bare != '{' => Some(*bare),
            _ => None,
        });
        let text: String = characters.collect::<Option<_>>()?;
        let (first, rest) = text.split_once("..")?;
        let (last, step) = rest.split_once("..").unwrap_or((rest, "1"));
        let step = usize::try_from(step.parse::<i64>().ok()?.unsigned_abs().max(1)).ok()?;

        if let (&[from], &[to]) = (first.as_bytes(), last.as_bytes())
            && from.is_ascii_alphabetic()
            && to.is_ascii_alphabetic()
        {
            // A backtick and a backslash lie between the two cases.
            self.forms_code |= from.is_ascii_lowercase() != to.is_ascii_lowercase();
            let letters = between(from.into(), to.into(), step).flat_map(u8::try_from);
            return Some(letters.map(|it| vec![Atom::Bare(it.into())]).collect());
        }
        let (from, to) = (first.parse::<i64>().ok()?, last.parse::<i64>().ok()?);
        let padded = from.to_string() != first || to.to_string() != last;
        if padded || from.abs_diff(to) >= MAX_LISTED {
            return Some(vec![vec![Atom::Numbers]]);
        }
        let digits = |number: i64| number.to_string().chars().map(Atom::Bare).collect();
        Some(between(from, to, step).map(digits).collect())
    }
}

/// Counts up or down.
fn between(from: i64, to: i64, step: usize) -> impl Iterator<Item = i64> {
    let direction = if from <= to { 1 } else { -1 };
    (0..=(to - from).abs())
        .step_by(step)
        .map(move |offset| from + offset * direction)
}
