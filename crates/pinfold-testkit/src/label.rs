//! An extended attribute, which a file loses when it is replaced without care.

use std::path::{Path, PathBuf};

use rustix::fs::{XattrFlags, getxattr, setxattr};

use crate::cannot_run;

const NAME: &str = "user.label";

/// The attribute on the file at one path.
#[derive(Debug)]
pub struct Label(PathBuf);

impl Label {
    /// Sets it, or reports through [`cannot_run`] that the file system has no attributes.
    pub fn put_on(file: &Path) -> Option<Self> {
        setxattr(file, NAME, b"x", XattrFlags::empty())
            .inspect_err(|error| cannot_run(&format!("no attribute can be set: {error}")))
            .ok()?;
        Some(Self(file.to_owned()))
    }

    /// Whether the file that has this path now carries it.
    pub fn is_kept(&self) -> bool {
        getxattr(&self.0, NAME, &mut [0; 1]) == Ok(1)
    }
}
