//! Appends a subfolder's instructions when a call first touches it. The prompt stays as it is.

use std::path::PathBuf;

use pinfold_model::ToolCall;

use super::Agent;
use crate::agent::guidance::Instructions;
use crate::agent::{Event, Loaded};

/// Of one command or patch.
const MOST_NAMES: usize = 200;

impl Agent {
    pub(super) async fn learn_of_folders(&mut self, calls: &[ToolCall]) {
        let paths = Vec::from_iter(calls.iter().flat_map(named_paths));
        if paths.is_empty() {
            return;
        }
        let mut known = std::mem::take(&mut self.known_folders);
        let reading = (self.post.shared)
            .reading(move |reader| (Instructions::around(reader, &paths, &mut known), known));
        let (found, known) = reading.await;
        self.known_folders = known;
        self.notes.extend(found.iter().map(ToString::to_string));
        if !found.is_empty() {
            self.post.emit(Event::Loaded(Loaded {
                instructions: found.into_iter().map(|it| it.name).collect(),
                ..Loaded::default()
            }));
        }
    }
}

/// A guess is enough for a command or a patch: a word that names no folder finds nothing.
fn named_paths(call: &ToolCall) -> Vec<PathBuf> {
    let input = call.input().unwrap_or_default();
    let get = |name| input.get(name).and_then(|it| it.as_str());
    let cwd = PathBuf::from(get("cwd").unwrap_or_default());
    let words = get("command").unwrap_or_default();
    let words = words.split(|c: char| c.is_whitespace() || "'\";&|<>()=".contains(c));
    let headers = ["+++ b/", "+++ ", "*** Update File: ", "*** Add File: "];
    let patched = (get("patch").unwrap_or_default().lines())
        .filter_map(|line| headers.iter().find_map(|it| line.strip_prefix(it)));
    let names = get("path").into_iter().chain(patched).chain(words);
    let names = names.filter(|it| !it.is_empty()).take(MOST_NAMES);
    names.map(|name| cwd.join(name)).collect()
}
