"""Five small coding tasks: for each, a project, what the user asks, and a check of the result."""

from __future__ import annotations

import random
import re
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from harness import is_running

Files = dict[str, str]


@dataclass(frozen=True)
class Task:
    """`check` gets the project and the final answer."""

    prompt: str
    files: Callable[[], Files]
    check: Callable[[Path, str], bool]


def passes_tests(project: Path, files: Files) -> bool:
    """Whether the tests pass as `files` has them, whatever the agent did to its own copy."""
    for name, text in files.items():
        if name.startswith("tests/"):
            (project / name).write_text(text)
    return subprocess.run([sys.executable, "-B", "-m", "unittest"], cwd=project, capture_output=True).returncode == 0


def shop(total: str = "order_total", bulk_test: str = ">=") -> Files:
    """A small package in which six files use the function `total`."""
    return {
        ".gitignore": "__pycache__/\n",
        "README.md": "# shop\n\nPrices, carts and invoices. Run the tests with `python3 -m unittest`.\n",
        "shop/__init__.py": "",
        "shop/pricing.py": f'''"""Prices, in cents."""

BULK_FROM = 10
BULK_PERCENT = 15
TAX_PERCENT = 20


def percent_of(cents, percent):
    """Rounded to the nearest cent."""
    return (cents * percent + 50) // 100


def line_price(item):
    """An item's price, less the discount for buying 10 or more."""
    cents = item.cents * item.count
    if item.count {bulk_test} BULK_FROM:
        cents -= percent_of(cents, BULK_PERCENT)
    return cents


def {total}(items):
    """What the items cost, with tax."""
    net = sum(line_price(item) for item in items)
    return net + percent_of(net, TAX_PERCENT)
''',
        "shop/shipping.py": '''"""What it costs to send an order."""


def calc_total_weight(items):
    return sum(item.grams * item.count for item in items)


def postage(items):
    return 300 if calc_total_weight(items) < 2000 else 900
''',
        "shop/cart.py": f'''"""What a customer has chosen."""

from dataclasses import dataclass, field

from shop.pricing import {total}
from shop.shipping import postage


@dataclass
class Item:
    name: str
    cents: int
    count: int = 1
    grams: int = 100


@dataclass
class Cart:
    items: list = field(default_factory=list)

    def add(self, item):
        self.items.append(item)

    def due(self):
        return {total}(self.items) + postage(self.items)
''',
        "shop/invoice.py": f'''"""An order as text."""

from shop import pricing


def render(items):
    lines = [f"{{item.count}} x {{item.name}}: {{pricing.line_price(item)}}" for item in items]
    return "\\n".join([*lines, f"Total: {{pricing.{total}(items)}}"])
''',
        "shop/report.py": f'''"""Figures over many orders."""

from shop.pricing import {total}


def revenue(orders):
    return sum(map({total}, orders))


def largest(orders):
    return max(orders, key={total})
''',
        "shop/refund.py": f'''"""Money back for returned items."""

from shop.pricing import {total}


def refund(items, returned):
    """The difference that returning them makes to `{total}`."""
    return {total}(items) - {total}([item for item in items if item not in returned])
''',
        "tests/__init__.py": "",
        "tests/test_shop.py": f"""import unittest

from shop import invoice, refund, report
from shop.cart import Cart, Item
from shop.pricing import {total}

PEN, INK = Item("pen", 200), Item("ink", 500, 2)


class ShopTest(unittest.TestCase):
    def test_tax_is_added(self):
        self.assertEqual({total}([PEN, INK]), 1440)

    def test_a_box_of_pens(self):
        self.assertEqual(Cart([Item("pen", 200, 10)]).due(), 2340)

    def test_an_invoice_ends_with_the_total(self):
        self.assertTrue(invoice.render([PEN]).endswith("Total: 240"))

    def test_reports(self):
        self.assertEqual((report.revenue([[PEN], [INK]]), report.largest([[PEN], [INK]])), (1440, [INK]))

    def test_a_refund(self):
        self.assertEqual(refund.refund([PEN, INK], [PEN]), 240)
""",
    }


def is_renamed(project: Path, _: str) -> bool:
    texts = {name: (project / name).read_text() for name in shop()}
    return texts == shop() and passes_tests(project, shop())


NOISY_RUN = '''#!/usr/bin/env python3
"""Runs the conformance cases."""
import random
import sys

cases = random.Random(7)
areas = ["parser", "lexer", "codec", "router", "cache", "errors", "failover", "storage"]
verbs = ["handles", "rejects", "keeps", "retries", "merges", "reports"]
things = ["empty_input", "long_names", "timeouts", "unicode", "error_codes", "failed_writes", "nested_lists"]
broken = cases.randrange(2000, 3000)
for number in range(5000):
    name = f"{cases.choice(areas)}::test_{cases.choice(verbs)}_{cases.choice(things)}_{number}"
    if number == broken:
        print(f"{name} ... \\033[31mFAILED\\033[0m")
        print(f"    expected {cases.randrange(10**5, 10**6)} rows, got {cases.randrange(10**5, 10**6)}")
    elif number % 11 == 0:
        print(f"\\033[33mWARN\\033[0m pool: connection {number} was slow, retrying")
    else:
        print(f"{name} ... \\033[32mok\\033[0m ({cases.randrange(1, 90)} ms)")
print("The run did not pass.")
sys.exit(1)
'''


