"""Small ONNX models as text, for the tests of the operators and for the hunt that changes them at random."""

MS = "com.microsoft."
A = "s = Shape(x) a = Gather(s, #0) a1 = Unsqueeze(a, #[0]) f = Cast<to=1>(a)"
"""The first size of `x` as a number, as a list and as a float."""
AB = "float[A] x, float[B] w"
IMAGE = "float[1, 2, A, B] x"
U8 = "q = Cast<to=2>(x) v = Cast<to=2>(w) o = Cast<to=2>(#0)"
STEP = "(int64 i, bool c, float[] h) => (bool d, float[] g, float[] e)"

# The inputs, the nodes, which give `y` and perhaps `y2` and `y3`, and the operator set if it is not 18
CASES = {
    # Arithmetic on sizes
    "range": ("float[A] x", f"{A} y = Range(#2, a, #2)"),
    "range backwards": ("float[A] x", f"{A} y = Range(a, #1, #-2)"),
    "range of floats": ("float[A] x", f"{A} y = Range(#0.5, f, #1.5)"),
    "range before its time": (
        AB,
        f"{A} o = ConstantOfShape<value=int64[1] {{1}}>(a1) n = NonZero(o) y = Gather(w, n)",
    ),
    "filled": ("float[A] x", f"{A} n = Sub(a1, #[2]) y = ConstantOfShape(n)"),
    "chosen size": ("float[A] x", f"{A} c = Less(a1, #[3]) n = Where(c, #[7], a1) y = ConstantOfShape(n)"),
    "logic": (
        "float[A] x",
        f"{A} c = Greater(a1, #[2]) m = Mod(a1, #[2]) e = Cast<to=9>(m) d = Not(e) o = Xor(c, d) n = Cast<to=7>(o)"
        " y = Tile(x, n)",
    ),
    "root": ("float[A] x", f"{A} r = Sqrt(f) n = Cast<to=7>(r) y = Range(#0, n, #1)"),
    "square": ("float[A] x", f"{A} n = Pow(a, #2) y = Range(#0, n, #1)"),
    "rounded scale": ("float[A] x", f"{A} r = Mul(f, #0.7) n = Cast<to=7>(r) y = Range(#0, n, #1)"),
    "round to even": ("float[A] x", f"{A} h = Div(f, #2.0) r = Round(h) n = Cast<to=7>(r) y = Range(#0, n, #1)"),
    "towards zero": ("float[A] x", f"{A} m = Sub(#1, a) d = Div(m, #2) n = Abs(d) y = Range(#0, n, #1)"),
    "sign": (
        "float[A] x",
        f"{A} m = Sub(f, #4.0) d = Div(m, #3.0) b = Abs(d) r = Floor(b) g = Sign(d) p = Mul(r, g) n = Cast<to=7>(p)"
        " y = Range(#-3, n, #1)",
    ),
    "remainder": ("float[A] x", f"{A} m = Sub(#3, a) n = Mod<fmod=1>(m, #2) y = Range(#-2, n, #1)"),
    "by zero": ("float[A] x", f"{A} m = Sub(a, #1) n = Div(#6, m) y = Range(#0, n, #1)"),
    "ratio of sizes": (
        "float[A] x",
        f"{A} m = Mul(a, #3) g = Cast<to=1>(m) r = Div(g, f) n = Cast<to=7>(r) y = Range(#0, n, #1)",
    ),
    "chosen float": (
        "float[A] x",
        f"{A} c = Less(a, #5) h = Div(f, #2.0) r = Where(c, #7.0, h) n = Cast<to=7>(r) y = Range(#0, n, #1)",
    ),
    "a list of one as a number": (
        "float[A] x",
        f"{A} e = Slice(s, #[0], #[0]) n = Reshape(a1, e) y = Range(#0, n, #1)",
    ),
    "product of sizes": ("float[A, B] x", "s = Shape(x) n = ReduceProd(s) y = Reshape(x, n)"),
    "size as a value": ("float[A] x", f"{A} r = Log(f) y = Mul(x, r)"),
    # Rearranging, and empty tensors
    "zero copies": ("float[A, B] x", f"{A} h = Div(a1, #[2]) n = Concat<axis=0>(h, #[-1]) y = Reshape(x, n)"),
    "zero cannot copy": ("float[A, 2] x", f"{A} h = Div(a1, #[2]) n = Concat<axis=0>(h, #[4]) y = Reshape(x, n)"),
    "allowzero": ("float[A] x", "e = Slice(x, #[2], #[9]) y = Reshape<allowzero=1>(e, #[3, 0])"),
    "empty slice": ("float[A] x", "e = Slice(x, #[2], #[-1]) y = Concat<axis=0>(x, e) y2 = ReduceMax(e)"),
    "backward slice": ("float[A] x", "y = Slice(x, #[-3], #[9223372036854775807], #[0], #[-2])"),
    "expand to nothing": (AB, f"{A} n = Sub(a1, #[1]) y = Expand(w, n)"),
    "uneven split": ("float[A] x", "y, y2, y3 = Split<num_outputs=3>(x)"),
    "split by sizes": ("float[A] x", f"{A} m = Sub(a1, #[2]) n = Concat<axis=0>(#[2], m) y, y2 = Split(x, n)"),
    "flatten": ("float[A, B, 2] x", "y = Flatten<axis=2>(x) y2 = Flatten<axis=0>(x)"),
    "pad and crop": ("float[A] x", "y = Pad(x, #[-3, 1])"),
    "pad to a size": ("float[A] x", f"{A} m = Sub(#[3], a1) n = Concat<axis=0>(#[0], m) y = Pad(x, n)"),
    "reflect": ("float[A] x", 'y = Pad<mode="reflect">(x, #[2, -1])'),
    "pad by a value": ("float[A] x, float v", "y = Pad(x, #[1, 1], v)"),
    "sequence": (
        "float[A, 3] x",
        "p = SplitToSequence<axis=1, keepdims=0>(x) e = SequenceErase(p, #0) y = SequenceAt(e, #-1)"
        " i = SequenceInsert(e, y) y2 = ConcatFromSequence<axis=0, new_axis=1>(i) y3 = SequenceLength(e)",
    ),
    # Indices
    "table of positions": ("float[A] x", f"{A} i = Range(#0, a, #1) y = Gather(#[1.0, 2.0, 3.0], i)"),
    "shifted positions": (AB, f"{A} r = Range(#0, a, #1) i = Sub(#1, r) u = Unsqueeze(i, #[0]) y = Gather(w, u)"),
    "clamped positions": (
        AB,
        f"{A} r = Range(#0, a, #1) t = Size(w) l = Sub(t, #1) i = Clip(r, #0, l) y = Gather(w, i)",
    ),
    "buckets of distances": (
        "float[A] x, float[7] w",
        f"{A} r = Range(#0, a, #1) t = Sub(r, #5) d = Abs(t) c = Less(d, #2) g = Cast<to=1>(d) h = Div(g, #2.0)"
        " l = Log(h) n = Cast<to=7>(l) p = Add(n, #2) m = Min(p, #6) i = Where(c, d, m) y = Gather(w, i)",
    ),
    "relative positions": (
        "float[A] x, float[B] w",
        f"{A} b = Size(w) r = Range(#0, a, #1) c = Unsqueeze(r, #[1]) o = Mul(c, #0) l = Sub(b, #1) e = Add(o, l)"
        " k = Concat<axis=1>(c, e) t = Concat<axis=1>(c, o) g = Gather<axis=1>(k, #0) m = Mul(g, b)"
        " p = ScatterND(k, t, m) i = ReduceSum(p, #[1]) u = Unsqueeze(x, #[1]) v = Mul(u, w) z = Reshape(v, #[-1])"
        " y = Gather(z, i)",
    ),
    "unfolded windows": (
        AB,
        f"{A} r = Range(#0, a, #2) t = Unsqueeze(#[0, 1, 2], #[1]) i = Add(r, t) y = Gather(w, i)",
    ),
    "uneven positions": ("float[2, A] x", "y = Gather<axis=1>(x, #[0, 2, -4])"),
    "a position from a size": (AB, f"{A} y = Gather(w, a)"),
    "tuples": (
        "float[A] x, float[3, B, 2] w",
        f"{A} r = Range(#0, a, #1) u = Unsqueeze(r, #[1]) h = Div(u, #2) i = Concat<axis=1>(u, h) y = GatherND(w, i)"
        " y2 = ScatterND(w, i, y)",
    ),
    "batched tuples": ("float[2, A, 3] x, int64[2, B, 1] i", "y = GatherND<batch_dims=1>(x, i)"),
    "scatter tuples": ("float[3, A] x, int64[2, 1] i, float[2, B] u", "y = ScatterND(x, i, u)"),
    "elements": ("float[2, A] x, int64[3, B] i", "y = GatherElements(x, i)"),
    "scatter elements": ("float[2, 3] x, int64[2, A] i, float[2, B] u", "y = ScatterElements(x, i, u)"),
    "top": ("float[2, A] x", "y, y2 = TopK(x, #[3])"),
    "search": ("float[A, 2] x", "e = Slice(x, #[2], #[9]) y = ArgMax<keepdims=0>(e)"),
    "search for nothing": ("float[A, B] x", "e = Slice(x, #[1, 1], #[9, 9]) y = ArgMin(e)"),
    "optional": ("float[A] x", "o = Optional(x) p = Identity(o) y = OptionalGetElement(p)"),
    "one hot": ("int64[A, 2] x", f"{A} y = OneHot<axis=1>(x, a, #[0.0, 1.0])"),
    "lengths": ("float[A, 2] x", "y = ReverseSequence(x, #[1, 3])"),
    "reverse": ("float[2, A] x, int64[B] n", "y = ReverseSequence(x, n)"),
    "cache": ("float[1, A, 2] x, float[1, B, 2] u", "y = TensorScatter(x, u)", 24),
    # Broadcasts and products
    "where": ("float[A, 1] x, float[B, 2] w", "c = Greater(x, w) y = Where(c, x, #0.0) y2 = And(c, c)"),
    "power": (AB, "y = Pow(x, w)"),
    "einsum": ("float[2, A, 3] x, float[B, 4] w", 'y = Einsum<equation="...ij,ik->...kj">(x, w)'),
    "diagonal": ("float[A, B] x", 'y = Einsum<equation="ii">(x)'),
    "determinant": ("float[2, A, B] x", "y = Det(x)"),
    "vector product": ("float[A] x, float[2, B, 3] w", "y = MatMul(x, w)"),
    "gemm": ("float[A, 3] x, float[B, 1] c, float[3, C] w", "y = Gemm(x, w, c)"),
    # Windows
    "pool past the input": ("float[1, 1, A] x", "y, y2 = MaxPool<kernel_shape=[2], strides=[2]>(x)"),
    "two pools": (
        "float[1, 1, A] x",
        "p = AveragePool<kernel_shape=[2], strides=[2]>(x) y = LpPool<kernel_shape=[3], strides=[3]>(p)",
    ),
    "computed filters": ("float[1, A, 3] x, float[2, B, C] v", "w = Relu(v) y = Conv(x, w)"),
    "computed bias": ("float[1, 2, 3] x, float[2, A, 2] v, float[B] b", "w = Relu(v) y = ConvTranspose(x, w, b)"),
    "deformable": ("float[1, 1, A, 3] x, float[1, 1, 2, 2] w, float[1, 8, B, 2] o", "y = DeformConv(x, w, o)", 22),
    "blocks": ("float[1, A, B] x", "y = Col2Im(x, #[3, 2], #[2, 1])"),
    "unpool": ("float[1, 1, A] x, int64[1, 1, B] i", "y = MaxUnpool<kernel_shape=[2], strides=[2]>(x, i)"),
    "shrink": (IMAGE, 'y = Resize<mode="cubic">(x, , #[1.0, 1.0, 0.5, 1.5])'),
    "resize the channels": ("float[1, A, 2, 2] x", 'y = Resize<mode="linear">(x, , , #[1, 2, 3, 3])'),
    "sample": ("float[A, 2, 3, 3] x, float[B, 4, 5, C] g", "y = GridSample(x, g)"),
    "grid": ("float[A, 2, B] x", "y = AffineGrid(x, #[2, 1, 4, 5])", 20),
    "regions": ("float[1, 2, 4, 4] x, float[A, B] r, int64[C] i", "y = RoiAlign<output_height=2>(x, r, i)"),
    "centre crop": ("float[A, B] x", "y = CenterCropPad(x, #[3, 2])"),
    # Norms and losses
    "computed norm": ("float[2, A] x, float[B] v", "w = Relu(v) y, y2, y3 = LayerNormalization(x, w)"),
    "computed instance norm": ("float[1, A, 3] x, float[B] v", "w = Relu(v) y = InstanceNormalization(x, w, w)"),
    "computed batch norm": ("float[1, A, 3] x, float[B] v", "w = Relu(v) y = BatchNormalization(x, w, w, w, w)"),
    "root mean square": ("float[2, A] x", "y = RMSNormalization(x, #[1.0, 2.0, 3.0])", 23),
    "loss": ("float[A, 3, B] x, int64[A, B] t", 'y, y2 = SoftmaxCrossEntropyLoss<reduction="none">(x, t)'),
    # Signals
    "fourier": ("float[1, A, B] x", "y = DFT(x)"),
    "one-sided fourier": ("float[1, A, 1] x", "y = DFT<onesided=1>(x)"),
    "short-time fourier": ("float[1, A, 1] x", "y = STFT(x, #2, , #3)"),
    "window": ("float[A] x", f"{A} y = HannWindow(a)"),
    # Recurrent layers and attention
    "lstm": (
        "float[A, 2, B] x, float[2, 12, 2] w, float[2, 12, 3] r, float[2, C, 3] h",
        'y, y2, y3 = LSTM<hidden_size=3, direction="bidirectional">(x, w, r, , , h, h)',
    ),
    "gru": (
        "float[3, A, 2] x, float[1, 3, 2] w, float[1, 3, B] r, int32[C] n",
        "y, y2 = GRU<hidden_size=1>(x, w, r, , n)",
    ),
    "attention": ("float[1, A, 3, 2] x, float[1, B, 4, C] k", "y = Attention(x, k, k)", 23),
    "attention with a past": (
        "float[1, 2, A] x, float[1, 2, B, 2] p, float[C, 4] m",
        "y, y2, y3 = Attention<q_num_heads=2, kv_num_heads=2>(x, x, x, , p, p)",
        23,
    ),
    "rotary": ("float[1, 2, A, 4] x, float[1, B, 2] c", "y = RotaryEmbedding(x, c, c)", 23),
    # Quantized operators
    "per channel": (
        "float[2, A] x",
        "q = QuantizeLinear(x, #[1.0, 2.0, 3.0]) y = DequantizeLinear(q, #1.0) y2 = Identity(q)",
    ),
    "per block": ("float[2, A] x, float[2, B] w", "y = QuantizeLinear<block_size=2>(x, w)", 21),
    "dynamic": (
        "float[1, A, B] x",
        "q, y2, y3 = DynamicQuantizeLinear(x) v = Cast<to=2>(filters) y = ConvInteger(q, v, y3)",
    ),
    "quantized product": ("float[2, A] x, float[B, 3] w", f"{U8} y = QLinearMatMul(q, #1.0, o, v, #1.0, o, #1.0, o)"),
    "scales for each filter": (
        "float[1, 2, 3] x, float[A, 2, 3] w, float[B] s",
        f"{U8} y = QLinearConv(q, #1.0, o, v, s, o, #1.0, o)",
    ),
    "quantized sum": (AB, f"{U8} y = {MS}QLinearAdd(q, #1.0, o, v, #1.0, o, #1.0, o)"),
    "quantized concat": (
        "float[2, A] x, float[3, B] w",
        f"{U8} y = {MS}QLinearConcat<axis=0>(#1.0, o, q, #1.0, o, v, #1.0, o)",
    ),
    "quantized gemm": ("float[2, A] x, float[3, B] w", f"{U8} y = {MS}QGemm<transB=1>(q, #1.0, o, v, #1.0, o)"),
    "quantized pool": (
        "float[1, A, 3, B] x, float[1] w",
        f"{U8} y = {MS}QLinearGlobalAveragePool<channels_last=1>(q, #1.0, o, #1.0, o)",
    ),
    "integers to floats": ("float[2, A] x, float[B, 3] w", f"{U8} y = {MS}MatMulIntegerToFloat(q, v, #1.0, #1.0)"),
    "four bits": (
        "float[2, A] x, uint8[3, 1, 8] w, float[3] z",
        f"t = Tile(x, #[1, 4]) y = {MS}MatMulNBits<K=16, N=3, bits=4, block_size=16>(t, w, z)",
    ),
    "quantized lstm": (
        "float[A, 1, B] x, uint8[1, 2, 12] w, uint8[1, 3, 12] r, uint8[1] z",
        f"y, y2 = {MS}DynamicQuantizeLSTM<hidden_size=3>(x, w, r, , , , , , #[1.0], z, #[1.0], z)",
    ),
    # onnxruntime's fused operators
    "biased gelu": ("float[2, A] x, float[B] w", f"g = {MS}BiasGelu(x, w) y = {MS}Gelu(g)"),
    "fused conv": ("float[1, A, B] x", f'y = {MS}FusedConv<activation="Relu">(x, filters)'),
    "fused product": ("float[2, A, 3] x, float[C, B] w", f"y = {MS}FusedMatMul<transA=1, transB=1>(x, w)"),
    "skip norm": ("float[2, 2, A] x, float[B, 2] w", f"y = {MS}SkipLayerNormalization(x, w, #[1.0, 2.0])"),
    "embedding norm": (
        "int32[2, A] x, float[5, 2] w, float[3, 2] p",
        f"y, y2 = {MS}EmbedLayerNormalization(x, , w, p, , #[1.0, 1.0], #[1.0, 1.0])",
    ),
    "self-attention": (
        "float[2, A, B] x, float[2, 12] w, float[12] b, int32[2, C] m",
        f"y = {MS}Attention<num_heads=2>(x, w, b, m)",
    ),
    "multi-head": ("float[1, 3, A] x, float[1, B, C] k", f"y = {MS}MultiHeadAttention<num_heads=2>(x, k, k)"),
    "group query": (
        "float[1, A, 16] x, float[1, B, 8] k, float[1, 1, C, 8] p",
        "s = Shape(x) a = Gather(s, #1) t = Shape(p) c = Gather(t, #2) l = Add(a, c) n = Cast<to=6>(l)"
        " m = Sub(l, #[1]) e = Cast<to=6>(m)"
        f" y, y2, y3 = {MS}GroupQueryAttention<num_heads=2, kv_num_heads=1>(x, k, k, p, p, e, n)",
    ),
    # Control flow
    "if on a size": (
        "float[A] x",
        f"{A} c = Greater(a, #2) y = If(c)<then_branch=t () => (float[] p) {{ r = Reshape(x, #[2, -1])"
        " p = ReduceSum<keepdims=0>(r, #[0]) }, else_branch=e () => (float[] q) { q = Concat<axis=0>(x, x) }>",
    ),
    "if that gives a size": (
        "float[A] x",
        f"{A} c = Greater(a, #2) n = If(c)<then_branch=t () => (int64[] p) {{ p = Sub(a1, #[2]) }},"
        " else_branch=e () => (int64[] q) { q = Identity(#[5]) }> y = ConstantOfShape(n)",
    ),
    "if on the rank": (
        "float[A, 2] x",
        f"{A} c = Equal(a, #1) z = If(c)<then_branch=t () => (float[] p) {{ p = Squeeze(x, #[0]) }},"
        " else_branch=e () => (float[] q) { q = Identity(x) }> y = Transpose<perm=[1, 0]>(z)",
    ),
    "a squeeze that may drop the batch": ("float[A, 1, 2] x", "s = Squeeze(x) y = Transpose<perm=[1, 0]>(s)"),
    **{
        f"{name} of too little": (
            "float[1, 2, A] x",
            f"p = {name}<{options}>(x) y = ReduceMean(p, #[2]) y2 = Relu(p)",
            19,
        )
        for name, options in {
            "MaxPool": "kernel_shape=[7], strides=[2], pads=[1, 0]",
            "AveragePool": "kernel_shape=[4]",
            "LpPool": "kernel_shape=[7], strides=[2], ceil_mode=1",
        }.items()
    },
    "a convolution after a pool of too little": (
        "float[1, 2, A] x",
        "p = MaxPool<kernel_shape=[5], strides=[2]>(x) y = Conv<pads=[1, 1]>(p, filters)",
    ),
    "loop over a size": (
        AB,
        f"{A} y, y2 = Loop(a, #True, x)<body=b {STEP} {{ d = Identity(c) e = Gather(w, i) g = Add(h, e) }}>",
    ),
    "growing loop": (
        AB,
        f"{A} y, y2 = Loop(a, #True, x)<body=b {STEP} {{ d = Identity(c) g = Concat<axis=0>(h, w) e = Relu(w) }}>",
    ),
    "short loop": (
        AB,
        f"y, y2 = Loop(#2, #True, x)<body=b {STEP} {{ d = Identity(c) g = Concat<axis=0>(h, h) e = Add(x, w) }}>",
    ),
    "scan": (
        "float[A] x, float[B, C] w",
        "y, y2 = Scan<num_scan_inputs=1, scan_input_axes=[1], scan_output_axes=[1],"
        " body=b (float[] h, float[] u) => (float[] g, float[] e) { g = Add(h, u) e = Relu(u) }>(x, w)",
    ),
}

