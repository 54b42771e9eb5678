//! What version 1 stored must be read for ever, and mean the same. Never edit a sample.

use std::fs;
use std::path::{Path, PathBuf};

use pinfold_testkit::model::MODELS;
use pinfold_testkit::write;
use serde_json::{Value, json};

use super::rig::{Rig, resume, say};

fn sample(model: &str, extension: &str) -> PathBuf {
    let provider = model.split('/').next().unwrap();
    let name = format!("tests/samples/history/{provider}-1.{extension}");
    Path::new(env!("CARGO_MANIFEST_DIR")).join(name)
}

#[tokio::test]
async fn a_session_with_each_provider_is_still_shown_whole_and_resumed() {
    for model in MODELS {
        let rig = Rig::new([say("Fine.")]).through(model);
        write(
            rig.history_file("old"),
            fs::read(sample(model, "jsonl")).unwrap(),
        );
        let open = resume(rig.options(), "old").await.unwrap();

        let shown = open.session.transcript().unwrap();
        let expected = fs::read_to_string(sample(model, "shown")).unwrap();
        assert_eq!(shown.len(), expected.lines().count());
        for (event, line) in shown.iter().zip(expected.lines()) {
            // A later release may add fields.
            for (field, value) in line.parse::<Value>().unwrap().as_object().unwrap() {
                assert_eq!(&json!(event)[field], value, "{line}");
            }
        }
        assert_eq!(open.session.status().requests, 7);

        open.turn("More").await.ended("finished");
        let sent = rig.request(0).text;
        for kept in [
            "A summary.",
            "A note.",
            "Change it",
            "cG5n",
            "Will do.",
            "Checked.",
            "Done.",
        ] {
            assert!(sent.contains(kept), "no {kept} in {sent}");
        }
        assert!(!sent.contains("An old task"));
    }
}

#[tokio::test]
async fn what_a_stored_session_left_out_stays_out() {
    let rig = Rig::new([say("Fine.")]);
    write(
        rig.history_file("old"),
        fs::read(sample("omissions", "jsonl")).unwrap(),
    );
    let open = resume(rig.options(), "old").await.unwrap();
    open.turn("More").await.ended("finished");
    let sent = rig.request(0).text;
    assert!(
        ["A summary.", "An old wish", "Look", "Seen."]
            .iter()
            .all(|it| sent.contains(it))
    );
    assert!(
        !sent.contains("cG5n") && !sent.contains("A refused wish"),
        "{sent}"
    );
}

#[tokio::test]
async fn what_a_stored_session_rewound_stays_out() {
    let rig = Rig::new([say("Fine.")]);
    write(
        rig.history_file("old"),
        fs::read(sample("rewind", "jsonl")).unwrap(),
    );
    let open = resume(rig.options(), "old").await.unwrap();
    let points = open.session.rewind_points();
    let points = Vec::from_iter(points.iter().map(|it| (&*it.text, it.step)));
    assert_eq!(points, [("A kept wish", Some(7))]);
    let shown = json!(open.session.transcript().unwrap()).to_string();
    open.turn("More").await.ended("finished");
    for text in [shown, rig.request(0).text] {
        assert!(
            text.contains("Granted.") && !text.contains("ewound"),
            "{text}"
        );
    }
}
