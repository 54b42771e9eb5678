//! `--max-cost` holds for an agent that has an API key.

use pinfold_testkit::model::{Reply, Server};
use serde_json::{Value, json};

use super::{Agents, on_each_backend};
use crate::rig::{Ran, User, finish};

/// A token of input costs a hundredth of a cent, and one of output ten times that.
const PRICE: &str = "--price=100,1000";

/// `ask PATH BODY [CURL'S FLAGS]` prints the status, and leaves the answer in `answer`.
const ASK: &str = r#"ask() { path=$1 body=$2; shift 2
    curl -sS -o answer -w '%{http_code} ' -H "x-api-key: $ANTHROPIC_API_KEY" \
        -H 'content-type: application/json' -d "$body" "$@" "$ANTHROPIC_BASE_URL/$path"; }"#;

fn wrap(user: &Agents, model: &Server, flags: &[&str], script: &str) -> Ran {
    let script = format!("{ASK}\n{script}");
    let words = [&["wrap", user.backend], flags, &["claude", "--", &script]].concat();
    let mut command = user.pinfold(&words);
    command.envs(user.variables.iter().cloned());
    command.env(
        "ANTHROPIC_API_KEY",
        "sk-ant-api03-0123456789abcdefghijklmnop",
    );
    finish(
        command
            .env("ANTHROPIC_BASE_URL", model.url())
            .spawn()
            .unwrap(),
    )
}

fn reply(body: Value) -> Reply {
    Reply::plain(200, body)
}

#[test]
fn requests_stop_when_the_budget_is_spent_and_go_on_without_one() {
    on_each_backend(|user| {
        let usage = json!({"input_tokens": 1000, "output_tokens": 300});
        let model =
            Server::answering(move |_| reply(json!({"stop_reason": "end_turn", "usage": usage})));
        let script = r#"for _ in 1 2 3 4; do ask messages '{"model":"m","max_tokens":800}'; done"#;
        let ran = wrap(&user, &model, &[PRICE, "--max-cost=1"], script).exited(0);
        let ran = ran.said("$0.8000").said("Raise --max-cost");
        assert_eq!(ran.stdout, "200 200 402 402 ");
        assert!(user.read("answer").contains("Raise --max-cost"));
        let limits = Vec::from_iter(model.requests().iter().map(|it| it.output_limit().unwrap()));
        assert!(
            limits[0] == 800 && (510..520).contains(&limits[1]),
            "{limits:?}"
        );

        let ran = wrap(&user, &model, &[PRICE], script).said("$1.6000");
        assert_eq!(ran.stdout, "200 200 200 200 ");
    });
}

#[test]
fn usage_is_read_in_each_api_streamed_or_not() {
    let user = Agents::new("--backend=auto");
    let gemini = json!({
        "candidates": [{"finishReason": "STOP"}],
        "usageMetadata": {"promptTokenCount": 1000, "candidatesTokenCount": 100, "thoughtsTokenCount": 200},
    });
    let chat = json!({"usage": {"prompt_tokens": 1000, "completion_tokens": 300}});
    let responses =
        json!({"usage": {"input_tokens": 1000, "output_tokens": 300, "total_tokens": 1300}});
    let streamed = || Reply::new().text("a").usage(1000, 300);
    let (paths, replies): (Vec<_>, Vec<_>) = [
        ("messages", streamed()),
        ("responses", streamed()),
        ("responses", reply(responses)),
        ("chat/completions", streamed()),
        ("chat/completions", reply(chat)),
        (
            "models/m:streamGenerateContent?alt=sse",
            Reply::events([gemini.clone()]),
        ),
        ("models/m:streamGenerateContent", reply(json!([gemini]))),
        ("models/m:generateContent", reply(gemini)),
        ("messages", Reply::overloaded()),
    ]
    .into_iter()
    .unzip();
    let (model, body) = (
        Server::start(replies),
        json!({"model": "m", "stream": true}),
    );
    let script = String::from_iter(paths.iter().map(|path| format!("ask '{path}' '{body}'\n")));
    wrap(&user, &model, &[PRICE, "--max-cost=30"], &script).said("$3.2000");
    let requests = model.requests();
    assert_eq!(requests[3].json()["stream_options"]["include_usage"], true);
    assert_eq!(
        requests[7].json()["generationConfig"]["maxOutputTokens"],
        16_384
    );
}

#[test]
fn what_cannot_be_metered_is_refused_only_under_a_budget() {
    let user = Agents::new("--backend=auto");
    let model = Server::answering(|_| {
        reply(json!({"usage": {"prompt_tokens": 1, "completion_tokens": 1}}))
    });
    let script = r#"
        ask messages/batches '{}'; ask messages 'not JSON'; ask chat/completions '{"n":2}'
        ask responses '{"background":true}'; ask responses '{"service_tier":"priority"}'
        ask messages '{"tools":[{"type":"web_search_20250305"}]}'
        ask messages '{}' -H 'content-encoding: gzip'
        ask responses '{"previous_response_id":"a"}'
        ask messages/count_tokens '{}'
        ask responses '{"tools":[{"type":"web_search"},{"type":"function"}]}'"#;
    let ran = wrap(&user, &model, &[PRICE, "--max-cost=9"], script);
    assert_eq!(ran.stdout, "402 ".repeat(8) + "200 200 ");
    assert_eq!(
        model.requests()[1].json()["tools"],
        json!([{"type": "function"}])
    );
    let ran = wrap(&user, &model, &[PRICE], script).said("7 more");
    assert_eq!(ran.stdout, "200 ".repeat(10));

    let upgrade = "ask responses '' -G -H 'connection: upgrade' -H 'upgrade: websocket'";
    assert_eq!(
        wrap(&user, &model, &[PRICE, "--max-cost=9"], upgrade).stdout,
        "426 "
    );
    user.set_user("price = [0, 0]");
    let ran = wrap(
        &user,
        &model,
        &["--max-cost=9"],
        r#"ask messages '{"model":"m"}'"#,
    );
    assert_eq!(ran.said("the price of m").stdout, "402 ");
    let mut keyless = user.pinfold(&["wrap", "--max-cost=9", "claude", "--", "true"]);
    let keyless = keyless
        .envs(user.variables.iter().cloned())
        .spawn()
        .unwrap();
    finish(keyless).exited(2).said("an API key");
}

#[test]
fn a_reply_that_reports_no_usage_is_never_free() {
    let user = Agents::new("--backend=auto");
    let broken = Reply::new()
        .text("a".repeat(400))
        .no_usage()
        .drop_connection();
    let model = Server::start([broken, reply(json!({}))]);
    let script = r#"ask chat/completions '{"stream":true}'; ask messages '{"max_tokens":500}'"#;
    // 100 and 500 tokens of output, and three and four of input.
    wrap(&user, &model, &[PRICE, "--max-cost=30"], script).said("$0.6007");
}
