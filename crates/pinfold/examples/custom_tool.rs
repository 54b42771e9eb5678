//! Gives the agent a tool of the application's own.
//!
//! `cargo run --example custom_tool -- PROVIDER/NAME [BASE_URL]`

use pinfold::agent::{AgentOptions, Client, ModelOptions};
use pinfold::{Options, Tool, ToolResult};

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Lookup {
    /// The ticket's number.
    number: u32,
}

async fn ticket(Lookup { number }: Lookup) -> ToolResult {
    match number {
        7 => ToolResult::success("The README should say how to run the tests."),
        _ => ToolResult::error("not_found", format!("There is no ticket {number}.")),
    }
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut arguments = std::env::args().skip(1);
    let mut model = ModelOptions::new(arguments.next().unwrap_or_default()).keys_from_env();
    model.base_url = arguments.next();

    // A tool that declares itself read-only runs without asking, in every mode.
    let ticket = Tool::new("ticket", "Show a ticket from the tracker.", ticket).read_only();
    let tools = Options::new(".").read_only(true).tool(ticket);
    let client = Client::new(AgentOptions::new(tools, model).max_turns(10).history(false))?;

    let outcome = client.session().await?.run("Is ticket 7 done?").await;
    println!("{}", outcome.message.unwrap_or(outcome.text));
    Ok(())
}
