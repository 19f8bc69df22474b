//! Keeps the file tools away from generated files, and asks before they touch CI, in every mode.

fn on_tool(request) {
    let path = request.path ?? "";
    if ["**/*.lock", "**/node_modules/**", "dist/**"].some(|glob| path.matches_glob(glob)) {
        return deny(`${path} is generated; change its source instead`);
    }
    if path.starts_with(".github/") { confirm() }
}
