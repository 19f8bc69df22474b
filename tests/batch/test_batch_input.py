"""What a batch reads, and the prompts that it makes of it."""

import json

import pytest

ROWS = [{"id": "1", "title": "Café, 語"}, {"id": "2", "title": 'Say "no"'}]
CSV = 'id,title\n1,"Café, 語"\n2,"Say ""no"""\n'
TSV = 'id\ttitle\n1\tCafé, 語\n2\t"Say ""no"""\n'
JSONL = "".join(json.dumps(fields, ensure_ascii=False) + "\n" for fields in ROWS)
FORMS = {
    "plain.csv": CSV,
    "excel.CSV": ("\ufeff" + CSV + ",\n,\n").replace("\n", "\r\n"),
    "old-mac.csv": CSV.replace("\n", "\r"),
    "semicolons.csv": 'id;title\n1;Café, 語\n2;"Say ""no"""',
    "declared.csv": 'sep=;\nid;title\n1;Café, 語\n2;"Say ""no"""\n',
    "titled.csv": "Open issues,\n,\n" + CSV,
    "shouted.csv": CSV.replace("id,title", "ID, Title "),
    "spaced.csv": 'id, title\n1,"Café, 語"\n2, Say "no"\n',
    "indexed.csv": ',id,title\n0,1,"Café, 語"\n1,2,"Say ""no"""\n',
    "plain.tsv": TSV,
    "unicode.tsv": TSV.replace("\n", "\r\n").encode("utf-16"),
    "plain.jsonl": JSONL,
    "windows.jsonl": ("\ufeff\n" + JSONL).replace("\n", "\r\n").rstrip(),
    "powershell.jsonl": JSONL.encode("utf-16"),
    "array.json": json.dumps(ROWS, indent=2),
    "unnamed-array": json.dumps(ROWS),
    "unnamed-lines": JSONL,
}


@pytest.mark.parametrize("name", FORMS)
def test_every_form_of_a_table_gives_the_same_prompts(world, batch, name):
    world.write(name, FORMS[name])
    result = batch.run("--prompt '<$title>' --jobs 1", name)
    assert batch.prompts == ["<Café, 語>", '<Say "no">']
    assert batch.field("status") == {"1": "ok", "2": "ok"}
    assert result.code == 0 and "warning" not in result.stderr


REFUSED = {
    "empty.csv": ("", "it is empty"),
    "header.csv": ("id,title\n", "it has no rows"),
    "twins.csv": ("title,title\na,b\n", "twins.csv:1: two columns are called `title`"),
    "grouped.csv": ("Issue,,Text\nid,kind,title\n1,bug,a\n", "grouped.csv:1: column 2 has values but no name"),
    "fenced.csv": (f"```csv\n{CSV}```\n", "Markdown fence"),
    "fenced.jsonl": (f"```\n{JSONL}```\n", "Markdown fence"),
    "commented.json": ("// exported\n" + json.dumps(ROWS), "a comment"),
    "cut.json": (json.dumps(ROWS, indent=2)[:-20], "bad JSON"),
    "object.json": (json.dumps(ROWS[0], indent=2), "spans several lines"),
    "book.xlsx": (b"PK\x03\x04\x00\x00", "not a text file"),
    "clash.csv": ("id,title\n1,a\n1,b\n", "clash.csv:3: duplicate id `1`, first seen at line 2"),
    "open.csv": ('id,title\n1,a\n2,"b\n3,c\n', "open.csv:3: a quote opens in this row and never closes"),
    "stray.csv": ('id,title\n1,"a\n2,b\n3,"c"\n', "stray.csv:2: a quote opens in this row and never closes"),
    "table.txt": (CSV, "pass --format csv"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_input_that_cannot_be_right_is_refused_before_any_request(world, batch, name):
    content, cause = REFUSED[name]
    world.write(name, content)
    result = batch.run("--prompt '$title'", name)
    assert result.code == 2 and cause in result.stderr
    assert not world.model.requests and not world.exists("out.jsonl")


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("it.jsonl", b'{"title": "a"}\n{"title": NaN}\n{"title": "c"}\n', "it.jsonl:2: bad JSON"),
        ("it.jsonl", b'{"title": "a"}\n{"name": "b"}\n{"title": "c"}\n', "no field `title`"),
        ("it.csv", b"n,title\n1,a\n2,b,b\n3,c\n", "it.csv:3: this row has 3 cells"),
        ("it.csv", b"n,title\r\n1,a\r\n2,b,b\r\n3,c\r\n", "it.csv:3: this row has 3 cells"),
        ("it.csv", b"n,title\n1,a\n\n\n2,b,b\n3,c\n", "it.csv:5: this row has 3 cells"),
        ("it.csv", b"n,title\n1,a\n2,caf\xe9\n3,c\n", "it.csv:3: this is not UTF-8"),
    ],
)
def test_a_bad_row_fails_alone_and_says_why(world, batch, name, content, cause):
    world.write(name, content)
    result = batch.run("--prompt '$title'", name)
    assert sorted(batch.prompts) == ["a", "c"]
    [error] = filter(None, batch.field("error").values())
    assert cause in error and cause in result.stderr and result.code == 1


def test_a_row_over_the_size_limit_fails_alone(world, batch):
    world.write("rows.txt", "a\n" + "x" * (17 << 20) + "\nc\n")
    batch.run(source="rows.txt")
    assert sorted(batch.prompts) == ["a", "c"]
    assert "16 MB" in batch.field("error")["line-2"]


def test_mending_a_bad_row_replaces_its_failure(world, batch):
    world.write("rows.jsonl", '{"prompt": "a"}\n{"prompt": "b"\n')
    batch.run()
    world.write("rows.jsonl", '{"prompt": "a"}\n{"prompt": "b"}\n')
    assert batch.run().code == 0
    assert batch.prompts == ["a", "b"] and list(batch.field("status").values()) == ["ok", "ok"]


