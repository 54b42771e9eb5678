//! Reviews a diff from stdin. It can read the workspace, and can change or run nothing.
//!
//! `git diff | cargo run --example reviewer -- PROVIDER/NAME [BASE_URL]`

use pinfold::Options;
use pinfold::agent::{AgentOptions, Client, ModelOptions, Reason};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut arguments = std::env::args().skip(1);
    let mut model = ModelOptions::new(arguments.next().unwrap_or_default()).keys_from_env();
    model.base_url = arguments.next();

    // No mode and no approval lifts `read_only`, so a hostile diff can do no more than mislead.
    let tools = Options::new(".").read_only(true).hide(".env");
    let options = AgentOptions::new(tools, model)
        .instructions("Review the diff. Read the code around it, and report only real faults.")
        .max_turns(20)
        .history(false);
    let client = Client::new(options)?;

    let diff = std::io::read_to_string(std::io::stdin())?;
    let review = client.session().await?.run(diff).await;
    if review.reason != Reason::Finished {
        return Err(review.message.unwrap_or_default().into());
    }
    println!("{}", review.text);
    Ok(())
}
