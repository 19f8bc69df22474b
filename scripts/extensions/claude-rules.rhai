//! Enforces the `deny` and `ask` rules of Claude Code and Codex, in every mode.
//! @when permissions.rules

import "std/rules" as rules;

fn on_tool(request) {
    let all = permissions().rules ?? #{ deny: [], ask: [] };
    let denial = rules::restricting(request, all.deny);
    if denial != () { return deny(`the rule ${denial} forbids it`); }
    if rules::restricting(request, all.ask) != () { confirm() }
}
