//! Skills as values.

use crate::hosted::Hosted;
use rhagent_config::setups::Converter;
use std::path::Path;
use std::sync::Arc;

use rhagent_core::Arguments;
use rhagent_core::script::{Invocation, Registrar, from_json, to_arguments};
use rhai::{Array, Dynamic, Map, NativeCallContext};
use serde_json::json;

use crate::catalog::Skill;
use crate::parts::Parts;

pub fn register(add: &mut Registrar) {
    add.value::<Arc<Skill>>("Skill", |skill| format!("skill({})", skill.name));
    add.json_form("Skill", |it| it.read_lock::<Arc<Skill>>().map(|it| json!(*it)));
    add.function("skill", |context: NativeCallContext, name: &str| {
        Ok(Parts::of(&Invocation::of(&context)?.host()?.runtime()).catalog.skills.get("skill", name)?.clone())
    });
    add.function("skills", |context: NativeCallContext| {
        Ok(Parts::of(&Invocation::of(&context)?.host()?.runtime())
            .catalog
            .skills
            .in_effect()
            .cloned()
            .map(Dynamic::from)
            .collect::<Array>())
    });
    add.property("name", |skill: &mut Arc<Skill>| Ok(skill.name.clone()));
    add.property("description", |skill: &mut Arc<Skill>| Ok(skill.description.clone()));
    add.property("args", |skill: &mut Arc<Skill>| Ok(from_json(&json!(skill.args))));
    add.function("read", |skill: &mut Arc<Skill>| Ok(skill.render(&Arguments::new(), "")));
    add.function("read", |skill: &mut Arc<Skill>, args: Map| Ok(skill.render(&to_arguments(args)?, "")));
    add.function(
        "read",
        |skill: &mut Arc<Skill>, args: Map, words: &str| Ok(skill.render(&to_arguments(args)?, words)),
    );
    add.property("folder", |skill: &mut Arc<Skill>| Ok(from_json(&json!(skill.folder().and_then(Path::to_str)))));
    add.function("tool_rules", |context: NativeCallContext, skill: &mut Arc<Skill>| {
        if skill.tools == [None, None] {
            return Ok(Dynamic::UNIT);
        }
        let converter = Converter::new(&Invocation::of(&context)?.config().paths)?;
        Ok(from_json(&converter.skill_rules(&json!(skill.tools), skill.folder())?))
    });
    add.function("resource", |skill: &mut Arc<Skill>, name: &str| Ok(skill.resource(name)?));
}
