//! Holds an answer to a JSON Schema.

use boon::{CompileError, Compiler, SchemaIndex, Schemas, SchemeUrlLoader};
use serde_json::Value;

use super::{Error, ErrorKind};

const LOCATION: &str = "urn:output-schema";
const LONGEST_FLAW: usize = 2000;

pub(crate) struct OutputSchema(Schemas, SchemaIndex);

impl OutputSchema {
    pub(crate) fn compile(schema: &Value) -> Result<Self, Error> {
        let (mut compiler, mut schemas) = (Compiler::new(), Schemas::new());
        // The usual loader would follow a `$ref` to any file.
        compiler.use_loader(Box::new(SchemeUrlLoader::new()));
        let unusable = |cause: CompileError| {
            let message = format!("The output schema cannot be used: {cause:#}");
            Error::new(ErrorKind::InvalidOptions, message)
        };
        (compiler.add_resource(LOCATION, schema.clone())).map_err(unusable)?;
        let index = compiler.compile(LOCATION, &mut schemas).map_err(unusable)?;
        Ok(Self(schemas, index))
    }

    /// The answer's value, or what is wrong with it. A code fence around it does no harm.
    pub(crate) fn check(&self, answer: &str) -> Result<Value, String> {
        let answer = answer.trim();
        let fenced = (answer.strip_prefix("```")).and_then(|it| it.strip_suffix("```"));
        let json = fenced.map_or(answer, |it| it.strip_prefix("json").unwrap_or(it));
        let value = (json.parse()).map_err(|cause| format!("The answer is not JSON: {cause}."))?;
        let flaws = self
            .0
            .validate(&value, self.1)
            .err()
            .map(|it| it.to_string());
        let Some(flaws) = flaws else { return Ok(value) };
        // The first line only names the schema.
        let flaws = flaws.split_once('\n').map_or(&*flaws, |(_, rest)| rest);
        let flaws = &flaws[..flaws.floor_char_boundary(LONGEST_FLAW)];
        Err(format!("The answer does not fit the schema:\n{flaws}"))
    }
}

impl std::fmt::Debug for OutputSchema {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("OutputSchema")
    }
}
