"""How dates are spelt in text. The patterns suit both Python's and Arrow's regular expressions."""

ISO_DATE = r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?)?"
ZONE = r"(?:Z|[-+]\d\d(?::?\d\d)?| UTC)"

# A date, a month or a time in any common notation: 31.01.24, 2024/1/31, Jan 31, 2024, 9:30 PM.
_MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\.?"
)
_YEAR, _DAY = r"(?:1[5-9]|2[01])\d\d", r"[0-3]?\d(?:st|nd|rd|th)?"
_CLOCK = r"\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?\s?(?:[ap]m)?\s?[a-z]{0,4}(?:[-+][\d:]+)?"
_DATES = (
    rf"{_YEAR}[-/.年] ?\d\d?[-/.月] ?\d\d?[.日]?",
    rf"\d\d?[-/.] ?\d\d?[-/.] ?(?:{_YEAR}|\d\d)",
    rf"(?:{_DAY}\.?[-/ ]?{_MONTH}|{_MONTH}[-/ ]{_DAY}),?[-/ ]?(?:{_YEAR}|\d\d)",
    rf"{_YEAR}[-/ ]{_MONTH}(?:[-/ ]{_DAY})?",
    rf"{_YEAR}[-/m](?:0?[1-9]|1[0-2])|\d\d?/{_YEAR}|{_MONTH}[-/ ](?:{_YEAR}|\d\d)",
)
_WEEKDAY = r"(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? "
ANY_DATE = (
    rf"(?i:(?:{_WEEKDAY})?(?:{'|'.join(_DATES)})(?:,?[t ]\s*{_CLOCK})?|{_CLOCK}|\d{{8}}t\d+z?)"
)
