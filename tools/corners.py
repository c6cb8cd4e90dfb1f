"""Corners that random layers seldom reach, and in which the frameworks differ. Each is put to all three."""

import yaml

from tests.support.layer_cases import Case

# The input's shapes, channels first, and the layer.
_CORNERS = yaml.safe_load("""
# Where `same` puts the odd pixel, and a stride past the kernel
- [[1, 1, 6], {type: conv1d, filters: 1, kernel: 4, padding: same}]
- [[1, 1, 6], {type: conv1d, filters: 1, kernel: 2, dilation: 3, padding: same}]
- [[1, 1, 6], {type: conv1d, filters: 1, kernel: 1, dilation: 2, padding: same}]
- [[1, 1, 6], {type: conv1d, filters: 1, kernel: 3, stride: 2, padding: same}]
- [[1, 1, 7], {type: conv1d, filters: 1, kernel: 4, stride: 2, padding: same_lower}]
- [[1, 1, 6], {type: conv1d, filters: 1, kernel: 1, stride: 3, padding: same_upper}]
- [[1, 1, 8], {type: conv1d, filters: 1, kernel: 1, stride: 4, padding: same_upper}]
- [[1, 1, 8], {type: conv1d, filters: 1, kernel: 1, stride: 4, padding: same_lower}]
- [[1, 1, 7], {type: conv1d, filters: 1, kernel: 3, stride: 2, padding: causal}]
- [[1, 1, 2], {type: conv1d, filters: 1, kernel: 1, padding: 3}]
- [[1, 1, 5, 5], {type: conv2d, filters: 1, kernel: 2, stride: [2, 1], dilation: [1, 2]}]
- [[1, 2, 5, 5], {type: depthwise_conv2d, kernel: 2, stride: 2, dilation: 2}]
- [[1, 2, 5, 5], {type: separable_conv2d, filters: 1, kernel: 2, stride: [2, 1], multiplier: 2}]
- [[1, 1, 2], {type: conv1d, filters: 1, kernel: 5, padding: same, padding_mode: reflect}]
- [[1, 1, 2], {type: conv1d, filters: 1, kernel: 5, padding: same, padding_mode: circular}]
- [[1, 1, 2], {type: conv1d, filters: 1, kernel: 7, padding: 3, padding_mode: circular}]
# Transposed convolution
- [[1, 1, 3], {type: conv_transpose1d, filters: 1, kernel: 2, stride: 3}]
- [[1, 1, 3], {type: conv_transpose1d, filters: 1, kernel: 2, stride: 3, output_padding: 0}]
- [[1, 1, 3], {type: conv_transpose1d, filters: 1, kernel: 3, stride: 2, padding: same}]
- [[1, 1, 3], {type: conv_transpose1d, filters: 1, kernel: 3, stride: 2, padding: 1, output_padding: 1}]
- [[1, 1, 3], {type: conv_transpose1d, filters: 1, kernel: 3, stride: 2, padding: same, output_padding: 0}]
- [[1, 1, 3], {type: conv_transpose1d, filters: 1, kernel: 4, stride: 2, padding: same, output_padding: 0}]
- [[1, 1, 3], {type: conv_transpose1d, filters: 1, kernel: 4, stride: 2, padding: same, output_padding: 1}]
- [[1, 1, 3], {type: conv_transpose1d, filters: 1, kernel: 1, stride: 3, padding: same}]
- [[1, 1, 3], {type: conv_transpose1d, filters: 1, kernel: 2, dilation: 3, output_padding: 2}]
- [[2, 1, 1], {type: conv_transpose1d, filters: 1, kernel: 2, padding: 1}]
- [[1, 2, 3], {type: conv_transpose1d, filters: 2, kernel: 2, groups: 2}]
# Pooling
- [[1, 1, 6], {type: max_pool1d, kernel: 2}]
- [[1, 1, 5], {type: max_pool1d, kernel: 2, stride: 2, padding: 1, ceil_mode: true}]
- [[1, 1, 2], {type: max_pool1d, kernel: 3, stride: 2, ceil_mode: true}]
- [[1, 1, 2], {type: max_pool1d, kernel: 3, stride: 2}]
- [[1, 1, 9], {type: max_pool1d, kernel: 3, dilation: 2, padding: 2}]
- [[1, 1, 2], {type: max_pool1d, kernel: 2, dilation: 3, padding: 1}]
- [[1, 1, 2], {type: avg_pool1d, kernel: 2, dilation: 3, padding: 1}]
- [[1, 1, 2], {type: max_pool1d, kernel: 1, stride: 2, padding: same}]
- [[1, 1, 6], {type: avg_pool1d, kernel: 1, stride: 3, padding: same}]
- [[1, 1, 2], {type: max_pool1d, kernel: 2, dilation: 3, stride: 1, padding: same}]
- [[1, 1, 3], {type: max_pool1d, kernel: 2, dilation: 3, stride: 1, padding: same}]
- [[1, 1, 6], {type: avg_pool1d, kernel: 3, stride: 2, padding: 1}]
- [[1, 1, 6], {type: avg_pool1d, kernel: 3, stride: 2, padding: 1, ceil_mode: true, count_include_pad: true}]
- [[1, 1, 2, 3, 3], {type: avg_pool3d, kernel: 3, padding: 1}]
- [[1, 1, 70], {type: avg_pool1d, kernel: 40, stride: 9}]
- [[1, 1, 3], {type: adaptive_avg_pool1d, size: 7}]
- [[1, 1, 4, 4], {type: adaptive_max_pool2d, size: [2, 1]}]
# Resizing, where floating point decides
- [[1, 1, 45], {type: upsample, scale: 1.4}]
- [[1, 1, 180], {type: upsample, scale: 0.35}]
- [[1, 1, 30], {type: upsample, scale: 2.1}]
- [[1, 1, 20], {type: upsample, scale: 0.35}]
- [[1, 1, 2], {type: upsample, scale: 41}]
- [[1, 1, 1, 6], {type: upsample, scale: [1, 1.1]}]
- [[1, 1, 1, 6], {type: upsample, scale: [2, 1.1]}]
- [[1, 1, 1, 6], {type: upsample, scale: [2, 1.1], mode: bilinear}]
- [[1, 1, 1, 4], {type: upsample, size: [1, 6]}]
- [[1, 1, 1, 4], {type: upsample, size: [1, 1], mode: bilinear}]
- [[1, 1, 1, 4], {type: upsample, size: [1, 1], mode: bilinear, align_corners: true}]
- [[1, 1, 1, 4], {type: upsample, scale: [1, 3], mode: bilinear, half_pixel: false}]
- [[1, 1, 2, 5], {type: upsample, size: [3, 4], mode: bilinear, half_pixel: false}]
# Borders and slices
- [[1, 1, 2], {type: pad, padding: 2, mode: reflect}]
- [[1, 1, 2], {type: pad, padding: [[5, 1]], mode: circular}]
- [[1, 1, 1, 4], {type: crop, cropping: [0, 2]}]
- [[1, 1, 3], {type: slice, axis: 2, start: -9, step: -1}]
# Rearranging and merging
- [[1, 8, 1, 2], {type: pixel_shuffle, factor: 2}]
- [[1, 2, 2, 4], {type: pixel_unshuffle, factor: 2}]
- [[1, 2, 2, 2], {type: pixel_shuffle, factor: 1}]
- [[1, 2, 4, 1, 2], {type: pixel_shuffle, factor: 2}]
- [[1, 2, 2, 3], {type: flatten}]
- [[3], {type: flatten}]
- [[2, 3, 2], {type: reshape, shape: [0, -1]}]
- [[2, 2, 2, 2], [2, 2], {type: add}]
- [[2, 3], [1, 3], {type: multiply}]
# Defaults
- [[1, 2, 3], {type: batch_norm}]
- [[1, 2, 1, 1], {type: batch_norm, scale: false}]
- [[1, 2, 1, 1], {type: group_norm, groups: 2}]
- [[1, 32, 1], {type: group_norm}]
- [[1, 2, 2, 3], {type: layer_norm}]
- [[2, 2, 3], {type: softmax}]
- [[1, 2, 2, 3], {type: softmax}]
- [[1, 2, 3], {type: leaky_relu}]
- [[1, 2, 3], {type: activation, activation: leaky_relu}]
- [[1, 2, 4], {type: hard_sigmoid}]
- [[1, 2, 3], {type: prelu}]
# Keras's own spellings
- [[2, 3, 2], {type: reshape, target_shape: [-1, 3]}]
- [[2, 3, 2], {type: reshape, target_shape: [12]}]
- [[2, 3, 4], {type: relu, max_value: 6}]
- [[2, 3, 4], {type: relu, max_value: 0, negative_slope: 2}]
- [[2, 3, 4], {type: relu, negative_slope: 0.25}]
- [[2, 3, 4], {type: relu, max_value: -1}]
- [[2, 3, 4], {type: relu, negative_slope: -1}]
- [[2, 3, 4], {type: group_norm, groups: -1}]
- [[2, 3, 4], {type: group_norm, groups: -2}]
# Numbers out of range
- [[1, 2], {type: dropout, rate: 50}]
- [[1, 2], {type: dropout, rate: 1}]
- [[1, 2], {type: dropout, rate: -0.5}]
- [[1, 2, 3], {type: batch_norm, eps: -0.001}]
- [[1, 2, 3], {type: batch_norm, eps: 0}]
- [[1, 2, 3], {type: group_norm, groups: 1, eps: 0}]
- [[1, 2, 3], {type: instance_norm, eps: 0}]
- [[1, 2, 1, 3], {type: local_response_norm, size: 3, alpha: 0}]
- [[1, 2, 1, 3], {type: local_response_norm, size: 3, beta: 0}]
""")


def corners(framework):
    last = framework == "keras"
    for *shapes, entry in _CORNERS:
        yield Case(framework, last, [[s[0], *s[2:], s[1]] if last and len(s) > 2 else s for s in shapes], entry)
