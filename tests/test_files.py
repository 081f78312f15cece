"""`Moments.save` and `Moments.load`."""

import json
import os
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from samples import ordinary

from fastols import Moments

SAMPLES = Path(__file__).with_name("data")


@pytest.fixture
def saved(rng, tmp_path):
    Moments().update(*ordinary(rng, 100, 2)).save(tmp_path / "model")
    return tmp_path / "model"


def rewrite(path, header=(), **arrays):
    with np.load(path) as archive:
        contents = dict(archive)
    text = json.dumps(json.loads(contents["header"].tobytes()) | dict(header))
    contents |= {"header": np.frombuffer(text.encode(), np.uint8)} | arrays
    with path.open("wb") as file:
        np.savez(file, **{name: array for name, array in contents.items() if array is not None})


def test_a_round_trip_keeps_every_bit_and_option(rng, tmp_path):
    X, Y = ordinary(rng, 300, 2, 2)
    X[0, 0] = np.nan
    moments = Moments(weight_kind="frequency", missing="drop")
    for _ in range(2):  # the first is empty
        moments.save(str(tmp_path / "größe 1.fastols"))
        assert pickle.dumps(
            Moments.load(tmp_path / "größe 1.fastols").__getstate__()["arrays"]
        ) == pickle.dumps(moments.__getstate__()["arrays"])
        moments.update({'"a",\n': X[:, 0], "größe": X[:, 1]}, Y, rng.random(300))
    loaded = Moments.load(tmp_path / "größe 1.fastols").update(X, Y)
    assert (loaded.names, loaded.n_missing, loaded.fit().coef.shape) == (
        ('"a",\n', "größe"),
        2,
        (2, 2),
    )
    assert loaded.nobs == loaded.sum_weights
    assert [path.name for path in tmp_path.iterdir()] == ["größe 1.fastols"]


def test_version_1_keeps_loading():
    """The sample holds these rows, and one more with a gap."""
    X = np.array([[1, 0], [2, 1], [3, 0], [4, 2], [5, 1]])
    y = [3, 8, 7, 16, 13]
    weights = [1, 2, 1, 3, 1]
    loaded = Moments.load(SAMPLES / "moments-version-1.npz")
    wanted = Moments(weight_kind="frequency").update(X, y, weights)
    assert (loaded.names, loaded.nobs, loaded.n_missing, loaded.fit().target_names) == (
        ("price", "ads"),
        8,
        1,
        ("sales",),
    )
    fits = loaded.update([[6, 3]], [20]).fit(), wanted.update([[6, 3]], [20]).fit()
    assert_allclose([fits[0].params[0], fits[0].bse[0]], [fits[1].params, fits[1].bse], rtol=1e-15)


def test_version_1_pickles_keep_loading():
    moments, fit = pickle.loads((SAMPLES / "moments-and-fit-version-1.pickle").read_bytes())
    wanted = Moments.load(SAMPLES / "moments-version-1.npz").fit()
    for result in (moments.fit(), fit):
        assert result.summary() == wanted.summary()


def test_every_truncation_is_refused(saved):
    whole = saved.read_bytes()
    for length in range(0, len(whole), 7):
        saved.write_bytes(whole[:length])
        with pytest.raises(ValueError, match="cut short or damaged"):
            Moments.load(saved)


def test_a_flipped_bit_is_refused_or_harmless(saved):
    whole, wanted, refusals = saved.read_bytes(), pickle.dumps(Moments.load(saved)), 0
    for place in range(0, len(whole), 5):
        saved.write_bytes(whole[:place] + bytes([whole[place] ^ 4]) + whole[place + 1 :])
        try:
            assert pickle.dumps(Moments.load(saved)) == wanted
        except ValueError:
            refusals += 1
    assert refusals > len(whole) / 10


class Trap:
    def __reduce__(self):
        return pytest.fail, ("a pickle in the file was run",)


