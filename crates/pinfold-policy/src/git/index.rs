//! Reads git's index, as far as sizes and times. A command may have written it.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path};

const EXTENDED_FLAGS: u16 = 0x4000;
const LONGEST_NAME: usize = 4096;

/// What the index remembers of a file, to know that it has not changed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cached {
    /// In seconds since 1970.
    pub modified: u32,
    /// The type and permissions.
    pub mode: u32,
    /// In bytes.
    pub size: u32,
}

/// Calls `visit` for each entry. `None` when the index ends too soon or is of an unknown version.
pub fn read(index: &[u8], hash_length: usize, mut visit: impl FnMut(&Path, Cached)) -> Option<()> {
    let mut rest = index.strip_prefix(b"DIRC")?;
    let version = word(&mut rest).filter(|version| (2..=4).contains(version))?;
    let mut name = Vec::new();
    for _ in 0..word(&mut rest)? {
        let start = rest.len();
        let mut stat = [0; 10];
        for field in &mut stat {
            *field = word(&mut rest)?;
        }
        let [_, _, modified, _, _, _, mode, _, _, size] = stat;
        rest.split_off(..hash_length)?;
        let flags = u16::from_be_bytes(rest.split_off(..2)?.try_into().ok()?);
        if flags & EXTENDED_FLAGS != 0 {
            rest.split_off(..2)?;
        }
        // From version 4 on, a name starts with part of the one before it.
        let kept = if version == 4 {
            name.len().checked_sub(varint(&mut rest)?)?
        } else {
            0
        };
        name.truncate(kept);
        name.extend(rest.split_off(..rest.iter().take(LONGEST_NAME).position(|&byte| byte == 0)?)?);
        let padding = if version == 4 {
            1
        } else {
            8 - (start - rest.len()) % 8
        };
        rest.split_off(..padding)?;

        let path = Path::new(OsStr::from_bytes(&name));
        let is_inside = path
            .components()
            .all(|part| matches!(part, Component::Normal(_)));
        (is_inside && name.len() < LONGEST_NAME).then_some(())?;
        visit(
            path,
            Cached {
                modified,
                mode,
                size,
            },
        );
    }
    Some(())
}

fn word(rest: &mut &[u8]) -> Option<u32> {
    Some(u32::from_be_bytes(rest.split_off(..4)?.try_into().ok()?))
}

fn varint(rest: &mut &[u8]) -> Option<usize> {
    let mut value = 0usize;
    loop {
        let byte = *rest.split_off_first()?;
        value = value.checked_add(usize::from(byte & 0x7f))?;
        if byte & 0x80 == 0 {
            return Some(value);
        }
        value = value.checked_add(1)?.checked_mul(0x80)?;
    }
}
