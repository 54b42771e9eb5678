//! `glob`.

use std::cmp::Reverse;
use std::path::Path;
use std::sync::atomic::AtomicBool;

use super::Search;
use super::pattern::{Pattern, split_prefix};
use crate::args::Glob;
use crate::page::Page;
use crate::reach::Need;
use crate::walk::Entry;
use crate::{Files, Output, Result};

impl Files {
    /// Finds files by name, newest first.
    pub fn glob(&self, args: &Glob, cancel: &AtomicBool) -> Result<Output> {
        let folder = Path::new(args.path.as_deref().unwrap_or_default());
        // A pattern that leaves the folder names another, which is judged like any path.
        let (folder, glob) = match split_prefix(&args.pattern) {
            (prefix, rest)
                if prefix.starts_with(['/', '~'])
                    || prefix.starts_with("$TMPDIR/")
                    || prefix.contains("../") =>
            {
                (folder.join(prefix), rest)
            }
            _ => (folder.to_owned(), &*args.pattern),
        };
        let pattern = Pattern::anchored(glob, &args.pattern)?;
        let reach = self.reach(&folder.to_string_lossy());
        let search = Search {
            policy: &reach.policy,
            start: &reach.place(folder, Need::Read)?,
            pattern: Some(&pattern),
            respect_gitignore: args.respect_gitignore.unwrap_or(true),
            cancel,
        };
        let dated = |entry: &Entry<'_>| {
            let stat = entry.stat()?;
            let newest = Reverse((stat.st_mtime, stat.st_mtime_nsec));
            Ok(Some(((newest, entry.path.as_os_str().to_owned()), 1)))
        };
        let findings = search.run(self.limits.max_output_lines.max(1), || dated)?;

        let (total, mut page) = (findings.total, Page::new(self.limits));
        if total == 0 {
            page.push("(no matches)");
        }
        let files = findings.first.into_sorted();
        files
            .iter()
            .all(|(_, path)| page.push(&reach.show(path.as_ref())));
        Ok(Output::Text(page.finish(|shown| {
            let more = (shown < total).then(|| {
                format!(
                    "[... truncated: the newest {shown} of {total} files shown; narrow the \
                     pattern or path for the rest ...]"
                )
            });
            findings
                .unread
                .notice(&reach)
                .into_iter()
                .chain(more)
                .collect()
        })))
    }
}
