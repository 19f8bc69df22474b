//! Turns `pip` into `uv pip`. The policy and the approval prompt see the new command.

fn on_call(request) {
    if request.tool != "run_shell" { return; }
    request.args.command = request.args.command.replace_all(`(^|[;&|]\s*)pip3?\s`, "${1}uv pip ");
}
