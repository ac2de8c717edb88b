"""What both training and inference tell a user whose port may not be to blame."""

from interop.numerics.precision import TF32, Precision


def lower_precision(precision: Precision, is_conclusive: bool = True) -> str:
    """For a run that fails as stated, and would not at this precision."""
    agrees = f"the run would agree at {precision.name}"
    if not is_conclusive:
        agrees = f"no step would fail, but the run would be inconclusive, at {precision.name}"
    state = f"state that with --precision {precision.name}"
    if precision is not TF32:
        return f"{agrees}. If the port computes in it, {state}"
    return (
        f"{agrees}, which recent NVIDIA GPUs use for float32 products. If the port ran on one, "
        f"{state}, or turn it off: in PyTorch and TorchSharp, backends.cuda.matmul.allow_tf32 and "
        "backends.cudnn.allow_tf32 = False; in TensorFlow, "
        "tf.config.experimental.enable_tensor_float_32_execution(False); in ONNX Runtime, the "
        "CUDA provider's use_tf32 = 0; or anywhere, NVIDIA_TF32_OVERRIDE=0"
    )


def our_fault(difference: str) -> str:
    return (
        "tfmirror's float64 copy of the model is not what the model's own call gives: "
        f"{difference}. That is no fault of the port, which cannot be judged against this model"
    )
