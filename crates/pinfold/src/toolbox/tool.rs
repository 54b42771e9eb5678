//! A tool: what is advertised, and what runs.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use pinfold_files::args::Write;
use pinfold_files::{Files, Output, ToolError};
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{arguments, schema};
use crate::toolbox::call::Extension;
use crate::{Cancel, IntoToolResult, ToolResult};

/// A tool as a model sees it. It serialises as `{name, description, inputSchema}`.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ToolDefinition {
    /// The name to call it by.
    pub name: String,
    /// What it does.
    pub description: String,
    /// The JSON Schema of its arguments.
    pub input_schema: Value,
    /// Whether it only reads, and so runs in every mode without asking.
    #[serde(skip)]
    pub read_only: bool,
}

/// An application's own tool. It takes the same path as the built-in ones: modes, approval,
/// masking and caps. Its function runs in this process, outside the sandbox.
#[derive(Clone)]
#[must_use]
pub struct Tool {
    pub(crate) definition: ToolDefinition,
    pub(crate) handler: Handler,
    /// It acts in a sandbox that reports to the same undo, or on another machine.
    pub(crate) is_confined: bool,
    /// Why it cannot be registered. Kept until then, so that building options never fails.
    pub(crate) flaw: Option<&'static str>,
}

pub(crate) type Reader = fn(&Files, &Value, &AtomicBool) -> Result<Output, ToolError>;
/// A custom call whose arguments were read. It can run once.
pub(crate) type Pending =
    Box<dyn FnOnce(Cancel, Extension) -> BoxFuture<'static, ToolResult> + Send>;
type Binder = Arc<dyn Fn(&Value) -> Result<Pending, ToolError> + Send + Sync>;

#[derive(Clone)]
pub(crate) enum Handler {
    Read(Reader),
    Write(fn(&Value) -> Result<Write, ToolError>),
    Bash,
    Jobs,
    Draft,
    Custom(Binder),
    /// Acts only through further calls, each of which is judged by itself.
    Delegate(Binder),
}

impl Tool {
    /// A tool from a typed function. Comments on the argument type's fields become the schema's
    /// descriptions. It counts as mutating unless [`Tool::read_only`] says otherwise.
    pub fn new<A, F>(
        name: impl Into<String>,
        description: impl Into<String>,
        run: impl Fn(A) -> F + Send + Sync + 'static,
    ) -> Self
    where
        A: DeserializeOwned + JsonSchema + Send + 'static,
        F: Future<Output: IntoToolResult> + Send + 'static,
    {
        let binder = bind(move |arguments, _, _| run(arguments));
        Self::typed::<A>(name, description, Handler::Custom(binder))
    }

    /// A tool whose schema is only known at run time. Keys are checked against the schema; the
    /// function checks their values.
    pub fn from_schema<F>(
        name: impl Into<String>,
        description: impl Into<String>,
        input_schema: Value,
        run: impl Fn(Value) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output: IntoToolResult> + Send + 'static,
    {
        let flaw = (input_schema["type"] != "object").then_some("its schema's type must be object");
        let handler = Handler::Custom(bind(move |arguments, _, _| run(arguments)));
        Self::assemble(name.into(), description.into(), input_schema, handler, flaw)
    }

    /// Declares that the tool changes nothing. It then never asks, and is there in Plan mode.
    pub fn read_only(mut self) -> Self {
        self.definition.read_only = true;
        self
    }

    /// A built-in tool that never asks, since it acts only through the toolbox. It must end by
    /// itself when it is cancelled.
    pub(crate) fn delegating<A, F>(
        name: &str,
        description: &str,
        run: impl Fn(A, Cancel, Extension) -> F + Send + Sync + 'static,
    ) -> Self
    where
        A: DeserializeOwned + JsonSchema + Send + 'static,
        F: Future<Output: IntoToolResult> + Send + 'static,
    {
        Self::typed::<A>(name, description, Handler::Delegate(bind(run)))
    }

    pub(crate) fn typed<A: JsonSchema>(
        name: impl Into<String>,
        description: impl Into<String>,
        handler: Handler,
    ) -> Self {
        let input_schema = schema::derive::<A>();
        let flaw = schema::flaw(&input_schema);
        Self::assemble(name.into(), description.into(), input_schema, handler, flaw)
    }

    fn assemble(
        name: String,
        description: String,
        input_schema: Value,
        handler: Handler,
        flaw: Option<&'static str>,
    ) -> Self {
        let read_only = matches!(handler, Handler::Read(_));
        let definition = ToolDefinition {
            name,
            description,
            input_schema,
            read_only,
        };
        Self {
            definition,
            handler,
            is_confined: false,
            flaw,
        }
    }
}

/// Splits a function in two, so that bad arguments are refused before anyone is asked.
fn bind<A, F>(run: impl Fn(A, Cancel, Extension) -> F + Send + Sync + 'static) -> Binder
where
    A: DeserializeOwned + Send + 'static,
    F: Future<Output: IntoToolResult> + Send + 'static,
{
    let run = Arc::new(run);
    Arc::new(move |arguments| {
        let arguments: A = arguments::parse(arguments)?;
        let run = Arc::clone(&run);
        Ok(Box::new(move |cancel, extension| {
            run(arguments, cancel, extension)
                .map(IntoToolResult::into_tool_result)
                .boxed()
        }))
    })
}

impl fmt::Debug for Tool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Tool").field(&self.definition.name).finish()
    }
}
