//! Lets the agent edit Markdown by itself, and asks on the terminal about everything else.
//!
//! `cargo run --example approver -- PROVIDER/NAME [BASE_URL]`

use pinfold::agent::{AgentOptions, Client, Event, ModelOptions};
use pinfold::{Action, Answer, Approval, Options};

async fn approve(approval: Approval) -> Answer {
    if let Action::Write { paths, .. } = &approval.action
        && paths
            .iter()
            .all(|path| path.extension() == Some("md".as_ref()))
    {
        return Answer::Once;
    }
    // The model wrote this text. `Debug` escapes anything that could fool a terminal.
    eprint!("\n{:#?}\nAllow it? [y/N] ", approval.action);
    let line = tokio::task::spawn_blocking(|| std::io::stdin().lines().next()).await;
    match line {
        Ok(Some(Ok(line))) if line.trim() == "y" => Answer::Once,
        _ => Answer::No(None),
    }
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut arguments = std::env::args().skip(1);
    let mut model = ModelOptions::new(arguments.next().unwrap_or_default()).keys_from_env();
    model.base_url = arguments.next();

    let tools = Options::new(".").approver(approve);
    let client = Client::new(AgentOptions::new(tools, model).max_turns(30))?;
    let session = client.session().await?;

    session.send("Check that the README's commands work, and fix any that do not.");
    let mut events = session.events();
    while let Some(event) = events.next().await {
        match event {
            Event::Text { text, .. } => print!("{}", text.replace(is_unsafe_to_print, "")),
            Event::ToolStart { name, .. } => println!("\n> {name:?}"),
            Event::Done {
                reason, message, ..
            } => {
                println!("\n{reason:?} {}", message.unwrap_or_default());
                break;
            }
            _ => {}
        }
    }
    Ok(())
}

fn is_unsafe_to_print(character: char) -> bool {
    character.is_control() && character != '\n'
}
