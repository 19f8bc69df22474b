//! The hooks: what each is called, what it is given, and what it may return.

use crate::agent::{Hook, HookAnswer};
use crate::types::Decision;

pub struct HookInfo {
    pub hook: Hook,
    pub signature: &'static str,
    /// What it may return besides `()`, in words.
    pub returns: &'static str,
    pub comment: &'static str,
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
pub static HOOKS: [HookInfo; 13] = [
    HookInfo { hook: Hook::Start, signature: "on_start(run)", returns: "deny(reason)", comment: "A run begins. `deny(reason)` refuses it.
            Every hook's argument has `agent`, `subagent`, `conversation`, `root`, `cwd`, `usage`, `cost`, `mode` and `interactive`.
            @param run: map Its `task`, `system`, `model` and `mode` can be set. `first` is true in a conversation's first turn,
            and `resumed` in the first after it was opened again." },
    HookInfo { hook: Hook::Step, signature: "on_step(step)", returns: "stop(reason)", comment: "Before each request. `stop(reason)` ends the run with the status `limit`.
            @param step: map Its `number`, `tokens` and `window`. `messages`, `model` and `effort` can be set, for this request alone.
            A message has `role` and `text`; the model's also has `calls`, and a result `tool` and `is_error`." },
    HookInfo { hook: Hook::ModelError, signature: "on_model_error(failure)", returns: "a model's name", comment: "A request has failed, and its retries are spent.
            @param failure: map The `model`, the `error`, the models `tried`, and the `kind`: `down`, `rate_limited`, `unusable` or `rejected`.
            @returns string A model to go on with." },
    HookInfo { hook: Hook::Compact, signature: "on_compact(older)", returns: "the summary", comment: "Older turns are to be summarised. `deny(reason)` leaves them as they are.
            @param older: map Their `messages`, those as one `transcript`, the `model`, and the `reason`.
            @returns string The summary." },
    HookInfo { hook: Hook::Call, signature: "on_call(request)", returns: "deny(reason) or confirm()", comment: "A call was made, and the policy has not yet seen it. It may return `deny(reason)` or `confirm()`.
            @param request: Request Its `tool`, `path`, `gate`, `tag` and `read_only`. `args` can be set." },
    HookInfo { hook: Hook::Tool, signature: "on_tool(request)", returns: "deny(reason) or confirm()", comment: "Judge a call as it will run, after the policy. It may return `deny(reason)` or `confirm()`, and has no effects.
            @param request: Request As for the policy." },
    HookInfo { hook: Hook::Confirm, signature: "on_confirm(request)", returns: "allow() or deny(reason)", comment: "A call needs approval, and nobody has been asked yet. It may return `allow()` or `deny(reason)`.
            @param request: Request As for the policy, and the `diff` of an edit." },
    HookInfo { hook: Hook::Result, signature: "on_result(request, output)", returns: "the text for the model", comment: "A model's call has ended.
            @param request: Request As for the policy, and `is_error`.
            @param output: string Its result.
            @returns string The text for the model." },
    HookInfo { hook: Hook::Dispatch, signature: "on_dispatch(job)", returns: "deny(reason)", comment: "A task is on its way to a subagent, and the policy has not yet seen it. `deny(reason)` refuses it.
            @param job: map Its `agent`, `task`, `model` and `max_steps` can be set." },
    HookInfo { hook: Hook::Stop, signature: "on_stop(run)", returns: "a message that is not empty", comment: "The model has answered.
            @param run: map Its `task`, `text`, `data`, `steps`, `model`, and the `rounds` that it has been sent back. `mode` can be set.
            @returns string A message that sends it back to work." },
    HookInfo { hook: Hook::End, signature: "on_end(run)", returns: "nothing", comment: "A run has ended, in whatever way.
            @param run: map Its `task`, `status`, `text`, `data`, `error`, `steps`, `model` and `seconds`." },
    HookInfo { hook: Hook::Event, signature: "on_event(event)", returns: "nothing", comment: "Something happened. The run does not wait for this hook until its end.
            A line such as `/// @events step result` above it chooses the types.
            @param event: map As `--json` prints it." },
    HookInfo { hook: Hook::Close, signature: "on_close(conversation)", returns: "nothing", comment: "A conversation that has had a turn is left, or the program ends. It has 2 s, and nothing that it says is shown.
            @param conversation: map The fields that every hook's argument has." },
];

/// The signature and description of the one function that the REPL calls by a fixed name.
pub const STATUS_LINE: (&str, &str) = (
    "status_line(repl)",
    "The REPL is drawn, as at each key, so this must be quick.
     @param repl: any As for a command.
     @returns string A line to show under the prompt.",
);
