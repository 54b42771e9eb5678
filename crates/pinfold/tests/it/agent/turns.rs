//! The loop: calls, results, modes, and what each request holds.

use std::sync::Arc;

use pinfold::agent::Reason;
use pinfold::{Grant, Mode, Tool};
use pinfold_testkit::model::{MODELS, Reply};
use serde_json::json;
use tokio::sync::Barrier;

use super::rig::{Rig, bash, open, read_notes, say, write_file};

#[tokio::test]
async fn a_task_with_a_tool_completes_through_each_api() {
    for model in MODELS {
        let rig = Rig::new([read_notes(), say("It says hello.")]).through(model);
        let seen = rig.open().await.turn("Read it").await.ended("finished");

        let mut kinds: Vec<_> = seen.0.iter().map(|event| &event["type"]).collect();
        kinds.dedup();
        assert_eq!(
            kinds,
            [
                "session",
                "user",
                "usage",
                "tool_start",
                "tool_end",
                "text",
                "usage",
                "done"
            ]
        );
        assert_eq!(seen.text("text"), "It says hello.");
        assert_eq!(rig.request(0).user_texts(), ["Read it"]);
        assert_eq!(rig.request(1).tool_results(), ["     1\thello"]);
        let done = json!({"type": "done", "reason": "finished", "session": seen.0[0]["session"], "cost_usd": 0.0004, "unapproved_calls": 0});
        assert_eq!(seen.last(), &done);
    }
}

#[tokio::test]
async fn run_returns_the_last_words_of_its_own_turn() {
    let rig = Rig::new([
        say("Earlier."),
        read_notes().text("Let me look."),
        say("Hello."),
    ]);
    let open = rig.open().await;
    open.session.send("One");
    open.until("usage").await;
    let outcome = open.session.run("Two").await;
    assert_eq!(
        (outcome.reason, outcome.text.as_str()),
        (Reason::Finished, "Hello.")
    );
}

#[tokio::test]
async fn each_request_extends_the_one_before_across_modes_and_grants() {
    for model in MODELS {
        let thinking = Reply::new()
            .reasoning("Hm.")
            .call("read_file", json!({"path": "notes.txt"}));
        let rig = Rig::new([
            thinking,
            say("Read."),
            write_file("a"),
            say("No."),
            write_file("a"),
            say("Yes."),
        ])
        .through(model);
        let open = rig.open().await;
        open.turn("Read").await.ended("finished");

        open.session.set_mode(Mode::Plan);
        open.session
            .grant(&Grant::ReadRoot(rig.world.outside.clone()))
            .unwrap();
        let seen = open.turn("Write").await;
        assert!(seen.text("tool_end").contains("Unknown tool: write_file"));
        assert!(!rig.world.workspace.join("a").exists());
        let told = rig.request(2).user_texts().concat();
        assert!(
            told.contains("The mode is Plan") && told.contains("granted read access"),
            "{told}"
        );

        open.session.set_mode(Mode::Chug);
        let seen = open.turn("Write").await;
        assert_eq!(rig.world.read("a"), "new\n");
        assert!(
            seen.of("tool_end")[0]["diff"]
                .as_str()
                .unwrap()
                .contains("+new")
        );
        rig.assert_each_request_extends_the_last();
        assert!(rig.last_request().text.contains("signed_0_0"));
    }
}

#[tokio::test]
async fn leaving_a_session_that_began_in_plan_adds_tools_and_drops_reasoning() {
    for model in MODELS {
        let rig = Rig::new([
            Reply::new().reasoning("Hm.").text("A plan."),
            say("More."),
            say("Done."),
        ])
        .through(model);
        let open = open(rig.in_mode(Mode::Plan)).await;
        open.turn("Plan").await;
        open.turn("Go on").await;
        open.session.set_mode(Mode::Create);
        open.turn("Do it").await;

        let [planning, doing] = [1, 2].map(|number| rig.request(number));
        assert_eq!(
            planning.tool_names(),
            ["read_file", "list_dir", "glob", "grep", "plan", "fetch"]
        );
        assert!(planning.text.contains("signed_"));
        assert!(doing.tool_names().contains(&"bash") && doing.tool_names().contains(&"agent"));
        assert!(doing.text.contains("A plan.") && !doing.text.contains("signed_"));
    }
}

