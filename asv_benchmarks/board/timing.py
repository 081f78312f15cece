"""Time the contenders of one workload in turn."""

import math
import time
import warnings
from dataclasses import dataclass

ROUNDS = 5
TURN = 0.15  # seconds for which one contender repeats its call
PAUSE = 0.15  # seconds for the last one's spinning threads to go idle
OUT_OF_THE_RACE = 3  # times the best peer's time


@dataclass
class Result:
    name: str
    seconds: float = math.inf  # the best call, for one step
    digits: float = 0.0


def race(workload, problem, rounds=ROUNDS):
    """Return fastols' result, and then the peers' from the fastest. One that raises is left out."""
    arguments = problem[: 3 if workload.weighted else 2]
    judge = problem.prediction_error if workload.predicts else problem.error
    with workload.context(), warnings.catch_warnings(action="ignore"):
        calls, results = {}, {}
        for name, prepare in ({"fastols": workload.ours} | workload.peers).items():
            try:
                call, read = prepare(*arguments)
                started = time.perf_counter()
                answer = call()
                seconds = (time.perf_counter() - started) / workload.steps
                results[name] = Result(name, seconds, -math.log10(judge(read(answer))) + 0.0)
                calls[name] = call
            except Exception as error:
                if name == "fastols":
                    raise
                print(f"({name} failed on {workload.name}: {type(error).__name__})")
        ours, *others = results.values()
        for _ in range(rounds):
            best = min((result.seconds for result in others), default=math.inf)
            for result in results.values():
                if result is ours or result.seconds < max(OUT_OF_THE_RACE * best, 0.3):
                    result.seconds = min(result.seconds, turn(calls[result.name]) / workload.steps)
    return ours, sorted(others, key=lambda result: result.seconds)


def turn(call, pause=PAUSE, length=TURN):
    time.sleep(pause)
    best, ended = math.inf, time.perf_counter()
    deadline = ended + length
    while ended < deadline:
        started = time.perf_counter()
        call()
        ended = time.perf_counter()
        best = min(best, ended - started)
    return best
