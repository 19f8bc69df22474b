//! Reads a contract out of a Rhai function's signature and doc comment.

use super::overrides::Function;
use crate::types::{Contract, Error, Parameter, Result, Tag, TypeInfo};

const MARKS: [&str; 10] =
    ["param", "returns", "gate", "tag", "cap", "tool", "replaces", "interactive", "events", "runs"];
const TYPES: [&str; 7] = ["string", "int", "float", "bool", "array", "map", "any"];

/// With `strict`, as for a tool, a type must be one that a model can send.
pub fn contract_of(function: &Function, strict: bool) -> Result<Contract> {
    let comment = format!("\n{}", function.comment);
    let mut blocks = comment.split("\n@");
    let above = blocks.next().unwrap_or_default().trim();
    // The description may also follow `@tool`.
    let description = if above.is_empty() { mark(function, "tool").unwrap_or_default() } else { above }.to_owned();
    let mut parameters: Vec<Parameter> =
        function.params.iter().map(|name| Parameter::new(name, true, TypeInfo::any())).collect();
    let (mut returns, mut marks, mut described) = (TypeInfo::any(), Vec::new(), Vec::new());
    for (mark, rest) in blocks.map(first_word) {
        match mark {
            "param" => {
                let (name, rest) =
                    rest.split_once(':').ok_or_else(|| Error::config("write it as `@param name: type Meaning`"))?;
                let (name, (shape, required)) = (name.trim(), typed(rest, strict)?);
                let slot = parameters.iter_mut().find(|it| it.name == name && !described.contains(&name)).ok_or_else(
                    || {
                        Error::config(format!(
                            "`@param {name}` disagrees with `fn {}({})`",
                            function.name,
                            function.params.join(", ")
                        ))
                    },
                )?;
                *slot = Parameter::new(name, required, shape);
                described.push(name);
            }
            "returns" | "return" => returns = typed(rest, false)?.0,
            _ if marks.iter().any(|(earlier, _)| *earlier == mark) => {
                return Err(Error::config(format!("`@{mark}` is given twice")).help("keep one"));
            }
            "gate" | "tag" | "cap" => marks.push((mark, first_word(rest).0)),
            "runs" if !function.params.iter().any(|name| name == first_word(rest).0) => {
                return Err(Error::unknown(
                    "parameter",
                    first_word(rest).0,
                    function.params.iter().map(String::as_str),
                ));
            }
            "runs" | "tool" | "replaces" | "interactive" | "events" => {}
            _ => return Err(Error::unknown("annotation", mark, MARKS)),
        }
    }
    let mut contract = Contract::new(function.name.clone(), description, parameters, returns).tag(Tag::Mutation);
    for (mark, word) in marks {
        let one_of = |known: &[&'static str]| Error::unknown(mark, word, known.iter().copied());
        match mark {
            "gate" => {
                contract.gate = serde_json::from_value(word.into()).map_err(|_| one_of(&["none", "approve", "self"]))?
            }
            "tag" => {
                contract.tag = serde_json::from_value(word.into()).map_err(|_| one_of(&["observation", "mutation"]))?
            }
            _ => {
                contract.cap = Some(
                    word.parse()
                        .ok()
                        .filter(|cap| *cap > 0)
                        .ok_or_else(|| Error::config("`@cap` takes a number of lines"))?,
                )
            }
        }
    }
    Ok(contract)
}

/// What follows `@name` in a function's comment, if it has that mark.
pub fn mark<'a>(function: &'a Function, name: &str) -> Option<&'a str> {
    let blocks = function.comment.split("\n@").enumerate();
    let marks = blocks.filter_map(|(at, block)| if at == 0 { block.strip_prefix('@') } else { Some(block) });
    marks.map(first_word).find(|(word, _)| *word == name).map(|(_, rest)| rest.trim())
}

fn first_word(text: &str) -> (&str, &str) {
    let text = text.trim();
    text.split_once(char::is_whitespace).unwrap_or((text, ""))
}

/// Reads `int? Meaning`, and says whether the value is required.
fn typed(text: &str, strict: bool) -> Result<(TypeInfo, bool)> {
    let (written, meaning) = first_word(text);
    let description = Some(meaning.split_whitespace().collect::<Vec<_>>().join(" ")).filter(|it| !it.is_empty());
    Ok((TypeInfo { description, ..shape(written.trim_end_matches('?'), strict)? }, !written.ends_with('?')))
}

fn shape(name: &str, strict: bool) -> Result<TypeInfo> {
    let list_of = |item| TypeInfo { arguments: vec![item], ..TypeInfo::new("generic", "list") };
    if let Some(item) = name.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).filter(|_| name.len() < 64) {
        return Ok(list_of(shape(item, strict)?));
    }
    Ok(match name {
        "string" | "str" => TypeInfo::new("scalar", "str"),
        "int" | "float" | "bool" => TypeInfo::new("scalar", name),
        "array" | "list" => list_of(TypeInfo::any()),
        "map" => TypeInfo::new("opaque", "dict"),
        "any" => TypeInfo::any(),
        _ if strict => return Err(Error::unknown("type", name, TYPES)),
        _ => TypeInfo::new("opaque", name),
    })
}
