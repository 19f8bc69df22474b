"""Asks an agent about an order, with a tool of this program's and a typed answer.

Usage: python triage.py QUESTION
"""

import sys
from dataclasses import dataclass

import rhagent
from rhagent.toolkit import make_cli_tool

ORDERS = {7: "shipped on Monday", 8: "waiting for payment"}


def lookup(order: int) -> str:
    """Give the state of an order."""
    return ORDERS[order]


@dataclass
class Finding:
    summary: str
    urgent: bool


with rhagent.Engine(home="~/.rhagent", tools=[make_cli_tool(lookup, gate=None)]) as engine:
    stream = engine.stream(sys.argv[1], schema=Finding)
    for event in stream:
        if event["type"] == "tool_result":
            print(f"{event['tool']}: {event['text']}")
    print(stream.result.data)
