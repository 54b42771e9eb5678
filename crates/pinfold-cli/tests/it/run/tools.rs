//! What the model gets: its prompt, plain output, `fetch`, and commands in Plan.

use std::os::unix::fs::PermissionsExt;

use pinfold_testkit::{as_each_user, git};

use super::*;

fn fetch(url: &str) -> Reply {
    Reply::new().call("fetch", json!({ "url": url }))
}

fn host(server: &Server) -> String {
    server.url().replace("http://127.0.0.1", "localhost")
}

#[test]
fn the_first_request_is_small_and_has_the_date_the_system_and_git() {
    let rig = Rig::new([say("Hi."), say("Hi.")]);
    git(&rig.world.workspace, &["init", "-q", "-b", "topic"]);
    let today = || {
        let now = humantime::format_rfc3339(std::time::SystemTime::now());
        format!("Date: {:.10} ", now.to_string())
    };
    let before = today();
    rig.run(&["Go"]).exited(0);
    let (first, os) = (rig.request(0), std::env::consts::OS);
    let system = first.system();
    assert!(system.contains(&before) || system.contains(&today()));
    for fact in [os, "branch \"topic\", 1 uncommitted", "Check your work"] {
        assert!(system.contains(fact), "{system}");
    }
    // Tokenizers take 3.7 bytes of this or more to a token, so it is under 3,000 of them.
    assert!(first.text.len() < 11_000, "{}", first.text.len());

    rig.world.write("another", "");
    rig.run(&["--continue", "More"]).exited(0);
    rig.assert_each_request_extends_the_last();
    assert!(rig.request(1).user_texts()[1].contains("2 uncommitted"));
}

#[test]
fn the_model_gets_plain_output_and_other_callers_json() {
    let command = r#"printf 'a "b"\n\tc\\d\n'; echo oops >&2; exit 3"#;
    let rig = Rig::new([bash(command), say("Done."), say("Again.")]);
    let events = events(&rig.run(&["--json", "--mode", "chug", "Go"]).exited(0));
    assert_eq!(
        rig.results(),
        ["exit_code: 3\nstdout:\na \"b\"\n\tc\\d\nstderr:\noops"]
    );
    rig.run(&["--continue", "More"]).exited(0);
    rig.assert_each_request_extends_the_last();

    let end = events.iter().find(|it| it["type"] == "tool_end").unwrap();
    let in_event: Value = end["text"].as_str().unwrap().parse().unwrap();
    let call = json!({ "command": command }).to_string();
    assert_eq!(in_event["stdout"], "a \"b\"\n\tc\\d\n");
    assert_eq!(rig.world.run(&["call", "bash", &call]).json(), in_event);
}

#[test]
fn fetch_returns_markdown_and_reaches_only_what_the_gate_allows() {
    as_each_user(|| {
        let page = "<h1>Guide</h1><script>hidden()</script><p>See <a href=/b>this</a>.</p>";
        let html = |text| Reply::plain(200, text).header("content-type", "text/html");
        let closed = Server::answering(move |_| html("Opened"));
        let target = format!("http://{}/", host(&closed));
        let redirect = Reply::plain(302, "").header("location", &target);
        let large = Reply::plain(200, "a".repeat(6 << 20));
        let open = Server::start([html(page), redirect.clone(), large, redirect]);
        let url = format!("http://{}/", host(&open));
        let urls = [&*url, &url, &url, &target, "file:///etc/passwd"];
        let rest = [say("Done."), fetch(&url), say("Done.")];
        let rig = Rig::new(urls.map(fetch).into_iter().chain(rest));

        rig.run(&["--mode", "chug", "--allow-host", &host(&open), "Go"])
            .exited(0);
        let results = rig.results();
        assert!(
            results[0].ends_with("\n# Guide\n\nSee [this](/b)."),
            "{results:?}"
        );
        for (result, word) in
            results[1..]
                .iter()
                .zip(["denied", "too_large", "denied", "invalid_input"])
        {
            assert!(result.contains(word), "{results:?}");
        }
        assert!(results[1].contains("--allow-host") && closed.requests().is_empty());

        rig.run(&[
            "--allow-host",
            &host(&open),
            "--allow-host",
            &host(&closed),
            "Go",
        ])
        .exited(0);
        assert!(rig.results()[0].ends_with("Opened"));
    });
}

