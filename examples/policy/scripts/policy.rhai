import "builtin/policy" as base;
import "std/shell" as shell;
fn on_tool(request) {
    if shell::denied_by(request.args.command ?? "", ["git push"]) != () { deny("I push, not you") } else { base::on_tool(request) }
}
