import "std/csv" as csv;
import "std/json" as json;
import "std/toml" as toml;

fn test_json_comes_back_as_it_was_written() {
    let value = #{ name: "Zoë", sizes: [1, 2.5], gone: () };
    json::write("new/folder/it.json", value);
    assert_eq(json::read("new/folder/it.json"), value);
    assert(read_text("new/folder/it.json").ends_with("\n}\n"));
}

fn test_bad_json_names_its_file_and_line() {
    write_text("it.json", "{\n  oops\n}");
    assert_throws(|| json::read("it.json"), "it.json: bad JSON");
    assert_throws(|| json::read("it.json"), "line 2");
    assert_throws(|| json::read("absent.json"), "absent.json");
}

fn test_toml_is_laid_over_the_usual_values() {
    let usual = #{ jobs: 8, focus: "bugs" };
    assert_eq(toml::read_over("it.toml", usual), usual);
    write_text("it.toml", "\uFEFFjobs = 2\r\n");
    assert_eq(toml::read_over("it.toml", usual), #{ jobs: 2, focus: "bugs" });
}

fn test_a_slip_in_toml_names_its_file() {
    write_text("it.toml", "job = 2");
    assert_throws(|| toml::read_over("it.toml", #{ jobs: 8 }), "it.toml: unknown setting \"job\"; use one of: jobs");
    write_text("it.toml", "\njobs = ");
    assert_throws(|| toml::read_over("it.toml", #{ jobs: 8 }), "it.toml:2: ");
}

fn test_csv_is_read_as_a_spreadsheet_saves_it() {
    write_text("it.csv", "\uFEFFid;title\r\n1;\"a;b\"\r\n;\r\n");
    assert_eq(csv::read("it.csv"), [#{ id: "1", title: "a;b" }]);
}

fn test_bad_csv_names_its_file_and_line() {
    write_text("it.csv", "id,title\n1,a\n2,b,c\n");
    assert_throws(|| csv::read("it.csv"), "it.csv:3: this row has 3 cells");
    exec(["sh", "-c", "printf 'id,title\\n1,caf\\351\\n' > it.csv"]);
    assert_throws(|| csv::read("it.csv"), "not UTF-8");
}

fn test_csv_is_written_in_the_order_of_its_columns_and_formulas_stay_text() {
    csv::write("it.csv", [#{ a: "=1+1", b: -2 }, #{ b: "x,y" }], ["b", "a"]);
    assert_eq(exec(["cat", "it.csv"]).stdout, "\uFEFFb,a\n-2,'=1+1\n\"x,y\",\n");
}
