"""Networks stored as ONNX bytes in an array, and run without torch."""

from __future__ import annotations

import copy
import io
import os
import threading
import warnings
from collections.abc import Collection, Sequence
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np

from fanyan.errors import FanyanError, explained
from fanyan.learn.devices import uses_gpu
from fanyan.notes import Note
from fanyan.options import Device

if TYPE_CHECKING:
    import torch

OPSET = 18  # of ONNX's operators; the oldest torch and ONNX Runtime that we allow both have it
_GPU, _CPU = "CUDAExecutionProvider", "CPUExecutionProvider"
_opening = threading.Lock()


def export(
    module: torch.nn.Module,
    *examples: np.ndarray | torch.Tensor,
    free: Sequence[Collection[int]] | None = None,
) -> np.ndarray:
    """A module in evaluation mode as ONNX bytes, in a uint8 array that a run can store.

    Parameters
    ----------
    module
        On any device; it is left as it was. It returns a tensor or a tuple of tensors. It is
        traced, so Python loops and branches are fixed by the examples, whereas torch's own RNN,
        GRU and LSTM layers take sequences of any length.
    examples
        One small input for each argument of the module.
    free
        For each input, the axes whose size may differ from the example's. By default, the first.
    """
    import torch

    names = [f"input{number}" for number in range(len(examples))]
    axes = {
        name: {axis: f"{name}_{axis}" for axis in varying}
        for name, varying in zip(names, free or [[0]] * len(names), strict=True)
    }
    buffer: Any = io.BytesIO()
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")
        # The tracing exporter needs no further package, and leaves sequence lengths free.
        torch.onnx.export(
            copy.deepcopy(module).cpu().eval(),
            tuple(torch.as_tensor(example).cpu() for example in examples),
            buffer,
            input_names=names,
            dynamic_axes=axes,
            opset_version=OPSET,
            dynamo=False,
        )
    return np.frombuffer(buffer.getvalue(), np.uint8)


def evaluate(
    network: np.ndarray, *inputs: np.ndarray, device: Device = "cpu", threads: int = 1
) -> list[np.ndarray]:
    """The outputs of an exported network. Floating inputs are taken as float32.

    The session is opened once in each process and shared by its threads, so the array is all
    that has to reach a Dask worker.

    Parameters
    ----------
    network
        What `export` gave.
    inputs
        One array for each argument of the exported module.
    device
        ``cpu``, ``cuda``, or ``auto`` for a GPU if ONNX Runtime can use one.
    threads
        For this call. One suits work that is already spread over blocks; 0 takes every core.
    """
    with _opening:
        session = _session(network.tobytes(), provider(device), threads)
    used = {slot.name for slot in session.get_inputs()}  # the exporter drops the others
    feed = {
        f"input{number}": np.asarray(values, np.float32 if values.dtype.kind == "f" else None)
        for number, values in enumerate(inputs)
        if f"input{number}" in used
    }
    return session.run(None, feed)


def device_after_training(device: Device) -> Device:
    """Where to run a network that torch trained on `device`. ONNX Runtime may have no GPU."""
    return "cpu" if device == "cpu" else "auto"


def provider(device: Device) -> str:
    """ONNX Runtime's name for a device. Call it early to refuse a GPU that is not there."""
    refusal = Note(
        "ONNX Runtime finds no GPU. Install onnxruntime-gpu in place of onnxruntime, or give "
        "{--device=cpu}."
    )
    on_gpu = uses_gpu(device, _loads_gpu, refusal)
    return _GPU if on_gpu else _CPU


@cache
def _loads_gpu() -> bool:
    """Whether a session really gets the GPU. It is listed even where CUDA cannot be loaded."""
    if _GPU not in _runtime().get_available_providers():
        return False
    from onnx import TensorProto, helper

    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [1]) for name in "xy")
    graph = helper.make_graph([helper.make_node("Relu", ["x"], ["y"])], "probe", [x], [y])
    probe = helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", OPSET)])
    return _GPU in _session(probe.SerializeToString(), _GPU, 1).get_providers()


@cache
def _runtime() -> Any:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # read when the library loads
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    return onnxruntime


@lru_cache(maxsize=16)
def _session(content: bytes, provider: str, threads: int) -> Any:
    damaged = Note("The stored network cannot be used. Fit the run again")
    if b"location" in content:  # the key under which an ONNX tensor names an outside file
        raise FanyanError("{problem} (it refers to another file)", problem=damaged)
    runtime = _runtime()
    options = runtime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    with explained(damaged, Exception):  # its errors have no base class of their own
        return runtime.InferenceSession(content, options, providers=[provider])
