"""`model.data`, in which statsmodels' `anova_lm`, influence measures and plots find names."""

import sys
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class ModelData:
    """A view of an `OLS` or `WLS` model."""

    _model: Any

    @property
    def row_labels(self) -> Any:
        return self._model._row_labels

    @property
    def xnames(self) -> list[str]:
        return self._model.exog_names

    param_names = xnames

    @property
    def ynames(self) -> str:
        return self._model.endog_names

    @property
    def orig_endog(self) -> Any:
        if self.row_labels is None:
            return self._model.endog
        return sys.modules["pandas"].Series(self._model.endog, self.row_labels, name=self.ynames)

    @property
    def orig_exog(self) -> Any:
        if self.row_labels is None:
            return self._model.exog
        return sys.modules["pandas"].DataFrame(self._model.exog, self.row_labels, self.xnames)

    @property
    def model_spec(self) -> "_Terms":
        if self._model._design is None:
            raise AttributeError("Only a model from a formula has terms. Make it with `ols`.")
        return _Terms(self._model._design, self.xnames)

    design_info = model_spec  # its name before statsmodels 0.15


@dataclass(frozen=True)
class _Term:
    factors: tuple[str, ...]
    text: str

    def name(self) -> str:
        return self.text

    __str__ = name


class _Terms:
    """What `anova_lm` reads of patsy's `DesignInfo` and of formulaic's `ModelSpec`."""

    def __init__(self, design: Any, column_names: list[str]) -> None:
        first = int(design.formula.intercept)
        slices = {
            _Term(term, design.formula.name_of(term)): slice(
                first + columns.start, first + columns.stop
            )
            for term, columns in design.term_columns.items()
        }
        self.column_names = column_names
        intercept, name = _intercept()
        self.terms = [intercept] * first + list(slices)
        self.term_names = [name] * first + list(map(str, slices))
        self._slices = [slice(0, 1)] * first + list(slices.values())
        self.design_info = self.model_spec = self  # it is taken for a frame that has one of those

    def get_slice(self, term: Any) -> Any:
        return self._slices[(self.term_names if isinstance(term, str) else self.terms).index(term)]

    slice = get_slice


def _intercept() -> tuple[Any, str]:
    """Return the term and the name by which statsmodels' formula engine knows an intercept."""
    import statsmodels.formula

    options = getattr(statsmodels.formula, "options", None)
    if options is None or options.formula_engine == "patsy":
        import patsy

        return patsy.INTERCEPT, "Intercept"
    import formulaic

    return formulaic.Formula("1")[0], "1"
