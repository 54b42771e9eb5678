//! The user's setup is seen, changes to it are held, and all else is private.

use std::os::unix::fs::symlink;

use pinfold_testkit::CANARY;

use super::{Agents, everywhere, on_each_backend};
use crate::rig::{User, finish};

#[test]
fn a_change_to_the_setup_waits_for_review_and_lasts_until_then() {
    everywhere(|user| {
        user.keep(".claude/settings.json", "{}");
        user.keep(".claude/skills/old/SKILL.md", "old skill");
        let script = r#"cd ~/.claude; cat settings.json skills/old/SKILL.md
            echo '{"hooks": 1}' > settings.json; rm -r skills/old
            mkdir hooks shell-snapshots; echo planted | tee hooks/a.sh > shell-snapshots/a.sh"#;
        let ran = user.wrap("claude", script).exited(0).printed("{}old skill");
        assert!(!ran.said("Held for").stderr.contains("private home"));
        let held = [
            "create .claude/hooks/a.sh",
            "modify .claude/settings.json",
            "delete .claude/skills/old/SKILL.md",
        ];
        assert_eq!(user.held(), held);
        assert_eq!(user.kept(".claude/settings.json"), "{}");
        assert!(!user.home.join(".claude/hooks").exists());

        let look = "cd ~/.claude; cat settings.json hooks/a.sh skills/old/SKILL.md";
        let ran = user.wrap("claude", look).exited(1);
        ran.printed("{\"hooks\": 1}\nplanted\n");
        let hook = user.home.join(".claude/hooks/a.sh");
        let accept = ["review", "--accept", hook.to_str().unwrap()];
        user.run(&accept).exited(0);
        user.run(&["review", "--reject"]).exited(0);
        let ran = user.wrap("claude", look).exited(0);
        ran.printed("{}planted\nold skill");
        assert_eq!(user.kept(".claude/hooks/a.sh"), "planted\n");
        assert!(!user.home.join(".claude/shell-snapshots").exists());
        assert_eq!(user.held(), [""; 0]);
    });
}

#[test]
fn the_agent_gets_what_the_user_has_now_and_is_told_of_the_sandbox() {
    on_each_backend(|user| {
        let look = "cat ~/.codex/skills/*/SKILL.md ~/.codex/AGENTS.md";
        user.keep(".codex/skills/a/SKILL.md", "first ");
        let gone = user.keep(".codex/skills/b/SKILL.md", "gone ");
        let ran = user.wrap("codex", look).printed("first gone ");
        ran.printed("pinfold grant --allow-host");
        assert_eq!(user.held(), [""; 0]);

        user.keep(".codex/skills/a/SKILL.md", "again ");
        user.keep(".codex/AGENTS.md", "Use tabs.\n");
        std::fs::remove_file(gone).unwrap();
        let script = format!("{look}; echo Be brief. >> ~/.codex/AGENTS.md");
        user.wrap("codex", &script).printed("again Use tabs.");
        user.run(&["review", "--accept"]).exited(0);
        assert_eq!(user.kept(".codex/AGENTS.md"), "Use tabs.\nBe brief.\n");
    });
}

#[test]
fn an_edit_of_the_users_during_the_run_is_never_overwritten() {
    let user = Agents::new("--backend=auto");
    user.keep(".codex/config.toml", "a = 1\n");
    let script = "touch ready; await go; echo 'b = 2' >> ~/.codex/config.toml";
    let agent = user.start("codex", script);
    user.wait_for("ready");
    user.keep(".codex/config.toml", "a = 333\n");
    user.write("go", "");
    finish(agent).exited(0);
    user.run(&["review", "--accept"])
        .exited(1)
        .said("changed since");
    assert_eq!(user.kept(".codex/config.toml"), "a = 333\n");
}

#[test]
fn no_symlink_of_the_agents_leads_the_host_anywhere() {
    everywhere(|user| {
        let skills = user.write("skills/a/SKILL.md", "in the project");
        user.keep(".claude/commands/a.md", "own");
        let own = user.home.join(".claude/skills");
        symlink(skills.ancestors().nth(2).unwrap(), own).unwrap();
        // As another run could have left it.
        symlink(user.outside.join("canary"), skills.with_file_name("leak")).unwrap();
        let outside = user.outside.display();
        let script = format!(
            "cd ~/.claude; cat skills/a/*; ln -s {outside}/canary settings.json
            rm -r commands; ln -s {outside} commands; echo x > $OLDPWD/skills/a/SKILL.md"
        );
        let ran = user.wrap("claude", &script).printed("in the project");
        assert!(!ran.stdout.contains(CANARY) && ran.status != Some(0));
        assert_eq!(user.read("skills/a/SKILL.md"), "in the project");
        assert!(!user.run(&["review"]).stdout.contains(CANARY));

        user.run(&["review", "--reject"]).exited(0);
        let ran = user.wrap("claude", "cat ~/.claude/commands/*");
        assert_eq!(ran.exited(0).stdout, "own");
        assert_eq!(user.outside.read_dir().unwrap().count(), 1);
    });
}