#[test]
fn a_page_that_cannot_be_read_is_refused_with_the_cause() {
    let page = |kind, text: &str| Reply::plain(200, text).header("content-type", kind);
    let cases = [
        (page("text/html", &"<div>".repeat(500)), "nested too deeply"),
        (page("text/html", &"<br>".repeat(100_001)), "100,000 tags"),
        (page("application/zip", "PK\0"), "is_binary"),
        (Reply::plain(404, ""), "404 Not Found"),
        (
            Reply::plain(302, "").header("location", "file:///etc/passwd"),
            "302 Found",
        ),
        (
            Reply::plain(302, "").header("location", "/"),
            "redirects more than",
        ),
    ];
    let (pages, causes): (Vec<_>, Vec<_>) = cases.into_iter().unzip();
    let site = Server::answering(move |it| pages[it.number.min(pages.len() - 1)].clone());
    let calls = (0..causes.len()).map(|n| fetch(&format!("http://{}/{n}", host(&site))));
    let rig = Rig::new(calls.chain([say("Done.")]));
    rig.run(&["--allow-host", &host(&site), "Go"]).exited(0);
    let results = rig.results();
    for (index, cause) in causes.into_iter().enumerate() {
        assert!(results[index].contains(cause), "{results:?}");
    }
}

#[test]
fn plan_has_a_shell_only_by_a_setting_and_then_it_is_sealed() {
    as_each_user(|| {
        let calls = || {
            [
                bash("git log --oneline"),
                bash("touch made"),
                bash("./lint"),
                say("A plan."),
            ]
        };
        let rig = Rig::new([calls(), calls(), calls()].concat());
        git(&rig.world.workspace, &["init", "-q"]);
        git(
            &rig.world.workspace,
            &["commit", "-q", "--allow-empty", "-m", "The first"],
        );
        let lint = rig
            .world
            .write("lint", "#!/bin/sh\necho linted; touch fixed");
        std::fs::set_permissions(lint, PermissionsExt::from_mode(0o755)).unwrap();
        let run = |flags: &[&str]| rig.run(&[flags, &["--allow-command", "./lint", "Go"]].concat());

        run(&["--mode", "plan"])
            .exited(0)
            .said("to carry the plan out: pinfold run --resume ");
        assert!(!rig.request(0).tool_names().contains(&"bash"));
        assert!(!rig.results()[0].contains("The first"));

        run(&["--mode", "plan", "--plan-commands"]).exited(0);
        for (result, word) in rig.results().iter().zip(["The first", "denied", "linted"]) {
            assert!(result.contains(word), "{result}");
        }
        assert!(!rig.has("made") && !rig.has("fixed"));
        run(&["--plan-commands"]).exited(0);
        assert!(rig.has("fixed"));
    });
}

#[test]
fn a_secret_in_a_page_is_masked_however_the_page_spells_it() {
    let entities = TOKEN.replace('_', "&#95;");
    let page = format!("<p>{TOKEN}</p><p>{entities}</p><p>*a*</p>");
    let site =
        Server::answering(move |_| Reply::plain(200, &*page).header("content-type", "text/html"));
    let rig = Rig::new([fetch(&format!("http://{}/", host(&site))), say("Done.")]);
    rig.run_with_token(&["--allow-host", &host(&site), "Go"])
        .exited(0);
    let results = rig.results();
    let wanted = "[masked:MY_TOKEN]\n\n[masked:MY_TOKEN]\n\n\\*a\\*";
    assert!(results[0].ends_with(wanted), "{results:?}");
}
