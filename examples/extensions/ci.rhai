//! /follow URL tells the agent when the build there fails. The URL gives JSON with its `state` and `log`.

/// Tell the agent when the build at a URL fails
fn cmd_follow(repl, url) {
    background("build", || loop {
        let build = http(url).json;
        if build?.state == "failed" { return wake("The build failed:\n" + build.log); }
        sleep(30);
    });
}
