"""The programs in docs/embedding.md are ones that run."""

import re

from harness import REPOSITORY, Turn, events_of, stream
from harness.wheel import start_python


def test_the_python_snippets_run_in_order(world):
    page = (REPOSITORY / "docs/embedding.md").read_text()
    program = "\n".join(re.findall(r"^```python\n(.*?)^```$", page, re.DOTALL | re.MULTILINE))
    world.model.queue(stream(*events_of("openai-chat", Turn('{"summary": "shipped", "urgent": false}'))))
    result = start_python(world, "-c", program.replace('model="anthropic:MODEL_ID"', 'home="~/.rhagent"')).finish()
    assert (result.code, result.stderr) == (0, "")
    assert result.stdout.startswith("shipped 5\n") and result.stdout.endswith("\ndone\n")
    assert result.stdout.count(" ok done\n") == 100
