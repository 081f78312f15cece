"""What a user can say about how a text file is written."""

from collections.abc import Sequence
from dataclasses import dataclass

# The spellings that pandas reads as missing.
USUAL_NA = (
    *("NA", "N/A", "n/a", "<NA>", "#N/A", "#NA", "#N/A N/A", "NULL", "null", "None"),
    *("NaN", "-NaN", "nan", "-nan", "1.#IND", "-1.#IND", "1.#QNAN", "-1.#QNAN"),
)


@dataclass(frozen=True)
class FileOptions:
    """How a CSV or TSV file is written. For other formats, only `na` counts."""

    sep: str | None = None  # None: settled by the header
    decimal: str = "."
    encoding: str = "utf-8"
    na: Sequence[str] = ()  # on top of the usual spellings; a bare str is one spelling
    keep_default_na: bool = True  # if not, only an empty cell and `na` are missing

    def __post_init__(self) -> None:
        if self.sep is not None and (len(self.sep.encode()) != 1 or self.sep in '"\r\n'):
            raise ValueError(
                f"`sep` must be one ASCII character, not a quote or a line end; got {self.sep!r}."
            )
        if self.decimal not in (".", ","):
            raise ValueError(f"`decimal` must be '.' or ','; got {self.decimal!r}.")
        try:
            "".encode(self.encoding)
        except LookupError:
            raise ValueError(
                f"`encoding` must be one that Python knows, such as 'cp1252' or 'utf-16'; got "
                f"{self.encoding!r}."
            ) from None
        spellings = [self.na] if isinstance(self.na, str) else self.na
        object.__setattr__(self, "na", tuple(str(spelling).strip() for spelling in spellings))

    @property
    def usual_na(self) -> tuple[str, ...]:
        """The spellings that are missing without being named, unless they may be a level."""
        usual = USUAL_NA if self.keep_default_na else ()
        return tuple(spelling for spelling in usual if spelling not in self.na)

    @property
    def gaps(self) -> tuple[str, ...]:
        """Every spelling that may be missing."""
        return ("", *self.na, *self.usual_na)
