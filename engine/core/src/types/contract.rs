//! The one description of a tool, which feeds the model's schema, `doc`, `apropos` and `.contract`.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use super::schema::{Parameter, ParameterKind, TypeInfo};
use super::text::{sha256, wire_safe};
use super::{Arguments, Error, Result, schema};

/// What must happen before a tool runs.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Gate {
    /// Nothing: the shipped policy lets it run.
    None,
    /// The user, or a rule of theirs, must approve.
    #[default]
    Approve,
    /// The tool asks for itself.
    #[serde(rename = "self")]
    AsksItself,
}

/// What a tool does to the world. It describes, and grants nothing.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Tag {
    /// It only looks.
    #[default]
    Observation,
    /// It changes something.
    Mutation,
}

/// A tool's name, meaning, parameters and gate. As JSON it follows `docs/contract.schema.json`.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Contract {
    pub version: u32,
    /// Its name in scripts and on the command line.
    pub name: String,
    /// What it does to the world.
    pub tag: Tag,
    /// What it is for.
    #[serde(default)]
    pub description: String,
    pub signature: String,
    pub parameters: Vec<Parameter>,
    pub returns: TypeInfo,
    /// What must happen before it runs.
    #[serde(default)]
    pub gate: Gate,
    /// Its own limit on lines of output.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cap: Option<usize>,
    /// Its author left it out of listings. It can still be called by name.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub hidden: bool,
    /// The schema that the parameters were read from, which says more than they can.
    #[serde(skip)]
    source_schema: Option<Value>,
    /// The tool takes exactly its parameters, whatever its schema allows or leaves out.
    #[serde(skip)]
    pub is_strict: bool,
    /// Another name by which rules and lists of tools may know it.
    #[serde(skip)]
    pub alias: Option<String>,
}

impl Contract {
    /// Describes a tool whose arguments follow a JSON Schema. It needs approval and counts as a mutation.
    pub fn from_schema(name: impl Into<String>, description: impl Into<String>, schema: Value) -> Self {
        let contract = Self::new(name.into(), description.into(), schema::parameters_of(&schema), TypeInfo::any());
        Self { tag: Tag::Mutation, source_schema: Some(schema), ..contract }
    }

    /// Describes a tool whose arguments deserialize into `A`, with the meanings in that type's doc comments.
    pub fn of<A: schemars::JsonSchema>(name: impl Into<String>, description: impl Into<String>) -> Self {
        Self::from_schema(name, description, schema::of_type::<A>())
    }

    /// Like [`Self::of`], for a tool that has its arguments pass [`Self::check`].
    pub fn strict<A: schemars::JsonSchema>(name: &str, description: &str) -> Self {
        Self { is_strict: true, alias: None, ..Self::of::<A>(name, description) }
    }

    pub fn new(name: String, description: String, parameters: Vec<Parameter>, returns: TypeInfo) -> Self {
        let shown = parameters.iter().map(|p| if p.required { p.name.clone() } else { format!("{}=None", p.name) });
        let signature = shown.collect::<Vec<_>>().join(", ");
        let (tag, gate) = (Tag::default(), Gate::default());
        Self {
            version: 1,
            name,
            tag,
            description,
            signature,
            parameters,
            returns,
            gate,
            cap: None,
            hidden: false,
            source_schema: None,
            is_strict: false,
            alias: None,
        }
    }

    /// Sets what must happen before it runs.
    pub fn gate(self, gate: Gate) -> Self {
        Self { gate, ..self }
    }

    /// Sets what it does to the world.
    pub fn tag(self, tag: Tag) -> Self {
        Self { tag, ..self }
    }

    /// Its name as a model sees it: `greet.hello` is `greet_hello`, and none is longer than 64 letters.
    pub fn model_name(&self) -> String {
        let safe = wire_safe(&self.name);
        if safe.len() <= 64 { safe } else { format!("{}_{}", &safe[..55], &sha256(&self.name)[..8]) }
    }

    /// The JSON Schema of its arguments.
    pub fn schema(&self) -> Value {
        self.borrowed_schema().into_owned()
    }

    pub fn borrowed_schema(&self) -> Cow<'_, Value> {
        self.source_schema.as_ref().map_or_else(|| Cow::Owned(schema::of_fields(&self.parameters)), Cow::Borrowed)
    }

    /// Whether its author wrote a JSON Schema, which allows unnamed properties unless it says otherwise.
    pub fn has_own_schema(&self) -> bool {
        self.source_schema.is_some()
    }

    /// Leaves a rare parameter out of the schema, which every request pays for. Calls may still use it.
    pub fn unlist(&mut self, name: &str) {
        let properties = self.source_schema.as_mut().and_then(|schema| schema["properties"].as_object_mut());
        properties.map(|properties| properties.shift_remove(name));
    }

    /// Whether it only looks, and needs no approval.
    pub fn is_free_observation(&self) -> bool {
        self.tag == Tag::Observation && self.gate == Gate::None
    }

    /// Names the values of a positional call.
    pub fn name_arguments(&self, values: Vec<Value>) -> Result<Arguments> {
        let (mut values, mut named) = (values.into_iter(), Arguments::new());
        for parameter in &self.parameters {
            let value = match parameter.kind {
                Some(ParameterKind::KeywordOnly | ParameterKind::VarKeyword) => None,
                Some(ParameterKind::VarPositional) => Some(values.by_ref().collect()),
                _ => values.next(),
            };
            named.extend(value.map(|value| (parameter.name.clone(), value)));
        }
        if values.next().is_some() {
            return Err(Error::failed(format!("too many arguments for {}({})", self.name, self.signature)));
        }
        Ok(named)
    }

    /// Checks `args` against the parameters, naming the first that is missing, unknown or of the wrong type.
    pub fn check(&self, args: &Arguments) -> Result<()> {
        let usage = |fault: String| Err(Error::failed(format!("{fault}; call {}({})", self.name, self.signature)));
        if let Some(name) = args.keys().find(|name| self.parameters.iter().all(|p| p.name != **name)) {
            return usage(format!("unknown parameter `{name}`"));
        }
        for Parameter { name, required, shape, .. } in &self.parameters {
            match args.get(name).filter(|value| !value.is_null()) {
                None if *required && !(args.contains_key(name) && schema::admits(shape, &Value::Null)) => {
                    return usage(format!("missing parameter `{name}`"));
                }
                Some(value) if !schema::admits(shape, value) => return usage(format!("`{name}` must be {shape}")),
                _ => {}
            }
        }
        Ok(())
    }
}