#[tokio::test]
async fn only_the_advertised_tools_are_sent_and_optional_arguments_stay_optional() {
    let schemas = [
        "/tools/0/input_schema",
        "/tools/0/parameters",
        "/tools/0/function/parameters",
    ];
    for (model, schema) in MODELS.into_iter().zip(schemas) {
        let rig = Rig::new([say("Hi.")]).through(model);
        open(rig.options().map_tools(|tools| tools.tools(["read_file"])))
            .await
            .turn("Hi")
            .await;
        let request = rig.request(0);
        assert_eq!(request.tool_names(), ["read_file"]);
        let schema = request.json().pointer(schema).unwrap();
        assert!(schema["properties"]["limit"].is_object());
        assert_eq!(schema["required"], json!(["path"]));
        assert!(!request.text.contains("\"strict\":true"));
    }
}

#[tokio::test]
async fn reading_calls_run_together_and_their_results_keep_the_order() {
    // Neither call can end until both have started.
    let barrier = Arc::new(Barrier::new(2));
    let meet = Tool::from_schema(
        "meet",
        "Waits.",
        json!({"type": "object"}),
        move |arguments| {
            let barrier = Arc::clone(&barrier);
            async move {
                barrier.wait().await;
                arguments["n"].to_string()
            }
        },
    );
    let calls = Reply::new()
        .call("meet", json!({"n": 1}))
        .call("meet", json!({"n": 2}));
    let rig = Rig::new([calls, say("Met.")]);
    open(
        rig.options()
            .map_tools(|tools| tools.tool(meet.read_only())),
    )
    .await
    .turn("Go")
    .await;
    assert_eq!(rig.request(1).tool_results(), ["1", "2"]);
}

#[tokio::test]
async fn a_read_sees_the_writes_before_it_and_not_those_after() {
    let read = json!({"path": "notes.txt"});
    let calls = read_notes()
        .call("write_file", json!({"path": "notes.txt", "content": "new"}))
        .call("read_file", read);
    let rig = Rig::new([calls, say("Done.")]);
    rig.open().await.turn("Go").await;
    let results = rig.request(1).tool_results();
    assert!(
        results[0].ends_with("hello") && results[2].ends_with("new"),
        "{results:?}"
    );
}

#[tokio::test]
async fn malformed_and_cut_off_arguments_go_back_as_invalid_input() {
    for model in MODELS {
        let malformed = Reply::new()
            .call("read_file", "{path: oops")
            .call("read_file", "[1]");
        let cut_off = Reply::new()
            .call("write_file", r#"{"path": "a", "content": "ha"#)
            .cut_off();
        let rig = Rig::new([malformed, cut_off, say("Sorry.")]).through(model);
        rig.open().await.turn("Go").await.ended("finished");

        let results = rig.request(2).tool_results();
        assert_eq!(
            results
                .iter()
                .filter(|r| r.contains("\"invalid_input\""))
                .count(),
            3
        );
        assert!(results[2].contains("cut off"));
        assert!(!rig.world.workspace.join("a").exists());
    }
}

#[tokio::test]
async fn a_commands_output_arrives_before_its_result() {
    let rig = Rig::new([
        bash("echo early; until [ -e go ]; do sleep 0.02; done"),
        say("Done."),
    ]);
    let open = rig.open().await;
    open.session.send("Go");
    assert!(
        open.until("tool_output")
            .await
            .text("tool_output")
            .starts_with("early")
    );
    rig.world.write("go", "");
    open.until("done").await.ended("finished");
}

#[tokio::test]
async fn the_same_failing_call_is_warned_about_and_then_stops_the_turn() {
    let rig = Rig::answering(|request| match request.number % 2 {
        0 => Reply::new().call("read_file", json!({"path": "missing"})),
        _ => read_notes(),
    });
    let seen = rig.open().await.turn("Go").await.ended("error");
    assert!(
        seen.message()
            .contains("`read_file` call failed in the same way")
    );
    assert!(
        rig.last_request()
            .user_texts()
            .concat()
            .contains("Once more ends the turn")
    );
    assert_eq!(rig.server.requests().len(), 9);
}

#[tokio::test]
async fn a_call_that_fails_again_after_new_work_is_no_loop() {
    let rig = Rig::answering(|request| match request.number {
        12 => say("Done."),
        number if number % 2 == 0 => Reply::new().call("read_file", json!({"path": "missing"})),
        number => write_file(&number.to_string()),
    });
    rig.open().await.turn("Go").await.ended("finished");
}
