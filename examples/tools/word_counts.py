"""Tools for looking at text files."""

import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from rhagent.toolkit import make_cli_tool


@dataclass(frozen=True)
class WordCount:
    """How often one word occurs."""

    word: str
    count: int


def common_words(text: str, limit: int = 5) -> list[WordCount]:
    """List the most frequent words of a text, ignoring case.

    Args:
        text: The text to count in.
        limit: How many words to list; 5 when left out.
    """
    counts = Counter(re.findall(r"\w+", text.lower()))
    return [WordCount(word, count) for word, count in counts.most_common(limit)]


def common_words_in_file(path: Path, limit: int = 5) -> list[WordCount]:
    """List the most frequent words of a UTF-8 file. Raises FileNotFoundError when there is none."""
    return common_words(path.read_text(encoding="utf-8-sig"), limit)


TOOLS = [
    make_cli_tool(common_words, gate=None),
    make_cli_tool(common_words_in_file),  # it can read any file, so each call needs approval
]
