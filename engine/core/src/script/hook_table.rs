//! The hooks: what each is called, what it is given, and what it may return.

use crate::runtime::hooks::{Hook, HookAnswer};
use crate::types::Decision;

pub struct HookInfo {
    pub hook: Hook,
    pub signature: &'static str,
    /// What it may return besides `()`, in words.
    pub returns: &'static str,
}

impl HookInfo {
    pub fn of(hook: Hook) -> &'static Self {
        &HOOKS[hook as usize]
    }

    pub fn name(&self) -> &'static str {
        self.signature.split('(').next().unwrap_or_default()
    }

    pub fn arity(&self) -> usize {
        self.signature.split(',').count()
    }

    pub fn accepts(&self, answer: &HookAnswer) -> bool {
        use Hook::{Call, Compact, Confirm, Dispatch, ModelError, Result, Start, Step, Stop, Tool};
        match answer {
            HookAnswer::Decision(Decision::Deny(_)) => {
                matches!(self.hook, Start | Call | Tool | Confirm | Result | Dispatch | Compact)
            }
            HookAnswer::Decision(Decision::Allow | Decision::Confirm) => matches!(self.hook, Call | Tool | Confirm),
            HookAnswer::Decision(Decision::Confine(_)) => false,
            HookAnswer::Stop(_) => self.hook == Step,
            HookAnswer::Text(text) if self.hook == Stop => !text.trim().is_empty(),
            HookAnswer::Text(_) => matches!(self.hook, ModelError | Compact | Result),
        }
    }
}

/// In the order of [`Hook`].
pub static HOOKS: [HookInfo; 14] = [
    HookInfo { hook: Hook::Start, signature: "on_start(run)", returns: "deny(reason)" },
    HookInfo { hook: Hook::Step, signature: "on_step(step)", returns: "stop(reason)" },
    HookInfo { hook: Hook::ModelError, signature: "on_model_error(failure)", returns: "a model's name" },
    HookInfo { hook: Hook::Compact, signature: "on_compact(older)", returns: "the summary" },
    HookInfo { hook: Hook::Call, signature: "on_call(request)", returns: "deny(reason) or confirm()" },
    HookInfo { hook: Hook::Tool, signature: "on_tool(request)", returns: "deny(reason) or confirm()" },
    HookInfo { hook: Hook::Confirm, signature: "on_confirm(request)", returns: "allow() or deny(reason)" },
    HookInfo { hook: Hook::Result, signature: "on_result(request, output)", returns: "the text for the model" },
    HookInfo { hook: Hook::Dispatch, signature: "on_dispatch(job)", returns: "deny(reason)" },
    HookInfo { hook: Hook::Stop, signature: "on_stop(run)", returns: "a message that is not empty" },
    HookInfo { hook: Hook::End, signature: "on_end(run)", returns: "nothing" },
    HookInfo { hook: Hook::Event, signature: "on_event(event)", returns: "nothing" },
    HookInfo { hook: Hook::Close, signature: "on_close(conversation)", returns: "nothing" },
    HookInfo { hook: Hook::Open, signature: "on_open(conversation)", returns: "nothing" },
];
