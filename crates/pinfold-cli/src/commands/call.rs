//! `pinfold call`

use std::ffi::OsString;
use std::pin::pin;

use pinfold_tools::{Cancel, Content, ToolResult, Toolbox};

use super::Run;
use crate::flags::Flags;
use crate::outcome::{Failure, Outcome, Status};
use crate::{console, runtime};

const MAX_JSON_MIB: usize = 256;

/// Make one tool call and print its result
#[derive(clap::Args)]
pub(super) struct Call {
    /// The tool, as `pinfold tools` names it
    tool: String,
    /// Its arguments, as a JSON object; `-` reads them from stdin
    #[arg(default_value = "{}")]
    json: OsString,
    #[command(flatten)]
    flags: Flags,
}

impl Run for Call {
    fn run(self) -> Outcome {
        let options = self
            .flags
            .load()?
            .options()
            .on_event(console::pass_on_notice);
        let arguments = self.arguments()?;
        let cancel = Cancel::new();
        let result = runtime::block_on(async {
            let interruption = runtime::interruption()?;
            let toolbox = Toolbox::new(options)?;
            let call = pinfold_tools::Call::new().cancel_on(&cancel);
            let mut call = pin!(toolbox.call_with(&self.tool, arguments, call));
            let result = tokio::select! {
                result = &mut call => result,
                () = interruption => {
                    cancel.cancel();
                    call.await
                }
            };
            toolbox.close();
            Ok(result)
        })?;
        print(&result)?;
        Ok(match result.is_error() {
            _ if cancel.is_cancelled() => Status::INTERRUPTED,
            true => Status::FAILED,
            false => Status::SUCCESS,
        })
    }
}

impl Call {
    fn arguments(&self) -> Outcome<serde_json::Value> {
        let limit = MAX_JSON_MIB << 20;
        let bytes = console::argument_or_stdin(&self.json, limit)?;
        if bytes.len() > limit {
            let cause = format_args!("the arguments are larger than {MAX_JSON_MIB} MiB");
            return Err(Failure::usage(cause));
        }
        let json = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
        serde_json::from_slice(json).map_err(|error| {
            Failure::usage(format_args!(
                r#"the arguments are not JSON: {error}; write them like '{{"path": "README.md"}}'"#
            ))
        })
    }
}

fn print(result: &ToolResult) -> Outcome<()> {
    console::print(result.text())?;
    for part in result.content() {
        if let Content::Image {
            media_type, data, ..
        } = part
        {
            console::print(format_args!("[{media_type}, {} bytes]", data.len()))?;
        }
    }
    Ok(())
}
