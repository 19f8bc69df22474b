import functools
import json
import sys
import textwrap
from pathlib import Path

import jsonschema
import pytest
from sdk_support import ROOT

from rhagent._contract import describe_type
from rhagent.extension import Symbol
from rhagent.toolkit import make_cli_tool

CASES = Path(__file__).parent / "cases"
EXPECTED = json.loads((CASES / "expected.json").read_text())
SCHEMA = jsonschema.Draft202012Validator(json.loads((ROOT / "docs/contract.schema.json").read_text()))
FUTURE = "from __future__ import annotations\n"
IMPORTS = "import collections.abc, enum, functools, typing\nfrom dataclasses import *\nfrom typing import *\n"


def assert_holds(actual, expected):
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_holds(actual[key], value)
    elif isinstance(expected, list):
        for found, value in zip(actual, expected, strict=True):
            assert_holds(found, value)
    else:
        assert (type(actual), actual) == (type(expected), expected)


def contract_of(fn):
    contract = make_cli_tool(fn).contract
    SCHEMA.validate(contract)
    return contract


def short(written):
    inner = [short(argument) for argument in written.get("arguments", [])]
    inner += [f"{f['name']}{'' if f['required'] else '?'}: {short(f['type'])}" for f in written.get("fields", [])]
    inner += map(repr, written.get("values", []))
    name = written["name"] if written["kind"] not in ("reference", "unresolved") else "{kind} {name}".format(**written)
    return f"{name}[{', '.join(inner)}]" if inner else name


def types_of(fn):
    return [short(parameter["type"]) for parameter in contract_of(fn)["parameters"]]


@pytest.fixture(params=[FUTURE, ""], ids=["text annotations", "native annotations"])
def either(request, module):
    return lambda text: module(request.param + IMPORTS + textwrap.dedent(text))


def expected_case(callables, name):
    return (Symbol(callables.Store(), name="store") if name == "store" else Symbol(getattr(callables, name))).contract


@pytest.mark.parametrize("name", EXPECTED)
def test_contracts_match_the_expected_cases_and_the_published_schema(module, name):
    contract = expected_case(module((CASES / "callables.py.txt").read_text()), name)
    assert_holds(contract, EXPECTED[name])
    SCHEMA.validate(contract)
    assert "dummy-default-123" not in json.dumps(contract)


@pytest.mark.skipif(sys.version_info < (3, 14), reason="annotations are deferred from Python 3.14")
@pytest.mark.parametrize("name", EXPECTED)
def test_deferred_annotations_give_the_same_contracts(module, name):
    callables = module((CASES / "callables.py.txt").read_text().replace(FUTURE, ""))
    assert_holds(expected_case(callables, name), EXPECTED[name])


@pytest.mark.parametrize(
    "change", [{"tag": "read"}, {"gate": "aprove"}, {"returns": {"kind": "union", "name": "union"}}, {"version": 2}]
)
def test_the_schema_refuses_a_malformed_contract(change):
    SCHEMA.check_schema(SCHEMA.schema)
    assert not SCHEMA.is_valid(EXPECTED["literals"] | change)


@pytest.mark.parametrize(
    ("annotation", "described"),
    [
        ("List[int]", "list[int]"),
        ("collections.abc.Iterable[str]", "Iterable[str]"),
        ("Mapping[str, 'Row']", "Mapping[str, Row[n: int]]"),
        ("Union[int, str]", "union[int, str]"),
        ("Colour", "Colour['red', 2, 'PAIR']"),
        ("Literal[Colour.RED, Literal['a', -2]]", "Literal['red', 'a', -2]"),
        ("Longer", "Longer[n: int, note?: str]"),
        ("Point", "Point[x: int, y?: float]"),
        ("UserId", "int"),
        ("Names", "list[str]"),
        ("Tree", "Tree[children: list[reference Tree]]"),
        ("Box[int]", "Box[item: Any]"),
        ("Outer", "Outer[inner: Inner[n: int]]"),
        ("'not python ('", "unresolved not python ("),
        ("'API_KEY'", "unresolved API_KEY"),
    ],
)
def test_a_type_is_described(either, annotation, described):
    code = either(f"""
        API_KEY = "secret"
        UserId, Names, T = NewType("UserId", int), list[str], TypeVar("T")
        Colour = enum.Enum("Colour", dict(RED="red", TWO=2, PAIR=(1, 2)))
        class Row(TypedDict):
            n: int
        class Longer(Row, total=False):
            note: str
        class Point(NamedTuple):
            x: int
            y: float = 0.0
        class Tree(TypedDict):
            children: list["Tree"]
        @dataclass
        class Box(Generic[T]):
            item: T
        @dataclass
        class Outer:
            @dataclass
            class Inner:
                n: int
            inner: Inner
        def tool(value: {annotation}): ...
    """)
    assert types_of(code.tool) == [described]


