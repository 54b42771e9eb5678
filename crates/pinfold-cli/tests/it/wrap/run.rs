//! The run on the timeline, and beside other runs.

use pinfold_testkit::{CANARY, wait_until};

use super::{Agents, everywhere, on_each_backend};
use crate::rig::{User, finish};
use crate::terminal::pty::Pty;

#[test]
fn a_pause_ends_a_step_and_the_users_own_edits_are_in_none() {
    on_each_backend(|user| {
        user.keep(".config/pinfold/agents/pi.toml", "step_pause = 0.2");
        user.write("a", "old");
        let agent = user.start("pi", "rm a; await go; sleep 0.3; mkdir b; await done");
        wait_until("it has begun", || !user.workspace.join("a").exists());
        user.write("go", "");
        user.wait_for("b");
        user.write("done", "");
        let ran = finish(agent).exited(0);
        ran.said("Files: 1 deleted.").said("the last of 2 steps");

        user.run(&["undo", "--yes"]).exited(0);
        let exist = || ["a", "b", "go", "done"].map(|it| user.workspace.join(it).exists());
        assert_eq!(exist(), [false, false, true, true]);
        user.run(&["undo", "--yes"]).exited(0);
        assert_eq!(exist(), [true, false, true, true]);
    });
}

#[test]
fn a_file_that_stays_open_across_a_pause_is_undone_whole() {
    on_each_backend(|user| {
        user.keep(".config/pinfold/agents/pi.toml", "step_pause = 0.1");
        let script = "exec 3> log; echo a >&3; sleep 0.2; touch b; echo b >&3";
        user.wrap("pi", script).exited(0);
        user.run(&["undo", "--yes", "--to", "1"]).exited(0);
        assert_eq!(user.workspace.read_dir().unwrap().count(), 0);
    });
}

#[test]
fn two_sessions_have_a_home_each_and_a_lone_one_finds_its_own_again() {
    on_each_backend(|user| {
        let first = user.start("pi", "echo own > ~/.pi/mark; touch ready; await go");
        user.wait_for("ready");
        user.wrap("pi", "cat ~/.pi/mark").exited(1);
        user.write("go", "");
        finish(first).exited(0);
        user.wrap("pi", "cat ~/.pi/mark").exited(0).printed("own");
    });
}

#[test]
fn a_refusal_is_lifted_from_another_terminal_and_the_grant_can_be_saved() {
    let user = Agents::new("--backend=namespaces");
    let outside = user.outside.display().to_string();
    let script =
        format!("curl -s https://refused.invalid; touch ready; await go; cat {outside}/canary");
    let mut terminal = Pty::start(user.command("pi", &script), 200, 24);
    user.wait_for("ready");
    user.run(&["grant", "--read-root", &outside]).exited(0);
    user.write("go", "");
    terminal.shows(CANARY.trim()).shows("refused.invalid");
    terminal
        .shows("in this workspace? [y/N]")
        .press("y\n")
        .shows("Saved in");
    assert!(terminal.child.wait().unwrap().success());
    let again = user.wrap("pi", &format!("cat {outside}/canary"));
    again.exited(0).printed(CANARY);
}

#[test]
fn a_secret_that_the_user_adds_during_the_run_is_hidden_and_a_commands_own_is_not() {
    everywhere(|user| {
        let script = "mkdir own; echo API_KEY=own-5f1d07c2 > own/a; mv own/a own/.env
            touch ready; await go; cat .env own/.env; rm -r own; echo PORT=81 >> .env";
        let agent = user.start("pi", script);
        user.wait_for("ready");
        user.write(".env", "PORT=80\nAPI_KEY=canary-5f1d07c2\n");
        let inside = || user.run(&["attach", "--", "cat", ".env"]).stdout;
        wait_until("it has a placeholder", || {
            let seen = inside();
            seen.contains("API_KEY=") && !seen.contains("canary")
        });
        user.write("go", "");
        let ran = finish(agent)
            .exited(0)
            .printed("PORT=80")
            .printed("own-5f1d07c2");
        assert!(
            !ran.said("placeholders for the secrets in .env.")
                .stdout
                .contains("canary")
        );
        assert_eq!(
            user.read(".env"),
            "PORT=80\nAPI_KEY=canary-5f1d07c2\nPORT=81\n"
        );

        let mut revealing = user.pinfold(&["wrap", "--reveal=.env", "pi", "--", "cat .env"]);
        let revealing = revealing
            .envs(user.variables.iter().cloned())
            .spawn()
            .unwrap();
        finish(revealing).printed("canary-5f1d07c2");
    });
}
