"""Offers the greeter to rhagent."""

from greeter import Greeter

from rhagent.extension import Extension, Symbol, method, register, state


class Greet(Greeter):
    """The greeter, with a memory that rhagent keeps."""

    @method(tag="mutation")
    def remember(self, name: str) -> list[str]:
        """Add a person to the guest list, and give the whole list."""
        state["guests"] = guests = sorted({*state.get("guests", []), name})
        return guests


register(
    Extension(
        name="greeter",
        description="Greets people by name.",
        symbols=[Symbol(Greet(), name="greet", gate=None)],
    )
)
