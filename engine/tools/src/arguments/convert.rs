//! Renames and converts values by a JSON Schema.

use rhagent_core::Arguments;
use serde_json::Value;

/// Schemas may refer to themselves.
const MAX_DEPTH: usize = 16;

/// Each of our names, and what other agents call it. Case, `_` and `-` do not count.
const OTHER_NAMES: [(&str, &[&str]); 20] = [
    ("path", &["filepath", "file", "filename", "absolutepath", "targetfile", "dirpath", "directory", "dir"]),
    ("content", &["contents", "filetext", "text"]),
    ("old_string", &["oldtext", "oldstr"]),
    ("new_string", &["newtext", "newstr"]),
    ("patch", &["input", "patchtext"]),
    ("command", &["cmd"]),
    ("offset", &["startline"]),
    ("limit", &["headlimit", "maxresults"]),
    ("pattern", &["query", "regex"]),
    ("glob", &["include", "filepattern", "pattern"]),
    ("context", &["contextlines"]),
    ("ignore_case", &["i", "caseinsensitive"]),
    ("literal", &["fixedstrings"]),
    ("output", &["outputmode"]),
    ("ignored", &["noignore", "includeignored"]),
    ("process_id", &["id", "sessionid", "shellid", "bashid"]),
    ("text", &["input", "chars", "stdin"]),
    ("close", &["eof"]),
    ("task", &["prompt"]),
    ("agent", &["subagenttype", "agenttype"]),
];

/// What other agents take to show the user, or to choose what is always so here.
const WITHOUT_EFFECT: [&str; 4] = ["description", "explanation", "justification", "-n"];

/// With `is_open`, an object may have properties that it does not name, unless its schema says otherwise.
pub fn by_schema(schema: &Value, is_open: bool, args: &mut Arguments) {
    Converter { root: schema, is_open }.object(schema, args, 0);
}

struct Converter<'a> {
    root: &'a Value,
    is_open: bool,
}

impl<'a> Converter<'a> {
    fn object(&self, schema: &'a Value, fields: &mut Arguments, depth: usize) {
        let (properties, others) = (&schema["properties"], &schema["additionalProperties"]);
        let is_required = |name: &str| schema["required"].as_array().is_some_and(|all| all.iter().any(|it| it == name));
        let is_open = if others.is_null() { self.is_open || !properties.is_object() } else { *others != false };
        let undeclared: Vec<String> = fields.keys().filter(|name| properties.get(name).is_none()).cloned().collect();
        for name in undeclared {
            // Where any name may be meant as it is, only one that is needed takes its place.
            match declared_name(&name, properties).filter(|it| !is_open || is_required(it)) {
                Some(declared) if fields.get(declared).is_none_or(Value::is_null) => {
                    let value = fields.shift_remove(&name).unwrap_or_default();
                    fields.insert(declared.into(), value);
                }
                Some(declared) if !is_open && fields[declared] == fields[&name] => drop(fields.shift_remove(&name)),
                None if !is_open && WITHOUT_EFFECT.contains(&name.as_str()) => drop(fields.shift_remove(&name)),
                _ => {}
            }
        }
        fields.retain(|name, value| {
            let property = properties.get(name).unwrap_or(others);
            // Some models fill each optional parameter with null, which a server's validator refuses.
            !(self.value(property, value, depth + 1).is_none() && value.is_null() && self.is_open && !is_required(name))
        });
    }

    /// Converts `value` if it is of no type that the schema allows. `None` if it still is of none.
    fn value(&self, schema: &'a Value, value: &mut Value, depth: usize) -> Option<()> {
        let mut choices = Vec::new();
        self.gather_choices(schema, depth, &mut choices);
        let fitting = |value: &Value| choices.iter().copied().filter(|it| fits(it, value)).collect::<Vec<_>>();
        if fitting(value).is_empty() {
            *value = readings(value).into_iter().find(|reading| !fitting(reading).is_empty())?;
        }
        // With several shapes that fit, there is no telling which was meant.
        match (&fitting(value)[..], value) {
            ([only], Value::Object(fields)) if depth < MAX_DEPTH => self.object(only, fields, depth),
            ([only], Value::Array(items)) if depth < MAX_DEPTH => {
                for (at, item) in items.iter_mut().enumerate() {
                    self.value(only["prefixItems"].get(at).unwrap_or(&only["items"]), item, depth + 1);
                }
            }
            _ => {}
        }
        Some(())
    }

