//! The terminal in a draft.

use super::*;

#[test]
fn the_draft_is_shown_and_apply_previews_asks_and_offers_to_resolve_conflicts() {
    let stage = Stage::new([
        writes("a.txt", "draft\n"),
        says("Written."),
        runs("echo again > a.txt"),
        says("Rewritten."),
        says("Heard."),
    ]);
    let mut rig = stage.start(&["--mode=chug", "--draft=login", "--publish=3000", "Go"]);
    rig.rests_on("Written.").shows(" draft login ");
    assert!(
        rig.everything()
            .contains("Port 3000 of the draft is at http://localhost:")
    );
    rig.send("/apply").asks("+ draft");
    rig.press("n").shows("Nothing was changed.");
    assert!(!stage.has("a.txt"));
    rig.send("/apply").asks("Apply the draft login?");
    rig.press("y").shows("Changed 1 file.");
    assert_eq!(stage.world.read("a.txt"), "draft\n");

    stage.world.write("a.txt", "user\n");
    rig.send("Again").rests_on("Rewritten.");
    rig.send("/apply").asks("It has conflicts.");
    rig.press("y").shows("Conflicts:");
    rig.send("Resolve").rests_on("Heard.");
    let told = stage.server.requests().pop().unwrap().user_texts().concat();
    assert!(told.contains("markers at the conflicts"), "{told}");
    assert_eq!(stage.world.read("a.txt"), "user\n");
}

#[test]
fn outside_a_draft_apply_needs_a_name() {
    let stage = Stage::new([]);
    let touch = ["exec", "--draft=left", "--", "touch", "a.txt"];
    stage.world.run(&touch).exited(0);
    let mut rig = stage.start(&[]);
    rig.send("/apply").shows("in no draft");
    rig.send("/apply left").asks("create a.txt");
    rig.press("y").shows("Changed 1 file.");
    assert!(stage.has("a.txt"));
}
