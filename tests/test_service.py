"""The service in docs/streaming.md, run as it is written there."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import fastols

ROOT = Path(__file__).parents[1]


def test_a_service_that_is_killed_goes_on_as_if_never_stopped(rng, tmp_path):
    page = (ROOT / "docs" / "streaming.md").read_text(encoding="utf-8")
    (script,) = re.findall(r"```python\n(# service.py.*?)```", page, re.DOTALL)
    events = [
        {"id": number, "x": {"price": price, "ads": ads}, "sold": 9 - 2 * price + ads + noise}
        for number, (price, ads, noise) in enumerate(rng.normal(size=(400, 3)).tolist(), 1)
    ]
    steady, wanted = fastols.Moments(halflife=1000, ridge=1.0), {}
    for event in events:
        wanted[event["id"]] = steady.predict(event["x"])
        steady.update(event["x"], event["sold"], times=event["id"])

    def start():
        variables = os.environ | {"PYTHONPATH": os.path.dirname(fastols.__path__[0])}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        return subprocess.Popen(
            [sys.executable, "-c", script], cwd=tmp_path, env=variables, **pipes
        )

    with start() as service:
        for event in events[:250]:
            print(json.dumps(event), file=service.stdin, flush=True)
            assert service.stdout.readline().split()[0] == str(event["id"])
        service.kill()
    assert service.returncode != 0
    assert fastols.Moments.load(tmp_path / "demand.npz").last_time == 200

    with start() as service:
        lines = service.communicate("\n".join(map(json.dumps, events)))[0].splitlines()
    predicted = {int(number): float(value) for number, value in map(str.split, lines)}
    assert predicted == pytest.approx({n: wanted[n] for n in range(201, 401)}, abs=1e-11)
    resumed = fastols.Moments.load(tmp_path / "demand.npz")
    assert resumed.fit().params.tolist() == steady.fit().params.tolist()
