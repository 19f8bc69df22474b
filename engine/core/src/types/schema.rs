//! The types in a contract, and their translation to and from JSON Schema, so that neither is written twice.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Arguments;

const SCALARS: [(&str, &str); 4] = [("str", "string"), ("int", "integer"), ("float", "number"), ("bool", "boolean")];

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Parameter {
    pub name: String,
    /// Absent for a record's field.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kind: Option<ParameterKind>,
    pub required: bool,
    #[serde(default)]
    pub has_default: bool,
    #[serde(default)]
    pub default_is_none: bool,
    #[serde(rename = "type")]
    pub shape: TypeInfo,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ParameterKind {
    PositionalOnly,
    PositionalOrKeyword,
    VarPositional,
    KeywordOnly,
    VarKeyword,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct TypeInfo {
    pub kind: String,
    pub name: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub arguments: Vec<TypeInfo>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub values: Vec<Value>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fields: Option<Vec<Parameter>>,
    /// Whatever else the describer said, kept for `.contract`.
    #[serde(flatten)]
    pub rest: Arguments,
}

impl Parameter {
    /// A parameter that is null when left out.
    pub fn new(name: &str, required: bool, shape: TypeInfo) -> Self {
        Self {
            name: name.into(),
            kind: Some(ParameterKind::PositionalOrKeyword),
            required,
            has_default: !required,
            default_is_none: !required,
            shape,
            description: None,
        }
    }

    pub fn meaning(&self) -> Option<&str> {
        self.description.as_deref().or(self.shape.description.as_deref())
    }
}

impl TypeInfo {
    pub fn new(kind: &str, name: &str) -> Self {
        Self { kind: kind.into(), name: name.into(), ..Self::default() }
    }

    pub fn any() -> Self {
        Self::new("any", "Any")
    }

    pub fn scalar(name: &str) -> Self {
        Self::new("scalar", name)
    }

    pub fn list_of(item: Self) -> Self {
        Self { arguments: vec![item], ..Self::new("generic", "list") }
    }

    pub fn one_of(choices: Vec<Self>) -> Self {
        Self { arguments: choices, ..Self::new("union", "union") }
    }

    /// Each field is a name, the name of a scalar, and a meaning. After a `?` the field may be absent or null.
    pub fn record(name: &str, fields: &[(&str, &str, &str)]) -> Self {
        let field = |(name, scalar, meaning): &(&str, &str, &str)| {
            let shape = Self::scalar(scalar.trim_end_matches('?')).meaning(meaning);
            Parameter { kind: None, ..Parameter::new(name, !scalar.ends_with('?'), shape) }
        };
        Self { fields: Some(fields.iter().map(field).collect()), ..Self::new("record", name) }
    }

    pub fn meaning(self, meaning: &str) -> Self {
        Self { description: Some(meaning.into()), ..self }
    }
}

impl std::fmt::Display for TypeInfo {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let arguments = self.arguments.iter().map(Self::to_string);
        let inner: Vec<String> = arguments.chain(self.values.iter().map(Value::to_string)).collect();
        match self.kind.as_str() {
            "union" => f.write_str(&inner.join(" | ")),
            _ if inner.is_empty() => f.write_str(&self.name),
            _ => write!(f, "{}[{}]", self.name, inner.join(", ")),
        }
    }
}

/// The schema of a Rust type, without what only costs tokens and without default values.
pub fn of_type<A: schemars::JsonSchema>() -> Value {
    let trim = |schema: &mut schemars::Schema| {
        for keyword in ["title", "format", "default"] {
            schema.remove(keyword);
        }
        // An optional parameter may be left out, so it need not also be nullable.
        if let Some([only, null]) = schema.get("type").and_then(Value::as_array).map(Vec::as_slice)
            && null == "null"
        {
            schema.insert("type".into(), only.clone());
        }
    };
    let settings = schemars::generate::SchemaSettings::draft2020_12().with(|settings| {
        settings.meta_schema = None;
        settings.inline_subschemas = true;
    });
    let generator = settings.with_transform(schemars::transform::RecursiveTransform(trim)).into_generator();
    let mut schema = generator.into_root_schema_for::<A>();
    schema.remove("description");
    schema.ensure_object().entry("properties").or_insert(json!({}));
    schema.to_value()
}

/// The parameters that an object schema describes.
pub fn parameters_of(schema: &Value) -> Vec<Parameter> {
    let is_required = |name: &str| schema["required"].as_array().is_some_and(|names| names.iter().any(|n| n == name));
    let properties = schema["properties"].as_object().into_iter().flatten();
    properties.map(|(name, property)| Parameter::new(name, is_required(name), type_of(property))).collect()
}

fn type_of(schema: &Value) -> TypeInfo {
    let of = |kind, name, arguments| TypeInfo { arguments, ..TypeInfo::new(kind, name) };
    let shape = if let Some(values) = schema["enum"].as_array() {
        TypeInfo { values: values.clone(), ..TypeInfo::new("literal", "Literal") }
    } else if let Some(choices) = schema["anyOf"].as_array().or(schema["oneOf"].as_array()) {
        of("union", "union", choices.iter().map(type_of).collect())
    } else if let Some(types) = schema["type"].as_array() {
        of("union", "union", types.iter().map(|name| type_of(&json!({ "type": name }))).collect())
    } else {
        match schema["type"].as_str().unwrap_or_default() {
            "null" => TypeInfo::new("null", "None"),
            "array" => of("generic", "list", vec![type_of(&schema["items"])]),
            "object" if schema["properties"].is_object() => {
                let fields = parameters_of(schema).into_iter().map(|field| Parameter { kind: None, ..field });
                TypeInfo { fields: Some(fields.collect()), ..TypeInfo::new("record", "object") }
            }
            "object" => TypeInfo::new("opaque", "dict"),
            other => match SCALARS.iter().find(|(_, json_name)| *json_name == other) {
                Some((name, _)) => TypeInfo::new("scalar", name),
                None => TypeInfo::any(),
            },
        }
    };
    TypeInfo { description: schema["description"].as_str().map(String::from), ..shape }
}

/// The object schema for a list of parameters or a record's fields.
pub fn of_fields(fields: &[Parameter]) -> Value {
    let mut schema = json!({ "type": "object", "properties": {} });
    for field in fields {
        let mut property = match field.kind {
            Some(ParameterKind::VarKeyword) => {
                schema["additionalProperties"] = of_shape(&field.shape);
                continue;
            }
            Some(ParameterKind::VarPositional) => json!({ "type": "array", "items": of_shape(&field.shape) }),
            _ => of_shape(&field.shape),
        };
        if let Some(meaning) = field.meaning() {
            property["description"] = meaning.into();
        }
        schema["properties"][&field.name] = property;
    }
    let required: Vec<&str> = fields.iter().filter(|field| field.required).map(|field| field.name.as_str()).collect();
    if !required.is_empty() {
        schema["required"] = required.into();
    }
    schema
}

/// The schema of one type. What cannot be described admits anything.
pub fn of_shape(shape: &TypeInfo) -> Value {
    let argument = |at: usize| shape.arguments.get(at).map_or(json!({}), of_shape);
    if let Some(fields) = &shape.fields {
        return of_fields(fields);
    }
    if !shape.values.is_empty() {
        let all_text = shape.values.iter().all(Value::is_string);
        return if all_text {
            json!({ "type": "string", "enum": shape.values })
        } else {
            json!({ "enum": shape.values })
        };
    }
    match (shape.kind.as_str(), shape.name.to_lowercase().as_str()) {
        ("null", _) => json!({ "type": "null" }),
        ("union", _) => json!({ "anyOf": shape.arguments.iter().map(of_shape).collect::<Vec<_>>() }),
        ("reference", _) => json!({ "description": format!("A nested {}.", shape.name) }),
        ("unresolved" | "any", _) => json!({}),
        (_, "tuple") if shape.arguments.len() > 1 && shape.arguments[1].name != "..." => {
            let (count, items) = (shape.arguments.len(), shape.arguments.iter().map(of_shape).collect::<Vec<_>>());
            json!({ "type": "array", "items": { "anyOf": items }, "minItems": count, "maxItems": count })
        }
        (_, "list" | "set" | "frozenset" | "tuple" | "sequence" | "iterable") => {
            json!({ "type": "array", "items": argument(0) })
        }
        (_, "dict" | "mapping") => json!({ "type": "object", "additionalProperties": argument(1) }),
        (_, "path" | "purepath" | "bytes") => json!({ "type": "string" }),
        (_, other) => SCALARS.iter().find(|(name, _)| *name == other).map_or(json!({}), |(_, t)| json!({ "type": t })),
    }
}

/// Whether `value` is of the type `shape`, as far as its outermost layer shows.
pub fn admits(shape: &TypeInfo, value: &Value) -> bool {
    match (shape.kind.as_str(), shape.name.as_str()) {
        ("union", _) => shape.arguments.iter().any(|choice| admits(choice, value)),
        ("literal", _) => shape.values.contains(value),
        ("null", _) => value.is_null(),
        ("record", _) | (_, "dict") => value.is_object(),
        (_, "list") => value.is_array(),
        (_, "str") => value.is_string(),
        (_, "int") => value.is_i64() || value.is_u64(),
        (_, "float") => value.is_number(),
        (_, "bool") => value.is_boolean(),
        _ => true,
    }
}
