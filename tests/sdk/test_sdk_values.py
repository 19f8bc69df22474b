import asyncio
import collections
import enum
import functools
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta, timezone
from decimal import Decimal
from pathlib import Path
from typing import Literal, NamedTuple, TypedDict
from uuid import UUID

import pydantic
import pytest

from rhagent._binding import from_json
from rhagent.toolkit import make_cli_tool


class Colour(enum.Enum):
    RED = "red"


class Level(enum.IntEnum):
    HIGH = 2


@dataclass(frozen=True)
class Node:
    label: str
    children: list["Node"] = field(default_factory=list)
    _cache: str = "private"


@dataclass
class Cat:
    kind: Literal["cat"]


@dataclass
class Dog:
    kind: Literal["dog"]


@dataclass
class Doubled:
    n: int
    twice: int = field(init=False)

    def __post_init__(self):
        self.twice = self.n * 2


class Row(TypedDict):
    path: Path


class Point(NamedTuple):
    x: float


def run(fn, **arguments):
    return make_cli_tool(fn, name="tool")._run(arguments)


BOTH_WAYS = [
    (Node, {"label": "a", "children": [{"label": "b", "children": []}]}, Node("a", [Node("b")])),
    (Doubled, {"n": 2, "twice": 4}, Doubled(2)),
    (Colour, "red", Colour.RED),
    (Literal[Colour.RED], "red", Colour.RED),
    (Path | None, "a/b", Path("a/b")),
    (Path | None, None, None),
    (Cat | Dog, {"kind": "dog"}, Dog("dog")),
    (list[Cat] | list[Dog], [{"kind": "dog"}], [Dog("dog")]),
    (Colour | str, "green", "green"),
    (Path | list[Path], ["a"], [Path("a")]),
    (float | int, 1, 1),
    (Row, {"path": "a"}, {"path": Path("a")}),
    (Point, {"x": 1.0}, Point(1.0)),
    (tuple[int, Path], [1, "a"], (1, Path("a"))),
    (tuple[Colour, ...], ["red", "red"], (Colour.RED, Colour.RED)),
    (set[int], [1, 2], {2, 1}),
    (collections.deque[int], [1], collections.deque([1])),
    (dict[int, Colour], {"1": "red"}, {1: Colour.RED}),
    (dict[str, int], {"1": 1}, {"1": 1}),
    (dict[Level, int], {"2": 1}, {Level.HIGH: 1}),
    (bytes, "é", "é".encode()),
    (bytes, {"base64": "/w=="}, b"\xff"),
    (float, "-Infinity", float("-inf")),
    (date, "2020-01-02", date(2020, 1, 2)),
    (timedelta, 1.5, timedelta(seconds=1.5)),
    (Decimal, "0.10", Decimal("0.10")),
    (UUID, str(UUID(int=1)), UUID(int=1)),
]
ONE_WAY = [
    (int, "not validated", "not validated"),
    (int, 2.0, 2),
    (float, 2, 2.0),
    (Colour, "RED", Colour.RED),
    (Point, [1], Point(1.0)),
    (datetime, "2020-01-02T03:04:05Z", datetime(2020, 1, 2, 3, 4, 5, tzinfo=timezone.utc)),
]


@pytest.mark.parametrize(("hint", "plain", "value"), BOTH_WAYS + ONE_WAY)
def test_json_becomes_what_the_hint_names(hint, plain, value):
    assert repr(from_json(hint, plain)) == repr(value)


@pytest.mark.parametrize(("hint", "plain", "value"), BOTH_WAYS)
def test_a_result_becomes_the_json_that_would_build_it(hint, plain, value):
    assert repr(run(lambda: value)) == repr(plain)


@pytest.mark.parametrize(
    ("hint", "plain", "message"),
    [
        (Colour, "blue", "must be one of 'red', not 'blue'"),
        (Node, {"label": "a", "children": [{}]}, r"`Node.children\[0\]` is missing the required field `label`"),
        (Node, {"label": "a", "_cache": "x"}, "has no field `_cache`"),
        (Node, "a", "takes an object with the fields `label`, `children`"),
        (date, "soon", "not a valid date"),
    ],
)
def test_json_that_cannot_be_converted_is_explained(hint, plain, message):
    with pytest.raises((TypeError, ValueError), match=message):
        from_json(hint, plain)


def test_other_results_get_a_plain_form():
    class Named(str):
        pass

    result = run(lambda: [(n for n in (1, 2)), range(2), {"k": 1}.keys(), 2**70, float("nan"), 1j, Named("a")])
    assert result == [[1, 2], [0, 1], ["k"], str(2**70), "NaN", "1j", "a"]
    assert type(result[-1]) is str


def test_a_result_that_contains_itself_is_an_error():
    loop = []
    loop.append(loop)
    with pytest.raises(ValueError, match="contains itself"):
        run(lambda: loop)


def test_all_five_kinds_of_parameter_are_bound_by_name():
    def tool(a, skipped=7, /, b=8, *rest: Colour, c, **extra: Path):
        return repr((a, skipped, b, rest, c, extra))

    assert run(tool, a=1, c=3, b=2) == repr((1, 7, 2, (), 3, {}))
    assert run(tool, a=1, rest=["red"], c=3, z="p") == repr((1, 7, 8, (Colour.RED,), 3, {"z": Path("p")}))


def test_a_wrong_argument_name_is_explained():
    tool = make_cli_tool(lambda query, limit=1: query, name="find")
    assert tool.invoke({"qery": 1}) == "ERROR: TypeError: find has no parameter `qery`; it takes `query`, `limit`"
    assert tool.invoke({}) == "ERROR: TypeError: find is missing the required argument `query`"


def test_a_decorated_function_keeps_its_hints_and_its_wrapper():
    def suffix(path: Path):
        return path.suffix

    assert run(functools.wraps(suffix)(lambda **named: suffix(**named).upper()), path="a.py") == ".PY"
    assert run(functools.cache(suffix), path="a.py") == ".py"


def test_async_tools_run_on_the_callers_loop_or_on_one_of_their_own():
    async def loop_id():
        return id(asyncio.get_running_loop())

    async def count():
        yield Colour.RED

    async def caller():
        return [
            await make_cli_tool(fn, name="tool")._run_async({}) for fn in (loop_id, lambda: loop_id())
        ], await loop_id()

    found, own = asyncio.run(caller())
    assert found == [own, own]
    assert run(count) == ["red"]


def test_invoke_gives_capped_text():
    tool = make_cli_tool(lambda: "1\n2\n3\n4\n5", name="count", cap=2, gate=None)
    assert tool.invoke({}) == asyncio.run(tool.ainvoke({})) == "1\n[3 lines left out]\n5"
    assert (tool.name, tool.description, tool.metadata) == ("count", "count", {"gate": None})


def test_a_pydantic_model_is_described_built_and_returned():
    class Order(pydantic.BaseModel):
        day: date
        note: str | None = None

    def tool(order: Order):
        return [order.day.year, order]

    assert run(tool, order={"day": "2020-01-02"}) == [2020, {"day": "2020-01-02", "note": None}]
    fields = make_cli_tool(tool).contract["parameters"][0]["type"]["fields"]
    assert [(field["type"]["name"], field["required"]) for field in fields] == [("date", True), ("union", False)]