GROUPED = f"y, y2, y3 = {MS}GroupQueryAttention<num_heads=2, kv_num_heads=1>"
NBITS = f"y = {MS}MatMulNBits<K=32, N=2, bits=4, block_size=16>"
# Arguments at the edge of what an operator takes, as in `CASES`
EDGES = {
    "elements of an empty axis": ("float[A, 2] x, int64[B, 2] i", "e = Slice(x, #[1], #[9]) y = GatherElements(e, i)"),
    "rows of an empty axis": ("float[A, 2] x, int64[B] i", "e = Slice(x, #[1], #[9]) y = Gather(e, i)"),
    "several values to pad with": ("float[A] x, float[B, 1] v", "y = Pad(x, #[1, 1], v)"),
    "reflect and crop to nothing": ("float[A] x", 'y = Pad<mode="reflect">(x, #[-3, -1])'),
    "edge and crop to nothing": ("float[A, B] x", 'y = Pad<mode="edge">(x, #[0, -2, 0, 0])'),
    "regions of an empty batch": (
        "float[A, 2, 4, 4] x, float[B, 4] r, int64[B] i",
        "e = Slice(x, #[1], #[9]) y = RoiAlign(e, r, i)",
    ),
    "regions of a later sample": ("float[A, 2, 4, 4] x, float[2, 4] r", "y = RoiAlign(x, r, #[0, 2])"),
    "instance norm of nothing": ("float[1, A, 0] x", "y = InstanceNormalization(x, #[1.0, 2.0], #[1.0, 2.0])"),
    "attention to nothing": ("float[1, 1, A, 2] x", "k = Slice(x, #[2], #[9], #[2]) y = Attention(x, k, k)", 23),
    "self-attention's mask": (
        "float[2, A, 2] x, float[2, 12] w, float[12] b, int32[B, C] m",
        f"y = {MS}Attention<num_heads=2>(x, w, b, m)",
    ),
    "multi-head mask": (
        "float[2, 1, 4] x, float[2, A, 4] k, int32[B, C] m",
        f"y = {MS}MultiHeadAttention<num_heads=2>(x, k, k, , m)",
    ),
    "a length for each sample": (
        "float[A, 1, 16] x, float[A, 1, 8] k, int32[B] e",
        f"n = Cast<to=6>(#1) {GROUPED}(x, k, k, , , e, n)",
    ),
    **{
        f"a cache whose last position is {last}": (
            "float[1, A, 16] x, float[1, A, 8] k, float[1, 1, B, 8] p",
            f"n = Cast<to=6>(#3) e = Cast<to=6>(#[{last}]) {GROUPED}(x, k, k, p, p, e, n)",
        )
        for last in (0, 2, 4)
    },
    "a zero point for each scale": (
        "float[2, 2] x, float[3, 2] w, float[A] s, uint8[B] z",
        f"{U8} y = {MS}QGemm<transB=1>(q, #1.0, o, v, s, z)",
    ),
    "one side of a complex transform": ("float[1, A, B] x", "y = DFT<onesided=1>(x)"),
    "the inverse of one side": ("float[1, 3, A] x", "y = DFT<onesided=1, inverse=1>(x)"),
    "a split without a count": ("float[A] x", "y, y2 = Split(x)"),
    "an empty packed weight": ("float[2, 32] x, uint8[A, B, 0] w, float[C] z", f"{NBITS}(x, w, z)"),
    "packed scales": ("float[2, 32] x, uint8[2, 2, 8] w, float[A, B] z", f"{NBITS}(x, w, z)"),
    "packed zero points": ("float[2, 32] x, uint8[2, 2, 8] w, float[A] z, uint8[B] p", f"{NBITS}(x, w, z, p)"),
    "float zero points": ("float[2, 32] x, uint8[2, 2, 8] w, float[4] z, float[A, B] p", f"{NBITS}(x, w, z, p)"),
    "the block of each feature": (
        "float[2, 32] x, uint8[2, 2, 8] w, float[4] z, int32[A] i",
        f"g = Tile(i, #[8]) {NBITS}(x, w, z, , g)",
    ),
    "bitsandbytes' weights": (
        "float[2, 8] x, uint8[A, 4] w, float[B] z",
        f"t = Tile(x, #[1, 2]) y = {MS}MatMulBnb4<K=16, N=2, quant_type=0, block_size=16>(t, w, z)",
    ),
    "a packed table": (
        "uint8[3, 32] x, float[3, A] z, uint8[3, B] p",
        f"y = {MS}GatherBlockQuantized<block_size=16>(x, #[0, 2], z, p)",
    ),
    "one diagonal and one axis": ("float[2, 3] x, int64[A] k, int64[B] i", "y = Trilu(x, k) y2 = CumSum(x, i)"),
    "stored labels": ("float[2, A] x", "y = SoftmaxCrossEntropyLoss(x, #[5, 3])"),
    "an ignored label": ("float[2, A] x", "y = NegativeLogLikelihoodLoss<ignore_index=-100>(x, #[-100, 3])"),
    "unpooling no channels": ("float[1, 0, A] x, int64[1, 0, B] i", "y = MaxUnpool<kernel_shape=[2]>(x, i)"),
    "deforming no channels": (
        "float[1, A, 2, 2] x, float[1, A, 2, 2] w, float[1, 8, 1, 1] o",
        "e = Slice(x, #[1], #[9], #[1]) v = Slice(w, #[1], #[9], #[1]) y = DeformConv(e, v, o)",
        22,
    ),
    "a zero point for each column": (
        "float[2, 2] x, float[2, 3] w, uint8[A, B] z",
        f"{U8} t = Expand(z, #[1, 3]) y = MatMulInteger(q, v, o, t)",
    ),
    "random values": ("float[A, B] x", "y = Multinomial<sample_size=3>(x) y2 = RandomNormal<shape=[2, 3]>()"),
    "pooled regions": (
        "float[1, A, 4, 4] x, float[B, C] r",
        "t = Pad(r, #[0, 0, 0, 2]) y = MaxRoiPool<pooled_shape=[2, 3]>(x, t)",
    ),
    "rotary positions": (
        "float[1, 2, A] x, int64[1, B] p, float[3, C] c",
        f"y = {MS}RotaryEmbedding<num_heads=2>(x, p, c, c)",
    ),
    "rotary from an offset": ("float[1, 2, A, 4] x, float[B, C] c", f"y = {MS}RotaryEmbedding(x, #[0], c, c)"),
    "rotary heads": ("float[1, 2, A] x, float[3, B] c", f"y = {MS}RotaryEmbedding(x, #[0], c, c)"),
    "rotary on part of a head": (
        "float[1, 2, A, B] x, float[3, C] c",
        f"t = Tile(x, #[1, 1, 1, 2]) y = {MS}RotaryEmbedding<num_heads=2, rotary_embedding_dim=4>(t, #[0], c, c)",
    ),
    "standard operators under another name": (
        "float[A, B] x",
        f"y = {MS}Trilu(x) y2 = {MS}GatherND(x, #[1, 2])",
    ),
    "other sampling": ("float[A, 2, 3, 3] x, float[B, 2, 1, C] g", f"y = {MS}GridSample(x, g)"),
    "a column of indices through arithmetic": (
        "float[A, B] x",
        "s = Shape(x) a = Gather(s, #0) r = Range(#0, a, #1) u = Unsqueeze(r, #[1]) c = Concat<axis=1>(u, u)"
        " k = Unsqueeze(#[0, 1], #[0]) m = Add(c, k) i = Unsqueeze(m, #[0]) y = GatherND(x, i)",
    ),
    "a window of nothing": ("float[A] x", f"{A} n = Sub(a, #2) y = HannWindow(n)"),
    "constants under any name": (
        "float[A] x",
        'y = Constant<other=[1, 2]>(x) y2 = Constant<value_int=3.0, value_ints=[1]>() y3 = Constant<value="a">()',
        9,
    ),
    "a convolution of padding alone": (
        "float[1, 2, A] x",
        "e = Slice(x, #[2], #[9], #[2]) y = Conv<pads=[2, 1]>(e, filters)",
    ),
    "no filters": ("float[1, 2, A] x, float[0, 2, 2] v", "w = Relu(v) y = Conv(x, w)"),
    "pools of an empty batch": (
        "float[A, 1, B] x",
        "e = Slice(x, #[1, 1], #[9, 9], #[0, 2]) y = MaxPool<kernel_shape=[2], pads=[1, 1]>(e) y2 = GlobalMaxPool(e)",
    ),
    "the border of an empty tensor": (
        "float[1, A, B] x",
        'e = Slice(x, #[1, 1], #[9, 9], #[1, 2]) y = Pad<mode="reflect">(e, #[0, 0, 2, 0, 0, 1])',
    ),
    "an empty image": (
        "float[1, 4, A, 2] x",
        "e = Slice(x, #[2], #[9], #[2]) y = DepthToSpace<blocksize=2>(e) y2 = LRN<size=3>(e)",
    ),
    "the rest of an empty batch": ("float[A, 2] x", "e = Slice(x, #[1], #[9]) y = Reshape(e, #[0, -1])"),
    "stored lengths": (
        "float[A, 1, 2] x, float[1, 3, 2] w, float[1, 3, 1] r",
        "n = Cast<to=6>(#[3]) y = GRU<hidden_size=1>(x, w, r, , n)",
    ),
    "a stored place in a cache": ("float[1, A, 2] x, float[1, B, 2] u", "y = TensorScatter(x, u, #[2])", 24),
    "stored places to unpool to": (
        "float[1, 1, 2] x, float[A] w",
        "s = Shape(w) t = Concat<axis=0>(#[1, 1], s) i = Reshape(#[0, 5], #[1, 1, 2])"
        " y = MaxUnpool<kernel_shape=[2], strides=[2]>(x, i, t)",
    ),
    "a later rotary offset": ("float[1, 2, A, 4] x, float[B, 2] c", f"y = {MS}RotaryEmbedding(x, #[2], c, c)"),
    "a stored column beside an input's": (
        "float[A, 2] x, int64[2, 1] j",
        "k = Unsqueeze(#[0, 2], #[1]) i = Concat<axis=1>(k, j) y = GatherND(x, i)",
    ),
    "stored indices joined to an input's": ("float[A] x, int64[B] j", "i = Concat<axis=0>(#[2], j) y = Gather(x, i)"),
    "a free number of bounds": (AB, "y = Clip(x, w)"),
    "a free number of scales": ("float[2, A] x, float[B] w", "y = QuantizeLinear(x, w)"),
    "scales far apart": (
        "float[1, 1, A, B] x, float[1] w",
        f"{U8} y = {MS}QLinearGlobalAveragePool(q, #1000.0, o, #1.0, o)",
    ),
    "a sequence as the output": (AB, "y = SequenceConstruct(x, w)"),
}

