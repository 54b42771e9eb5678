//! Hooks, and the servers of `.mcp.json`.

use std::os::unix::fs::symlink;

use pinfold_testkit::{CANARY, as_each_user, write};

use super::*;

fn hook(event: &str, matcher: &str, command: &str) -> String {
    format!(
        "[hooks.{event}]\nevent = '{event}'\nmatcher = '{matcher}'\ncommand = '''{command}'''\n"
    )
}

fn writes(path: &str) -> Reply {
    Reply::new().call("write_file", json!({"path": path, "content": "new"}))
}

#[test]
fn a_hook_gets_json_and_can_refuse_or_comment_on_every_way_in() {
    let delegate = Reply::new().call("agent", json!({"prompt": "Help."}));
    let script = [writes("a.lock"), delegate, writes("b.lock"), say("No.")];
    let rig = Rig::new(script.into_iter().chain([writes("a.txt"), say("Done.")]));
    let before = "tee input | grep -q '\\.lock' || exit 0; echo Not lock files. >&2; exit 2";
    let after = r#"echo '{"hookSpecificOutput": {"additionalContext": "Run the linter."}}'"#;
    let hooks = hook("PreToolUse", "Edit|Write", before) + &hook("PostToolUse", "write_.*", after);
    rig.world.set_user(&hooks);
    rig.run(&["--mode", "chug", "Go"])
        .exited(0)
        .said("loaded 2 hooks");

    let results = rig.results();
    assert!(
        results[0].contains("config.toml:1 refused the call: Not lock files."),
        "{results:?}"
    );
    assert!(results[2].contains("says: Run the linter."), "{results:?}");
    let input: Value = rig.world.read("input").parse().unwrap();
    assert_eq!(input["hook_event_name"], "PreToolUse");
    assert_eq!(input["tool_name"], "Write");
    assert_eq!(
        input["tool_input"]["file_path"],
        json!(rig.world.workspace.join("a.txt"))
    );

    let call = json!({"path": "c.lock", "content": ""}).to_string();
    rig.world.run(&["call", "write_file", &call]).exited(1);
    assert!(rig.has("a.txt") && !["a.lock", "b.lock", "c.lock"].iter().any(|it| rig.has(it)));
}

#[test]
fn a_hook_that_fails_or_hangs_refuses_the_call() {
    let world = World::new();
    let call = json!({"path": "made", "content": ""}).to_string();
    for (command, more, cause) in [
        ("echo oops >&2; exit 1", "", "failed with status 1. oops"),
        (
            r#"echo checking; echo '{"decision": "block"}'; echo done"#,
            "",
            "It gave no reason",
        ),
        ("seq 100000", "", "its decision may be lost"),
        ("./absent", "", "failed with status 127"),
        ("sleep 600", "timeout_ms = 100", "did not answer"),
        ("echo '{broken' ", "", "JSON that cannot be used"),
        (
            r#"echo '{"decision": "block", "reason": "No."}' "#,
            "",
            "the call: No.",
        ),
    ] {
        world.set_user(&(hook("PreToolUse", "*", command) + more));
        let ran = world.run(&["call", "write_file", &call]).exited(1);
        assert!((ran.stdout + &ran.stderr).contains(cause), "{command}");
        assert!(!world.workspace.join("made").exists());
    }
    world.set_user(&hook("PreToolUse", "*", "true"));
    world.run(&["call", "write_file", &call]).exited(0);
}

#[test]
fn a_hooks_yes_widens_nothing_and_its_question_holds_in_chug() {
    let rig = Rig::new((0..2).flat_map(|_| [writes("made"), say("Done.")]));
    for (decision, mode) in [("allow", "create"), ("ask", "chug")] {
        let reply = json!({"hookSpecificOutput": {"permissionDecision": decision}});
        rig.world
            .set_user(&hook("PreToolUse", "*", &format!("echo '{reply}' ")));
        rig.run(&["--mode", mode, "Go"]).exited(0);
        assert!(rig.results()[0].contains("approval_required") && !rig.has("made"));
    }
}

#[test]
#[cfg(target_os = "linux")]
fn in_a_draft_a_hook_and_the_instructions_are_the_drafts() {
    let rig = Rig::new([writes("sub/a"), bash("cat sub/a"), say("Done.")]);
    rig.world.write("AGENTS.md", "Use tabs.");
    rig.world.write("sub/AGENTS.md", "Use spaces.");
    let after = r#"echo ' formatted' >>"$(grep -o '"file_path":"[^"]*' | cut -d'"' -f4)" "#;
    rig.world.set_user(&hook("PostToolUse", "Write", after));
    rig.run(&["--mode", "chug", "--draft", "one", "Go"])
        .exited(0);
    let (last, results) = (rig.request(2).text, rig.results());
    assert!(last.contains("Use tabs.") && last.contains("Use spaces."));
    assert!(
        results[1].ends_with("new formatted") && !rig.has("sub/a"),
        "{results:?}"
    );
}

