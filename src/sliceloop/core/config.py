"""The base of every configuration: checked once, then frozen."""

import difflib
import re
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationError, model_validator

from sliceloop.core.errors import UserError

_NUMBERS = (int, float, int | None, float | None)


def _check_name(name: str) -> str:
    if not re.fullmatch(r"\w[\w-]{0,63}", name):
        raise ValueError(f"{name!r} cannot name a folder; use up to 64 letters, digits, _ and -")
    return name


#: A user's name for a slice, cell or arm. It becomes part of file names and column names.
Name = Annotated[str, AfterValidator(_check_name)]


class Config(BaseModel):
    """Refuses unknown keys and wrong values with a one-line ``UserError``."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    def __init__(self, /, **values: Any) -> None:
        try:
            super().__init__(**values)
        except ValidationError as error:
            first = error.errors()[0]
            place = ".".join(map(str, first["loc"]))
            cause = first["msg"].removeprefix("Value error, ")
            if first["type"] == "tuple_type":
                cause = f"needs a list, as in [{first['input']!r}]"
            raise UserError(f"{place}: {cause}" if place else cause) from None

    def changed(self, **values: Any) -> Self:
        """A checked copy with some values replaced."""
        return type(self)(**self.given() | values)

    def given(self) -> dict[str, Any]:
        """The values that were given, and not left to their defaults."""
        return {key: value for key, value in self if key in self.model_fields_set}

    def __repr_args__(self) -> list[tuple[str, Any]]:
        return list(self.given().items())

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, values: Any) -> Any:
        for key, value in values.items() if isinstance(values, dict) else ():
            if key not in cls.model_fields:
                close = difflib.get_close_matches(key, cls.model_fields, n=1)
                known = ", ".join(cls.model_fields)
                hint = f"did you mean {close[0]!r}?" if close else f"the keys are {known}"
                raise ValueError(f"unknown key {key!r}; {hint}")
            if isinstance(value, bool) and cls.model_fields[key].annotation in _NUMBERS:
                raise ValueError(f"{key} needs a number, not {value}")
        return values
