//! This project's history is written through, and other projects' is not visible.

use pinfold_testkit::wait_until;
use serde_json::json;

use super::{everywhere, on_each_backend};
use crate::rig::finish;

#[test]
fn a_projects_folder_of_sessions_is_shared_while_the_agent_runs() {
    everywhere(|user| {
        let slug = user.workspace.to_str().unwrap();
        let slug = slug.replace(|c: char| !c.is_ascii_alphanumeric(), "-");
        let own = format!(".claude/projects/{slug}");
        user.keep(&format!("{own}/old.jsonl"), "old\n");
        user.keep(".claude/projects/-other/a.jsonl", "other");
        let script = format!(
            "cat ~/.claude/projects/*/*; (cd ~/{own}; echo more >> old.jsonl; echo new > new.jsonl
            echo x > run.sh; ln -s ~/.bashrc link.jsonl; mkdir ../-other; echo x > ../-other/a.jsonl)
            await go"
        );
        let agent = user.start("claude", &script);
        let new = format!("{own}/new.jsonl");
        wait_until("the session is there", || user.kept(&new) == "new\n");
        user.write("go", "");
        assert_eq!(finish(agent).exited(0).stdout, "old\n");
        assert_eq!(user.kept(&format!("{own}/old.jsonl")), "old\nmore\n");
        assert_eq!(user.home.join(&own).read_dir().unwrap().count(), 2);
        assert_eq!(user.kept(".claude/projects/-other/a.jsonl"), "other");

        std::fs::remove_file(user.home.join(&new)).unwrap();
        let ran = user.wrap("claude", &format!("cat ~/{new}"));
        assert_eq!((ran.status, user.kept(&new)), (Some(1), String::new()));
    });
}

#[test]
fn sessions_in_one_folder_are_told_apart_by_what_they_say() {
    on_each_backend(|user| {
        let day = ".codex/sessions/2026/01/02";
        let own = json!({ "cwd": user.workspace }).to_string();
        let other = json!({ "cwd": user.workspace.join("sub") }).to_string();
        user.keep(&format!("{day}/own.jsonl"), &own);
        user.keep(&format!("{day}/other.jsonl"), &other);
        let script = format!(
            "cd ~/{day}; ls; cp own.jsonl new.jsonl; cp own.jsonl other.jsonl
            echo '{other}' > foreign.jsonl"
        );
        assert_eq!(user.wrap("codex", &script).exited(0).stdout, "own.jsonl\n");
        let kept = ["new", "other", "foreign"].map(|it| user.kept(&format!("{day}/{it}.jsonl")));
        assert_eq!(kept, [own, other, String::new()]);

        user.keep(".gemini/tmp/other/.project_root", "/other");
        let script = "mkdir -p ~/.gemini/tmp; ls ~/.gemini/tmp; for it in own other; do
            it=~/.gemini/tmp/$it; mkdir -p $it/chats; printf $PWD > $it/.project_root
            echo chat > $it/chats/a.json; done";
        assert_eq!(user.wrap("gemini", script).exited(0).stdout, "");
        let kept = ["own", "other"].map(|it| user.kept(&format!(".gemini/tmp/{it}/chats/a.json")));
        assert_eq!(kept, ["chat\n", ""]);
    });
}

#[test]
fn a_session_that_is_rewritten_is_put_aside_and_never_moves_to_another_project() {
    on_each_backend(|user| {
        let folder = ".gemini/tmp/own";
        let (marker, chat) = (
            format!("{folder}/.project_root"),
            format!("{folder}/chats/a.json"),
        );
        user.keep(&marker, user.workspace.to_str().unwrap());
        user.keep(&chat, "precious");
        user.wrap("gemini", &format!("echo other > ~/{chat}"))
            .exited(0);
        assert_eq!(user.kept(&chat), "other\n");
        assert!(user.stored("precious").contains("/replaced/"));

        user.wrap("gemini", &format!("printf /other > ~/{marker}"))
            .exited(0);
        assert_eq!(user.kept(&marker), user.workspace.to_str().unwrap());
    });
}
