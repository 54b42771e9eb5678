//! With few descriptors a call gives its usual answer, or says that they ran out.

use pinfold_files::ErrorCode;
use pinfold_testkit::Descriptors;
use serde_json::{Value, json};

use crate::rig::{Rig, tree};

const PLENTY: usize = 16;
const SHORTAGE: &str = "Too many open files";

fn furnished() -> Rig {
    let rig = Rig::new();
    rig.write(".gitignore", "ignored\n");
    rig.write("a/.gitignore", "skipped\n");
    for name in ["a/b/f", "a/caf\u{e9}", "a/skipped", "a/ignored", "gone"] {
        rig.write(name, "x\n");
    }
    rig.link("a/link", "b");
    rig
}

fn calls() -> [(&'static str, Value); 8] {
    let patch = "*** Begin Patch\n*** Update File: a/b/f\n+y\n*** Delete File: gone\n\
                 *** Add File: d/new\n+z\n*** End Patch";
    [
        ("read_file", json!({"path": "a/link/f"})),
        ("read_file", json!({"path": "a/cafe\u{301}"})),
        ("list_dir", json!({"path": "a"})),
        ("grep", json!({"pattern": "x", "output_mode": "content"})),
        ("glob", json!({"pattern": "**/{f,ignored}", "path": "a"})),
        ("write_file", json!({"path": "a/b/f", "content": "y"})),
        ("write_file", json!({"path": "a/c/new", "content": "y"})),
        ("apply_patch", json!({"patch": patch})),
    ]
}

#[test]
fn a_shortage_of_descriptors_is_named_and_changes_nothing() {
    Descriptors::in_own_process(|descriptors| {
        for (tool, args) in calls() {
            let usual = furnished().ok(tool, args.clone());
            let rig = furnished();
            for spare in 0..=PLENTY {
                let before = tree(&rig.root);
                let case = format!("{tool} {args} with {spare} to spare");
                match descriptors.with_spare(spare, || rig.call(tool, args.clone())) {
                    Ok(text) if text == usual => {
                        assert_ne!(spare, 0, "{case}");
                        break;
                    }
                    Ok(text) => {
                        assert!(text.contains(SHORTAGE) && spare < PLENTY, "{case}: {text}")
                    }
                    Err(error) => {
                        assert_eq!(error.code(), ErrorCode::IoError, "{case}: {error}");
                        assert!(error.message().contains(SHORTAGE), "{case}: {error}");
                        assert!(spare < PLENTY, "{case}");
                        assert_eq!(tree(&rig.root), before, "{case}");
                    }
                }
            }
        }
    });
}
