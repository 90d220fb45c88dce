"""Image augmentations for batches of shape (batch, channels, height, width).

`rand_conv` and `random_shift` take a `generator` on any device. An `EnsembleGenerator` splits the batch into equal
parts, and each part gets the result of a separate call with its seed. The other functions take one generator on the
device of the images. The default is PyTorch's global generator for that device.
"""

import math
from collections.abc import Callable, Sequence
from functools import reduce

import torch
from torch import Tensor
from torch.nn import functional as F

from pse_agents.ensemble_generator import EnsembleGenerator

NOISE_RESOLUTIONS = (2, 6, 16)
MAX_NOISE_AMPLITUDE = 0.3
_TRUNCATED_NORMAL_STD = 0.8796256610342398  # Of a unit normal that is truncated at two standard deviations.

type Augmentation = Callable[[Tensor], Tensor]
type Generators = torch.Generator | EnsembleGenerator | None


def rand_conv(
    images: Tensor,
    kernel_size: int = 5,
    *,
    frames: int = 1,
    skip: float = 0.1,
    per_sample: bool = True,
    generator: Generators = None,
) -> Tensor:
    """Convolve images with a random Glorot-normal kernel that mixes colors (Lee et al. 2020).

    Args:
        images: Floating-point images of shape (batch, channels, height, width).
        kernel_size: The height and width of the kernel.
        frames: The number of frames that are stacked along the channels. All frames of an image share a kernel.
        skip: The probability that a kernel is the identity.
        per_sample: Sample a kernel for each image. If False, the batch shares one.
        generator: The source of the kernels.

    Returns:
        New images of the same shape and dtype.

    Raises:
        ValueError: If `images` has another shape or dtype, or a parameter is out of range.
    """
    colors = _count_colors(images, frames, "rand_conv")
    if kernel_size < 1 or not 0 <= skip <= 1:
        raise ValueError(f"kernel_size must be at least 1 and skip from 0 to 1, not {kernel_size!r} and {skip!r}")
    part_size = _get_part_size(generator, len(images))
    kernels = _sample_kernels(part_size if per_sample else 1, colors, kernel_size, skip, generator, images.device)
    return _convolve_images(images, kernels.to(images).expand(-1, part_size, -1, -1, -1, -1).flatten(0, 1))


def random_convolution(images: Tensor, *, frames: int = 1, generator: torch.Generator | None = None) -> Tensor:
    """Recolor each image by a 3x3 convolution with standard normal weights and a sigmoid (Hansen et al. 2021).

    Unlike that of `rand_conv`, the result stays between 0 and 1. The border is replicated.

    Args:
        images: Images of shape (batch, channels, height, width), as floats from 0 to 1.
        frames: The number of frames that are stacked along the channels. All frames of an image share a kernel.
        generator: The source of the kernels.

    Returns:
        New images of the same shape and dtype.

    Raises:
        ValueError: If `images` has another shape or dtype, or `frames` does not divide its channels.
    """
    colors = _count_colors(images, frames, "random_convolution")
    kernels = torch.randn(len(images), colors, colors, 3, 3, generator=generator, device=images.device).to(images)
    return _convolve_images(F.pad(images, (1, 1, 1, 1), "replicate"), kernels)[..., 1:-1, 1:-1].sigmoid()


def random_overlay(
    images: Tensor,
    overlays: Tensor | None = None,
    *,
    opacity: float = 0.5,
    frames: int = 1,
    generator: torch.Generator | None = None,
) -> Tensor:
    """Blend each image with a random overlay (Hansen et al. 2021).

    Args:
        images: Images of shape (batch, channels, height, width), as floats from 0 to 1.
        overlays: The uint8 images to choose from, of shape (count, channels / frames, height, width), as
            `load_overlays` returns them. By default, each image gets new colored noise.
        opacity: The weight of the overlay, from 0 to 1.
        frames: The number of frames that are stacked along the channels. All frames of an image share an overlay.
        generator: The source of the choices or the noise.

    Returns:
        New images of the same shape and dtype.

    Raises:
        ValueError: If `images` or `overlays` has another shape or dtype, or a parameter is out of range.
    """
    frame_shape = (_count_colors(images, frames, "random_overlay"), *images.shape[2:])
    if not 0 <= opacity <= 1:
        raise ValueError(f"opacity must be from 0 to 1, not {opacity!r}")
    if overlays is None:
        selected = sample_noise_images((len(images), *frame_shape), generator, images.device)
    elif overlays.dtype == torch.uint8 and overlays.shape[1:] == frame_shape and len(overlays):
        indices = torch.randint(len(overlays), (len(images),), generator=generator, device=images.device)
        selected = overlays.to(images.device)[indices] / 255
    else:
        raise ValueError(
            f"overlays must be at least one uint8 image of shape {frame_shape}, "
            f"not {overlays.dtype} of shape {tuple(overlays.shape)}"
        )
    return images.lerp(selected.to(images).repeat(1, frames, 1, 1), opacity)


