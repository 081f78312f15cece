"""What may cross into a kernel, from Python and from other kernels."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastols
from fastols._engine.moments.summary import Summary, plain_sums
from fastols._engine.rows.codes import look_up
from fastols._engine.rows.direct import predict_directly
from fastols._engine.solve.least_norm import classify


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("shape", [(20, 300), (20, 30), (300, 20)])
@pytest.mark.parametrize("model", [fastols.Ridge, fastols.LinearRegression])
def test_predictions_of_several_targets_follow_the_coefficients(rng, model, shape, dtype):
    X = rng.standard_normal(shape).astype(dtype)
    fitted = model().fit(X, X[:, :2])
    assert_allclose(fitted.predict(X), X @ fitted.coef_.T + fitted.intercept_, atol=1e-5)


@pytest.mark.parametrize(
    "wrong",
    [
        np.zeros(8, np.float32),
        np.zeros(8, np.int64),
        np.zeros(8, np.complex64),
        np.zeros(8, np.dtype(float).newbyteorder()),
        np.zeros(16)[::2],
        np.zeros((4, 2), order="F"),
        bytearray(64),
        [0.0] * 8,
        None,
    ],
    ids=repr,
)
def test_only_float64_in_c_order_reaches_a_pointer_to_floats(wrong):
    with pytest.raises(TypeError, match="float64 array in C order"):
        classify(wrong, 0)
    with pytest.raises(TypeError, match="float64 array in C order"):
        plain_sums(np.zeros(9), Summary(wrong, 1, 1))


@pytest.mark.parametrize("dtype", ["i4", "u8", "f8", "m8[s]"])
def test_only_int64_reaches_a_pointer_to_integers(dtype):
    sound = np.zeros(4, np.int64)
    with pytest.raises(TypeError, match="int64 array in C order"):
        look_up(sound, np.zeros(4, dtype), sound, 0, 0, 0)


@pytest.mark.parametrize("wrong", [np.zeros((4, 1), "f4"), np.zeros(4, "i1, f8")["f1"]])
def test_a_matrix_must_be_float64_with_whole_steps(wrong):
    with pytest.raises(TypeError, match="whole steps"):
        predict_directly(np.zeros(4), wrong, np.zeros(3), np.zeros(2), 0, 0)


def test_every_call_has_the_llvm_type_of_its_callee(python):
    """Apple's arm64 convention lays out a struct and its loose fields differently."""
    script = """
        from numba.core import event
        from fastols._engine.precompile import every_kernel
        from fastols._jit import cache

        def shape(returned, parameters):
            return str(returned), *map(str, parameters)

        cache.load = lambda name: None  # what is kept on disk has no IR
        with event.install_recorder("numba:compile") as compiles:
            names = {each.name for each in every_kernel() if each.compile()}
        dispatchers = {happening.data["dispatcher"] for _, happening in compiles.buffer}
        built = {
            name: compiled
            for dispatcher in dispatchers
            if (name := dispatcher.py_func.__qualname__) in names
            for compiled in dispatcher.overloads.values()
        }
        defined = {}
        for name, compiled in built.items():
            entry = compiled.library.get_function(compiled.fndesc.llvm_cfunc_wrapper_name)
            returned, *parameters = entry.global_value_type.elements
            defined[name] = shape(returned, parameters)

        direct, indirect = [], []
        for compiled in built.values():
            blocks = compiled.library.get_function(compiled.fndesc.llvm_func_name).blocks
            for call in (i for block in blocks for i in block.instructions if i.opcode == "call"):
                *arguments, callee = call.operands
                used = shape(call.type, [argument.type for argument in arguments])
                if callee.name in defined:
                    direct.append(used == defined[callee.name])
                elif callee.value_kind.name != "function":
                    indirect.append(used in defined.values())
        print(len(direct) > 100, direct.count(False), len(indirect) > 3, indirect.count(False))
    """
    assert python(script) == "True 0 True 0"