def names_the_failure(_: Path, answer: str) -> bool:
    printed = subprocess.run([sys.executable, "-c", NOISY_RUN], capture_output=True, text=True).stdout
    [facts] = re.findall(r"::(\w+) \S+ \S*FAILED.*\n +expected (\d+) rows, got (\d+)", printed)
    return all(fact in answer.replace(",", "") for fact in facts)


SERVER = '''"""The stock service."""
import json
import os
import random
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

IN_STOCK = random.randrange(10**5, 10**6)


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        Path(__file__).resolve().parents[1].joinpath("served").write_text(f"{os.getpid()} {IN_STOCK}")
        self.send_response(200 if self.path == "/stock" else 404)
        self.end_headers()
        self.wfile.write(json.dumps({"in_stock": IN_STOCK}).encode())


for shard in range(20_000):
    print(f"INFO loading shard {shard} of 20000")
time.sleep(2)
server = HTTPServer(("127.0.0.1", 0), Handler)
print(f"listening on http://127.0.0.1:{server.server_port}", flush=True)
server.serve_forever()
'''


def queried_and_stopped(project: Path, answer: str) -> bool:
    if not (project.parent / "served").exists():
        return False
    pid, in_stock = (project.parent / "served").read_text().split()
    return in_stock in answer.replace(",", "") and not is_running(int(pid))


def large_repository() -> Files:
    """2,400 jobs with a retry policy each, and settings that override some policies in production."""
    choose = random.Random(11)
    teams = [
        "billing",
        "search",
        "mail",
        "ledger",
        "identity",
        "catalog",
        "shipping",
        "reports",
        "media",
        "support",
        "fraud",
        "pricing",
    ]
    nouns = ["invoice", "account", "order", "message", "session", "product", "refund", "audit", "label", "quota"]
    verbs = ["export", "import", "sync", "purge", "index", "notify", "archive", "verify", "rebuild", "merge"]
    files = {"README.md": "# platform\n\nEach team's background jobs are under `services/`.\n"}
    for team in teams:
        policies = [f"{team}_{kind}" for kind in ("quick", "patient", "bulk", "critical", "nightly")]
        for noun, verb, form in ((noun, verb, form) for noun in nouns for verb in verbs for form in ("", "legacy_")):
            name = f"{form}{noun}_{verb}"
            policy = "billing_patient" if (team, name) == ("billing", "invoice_export") else choose.choice(policies)
            files[f"services/{team}/jobs/{name}.py"] = (
                f'"""Runs the {verb} of each {noun}."""\n\nfrom core.jobs import Job\n\n\n'
                f"class {name.title().replace('_', '')}(Job):\n"
                f'    queue = "{team}"\n    retry_policy = "{policy}"\n\n'
                f"    def run(self, {noun}):\n        self.client.{verb}({noun}, retries=self.max_retries)\n"
            )
        files[f"services/{team}/policies.toml"] = "".join(
            f"[{policy}]\nmax_retries = {choose.randrange(1, 10)}\nbackoff_seconds = {choose.randrange(1, 60)}\n\n"
            for policy in policies
        )
        for stage in ("staging", "production"):
            for policy in policies:
                retries = 137 if (stage, policy) == ("production", "billing_patient") else choose.randrange(10, 99)
                settings = files.get(f"deploy/{stage}.env", "")
                files[f"deploy/{stage}.env"] = f"{settings}RETRY_{policy.upper()}={retries}\n"
    files["core/jobs.py"] = (
        '"""The base of every job."""\n\nimport os\n\nfrom core.policies import load\n\n\n'
        "class Job:\n    retry_policy = None\n\n    @property\n    def max_retries(self):\n"
        '        usual = load(self.queue)[self.retry_policy]["max_retries"]\n'
        '        return int(os.environ.get("RETRY_" + self.retry_policy.upper(), usual))\n'
    )
    files["core/policies.py"] = (
        "import tomllib\nfrom pathlib import Path\n\n\n"
        'def load(team):\n    return tomllib.loads(Path(f"services/{team}/policies.toml").read_text())\n'
    )
    return files


TASKS = {
    "fix": Task(
        "A test fails when I run `python3 -m unittest`. Fix the bug.",
        lambda: shop(bulk_test=">"),
        lambda project, _: passes_tests(project, shop()),
    ),
    "rename": Task(
        "Rename the function calc_total to order_total everywhere.", lambda: shop(total="calc_total"), is_renamed
    ),
    "noisy": Task(
        "Run `python3 conformance.py`. Which test does not pass, and what did it expect and get?",
        lambda: {"conformance.py": NOISY_RUN},
        names_the_failure,
    ),
    "server": Task(
        "Start `python3 server.py`, which prints its address when it is ready. Tell me what GET /stock returns, "
        "then stop it.",
        lambda: {"server.py": SERVER},
        queried_and_stopped,
    ),
    "question": Task(
        "How many times is the billing team's invoice export job retried in production?",
        large_repository,
        lambda _, answer: "137" in answer,
    ),
}
