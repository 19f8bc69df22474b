"""Composes greetings. This is ordinary Python, and knows nothing of rhagent."""

from dataclasses import dataclass
from typing import Annotated, Literal

_SALUTATIONS = {"en": "Hello", "es": "Hola", "fr": "Bonjour"}


@dataclass(frozen=True)
class Greeting:
    """A greeting that is ready to send."""

    text: Annotated[str, "The whole sentence."]
    language: Annotated[str, "Its ISO 639-1 code."]


class Greeter:
    """Greets people."""

    def hello(
        self,
        name: Annotated[str, "Who to greet."],
        *,
        language: Annotated[Literal["en", "es", "fr"], "English when left out."] = "en",
    ) -> Greeting:
        """Greet one person by name.

        The name must not be blank. A blank name or an unknown language raises ValueError.
        """
        if not name.strip():
            raise ValueError("the name is blank; say who to greet")
        if language not in _SALUTATIONS:
            raise ValueError(f"unknown language {language!r}; use one of {', '.join(_SALUTATIONS)}")
        return Greeting(f"{_SALUTATIONS[language]}, {name.strip()}!", language)