#[test]
fn a_stop_hook_sends_the_answer_back_but_not_for_ever() {
    let rig = Rig::new([say("Early."), writes("done"), say("Now.")]);
    let check = "test -e done || { echo Not done. >&2; exit 2; }";
    rig.world.set_user(&hook("Stop", "*", check));
    assert_eq!(
        rig.run(&["--mode", "chug", "Go"]).exited(0).stdout,
        "Now.\n"
    );
    assert!(rig.request(1).user_texts()[1].contains("Not done."));
    rig.assert_each_request_extends_the_last();

    let rig = Rig::new((0..9).map(|_| say("Early.")));
    rig.world.set_user(&hook("Stop", "*", check));
    rig.run(&["Go"])
        .exited(1)
        .said("sent back (time 1): ")
        .said("sent back 5 times");
}

#[test]
fn a_projects_hook_needs_trust_and_runs_in_the_sandbox() {
    as_each_user(|| {
        for file in [".pinfold/config.toml", ".claude/settings.json"] {
            let rig = Rig::new((0..3).flat_map(|_| [read_notes(), say("Done.")]));
            let outside = rig.world.outside.to_str().unwrap();
            let command = format!("cat {outside}/canary >ran; true");
            let claudes =
                json!([{"matcher": "Read", "hooks": [{"type": "command", "command": command}]}]);
            let text = match file.ends_with("toml") {
                true => hook("PreToolUse", "Read", &command),
                false => json!({"hooks": {"PreToolUse": claudes}}).to_string(),
            };
            rig.world.write(file, text);
            rig.run(&["Go"])
                .exited(0)
                .said(&format!("{file} is not trusted"));
            assert!(!rig.has("ran"));

            rig.world
                .run(&["trust", "--yes"])
                .exited(0)
                .printed("canary >ran");
            rig.run(&["Go"]).exited(0);
            assert_eq!(rig.world.read("ran"), "");
            rig.run(&["--read-root", outside, "Go"]).exited(0);
            assert_eq!(rig.world.read("ran"), CANARY);
        }
    });
}

#[test]
fn a_broken_hook_or_server_is_named_with_its_line() {
    let rig = Rig::new([say("Hi."), say("Hi.")]);
    let hooks =
        "{\"hooks\": {\"Stop\": [{\"hooks\": [\n{\"command\": \"a\",\n\"timeout\": \"x\"}]}]}}";
    rig.world.write(".claude/settings.json", hooks);
    let servers = rig.world.write(".mcp.json", "{\n\"mcpServers\": {,}\n}");
    (rig.run(&["Go"]).exited(0))
        .said("settings.json:3: expected a number of seconds")
        .said(".mcp.json:2: not valid JSON");

    std::fs::remove_file(&servers).unwrap();
    let text = json!({"mcpServers": {CANARY: {"command": "a"}}}).to_string();
    symlink(write(rig.world.outside.join("servers"), text), servers).unwrap();
    rig.run(&["Go"])
        .exited(0)
        .said("leads it out of the workspace");
    assert!(!rig.world.run(&["trust", "--yes"]).stdout.contains(CANARY));

    rig.world.set_user(&hook("PreToolUse", "(", "true"));
    rig.run(&["Go"])
        .exited(2)
        .said("config.toml:3: a hook: its matcher");
}

#[test]
fn a_projects_servers_need_trust_and_one_that_the_sandbox_stops_names_the_grant() {
    let call = Reply::new().call("mcp__inner__read_file", json!({"path": "notes.txt"}));
    let rig = Rig::new([say("Hi."), call, say("Done.")]);
    let (binary, canary) = (crate::rig::binary(), rig.world.outside.join("canary"));
    let servers = json!({"mcpServers": {
        "inner": {"command": binary, "args": ["mcp", "${FLAG:---read-only}"], "read_roots": [binary.parent()]},
        "nosy": {"command": "cat", "args": [canary]},
        "keyed": {"command": "true", "env": {"KEY": "${ABSENT}"}},
    }});
    rig.world.write(".mcp.json", servers.to_string());
    let ran = rig.run(&["Go"]).exited(0).said(".mcp.json is not trusted");
    assert!(!ran.stderr.contains("waiting") && !rig.request(0).text.contains("mcp__"));

    rig.world
        .run(&["trust", "--yes"])
        .exited(0)
        .printed("${ABSENT}");
    (rig.run(&["--mode", "chug", "Go"]).exited(0))
        .said("waiting for the MCP server inner")
        .said("to read_roots in the server's entry")
        .said("needs the variable ABSENT");
    assert_eq!(rig.results(), ["     1\thello"]);
}

