//! Standard input, images, and the form of the answer.

use std::io::Write;
use std::os::unix::fs::symlink;

use pinfold_testkit::write;

use super::*;
use crate::rig::{images_in, png};

#[test]
fn a_pipe_or_a_file_joins_the_prompt_as_data() {
    let rig = Rig::new((0..3).map(|_| say("Hi.")));
    rig.world.write("a.png", png());
    let data = rig.world.write("data", "\u{feff}See @a.png\r\n");
    let (reader, mut writer) = std::io::pipe().unwrap();
    writer.write_all(b"See @a.png").unwrap();
    drop(writer);
    let file = || Stdio::from(std::fs::File::open(&data).unwrap());
    for (stdin, arguments, sent) in [
        (
            reader.into(),
            &["Explain"][..],
            "Explain\n\n<stdin>\nSee @a.png\n</stdin>",
        ),
        (file(), &[], "See @a.png"),
        (file(), &["--no-stdin", "Explain"], "Explain"),
    ] {
        finish(rig.command(arguments).stdin(stdin).spawn().unwrap()).exited(0);
        let request = rig.server.requests().pop().unwrap();
        assert_eq!(request.user_texts(), [sent]);
        assert_eq!(images_in(&request), 0);
    }
}

#[test]
fn a_silent_pipe_is_skipped_unless_a_dash_or_a_missing_prompt_waits_for_it() {
    let rig = Rig::new((0..4).map(|_| say("Hi.")));
    let start = |arguments: &[&str]| {
        let mut child = rig
            .command(arguments)
            .stdin(Stdio::piped())
            .spawn()
            .unwrap();
        (child.stdin.take().unwrap(), child)
    };
    let waiting = [start(&["Wait", "-"]), start(&[])];
    let (_open, at_once) = start(&["--no-stdin", "At once"]);
    assert!(!finish(at_once).exited(0).stderr.contains("silent"));
    let (_open, skipping) = start(&["Skip"]);
    finish(skipping)
        .exited(0)
        .said("stdin was silent for a second");

    for (mut stdin, child) in waiting {
        stdin.write_all(b"Late").unwrap();
        drop(stdin);
        finish(child).exited(0);
        assert!(rig.server.requests().pop().unwrap().text.contains("Late"));
    }
}

#[test]
fn images_come_by_flag_and_by_mention_but_not_through_a_link() {
    let rig = Rig::new([say("Seen.")]);
    let outside = write(rig.world.outside.join("a.png"), png());
    rig.world.write("my shot.png", png());
    rig.world.write("b.png", png());
    symlink(&outside, rig.world.workspace.join("link.png")).unwrap();
    let task = "Compare @\"my shot.png\", @b.png and @link.png.";
    (rig.run(&["--image", outside.to_str().unwrap(), task])
        .exited(0))
    .said("link.png was left out");
    assert_eq!(images_in(&rig.request(0)), 3);
    rig.run(&["--image", "notes.txt", "Go"])
        .exited(2)
        .said("--image notes.txt: ");
}

#[test]
fn only_an_answer_that_fits_the_schema_is_printed() {
    let wrong = || say(r#"{"count": "two"}"#);
    let script = [say("Two."), wrong(), say("```json\n{\"count\": 2}\n```")];
    let rig = Rig::new(script.into_iter().chain((0..6).map(|_| wrong())));
    let schema = json!({"properties": {"count": {"type": "integer"}}, "required": ["count"]});
    rig.world.write("schema.json", format!("\u{feff}{schema}"));
    let run = || rig.run(&["--output-schema", "schema.json", "Count"]);
    assert_eq!(run().exited(0).stdout, "{\"count\":2}\n");
    assert!(rig.request(2).user_texts()[2].contains("/count"));
    rig.assert_each_request_extends_the_last();
    assert_eq!(run().exited(1).said("does not fit the schema").stdout, "");

    let other = rig.world.write("other.json", "{}");
    let reference = json!({"$ref": format!("file://{}", other.display())});
    for broken in [
        "{".into(),
        json!({"type": 1}).to_string(),
        reference.to_string(),
    ] {
        rig.world.write("schema.json", broken);
        run().exited(2).said("schema");
    }
}

#[test]
fn done_counts_the_calls_that_lacked_a_yes() {
    let script = || [bash("touch a"), bash("ls"), bash("touch b"), say("Done.")];
    let rig = Rig::new([script(), script()].concat());
    let done = events(&rig.run(&["--json", "Go"]).exited(0)).pop().unwrap();
    assert_eq!(done["unapproved_calls"], 2);
    rig.run(&["Go"]).exited(0).said("2 call(s) needed a yes");
}
