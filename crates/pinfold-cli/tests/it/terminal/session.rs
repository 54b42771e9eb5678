//! What a session loads, and the commands that show, clear or rewind it.

use super::*;

#[test]
fn the_start_says_what_was_loaded_and_commands_are_completed_and_run() {
    let stage = Stage::new([says("Fixed."), says("Checked."), says("A summary.")]);
    let skill = "---\ndescription: \"Fill forms\\e[2J\"\n---\nBody";
    stage.world.write("CLAUDE.md", "Use tabs.");
    stage.world.write(".claude/skills/forms/SKILL.md", skill);
    stage
        .world
        .write(".claude/skills/bad/SKILL.md", "---\nBody");
    stage
        .world
        .write(".claude/commands/fix-it.md", "Fix issue $ARGUMENTS");
    stage
        .world
        .write(".claude/commands/review.md", "Check it all");
    let mut rig = stage.start(&[]);
    rig.shows("Loaded CLAUDE.md").press("/f").shows("Fix issue");
    snapshot!("loaded", rig);
    rig.send("i\t12").rests_on("› /fix-it 12\n\nFixed.");
    assert_eq!(stage.last_message(), "Fix issue 12");
    rig.send("/review").shows("Nothing is held");
    rig.send("//review").rests_on("Checked.");
    assert_eq!(stage.last_message(), "Check it all");
    rig.send("/bad").shows("✗ .claude/skills/bad/SKILL.md:1");

    rig.send("/compact the tabs").rests_on("was compacted");
    assert!(
        stage.server.requests()[2]
            .system()
            .ends_with("this: the tabs")
    );
    rig.send("/status").shows("3 requests");
    rig.shows("Loaded       CLAUDE.md, 1 skill, 2 commands");
}

#[test]
fn clear_starts_afresh_on_an_empty_screen() {
    let stage = Stage::new([says("One."), says("Two.")]);
    let mut rig = stage.start(&["--instructions", "Be brief.", "First"]);
    rig.rests_on("One.").send("/clear");
    rig.until("empty screen", |pty| !pty.screen().contains("One."));
    rig.send("Second").rests_on("Two.");
    let request = stage.server.requests().remove(1);
    assert!(request.user_texts() == ["Second"] && request.system().ends_with("Be brief."));
}

#[test]
fn rewind_takes_back_the_conversation_and_the_files_also_after_a_resume() {
    let turn = |n| {
        [
            runs(&format!("echo {n} >file")),
            says(&format!("Wrote {n}.")),
        ]
    };
    let stage = Stage::new(
        (1..=3)
            .flat_map(turn)
            .chain([says("Again."), says("Anew.")]),
    );
    let mut rig = stage.start(&["--mode", "chug", "One"]);
    rig.rests_on("Wrote 1.").send("Two").rests_on("Wrote 2.");
    rig.send("Three").rests_on("Wrote 3.");
    rig.send("/rewind").shows("› Three  files have changed");
    rig.press(DOWN).press("\r");
    rig.asks("Rewind the files too?").press("y");
    rig.rests_on("─\n› Two");
    assert_eq!(stage.world.read("file"), "1\n");
    rig.send(", but better").rests_on("Again.");
    let requests = stage.server.requests();
    assert!(requests[6].extends(&requests[1]) && !requests[6].text.contains("Wrote 2"));
    assert!(stage.last_message().ends_with("Two, but better"));
    drop(rig);

    let mut rig = stage.start(&["--continue"]);
    assert!(!rig.shows("Resumed").screen().contains("Wrote 2."));
    rig.send("/rewind")
        .shows("  One  files")
        .press(DOWN)
        .press("\r");
    rig.asks("Rewind the files too?").press("c");
    rig.rests_on("─\n› One").send("").rests_on("Anew.");
    assert_eq!(stage.server.requests()[7].messages().len(), 1);
    assert_eq!(stage.world.read("file"), "1\n");
}

#[test]
fn a_projects_servers_are_offered_waited_for_and_listed() {
    let stage = Stage::new([]);
    let binary = crate::rig::binary();
    let slow = "until [ -e go ]; do sleep 0.05; done; exec $0 mcp --read-only --tools glob";
    let servers = json!({"mcpServers": {
        "slow": {"command": "sh", "args": ["-c", slow, binary], "read_roots": [binary.parent()]},
        "nosy": {"command": "cat", "args": [stage.world.outside.join("canary")]},
    }});
    stage.world.write(".mcp.json", servers.to_string());
    let mut rig = stage.launch(stage.command(&[]));
    rig.asks(".mcp.json would widen the policy").press("y");
    rig.shows("Waiting for the MCP server slow");
    rig.send("/mcp").shows("slow  starting");
    stage.world.write("go", "");
    rig.shows("The MCP server slow has 1 tool.")
        .shows("read_roots");
    rig.send("/mcp")
        .shows("slow  ready, 1 tool\n  nosy  failed: ");
    assert!(!rig.screen().contains("Waiting for"));
}
