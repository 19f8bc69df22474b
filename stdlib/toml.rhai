//! TOML files. For TOML in a string, use `parse_toml` and `to_toml`.

/// The settings in a TOML file, laid over their usual values. A missing file changes none, and an unknown name throws.
/// @param path: string
/// @param usual: map Each top-level name that the file may set, with its value if it does not.
/// @returns map The settings.
fn read_over(path, usual) {
    if !exists(path) { return usual; }
    let text = read_text(path);
    let given = #{};
    try { given = parse_toml(text); } catch (error) { throw path + error.sub_string("TOML".len()); }
    for name in given.keys() {
        if name !in usual { throw `${path}: unknown setting "${name}"; use one of: ${usual.keys().join(", ")}`; }
    }
    usual + given
}