    /// The plain schemas that references and unions lead to.
    fn gather_choices(&self, schema: &'a Value, depth: usize, choices: &mut Vec<&'a Value>) {
        const MAX_CHOICES: usize = 64;
        let referred = schema["$ref"].as_str().and_then(|it| self.root.pointer(it.strip_prefix('#')?));
        let wrapped = schema["allOf"].as_array().filter(|all| all.len() == 1);
        let union = schema["anyOf"].as_array().or(schema["oneOf"].as_array()).or(wrapped);
        match referred.map(std::slice::from_ref).or(union.map(Vec::as_slice)) {
            Some(_) if depth >= MAX_DEPTH || choices.len() >= MAX_CHOICES => choices.push(&Value::Null),
            Some(inner) => inner.iter().for_each(|inner| self.gather_choices(inner, depth + 1, choices)),
            None => choices.push(schema),
        }
    }
}

fn declared_name<'a>(given: &str, properties: &'a Value) -> Option<&'a str> {
    let fold = |name: &str| name.replace(['_', '-'], "").to_lowercase();
    let (folded, declared) = (fold(given), properties.as_object()?);
    // A single letter is only ever grep's option, as in `-i`.
    let may_be_alias = folded.len() > 1 || given.starts_with('-');
    let aliased = OTHER_NAMES.iter().filter(|(_, others)| may_be_alias && others.contains(&folded.as_str()));
    let by_alias = || aliased.clone().find_map(|(ours, _)| Some(declared.get_key_value(*ours)?.0));
    declared.keys().find(|name| fold(name) == folded).or_else(by_alias).map(String::as_str)
}

fn fits(schema: &Value, value: &Value) -> bool {
    let is_a = |kind: &Value| match kind.as_str().unwrap_or_default() {
        "string" => value.is_string(),
        "integer" => value.is_i64() || value.is_u64(),
        "number" => value.is_number(),
        "boolean" => value.is_boolean(),
        "array" => value.is_array(),
        "object" => value.is_object(),
        "null" => value.is_null(),
        _ => true,
    };
    match (schema["enum"].as_array(), &schema["type"]) {
        _ if value.is_null() && schema["nullable"] == true => true,
        (Some(values), _) => values.contains(value),
        (None, Value::Array(kinds)) => kinds.iter().any(is_a),
        (None, kind) => is_a(kind),
    }
}

/// What else a value may have been meant as, likeliest first. None of them loses anything.
fn readings(value: &Value) -> Vec<Value> {
    const LARGEST_EXACT: f64 = (1u64 << 53) as f64;
    let whole = |value: &Value| value.as_f64().filter(|it| it.fract() == 0.0 && it.abs() < LARGEST_EXACT);
    let as_integer = |value: &Value| whole(value).map(|number| Value::from(number as i64));
    let as_list = Some(Value::Array(vec![value.clone()]));
    let found = match value {
        Value::String(text) => {
            let text = if matches!(text.trim(), "True" | "False") { &text.to_lowercase() } else { text };
            let parsed = rhagent_core::json::parse::<Value>(text).ok();
            let (integer, object) = (parsed.as_ref().and_then(as_integer), parsed.clone().filter(Value::is_object));
            // A list that does not parse is a mistake, and not an item.
            let is_item = !text.trim_start().starts_with(['[', '{']) && !text.is_empty();
            vec![parsed, integer, object.map(|it| Value::Array(vec![it])), as_list.filter(|_| is_item)]
        }
        // 1.10 has already become 1.1, so a fraction is not made text.
        Value::Number(number) => vec![as_integer(value), (!number.is_f64()).then(|| value.to_string().into()), as_list],
        Value::Bool(_) => vec![Some(value.to_string().into()), as_list],
        Value::Object(_) => vec![as_list],
        Value::Null | Value::Array(_) => Vec::new(),
    };
    found.into_iter().flatten().collect()
}
