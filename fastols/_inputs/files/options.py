"""What a user can say about how a text file is written."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class FileOptions:
    """How a CSV or TSV file is written. For Parquet, only `na` counts."""

    sep: str | None = None  # None: settled by the header
    decimal: str = "."
    encoding: str = "utf-8"
    na: Sequence[str] = ()  # on top of the usual spellings; a bare str is one spelling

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
