"""What runs an ONNX model: onnxruntime, or tract on a Python that onnxruntime has no build for."""

from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

from numpy.typing import NDArray

from headwaiter.errors import Unavailable

Network = Callable[[dict[str, NDArray[Any]]], NDArray[Any]]
"""Gives its first output, from those of the inputs that it takes. Thread-safe."""

_INT8 = ("onnx/model_quantized.onnx", "model_quantized.onnx")
_FLOAT = ("onnx/model.onnx", "model.onnx")


class Engine(NamedTuple):
    load: Callable[[Path], Network]
    """Raises `ValueError` if the file is no model."""
    weights: tuple[str, ...]
    """The files that it can use, the best first."""


def _onnxruntime(weights: Path) -> Network:
    import onnxruntime
    from onnxruntime.capi.onnxruntime_pybind11_state import Fail, InvalidProtobuf

    options = onnxruntime.SessionOptions()
    # No thread pool: its idle threads spin, and callers bring threads of their own.
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    try:
        session = onnxruntime.InferenceSession(weights, options, providers=["CPUExecutionProvider"])
    except (InvalidProtobuf, Fail) as error:
        raise ValueError(error) from error
    names = [node.name for node in session.get_inputs()]
    return lambda inputs: session.run(None, {name: inputs[name] for name in names})[0]


def _tract(weights: Path) -> Network:
    import tract

    try:
        model = tract.onnx().load(weights)
        names = [model.input_name(index) for index in range(model.input_count())]
        runnable = model.into_model().into_runnable()
    except tract.TractError as error:
        raise ValueError(error) from error
    return lambda inputs: runnable.run([inputs[name] for name in names])[0].to_numpy()


ENGINES = {
    # int8 weights are twice as fast and a quarter of the download. tract takes 30 times as long on them.
    "onnxruntime": Engine(_onnxruntime, _INT8 + _FLOAT),
    "tract": Engine(_tract, _FLOAT),
}


def installed_engine() -> Engine:
    for name, engine in ENGINES.items():
        if find_spec(name):
            return engine
    raise Unavailable(
        "The embedding model needs onnxruntime or tract, and neither had a build for this platform. "
        "Try `pip install onnxruntime`, or use Python 3.11 to 3.14."
    )