def test_rows_of_units_and_totals_are_pointed_out(world, batch):
    world.write("it.csv", "id,cost\n,EUR\n1,5\nTotal,5\n")
    result = batch.run("--prompt '$cost' --dry-run", "it.csv")
    assert "it.csv:2: this row's id is empty" in result.stderr
    assert "it.csv:4: this row looks like a total" in result.stderr


def test_a_value_in_a_column_with_no_name_is_kept(world, batch):
    world.write("it.csv", "id,title,\n1,a,\n2,b,remark\n")
    batch.run("--prompt '$title' --csv out.csv", "it.csv")
    assert world.read("out.csv").splitlines()[2].startswith("2,b,remark,")


def test_plain_lines_are_prompts_or_fill_the_placeholder_line(world, batch):
    world.write("rows.txt", "first\r\n\r\n[second], too\r\n")
    batch.run("--jobs 1", "rows.txt")
    world.cli("batch", "rows.txt", "-o", "other.jsonl", "-j1", "--prompt", "<$line>")
    assert batch.prompts == ["first", "[second], too", "<first>", "<[second], too>"]


@pytest.mark.parametrize(("flags", "text"), [([], JSONL), (["--format", "csv"], CSV)])
def test_stdin_is_read_and_resumed_like_a_file(world, batch, flags, text):
    for _ in range(2):
        assert world.cli("batch", "-", "-o", "out.jsonl", "-p", "$title", *flags, stdin=text).code == 0
    assert sorted(batch.prompts) == ["Café, 語", 'Say "no"']


def test_placeholders_are_filled_once_and_as_written(batch):
    batch.rows([{"Due Date": "$n", "n": 5, "tags": ["a"], "none": None}])
    batch.run("""--prompt '${Due Date} $due_date ${n}th $$n $5 $tags [$none]'""")
    assert batch.prompts == ['$n $n 5th $n $5 ["a"] []']


def test_an_unknown_placeholder_stops_the_batch_before_any_request(world, batch):
    batch.rows(ROWS)
    result = batch.run("--prompt '$titel'")
    assert result.code == 2 and "`$titel`" in result.stderr and "id, title" in result.stderr
    assert not world.model.requests


def test_rows_with_no_task_are_refused(batch):
    batch.rows(ROWS)
    result = batch.run()
    assert result.code == 2 and "pass --prompt or --script" in result.stderr


def test_a_dry_run_shows_the_first_prompts_and_the_count_and_needs_no_model(world, batch):
    world.configure(model=None, providers=None)
    batch.rows({"id": n} for n in range(10))
    result = batch.run("--prompt 'Item $id' --dry-run")
    assert result.stdout == "--- 0\nItem 0\n--- 1\nItem 1\n--- 2\nItem 2\n--- 10 rows\n"
    assert not world.exists("out.jsonl")


def test_an_id_comes_from_the_content_whatever_the_order_of_rows_and_fields(batch):
    batch.rows([{"prompt": "a", "n": 1}, {"prompt": "b", "n": 2}])
    batch.run()
    batch.rows([{"n": 2, "prompt": "b"}, {"n": 3, "prompt": "c"}, {"n": 1, "prompt": "a"}])
    batch.run()
    assert sorted(batch.prompts) == ["a", "b", "c"] and len(batch.field("id")) == 3


def test_identical_rows_are_reported_and_run_once(batch):
    batch.rows([{"prompt": "a"}, {"prompt": "a"}])
    result = batch.run()
    assert "rows.jsonl:2: duplicate id" in result.stderr and batch.prompts == ["a"]


def test_a_glob_makes_a_row_of_each_file_that_git_does_not_ignore(world, batch):
    for path in ["src/a.py", "src/deep/b.py", "src/made.py", "src/c.txt"]:
        world.write(path, f"text of {path}")
    world.write(".gitignore", "made.py\n")
    world.write("src/binary.py", b"\xff\x00")
    batch.run("--prompt '$path: $content'", "--glob 'src/**/*.py'")
    assert batch.field("status") == {"src/a.py": "ok", "src/deep/b.py": "ok", "src/binary.py": "failed"}
    assert "src/a.py: text of src/a.py" in batch.prompts


def test_a_glob_never_takes_the_batchs_own_results_for_rows(world, batch):
    world.write("a.txt", "a")
    for _ in range(2):
        batch.run("--prompt '$path' --csv out.csv", "--glob '*'")
    assert batch.prompts == ["a.txt"]


def test_a_batch_that_edits_its_own_files_can_resume(world, batch):
    world.write("a.txt", "before")
    batch.run("--prompt '$content'", "--glob '*.txt'")
    world.write("a.txt", "after")
    world.write("b.txt", "new")
    result = batch.run("--prompt '$content'", "--glob '*.txt'")
    assert batch.prompts == ["before", "new"]
    assert result.code == 0 and "1 file changed since" in result.stderr


@pytest.mark.parametrize(
    ("table", "prompt", "said"),
    [
        ("Report\nid,title\n1,a\n2,b\n", "$title", "skipped 1 title row"),
        ('id,title\n1,"Save" fails\n2,b\n', "$title", "rows.csv:2: a cell starts with a quote"),
        ("id,title\n1,a\n", "Is this a bug? ", "every row asks the same"),
    ],
)
def test_what_may_not_be_read_as_it_was_meant_is_mentioned(world, table, prompt, said):
    world.write("rows.csv", table)
    result = world.cli("batch", "rows.csv", "--prompt", prompt, "--dry-run")
    assert result.code == 0 and said in result.stderr