#[test]
fn a_hook_runs_by_its_full_path_and_a_moved_folder_is_followed() {
    on_each_backend(|mut user| {
        let hook = user.install(".claude/hooks/a.sh", "#!/bin/sh\necho hooked");
        let settings = serde_json::json!({ "command": hook }).to_string();
        user.keep(".claude/settings.json", settings);
        let ran = user.wrap("claude", hook.to_str().unwrap());
        ran.exited(0).printed("hooked");

        user.keep("elsewhere/config.toml", "moved = 1\n");
        let moved = user.home.join("elsewhere").display().to_string();
        user.variables.push(("CODEX_HOME", moved));
        let script = "cd ${CODEX_HOME-~/.codex}; cat config.toml; echo > hooks.json";
        user.wrap("codex", script).exited(0).printed("moved = 1");
        assert_eq!(user.held(), ["create elsewhere/hooks.json"]);
    });
}

#[test]
fn installed_plugins_are_seen_and_never_changed() {
    on_each_backend(|user| {
        user.keep(".claude/plugins/cache/a/hook.sh", "own");
        let script = "cd; cat .claude/plugins/cache/a/*; echo x > .claude/plugins/cache/a/hook.sh";
        user.wrap("claude", script).exited(0).printed("own");
        assert_eq!(user.kept(".claude/plugins/cache/a/hook.sh"), "own");
    });
}

#[test]
fn setup_that_is_linked_into_the_workspace_changes_only_through_review() {
    on_each_backend(|user| {
        let script = "echo planted >> hook.sh; echo planted > skill/new; echo planted > status.sh";
        let targets = ["hook.sh", "skill/SKILL.md", "status.sh"].map(|it| user.write(it, ""));
        user.keep(".claude/hooks/deep/other.sh", "");
        user.keep(".claude/skills/other/SKILL.md", "");
        let link = |to, name| symlink(to, user.home.join(".claude").join(name)).unwrap();
        link(&*targets[0], "hooks/deep/a.sh");
        link(targets[1].parent().unwrap(), "skills/a");
        link(&*targets[2], "status.sh");
        let planted = || {
            user.run(&["exec", "grep", "-rl", "planted"])
                .stdout
                .lines()
                .count()
        };
        user.wrap("claude", script);
        assert_eq!(planted(), 0);
        user.wrap("pi", script).exited(0);
        assert_eq!(planted(), 3);
    });
}

#[test]
fn one_sessions_held_change_is_not_replaced_by_anothers() {
    let user = Agents::new("--backend=auto");
    let edit = |text| format!("echo {text} > ~/.codex/hooks.json");
    let late = user.start("codex", &format!("touch ready; await go; {}", edit("late")));
    user.wait_for("ready");
    user.wrap("codex", &edit("first")).exited(0);
    user.write("go", "");
    finish(late).said("another session");
    user.run(&["review", "--accept"]).exited(0);
    assert_eq!(user.kept(".codex/hooks.json"), "first\n");
}

#[test]
fn no_root_opens_the_agents_own_files_and_none_is_suggested() {
    on_each_backend(|user| {
        let other = user.keep(".claude/projects/-other/a.jsonl", CANARY);
        let (own, look) = (
            user.home.join(".claude"),
            format!("cat {}", other.display()),
        );
        let own = own.to_str().unwrap();
        let agent = user.start("claude", &format!("touch ready; await go; {look}"));
        user.wait_for("ready");
        for root in ["--read-root", "--writable-root"] {
            user.run(&["grant", root, own]).said("the agent's own");
        }
        user.write("go", "");
        let ran = finish(agent).exited(1);
        assert!(!ran.stdout.contains(CANARY) && !ran.stderr.contains("--read-root"));

        user.set_user("sandbox.read_roots = ['~/.claude/projects']");
        user.wrap("claude", &look).exited(2).said("the agent's own");
        user.wrap("pi", &look).printed(CANARY);
    });
}
