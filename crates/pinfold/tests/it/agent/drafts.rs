//! Child agents in drafts.

use std::sync::Barrier;

use pinfold::draft::Drafts;
use pinfold::undo::Request;
use pinfold::{Answer, Grant, Mode, Options, Tool};
use pinfold_testkit::model::Reply;
use pinfold_testkit::{CANARY, as_each_user};
use serde_json::{Value, json};

use super::rig::{Rig, bash, block_on, open, say, write_file};

fn delegate(reply: Reply, draft: &str) -> Reply {
    reply.call("agent", json!({"prompt": draft, "draft": draft}))
}

fn settle(reply: Reply, action: &str, name: &str) -> Reply {
    reply.call("draft", json!({"action": action, "name": name}))
}

fn drafts(rig: &Rig) -> Drafts {
    Drafts::new(Options::new(&rig.world.workspace).variables(rig.world.variables())).unwrap()
}

fn last_result(rig: &Rig, request: usize) -> String {
    rig.request(request).tool_results().pop().unwrap()
}

#[tokio::test]
async fn children_work_apart_and_the_parent_applies_one_as_part_of_its_turn() {
    let both = Barrier::new(2);
    let rig = Rig::answering(move |request| {
        let is_child = request.system().contains("Another agent");
        match (is_child, request.tool_results().len()) {
            (false, 0) => delegate(delegate(Reply::new(), "left"), "right"),
            (true, 0) if request.user_texts().concat().ends_with("left") => {
                bash("echo left >> notes.txt")
            }
            (true, 0) => bash("echo right >> notes.txt"),
            (true, _) => {
                both.wait();
                say("Report.")
            }
            (false, 2) => settle(
                settle(bash("cat notes.txt"), "apply", "left"),
                "drop",
                "right",
            ),
            _ => say("Done."),
        }
    });
    let open = rig.open().await;
    open.turn("Go").await.ended("finished");
    let results = rig.last_request().tool_results();
    assert!(results[0].contains(" hello\n+left\n") && results[1].contains(" hello\n+right\n"));
    assert!(!results[2].contains("left"), "{results:?}");
    assert_eq!(rig.world.read("notes.txt"), "hello\nleft\n");
    assert_eq!(drafts(&rig).dropped(), ["left", "right"]);
    assert!(!rig.request(0).tool_names().contains(&"draft"));

    let timeline = open.session.toolbox().sandbox().timeline().unwrap();
    assert_eq!(timeline.steps().unwrap()[0].command, "Go");
    let plan = timeline.plan(&Request::latest()).unwrap().unwrap();
    timeline.apply(&plan, |_| false).unwrap();
    assert_eq!(rig.world.read("notes.txt"), "hello\n");
}

#[tokio::test]
async fn the_child_and_the_apply_both_obey_the_mode() {
    let apply = || settle(Reply::new(), "apply", "d");
    let rig = Rig::new([
        delegate(Reply::new(), "d"),
        write_file("a"),
        write_file("b"),
        say("Report."),
        apply(),
        apply(),
        say("Done."),
    ]);
    let open = open(rig.in_mode(Mode::Create).answer_by_events(true)).await;
    open.session.send("Go");
    let no = Answer::No(None);
    for (answer, tool) in [
        (Answer::Once, "write_file"),
        (no.clone(), "write_file"),
        (no, "draft"),
        (Answer::Once, "draft"),
    ] {
        let question = open.until("approval").await.last().clone();
        let shown = question.to_string();
        assert!(
            shown.contains(&format!("\"tool\":\"{tool}\"")) && shown.contains("+++ b/"),
            "{shown}"
        );
        assert!(!rig.world.workspace.join("a").exists());
        open.session
            .answer(question["id"].as_u64().unwrap(), answer);
    }
    open.until("done").await.ended("finished");
    assert_eq!(
        ["a", "b"].map(|it| rig.world.workspace.join(it).exists()),
        [true, false]
    );
}

#[tokio::test]
async fn a_conflict_goes_back_to_a_child_with_markers() {
    let rig = Rig::new([
        delegate(Reply::new(), "d"),
        bash("echo child > notes.txt"),
        say("Report."),
        settle(bash("echo parent > notes.txt"), "apply", "d"),
        delegate(Reply::new(), "d"),
        bash("sed -i '/^[<=>]/d' notes.txt"),
        say("Resolved."),
        settle(Reply::new(), "apply", "d"),
        say("Done."),
    ]);
    rig.open().await.turn("Go").await.ended("finished");
    assert!(last_result(&rig, 4).contains("Nothing was applied"));
    assert!(rig.request(5).text.contains("Resolve the conflicts"));
    assert_eq!(rig.world.read("notes.txt"), "child\nparent\n");
}

#[tokio::test]
async fn a_child_of_an_agent_in_a_draft_is_applied_to_that_draft() {
    let rig = Rig::new([
        delegate(bash("echo outer >> notes.txt"), "inner"),
        bash("echo inner >> notes.txt"),
        say("Report."),
        settle(Reply::new(), "apply", "inner"),
        say("Done."),
    ]);
    let open = open(rig.options().map_tools(|it| it.draft("outer"))).await;
    open.turn("Go").await.ended("finished");
    assert!(!rig.request(0).system().contains("/drafts/"));
    assert_eq!(rig.world.read("notes.txt"), "hello\n");
    drafts(&rig).get("outer").unwrap().apply().unwrap();
    assert_eq!(rig.world.read("notes.txt"), "hello\nouter\ninner\n");
}

#[test]
fn a_model_reaches_no_draft_of_the_users_and_a_child_no_more_than_its_parent() {
    as_each_user(|| {
        let rig = Rig::new([
            delegate(Reply::new(), "mine"),
            delegate(Reply::new(), "d"),
            bash("cat secret $(cat granted)/canary; touch new").call("deploy", json!({})),
            say("Report."),
            settle(settle(Reply::new(), "drop", "mine"), "drop", "d").call("deploy", json!({})),
            say("Done."),
        ]);
        rig.world.write("secret", "unseen");
        rig.world
            .write("granted", rig.world.outside.to_str().unwrap());
        drafts(&rig).create("mine").unwrap();
        let deploy = |_: Value| async { "deployed" };
        let deploy = Tool::from_schema("deploy", "Deploys.", json!({"type": "object"}), deploy);
        block_on(async {
            let open = open(rig.options().map_tools(|it| it.hide("secret").tool(deploy))).await;
            let grant = Grant::ReadRoot(rig.world.outside.clone());
            open.session.toolbox().grant(&grant).unwrap();
            open.turn("Go").await.ended("finished")
        });
        assert!(last_result(&rig, 1).contains("a draft mine already"));
        let childs = rig.request(3).tool_results();
        assert!(
            childs[0].contains(CANARY) && !childs[0].contains("unseen"),
            "{childs:?}"
        );
        assert!(childs[1].contains("Unknown tool") && last_result(&rig, 5) == "deployed");
        assert_eq!(drafts(&rig).dropped(), ["d"]);
    });
}