@pytest.mark.parametrize(
    "write",
    [
        lambda file: file.write(b"x,y\n1,2\n"),
        lambda file: pickle.dump(Trap(), file),
        lambda file: np.save(file, np.ones(3)),
        lambda file: np.savez(file, weights=np.ones(3)),
        lambda file: np.savez(file, header=np.array([Trap()])),
    ],
)
def test_a_foreign_file_is_refused_and_never_run(tmp_path, write):
    with (tmp_path / "other").open("wb") as file:
        write(file)
    with pytest.raises(ValueError, match=r"Cannot load .*other.*`Moments.save` did not write it"):
        Moments.load(tmp_path / "other")


@pytest.mark.parametrize(
    ("header", "arrays", "message"),
    [
        ({"version": 3, "columns": "changed"}, {}, "format version 3, .* Upgrade fastols"),
        ({"version": "1"}, {}, "format version, '1', is not valid"),
        ({"formula": "y ~ a"}, {}, "formula"),
        ({"weight_kind": "other"}, {}, "`weight_kind` must be"),
        (
            {"columns": {"n_cols": 10**9, "features": None, "target_shape": [], "targets": None}},
            {},
            "do not match",
        ),
        (
            {"columns": {"n_cols": 2, "features": ["a"], "target_shape": [], "targets": None}},
            {},
            "list of columns",
        ),
        ({}, {"mean_lo": np.zeros(3)}, "'mean_lo' is damaged"),
        ({}, {"slack": np.full(4, np.nan)}, "sums are damaged"),
        ({}, {"exponent": np.full(4, 1e300)}, "sums are damaged"),
        ({}, {"eps": None}, "missing or damaged"),
    ],
)
def test_a_newer_or_inconsistent_file_is_refused(saved, header, arrays, message):
    rewrite(saved, header, **arrays)
    with pytest.raises(ValueError, match=f"Cannot load .*{message}"):
        Moments.load(saved)


def test_a_failed_save_leaves_the_old_file(saved, monkeypatch):
    def full_disk(descriptor):
        raise OSError("No space left on device")

    before = saved.read_bytes()
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        Moments().save(saved)
    assert (saved.read_bytes(), list(saved.parent.iterdir())) == (before, [saved])


@pytest.mark.skipif(os.name != "posix", reason="only there can a folder be synced")
def test_the_folder_is_synced_once_the_file_is_in_place(saved, monkeypatch):
    synced = []
    monkeypatch.setattr(os, "fsync", lambda at: synced.append((os.fstat(at), Moments.load(saved))))
    Moments().save(saved)
    wanted = [(saved.stat().st_ino, 100), (saved.parent.stat().st_ino, 0)]
    assert [(status.st_ino, moments.nobs) for status, moments in synced] == wanted


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2])
def test_a_file_cannot_fill_more_memory_than_it_takes_on_disk(saved, method):
    with zipfile.ZipFile(saved, "a", method) as archive, archive.open("more.npy", "w") as member:
        is_bomb = method != zipfile.ZIP_STORED
        shape = (2**21 if is_bomb else 2**50,)
        declared = {"descr": "<f8", "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(member, declared)
        member.write(bytes(2**24 * is_bomb))
    with pytest.raises(ValueError, match="cut short or damaged"):
        Moments.load(saved)


@pytest.mark.skipif(os.name != "posix", reason="needs links and modes")
def test_saving_keeps_links_and_permissions(saved):
    saved.chmod(0o640)
    (link := saved.with_name("latest")).symlink_to(saved)
    Moments().save(link)
    assert (link.is_symlink(), Moments.load(saved).nobs, saved.stat().st_mode & 0o777) == (
        True,
        0,
        0o640,
    )


def test_paths_that_do_not_exist(tmp_path):
    with pytest.raises(FileNotFoundError, match="nowhere"):
        Moments.load(tmp_path / "nowhere")
    with pytest.raises(FileNotFoundError, match="its folder does not exist"):
        Moments().save(tmp_path / "nowhere" / "model")
