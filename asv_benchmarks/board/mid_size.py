"""The board's rows for fits so short that handing work to another thread barely pays."""

from asv_benchmarks.board.odd import QUICKEST
from asv_benchmarks.board.workloads import dense


def board():
    for shape in [(10_000, 5), (10_000, 15), (20_000, 8), (50_000, 5), (100_000, 15)]:
        yield dense(*shape, rivals=QUICKEST)
