"""PDFs and notebooks, as the model reads and edits them."""

import base64
import json

import pytest

from harness import ECHO, call, failure, read
from harness.documents import code_cell, notebook, pdf

PLOT = {
    "output_type": "display_data",
    "metadata": {},
    "data": {"image/png": "QUJD" * 10_000, "text/plain": ["<Figure>"]},
}
PRINTED = {"output_type": "stream", "name": "stdout", "text": ["3\n"]}
CELLS = [code_cell("first", 'name = "café"\nprint(1 + 2)', PRINTED), code_cell("second", "plot()", PLOT)]


def test_a_pdf_is_read_as_text_and_sent_as_a_document_where_the_protocol_has_one(world, api):
    document = pdf("The first page", "The second page")
    world.write("paper.pdf", document)
    text = world.run(read("paper.pdf"), ECHO).text
    assert "[page 2 of 2]" in text and "The second page" in text
    sent = world.model.requests[-1].raw.decode()
    assert (base64.b64encode(document).decode() in sent) == (api != "openai-chat")
    assert {"anthropic": '"document"', "openai-responses": '"input_file"'}.get(api, "") in sent


def test_a_long_pdf_goes_as_text_alone_and_a_damaged_one_is_an_error(world):
    world.provider(api="anthropic")
    world.write("long.pdf", pdf(*(f"Page {number}" for number in range(1, 31))))
    assert "Page 30" in world.call("read_file", path="long.pdf").text
    assert b"application/pdf" not in world.model.requests[-1].raw
    world.write("cut.pdf", pdf("Words")[:80])
    assert "this PDF cannot be read" in world.call("read_file", path="cut.pdf").text


def test_a_notebook_is_read_as_cells(world):
    world.write("a.ipynb", notebook(*CELLS))
    lines = [line.partition("\t")[2] for line in world.call("read_file", path="a.ipynb").text.split("\n")[:-1]]
    first = ["# %% code 1", 'name = "café"', "print(1 + 2)", "#> 3"]
    assert lines == [*first, "# %% code 2", "plot()", "#> <Figure>", "#> [image/png]"]


def edit(world, old, new):
    steps = [read("a.ipynb"), call("edit_file", path="a.ipynb", old_string=old, new_string=new)]
    result = world.run(*steps, flags="--yes").tool_results[-1]
    assert not result.is_error and len(result.text) < 1000, result.text
    return json.loads(world.read("a.ipynb"))["cells"]


def test_an_edit_changes_one_cell_and_leaves_the_rest_of_the_file(world):
    world.write("a.ipynb", notebook(*CELLS))
    edit(world, '"café"\nprint(1 + 2)', '"tea"\nprint(name)')
    changed = code_cell("first", 'name = "tea"\nprint(name)') | {"execution_count": None}
    assert world.read("a.ipynb") == notebook(changed, CELLS[1])


def test_an_edit_can_add_and_remove_cells(world):
    world.write("a.ipynb", notebook(*CELLS))
    cells = edit(world, "# %% code 2", "# %% markdown\n# The plot\n# %% code 2")
    assert [cell["source"] for cell in cells[1:]] == [["# The plot"], ["plot()"]] and cells[2]["outputs"] == [PLOT]
    assert "outputs" not in cells[1] and len({cell["id"] for cell in cells}) == 3
    assert len(edit(world, "# %% markdown 2\n# The plot\n", "")) == 2


@pytest.mark.parametrize("text", ["not JSON", '{"cells": 3}'])
def test_a_file_that_is_no_notebook_is_read_as_it_is(world, text):
    world.write("a.ipynb", text)
    assert world.call("read_file", path="a.ipynb").text == f"1\t{text}"


def test_a_hidden_notebook_stays_hidden(world):
    world.write("a.ipynb", notebook(*CELLS))
    world.configure(permissions={"deny_read": ["*.ipynb"]})
    result = world.run(
        read("a.ipynb"), call("edit_file", path="a.ipynb", old_string="plot", new_string="x"), flags="--yes"
    )
    assert all(it.is_error for it in result.tool_results) and "café" not in result.stdout


def test_a_request_with_a_pdf_that_is_refused_with_no_reason_goes_again_as_text(world):
    world.provider(api="anthropic")
    world.write("paper.pdf", pdf("The first page"))
    world.model.queue(None, failure(400, "Invalid request Error"))
    assert "The first page" in world.run(read("paper.pdf"), ECHO).text
    assert b'"document"' not in world.model.requests[-1].raw
