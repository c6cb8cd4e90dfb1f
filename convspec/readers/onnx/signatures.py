"""What the onnx package does not know of operators' definitions: the types of onnxruntime's own, and allowed values."""

from __future__ import annotations

from collections.abc import Container

from convspec import limits

MS = "com.microsoft."

_FLOATS = ["float32", "float16", "bfloat16", "float64"]
_BYTES = ["int8", "uint8"]
TYPE_VARIABLES = {"T": _FLOATS, "U": _FLOATS, "Q": _BYTES, "R": _BYTES, "S": _BYTES, "I": ["int32", "int64"]}
"""What a letter may stand for. `X` may be any type, and any other word is one."""

_SIGNATURES = {  # the inputs' types, and the outputs'
    "Gelu QuickGelu Inverse": "T -> T",
    "FastGelu BiasGelu BiasSplitGelu FusedMatMul GridSample": "T T -> T",
    "BiasAdd FusedGemm FusedConv": "T T T T -> T",
    "GroupNorm": "T U U -> T",
    "SkipLayerNormalization SkipSimplifiedLayerNormalization": "T T T T T -> T float32 float32 T",
    "EmbedLayerNormalization": "int32 int32 T T T T T int32 int32 -> T int32 T",
    "Attention": "T T T int32 T T int32 -> T",
    "QAttention": "Q R T T T int32 Q R T -> T",
    "MultiHeadAttention": "T T T T int32 T T T int32 int32 -> T",
    "GroupQueryAttention": "T T T X X int32 int32 T T int64 T T float32 float32 T T int32 -> T",
    "RotaryEmbedding": "T int64 T T -> T",
    "QuantizeLinear": "T T X -> X",
    "DequantizeLinear": "X T X -> T",
    "QLinearConv": "Q float32 Q R float32 R float32 S int32 -> S",
    "QGemm": "Q float32 Q R float32 R int32 float32 S -> S",
    "QLinearAdd QLinearMul": "Q float32 Q Q float32 Q float32 Q -> Q",
    "QLinearWhere": "bool Q float32 Q Q float32 Q float32 Q -> Q",
    "QLinearConcat": f"float32 Q {'Q float32 Q ' * (limits.ONNX_LIST // 3)}-> Q",
    "QLinearSigmoid QLinearLeakyRelu QLinearSoftmax": "Q float32 Q float32 Q -> Q",
    "QLinearAveragePool QLinearGlobalAveragePool": "Q float32 Q float32 Q -> Q",
    "MatMulIntegerToFloat": "Q R T T Q R T -> T",
    "DynamicQuantizeMatMul": "float32 Q float32 Q float32 -> float32",
    "DynamicQuantizeLSTM": "T Q Q T int32 T T T T Q T Q -> T",
    "MatMulNBits": "T uint8 T X int32 T -> T",
    "MatMulBnb4": "T uint8 T -> T",
    "GatherBlockQuantized": "X I T X -> T",
    "GatherND": "X I -> X",
    "Trilu": "X int64 -> X",
}
SIGNATURES = {MS + name: types for names, types in _SIGNATURES.items() for name in names.split()}
SIGNATURES["SimplifiedLayerNormalization"] = "T U -> U float32"  # onnxruntime's name for `RMSNormalization`

_BLOCKS = [2**n for n in range(4, 63)]
ATTRIBUTE_VALUES: dict[str, dict[str, Container[int]]] = {
    "Mod": {"fmod": (0, 1)},
    "Cast": {"to": range(1, limits.INTEGER)},
    "QuantizeLinear": {"block_size": range(limits.INTEGER)},
    "DequantizeLinear": {"block_size": range(limits.INTEGER)},
    MS + "MatMulNBits": {"bits": (2, 4, 8), "block_size": _BLOCKS},
    MS + "MatMulBnb4": {"quant_type": (0, 1), "block_size": _BLOCKS[:5]},
    MS + "GatherBlockQuantized": {"block_size": _BLOCKS},
}