# With a size that depends on values: the inputs, the nodes and the shape of `y`
BY_VALUES = {
    "nonzero": ("float[A, 2] x", "i = NonZero(x) t = Transpose(i) y = GatherND(x, t)", ["i_count"]),
    "one mask twice": (
        "float[A] x",
        "m = Greater(x, #0.0) s = Shape(x) e = Expand(m, s) i = NonZero(m) j = NonZero(e) y = Add(i, j)",
        [1, "i_count"],
    ),
    "boxes": (
        "float[1, A, 4] x, float[1, 2, A] p",
        "k = NonMaxSuppression(x, p, #[9]) i = Gather<axis=1>(k, #2) y = Gather<axis=1>(x, i)",
        [1, "k_count", 4],
    ),
    "a length": (
        "int64[A] x",
        "m = ReduceMax(x) d = Mul(m, #2) s = Shape(x) n = Concat<axis=0>(s, d) y = ConstantOfShape(n)",
        ["A", "2*m_value"],
    ),
    "unique": ("float[A, 3] x", "y = Unique<axis=0>(x)", ["y_count", 3]),
    "compress": ("float[2, A] x, bool[A] m", "y = Compress<axis=1>(x, m)", [2, "y_count"]),
    "scales": ("float[1, A] x, float[1] s", "y = Resize<axes=[1]>(x, , s)", [1, "y_size_1"]),
    "a loop that breaks": (
        "float[A] x",
        f"l, y = Loop(#5, #True, x)<body=b {STEP} {{ m = ReduceMax<keepdims=0>(h) d = Less(m, #1.0)"
        " g = Relu(h) e = Neg(h) }>",
        ["l_rounds", "A"],
    ),
}