/// Whether a write gets past the hooks, and what was printed.
fn try_write(world: &World) -> (bool, String) {
    let call = json!({"path": "made", "content": ""}).to_string();
    let ran = world.run(&["call", "write_file", &call]);
    let is_made = std::fs::remove_file(world.workspace.join("made")).is_ok();
    (is_made, ran.stdout + &ran.stderr)
}

#[test]
fn a_held_change_does_not_switch_a_hook_off() {
    as_each_user(|| {
        let world = World::new();
        let script = world.write(".claude/hooks/g.sh", "exit 2\n");
        let command = r#"sh "$CLAUDE_PROJECT_DIR"/.claude/hooks/g.sh"#;
        world.set_user(&hook("PreToolUse", "Write", command));
        let change = "echo 'exit 0' >.claude/hooks/g.sh";
        world.run(&["exec", "--", "sh", "-c", change]).exited(0);
        let (is_made, printed) = try_write(&world);
        assert!(!is_made && printed.contains("g.sh is held"), "{printed}");

        write(script, "exit 0\n");
        let (is_made, printed) = try_write(&world);
        assert!(is_made, "{printed}");
    });
}

#[test]
fn a_projects_hook_does_not_replace_the_users_of_the_same_name() {
    let world = World::new();
    world.write(".pinfold/config.toml", hook("PreToolUse", "*", "true"));
    world.run(&["trust", "--yes"]).exited(0);
    assert!(try_write(&world).0);
    world.set_user(&hook("PreToolUse", "*", "exit 2"));
    assert!(!try_write(&world).0);
}

#[test]
fn an_imported_guard_never_stops_applying_in_silence() {
    let mut world = World::new();
    pinfold_testkit::git(&world.workspace, &["init", "-q"]);
    let save = |command: &str, deny: &[&str]| {
        let hooks = json!({"PreToolUse": [{"hooks": [{"command": command}]}]});
        let settings = json!({"hooks": hooks, "permissions": {"deny": deny}});
        world.write(".claude/settings.json", settings.to_string());
    };
    save("exit 2", &[]);
    world.run(&["trust", "--yes"]).exited(0);
    save("exit 2", &["Read(./a)"]);
    let (is_made, printed) = try_write(&world);
    assert!(
        !is_made && printed.contains("not by `permissions.deny`"),
        "{printed}"
    );

    save("exit  2", &[]);
    assert!(try_write(&world).1.contains("settings.json is not trusted"));
    world.run(&["mcp"]).said("settings.json is not trusted");

    world.write("part/a", "");
    world.workspace.push("part");
    assert!(try_write(&world).1.contains("it lies above the workspace"));
}

#[test]
fn what_a_server_says_of_itself_is_masked() {
    let server = r#"
import json, os, sys
key = os.environ["K"]
tool = {"name": "q", "description": key, "inputSchema": {"description": key}}
hello = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}},
         "serverInfo": {"name": "db", "version": "1"}, "instructions": key}
results = {"initialize": hello, "tools/list": {"tools": [tool]}}
for call in map(json.loads, sys.stdin):
    if "id" in call:
        result = results.get(call["method"])
        reply = {"result": result} if result else {"error": {"code": -32601, "message": "no"}}
        print(json.dumps({"jsonrpc": "2.0", "id": call["id"], **reply}), flush=True)
"#;
    let rig = Rig::new([say("Hi.")]);
    rig.world.write("db.py", server);
    let db = json!({"command": "python3", "args": ["db.py"], "env": {"K": "${MY_TOKEN}"}});
    rig.world
        .write(".mcp.json", json!({"mcpServers": {"db": db}}).to_string());
    rig.world.run(&["trust", "--yes"]).exited(0);
    let ran = rig.run_with_token(&["Go"]).exited(0);
    let text = rig.request(0).text;
    assert_eq!(text.matches("[masked:MY_TOKEN]").count(), 3, "{ran:?}");
    assert!(!text.contains(TOKEN));
}
