//! Does not let the model stop until the tests pass.
//!
//! `test_command` under [script] in config.toml says how to run them.

fn on_stop(run) {
    if run.subagent || run.mode == "plan" { return; }
    let tests = exec(config().script.test_command ?? ["pytest", "-q"]);
    if tests.code != 0 { "The tests fail:\n" + tests.stdout + tests.stderr }
}