def random_rotation(images: Tensor, max_degrees: float = 180, *, generator: torch.Generator | None = None) -> Tensor:
    """Rotate each image about its center, with bilinear interpolation and zeros outside it.

    Args:
        images: Floating-point images of shape (batch, channels, height, width).
        max_degrees: The largest angle, in either direction.
        generator: The source of the angles, which are uniform.

    Returns:
        New images of the same shape and dtype.

    Raises:
        ValueError: If `images` has another shape or dtype, or `max_degrees` is not from 0 to 180.
    """
    _count_colors(images, 1, "random_rotation")
    if not 0 <= max_degrees <= 180:
        raise ValueError(f"max_degrees must be from 0 to 180, not {max_degrees!r}")
    angles = math.radians(max_degrees) * (2 * torch.rand(len(images), generator=generator, device=images.device) - 1)
    aspect_ratio = images.shape[3] / images.shape[2]  # The grid's coordinates run from -1 to 1 along both axes.
    zeros = torch.zeros_like(angles)
    entries = [angles.cos(), -angles.sin() / aspect_ratio, zeros, angles.sin() * aspect_ratio, angles.cos(), zeros]
    grid = F.affine_grid(torch.stack(entries, 1).view(-1, 2, 3).to(images), list(images.shape), align_corners=False)
    return F.grid_sample(images, grid, align_corners=False)


def random_shift(
    images: Tensor, pad: int = 8, *, edge: bool = False, per_sample: bool = True, generator: Generators = None
) -> Tensor:
    """Translate each image by padding it and cropping at a random offset.

    Args:
        images: Images of shape (batch, channels, height, width).
        pad: The largest shift along each axis, in pixels.
        edge: Pad by replicating the border, as DrQ does. If False, pad with zeros.
        per_sample: Sample an offset for each image. If False, the batch shares one.
        generator: The source of the offsets.

    Returns:
        New images of the same shape and dtype.

    Raises:
        ValueError: If `images` has another shape, or `pad` is negative.
    """
    _check_images(images)
    batch_size, channels, height, width = images.shape
    if pad < 0:
        raise ValueError(f"pad must not be negative, not {pad!r}")
    padded = F.pad(images.permute(0, 2, 3, 1), (0, 0, pad, pad, pad, pad)).contiguous()
    if edge and pad:
        padded[:, :, :pad] = padded[:, :, pad, None]
        padded[:, :, -pad:] = padded[:, :, -pad - 1, None]
        padded[:, :pad] = padded[:, pad, None]
        padded[:, -pad:] = padded[:, -pad - 1, None]
    padded_height, padded_width = padded.shape[1:3]
    part_size = _get_part_size(generator, batch_size)
    offsets = _sample_integers(2 * pad + 1, (2, part_size if per_sample else 1), generator, images.device)
    top, left = offsets.expand(-1, 2, part_size).transpose(0, 1).flatten(1)
    if images.requires_grad:
        crops = [image[y : y + height, x : x + width] for image, y, x in zip(padded, top, left, strict=True)]
        return torch.stack(crops).permute(0, 3, 1, 2)
    # A view of the crops at all pixels. Its gradient would be allocated in full, hence the branch above.
    window_count = (batch_size * padded_height - height) * padded_width + 2 * pad + 1
    windows = padded.as_strided((window_count, height, width * channels), (channels, padded_width * channels, 1))
    window_indices = (torch.arange(batch_size, device=top.device) * padded_height + top) * padded_width + left
    shifted = windows.index_select(0, window_indices.to(images.device))
    return shifted.view(batch_size, height, width, channels).permute(0, 3, 1, 2)


