"""Local Parquet, Stata, CSV and TSV files, read as Arrow batches."""

from .options import FileOptions

try:
    from .reader import Files
except ModuleNotFoundError as error:
    raise ImportError(f'Reading files needs {error.name}: pip install "fastols[data]"') from error

__all__ = ["FileOptions", "Files"]