# What formulas cannot settle
OPEN = {
    "a branch that values choose": (
        "float[A] x, bool c",
        "y = If(c)<then_branch=t () => (float[] p) { p = Reshape(x, #[2, -1]) },"
        " else_branch=e () => (float[] q) { q = Reshape(x, #[1, -1]) }>",
    ),
    "indices with no known bounds": ("float[A] x", f"{A} r = Range(#0, a, #1) i = CumSum(r, #0) y = Gather(x, i)"),
    "a test that does not bound what it chooses": (
        "float[A] x, float[2] w",
        f"{A} r = Range(#0, a, #1) c = Less(r, #2) b = Slice(r, #[-1], #[-999], #[0], #[-1]) i = Where(c, b, #0)"
        " y = Gather(w, i)",
    ),
    "indices in another's type": (
        "float[A] x, int32[1] w",
        f"{A} r = Range(#0, a, #1) i = CastLike(r, w) y = Gather(#[1.0, 2.0], i)",
    ),
    "indices through a sequence": (
        "float[A] x",
        f"{A} r = Range(#0, a, #1) p = SequenceConstruct(r, r) i = ConcatFromSequence<axis=0>(p) y = Gather(#[1.0], i)",
    ),
    "indices from a branch": (
        "float[A] x",
        f"{A} c = Less(a, #3) i = If(c)<then_branch=t () => (int64[] p) {{ n = Size(x) p = Range(#0, n, #1) }},"
        " else_branch=e () => (int64[] q) { q = Range(#1, a, #1) }> y = Gather(#[1.0], i)",
    ),
    "divisors from sizes": ("int64[A] x", f"{A} r = Range(#0, a, #1) y = Div(x, r)"),
    "a loop that a size ends": (
        AB,
        f"{A} y, y2 = Loop(#99, #True, x)<body=b {STEP} {{ d = Less(i, a) e = Gather(w, i) g = Relu(h) }}>",
    ),
    "a count of what sizes give": ("float[A] x", f"{A} r = Range(#0, a, #1) m = Mod(r, #2) y = NonZero(m)"),
    "a size through half floats": ("float[A] x", f"{A} h = Cast<to=10>(a1) n = Cast<to=7>(h) y = Reshape(x, n)"),
    "ranks that both work": (
        "float[A, 2] x",
        f"{A} c = Equal(a, #1) y = If(c)<then_branch=t () => (float[] p) {{ p = Squeeze(x, #[0]) }},"
        " else_branch=e () => (float[] q) { q = Identity(x) }>",
    ),
    "a product that takes either rank": ("float[A, 1, 2] x, float[2, 3] w", "s = Squeeze(x) y = Gemm(s, w)"),
    "an input of any rank": ("float[A] x, float[] w", "y = Add(x, w)"),
}