def sample_noise_images(
    shape: Sequence[int], generator: torch.Generator | None = None, device: torch.device | None = None
) -> Tensor:
    """Generate images of a random color plus smooth Gaussian noise at several scales.

    Args:
        shape: The (batch, channels, height, width) of the result.
        generator: The source of the noise.
        device: The device of the result and of `generator`.

    Returns:
        Floats from 0 to 1.
    """
    batch_size, channels, *size = shape
    noise = torch.rand(batch_size, channels, 1, 1, generator=generator, device=device)
    for resolution in NOISE_RESOLUTIONS:
        values = torch.randn(batch_size, channels, resolution, resolution, generator=generator, device=device)
        amplitude = MAX_NOISE_AMPLITUDE * torch.rand(batch_size, 1, 1, 1, generator=generator, device=device) ** 2
        noise = noise + F.interpolate(amplitude * values, size, mode="bilinear")
    return noise.clamp(0, 1)


def _convolve_images(images: Tensor, kernels: Tensor) -> Tensor:
    """Convolve the zero-padded frames of each image with its (colors, colors, size, size) row of `kernels`."""
    colors, kernel_size = kernels.shape[2:4]
    # Depthwise convolutions are faster than grouped ones. So each color is a separate input, whose channels are the
    # images and whose batch is their frames.
    planes = images.unflatten(1, (-1, colors)).permute(2, 1, 0, 3, 4).contiguous()
    first = 1 - kernel_size % 2  # An even kernel has one more pixel of padding after the image than before it.

    def convolve_plane(plane: Tensor, kernel: Tensor) -> Tensor:
        return F.conv2d(plane, kernel[:, None], padding=kernel_size // 2, groups=len(images))

    results = [
        reduce(Tensor.add_, map(convolve_plane, planes, color_kernels.unbind(1), strict=True))
        for color_kernels in kernels.unbind(1)
    ]
    channels = [result[frame, :, first:, first:] for frame in range(planes.shape[1]) for result in results]
    if len(channels) == 1:
        return channels[0][:, None]
    return torch.stack(channels, 3).permute(0, 3, 1, 2)


def _sample_kernels(
    kernel_count: int, colors: int, kernel_size: int, skip: float, generator: Generators, device: torch.device
) -> Tensor:
    """Return kernels of shape (parts, kernel_count, colors, colors, kernel_size, kernel_size)."""
    shape = (colors, colors, kernel_size, kernel_size)
    weight_count = kernel_count * math.prod(shape)
    uniform = _sample_uniform(weight_count + kernel_count, generator, device)
    # The inverse distribution function gives a truncated normal in one pass, where rejection sampling needs several.
    std = 1 / (kernel_size * math.sqrt(colors) * _TRUNCATED_NORMAL_STD)
    weights = (uniform[:, :weight_count] - 0.5).mul_(2 * math.erf(math.sqrt(2))).erfinv_().mul_(math.sqrt(2) * std)
    center = (kernel_size - 1) // 2
    identity = uniform.new_zeros(shape)
    identity[:, :, center, center].diagonal().fill_(1)
    is_skipped = uniform[:, weight_count:, None, None, None, None] < skip
    return torch.where(is_skipped, identity, weights.view(-1, kernel_count, *shape))


def _sample_uniform(count: int, generator: Generators, default_device: torch.device) -> Tensor:
    """Return (parts, count) values from 0 to 1."""
    if isinstance(generator, EnsembleGenerator):
        return generator.sample_uniform(count)
    return torch.rand(1, count, generator=generator, device=generator.device if generator else default_device)


def _sample_integers(high: int, shape: Sequence[int], generator: Generators, default_device: torch.device) -> Tensor:
    """Return (parts, *shape) integers from 0 to `high` - 1."""
    if isinstance(generator, EnsembleGenerator):
        return generator.sample_integers(high, *shape)
    device = generator.device if generator else default_device
    return torch.randint(high, (1, *shape), generator=generator, device=device)


def _get_part_size(generator: Generators, batch_size: int) -> int:
    """Return the number of images for each seed of `generator`."""
    part_count = len(generator) if isinstance(generator, EnsembleGenerator) else 1
    if batch_size % part_count:
        raise ValueError(f"{batch_size} images cannot be split equally among {part_count} seeds")
    return batch_size // part_count


def _count_colors(images: Tensor, frames: int, function_name: str) -> int:
    """Validate floating-point `images`, and return the number of channels in each of their `frames`."""
    _check_images(images)
    if not images.is_floating_point():
        raise ValueError(f"{function_name} needs floating-point images, not {images.dtype}: divide by 255 first")
    if frames < 1 or images.shape[1] % frames:
        raise ValueError(f"{images.shape[1]} channels cannot hold frames={frames!r}")
    return images.shape[1] // frames


def _check_images(images: Tensor) -> None:
    if images.ndim != 4 or not images.numel():
        raise ValueError(f"images must be (batch, channels, height, width), not {tuple(images.shape)}")
