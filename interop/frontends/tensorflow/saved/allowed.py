"""The operations that a saved graph may hold: those that only compute.

Any other might touch a file or the network, print, or call Python.
"""

import tensorflow as tf
from tensorflow.python.ops import (
    gen_bitwise_ops,
    gen_linalg_ops,
    gen_list_ops,
    gen_math_ops,
    gen_nn_ops,
    gen_optional_ops,
    gen_random_ops,
    gen_spectral_ops,
    gen_stateless_random_ops_v2,
)

_FAMILIES = (
    gen_bitwise_ops,
    gen_linalg_ops,
    gen_list_ops,
    gen_math_ops,
    gen_nn_ops,
    gen_optional_ops,
    gen_random_ops,
    gen_spectral_ops,
    gen_stateless_random_ops_v2,
)
_ARRAYS = """
    BatchToSpaceND Bitcast BroadcastArgs BroadcastGradientArgs BroadcastTo CheckNumerics
    ConcatOffset ConcatV2 ConjugateTranspose Const DepthToSpace Diag DiagPart DynamicPartition
    DynamicStitch EnsureShape ExpandDims ExtractImagePatches ExtractVolumePatches
    FakeQuantWithMinMaxArgs FakeQuantWithMinMaxVars FakeQuantWithMinMaxVarsPerChannel Fill Gather
    GatherNd GatherV2 Identity IdentityN InvertPermutation ListDiff LowerBound MatrixBandPart
    MatrixDiagPartV3 MatrixDiagV3 MatrixSetDiagV3 MirrorPad MirrorPadGrad OneHot OnesLike Pack Pad
    PadV2 PlaceholderWithDefault PreventGradient Rank Reshape ReverseSequence ReverseV2 Roll
    ScatterNd Shape ShapeN Size Slice Snapshot SpaceToBatchND SpaceToDepth SparseToDense Split
    SplitV Squeeze StopGradient StridedSlice StridedSliceGrad TensorScatterAdd TensorScatterMax
    TensorScatterMin TensorScatterSub TensorScatterUpdate TensorStridedSliceUpdate Tile Transpose
    Unique UniqueV2 UniqueWithCounts Unpack UnravelIndex UpperBound Where ZerosLike
"""
_IMAGES = """
    AdjustContrastv2 AdjustHue AdjustSaturation CombinedNonMaxSuppression CropAndResize HSVToRGB
    ImageProjectiveTransformV2 ImageProjectiveTransformV3 NonMaxSuppressionV3 NonMaxSuppressionV4
    NonMaxSuppressionV5 RGBToHSV ResizeArea ResizeBicubic ResizeBicubicGrad ResizeBilinear
    ResizeBilinearGrad ResizeNearestNeighbor ResizeNearestNeighborGrad ScaleAndTranslate
"""
_STATE = """
    AssignAddVariableOp AssignSubVariableOp AssignVariableOp ReadVariableOp ResourceGather
    ResourceGatherNd ResourceScatterAdd ResourceScatterUpdate VarHandleOp VariableShape
    RngReadAndSkip HashTableV2 MutableHashTableV2 LookupTableExportV2 LookupTableFindV2
    LookupTableImportV2 LookupTableSizeV2
"""
_CONTROL = """
    Assert Case DeviceIndex FakeParam If NoOp PartitionedCall Placeholder StatefulPartitionedCall
    StatelessCase StatelessIf StatelessWhile While
"""
_ON_GPU = "CudnnRNN CudnnRNNV3 CudnnRNNBackprop CudnnRNNBackpropV3"
"""Keras saves these beside each LSTM and GRU."""

ALLOWED_OPS = frozenset(
    [
        *(name for family in _FAMILIES for name in vars(family) if hasattr(tf.raw_ops, name)),
        *f"{_ARRAYS} {_IMAGES} {_STATE} {_CONTROL} {_ON_GPU}".split(),
    ]
)
