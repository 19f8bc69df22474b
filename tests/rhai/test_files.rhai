import "std/files" as files;

fn test_find_lists_each_match_once_and_in_order() {
    for path in ["src/b.rs", "src/a.rs", "src/made/c.rs", "notes.md"] { write_text(path, ""); }
    assert_eq(files::find(["src/**/*.rs", "*.md", "src/a.rs", "!src/made/**"]), ["notes.md", "src/a.rs", "src/b.rs"]);
    assert_eq(files::find(["absent/*"]), []);
}

fn test_select_filters_a_list() {
    let paths = ["src/a.rs", "Cargo.lock", "README.md"];
    assert_eq(files::select(paths, ["**/*.rs", "*.lock", "!Cargo.*"]), ["src/a.rs"]);
    assert_eq(files::select(paths, ["!*.lock"]), ["src/a.rs", "README.md"]);
    assert_eq(files::select(paths, []), paths);
}

fn test_quote_shows_each_file_under_its_path() {
    write_text("a.txt", "one\n");
    write_text("b.txt", "two");
    assert_eq(files::quote(["a.txt", "b.txt"]), "a.txt:\n```\none\n```\n\nb.txt:\n```\ntwo\n```");
}
