//! Hides e-mail addresses and tokens in every tool result before the model sees it.

fn on_result(request, output) {
    output.replace_all(`[\w.+-]+@[\w-]+(\.[\w-]+)+`, "[address]").replace_all(`\b(ghp_|xox[bp]-|AKIA)[\w-]{12,}`, "[token]")
}
