//! The system prompt and `AGENTS.md`.

use std::os::unix::fs::symlink;

use pinfold_testkit::{CANARY, as_each_user};

use super::rig::{Rig, block_on, open, say};

#[tokio::test]
async fn the_prompt_is_short_and_states_the_rules() {
    let rig = Rig::new([say("Hi.")]);
    let options = rig.options().instructions("Speak French.");
    open(options.map_tools(|tools| tools.read_root(&rig.world.outside)))
        .await
        .turn("Hi")
        .await;
    let prompt = rig.request(0).system();
    for expected in [
        "sandbox",
        "outside (read-only)",
        "The mode is Chug",
        "Speak French.",
    ] {
        assert!(prompt.contains(expected), "{prompt}");
    }
    assert!(prompt.len() < 1200);
}

#[tokio::test]
async fn all_the_tools_schemas_together_stay_under_9_kb() {
    let rig = Rig::new([]);
    let open = open(rig.options().map_tools(|tools| tools.session_exec(true))).await;
    let tools = open.session.toolbox().tools();
    let size = serde_json::to_string(&tools).unwrap().len();
    assert!(
        tools.len() == 13 && size < 9000,
        "{} tools, {size} bytes",
        tools.len()
    );
}

#[tokio::test]
async fn project_instructions_are_read_as_editors_save_them() {
    let text = "\u{feff}Café\r\nrules\r\n";
    let utf16: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [text.as_bytes(), &utf16, "Café\rrules".as_bytes()] {
        let rig = Rig::new([say("Hi.")]);
        rig.world.write("AGENTS.md", bytes);
        rig.open().await.turn("Hi").await;
        assert!(
            rig.request(0)
                .system()
                .ends_with("AGENTS.md:\n\nCafé\nrules")
        );
    }
}

#[tokio::test]
async fn project_instructions_that_cannot_be_decoded_give_a_notice() {
    let rig = Rig::new([say("Hi.")]);
    rig.world.write("AGENTS.md", b"Caf\xe9");
    let seen = rig.open().await.turn("Hi").await;
    assert!(seen.text("notice").contains("AGENTS.md is not valid UTF-8"));
    assert!(rig.request(0).system().ends_with("Caf\u{fffd}"));
}

#[tokio::test]
async fn long_project_instructions_are_cut_with_a_notice() {
    let rig = Rig::new([say("Hi.")]);
    rig.world.write("AGENTS.md", "語".repeat(1 << 20));
    let notices = rig.open().await.turn("Hi").await.text("notice");
    assert!(notices.contains("AGENTS.md is long") && !notices.contains("not valid"));
    let prompt = rig.request(0).system();
    assert!(prompt.len() < 70_000 && prompt.contains("語語"));
}

#[test]
fn project_instructions_cannot_be_a_link_to_what_the_policy_closes() {
    as_each_user(|| {
        for is_granted in [false, true] {
            let rig = Rig::new([say("Hi.")]);
            symlink(
                rig.world.outside.join("canary"),
                rig.world.workspace.join("AGENTS.md"),
            )
            .unwrap();
            let grant = is_granted.then_some(&rig.world.outside);
            let options = rig
                .options()
                .map_tools(|tools| grant.into_iter().fold(tools, |t, root| t.read_root(root)));
            let seen = block_on(async { open(options).await.turn("Hi").await });
            assert_eq!(rig.request(0).text.contains(CANARY), is_granted);
            assert_eq!(
                seen.text("notice").contains("AGENTS.md was left out"),
                !is_granted
            );
        }
    });
}
