//! Runs a fuzz target's check on its seeds, and on a fixed set of inputs near them.

use std::panic::catch_unwind;
use std::path::Path;

const MUTANTS: usize = 500;

/// Tries `check` on the lines of `fuzz/seeds/TARGET.txt` that start with `selector`, whole and then
/// damaged. Fails if the check panics, or if hardly any input gets as far as its last assertion.
pub fn near_seeds(target: &str, selector: u8, check: fn(&[u8]) -> Option<()>) {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../fuzz/seeds");
    let lines = std::fs::read_to_string(folder.join(target).with_extension("txt"));
    let lines = lines.expect("the target has seeds");
    let selector = char::from(selector);
    let seeds = lines.lines().filter_map(|line| line.strip_prefix(selector));
    let seeds = Vec::from_iter(seeds.map(unescaped));
    assert!(!seeds.is_empty(), "{target} has no seed for {selector}");

    let mut random = Random(1);
    let mutants = Vec::from_iter((0..MUTANTS).map(|_| random.mutant(&seeds)));
    let is_accepted = |input: &&Vec<u8>| match catch_unwind(|| check(input)) {
        Ok(outcome) => outcome.is_some(),
        Err(_) => panic!("{target} fails on {selector}{}", input.escape_ascii()),
    };
    let accepted = seeds.iter().chain(&mutants).filter(is_accepted).count();
    assert!(
        accepted > MUTANTS / 50,
        "{target} accepts only {accepted} inputs for {selector}"
    );
}

/// Reads `\n`, `\r`, `\t`, `\\` and `\xNN`, as `printf %b` does.
fn unescaped(line: &str) -> Vec<u8> {
    let (mut bytes, mut rest) = (Vec::new(), line);
    while let Some((plain, escape)) = rest.split_once('\\') {
        let (byte, length) = match escape.as_bytes() {
            [b'n', ..] => (b'\n', 1),
            [b'r', ..] => (b'\r', 1),
            [b't', ..] => (b'\t', 1),
            [b'\\', ..] => (b'\\', 1),
            [b'x', ..] => (u8::from_str_radix(&escape[1..3], 16).expect("hex"), 3),
            _ => panic!("an unknown escape in {line}"),
        };
        bytes.extend(plain.bytes().chain([byte]));
        rest = &escape[length..];
    }
    bytes.extend(rest.bytes());
    bytes
}

/// A linear congruential generator, with Knuth's multiplier.
struct Random(u64);

impl Random {
    fn up_to(&mut self, most: usize) -> usize {
        self.0 = (self.0.wrapping_mul(6_364_136_223_846_793_005)).wrapping_add(1);
        (self.0 >> 33) as usize % (most + 1)
    }

    fn mutant(&mut self, seeds: &[Vec<u8>]) -> Vec<u8> {
        let mut bytes = seeds[self.up_to(seeds.len() - 1)].clone();
        for _ in 0..=self.up_to(1) {
            let donor = &seeds[self.up_to(seeds.len() - 1)];
            let (start, from) = (self.up_to(bytes.len()), self.up_to(donor.len()));
            let (removed, added) = match self.up_to(3) {
                0 => (1, vec![self.up_to(255) as u8]),
                1 => (self.up_to(8), Vec::new()),
                2 => (
                    0,
                    donor[from..donor.len().min(from + self.up_to(8))].to_vec(),
                ),
                _ => (bytes.len(), donor[from..].to_vec()),
            };
            bytes.splice(start..bytes.len().min(start + removed), added);
        }
        bytes
    }
}
