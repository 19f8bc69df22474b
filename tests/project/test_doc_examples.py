"""The examples in the Rust doc comments run.

They are written as users write them, against `rhagent`, which the crates below it cannot see. So Cargo's doc tests are
off there, and rustdoc gets all the examples as one page, of which it makes one program.
"""

import json
import re
import subprocess

import pytest

from harness import REPOSITORY

EXAMPLE = re.compile(r"(?ms)^```(\S*)\n.*?^```$")
# The crates that an example may use.
CRATES = {"rhagent", "rhagent_core", "futures", "rhai", "schemars", "serde", "serde_json", "tempfile", "tokio"}


def examples():
    """Each Rust block of the doc comments, with its file and line."""
    for file in sorted((REPOSITORY / "engine").rglob("*.rs")):
        lines = [re.match(r"\s*//[/!] ?(.*)", line) for line in file.read_text().splitlines()]
        text = "\n".join(line[1] if line else "" for line in lines)
        for found in EXAMPLE.finditer(text):
            if found[1] in ("", "rust", "no_run"):
                yield f"{file.relative_to(REPOSITORY)}:{text.count(chr(10), 0, found.start()) + 1}", found[0]


def libraries():
    """The built library of each of CRATES."""
    build = ["cargo", "build", "--locked", "--lib", "--message-format", "json"]
    messages = map(json.loads, subprocess.check_output(build, cwd=REPOSITORY).splitlines())
    built = [it for it in messages if it["reason"] == "compiler-artifact" and it["target"]["name"] in CRATES]
    return {it["target"]["name"]: next(file for file in it["filenames"] if file.endswith(".rlib")) for it in built}


@pytest.mark.timeout(1200)
def test_each_example_in_a_doc_comment_runs(tmp_path):
    found = dict(examples())
    page = tmp_path / "examples.md"
    page.write_text("".join(f"# {place}\n\n{block}\n\n" for place, block in found.items()))
    built = libraries()
    flags = [f"--extern={name}={file}" for name, file in built.items()]
    flags += ["-L", f"dependency={built['tokio'].rpartition('/')[0]}"]
    ran = subprocess.run(["rustdoc", "--test", "--edition=2024", *flags, page], cwd=REPOSITORY, capture_output=True)
    output = (ran.stdout + ran.stderr).decode()
    print(output)
    assert ran.returncode == 0
    assert found and sum(map(int, re.findall(r"(\d+) passed", output))) == len(found)