@pytest.mark.skipif(sys.version_info < (3, 12), reason="`type` statements came with Python 3.12")
def test_type_statements_are_read_without_running_them(either):
    code = either("""
        ran = []
        type Pair[T] = tuple[T, T]
        type Nest = list[Nest]
        type Loud = ran.append(1)
        class Row(TypedDict):
            n: NotRequired[int]
        def tool[U](a: Pair[int], b: Nest, c: Loud, d: U, e: Row): ...
    """)
    described = ["tuple[int, int]", "list[reference Nest]", "unresolved ran.append(1)", "Any", "Row[n?: int]"]
    assert (types_of(code.tool), code.ran) == (described, [])


def test_describing_evaluates_no_annotation(either):
    code = either("""
        ran = []
        def loud():
            ran.append(1)
            return int
        @dataclass
        class Record:
            n: loud()
        class Row(TypedDict):
            n: loud()
        class Pair(NamedTuple):
            n: loud()
        def tool(a: loud(), b: Annotated[int, loud()], c: Record, d: Row, e: Pair) -> loud(): "Doc."
        @functools.wraps(tool)
        def wrapped(*args, **kwargs): ...
        class Box:
            def open(self, a: loud()): "Doc."
            def __call__(self, a: loud()): "Doc."
    """)
    code.ran.clear()
    for fn in (code.tool, code.wrapped, code.Box().open, code.Box(), functools.partial(code.tool, 1)):
        assert make_cli_tool(fn, name="tool").contract["parameters"]
    assert Symbol(code.Box(), name="box").contract["members"]
    assert code.ran == []


def test_describing_imports_nothing(module):
    code = module("""
        import types
        asked = []
        lazy = types.ModuleType("lazy")
        lazy.__getattr__ = asked.append
        def tool(a: "lazy.Thing", b: "this.Zen"): ...
    """)
    assert types_of(code.tool) == ["unresolved lazy.Thing", "unresolved this.Zen"]
    assert (code.asked, "this" in sys.modules) == ([], False)


def test_no_default_or_its_repr_is_exported(either):
    code = either("""
        class Loud:
            def __repr__(self): raise AssertionError("the default was shown")
        @dataclass
        class Login:
            password: str = "secret"
        @dataclass(init=False)
        class Custom(Login):
            def __init__(self, password: str = "secret") -> None: ...
        def tool(login: Login, custom: Custom, token: str = "secret", loud=Loud(), bound=None): ...
    """)
    contract = contract_of(functools.partial(code.tool, bound="secret"))
    assert "secret" not in json.dumps(contract)
    assert contract["signature"] == "login, custom, token=..., loud=..., *, bound=..."


def test_a_docstring_gives_parameters_their_meanings():
    def tool(query, limit, other, *names, note):
        """Search.

        Args:
            query: What to find,
                note: over two lines.
            limit (int, optional): How many.
            *names: Who.

        :param str other: Another way.

        Returns:
            note: not a parameter's meaning.
        """

    meanings = [parameter.get("description") for parameter in contract_of(tool)["parameters"]]
    assert meanings == ["What to find, note: over two lines.", "How many.", "Another way.", "Who.", None]


def test_a_class_further_down_the_file_is_resolved(module):
    code = module("""
        import dataclasses, datetime
        from datetime import date
        from rhagent.toolkit import make_cli_tool
        def first(later: "Later"): ...
        tool = make_cli_tool(first)
        @dataclasses.dataclass
        class Later:
            date: "date" = None
    """)
    assert short(code.tool.contract["parameters"][0]["type"]) == "Later[date?: date]"
    assert short(describe_type(list[code.Later])) == "list[Later[date?: date]]"


def test_records_that_all_refer_to_each_other_stay_small(module):
    fields = "".join(f"    f{n}: R{n}\n" for n in range(15))
    code = module(FUTURE + IMPORTS + "".join(f"@dataclass\nclass R{n}:\n{fields}" for n in range(15)))
    assert len(json.dumps(describe_type(code.R0))) < 1_000_000


def test_changing_a_contract_does_not_change_the_tool():
    tool = make_cli_tool(lambda a: a, name="same")
    tool.contract["parameters"].clear()
    assert len(tool.contract["parameters"]) == 1
