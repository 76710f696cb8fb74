"""Each operation against torchvision, timm and Pillow: the same bytes, or the same distribution."""

import copy
import random

import numpy as np
import pytest
import timm.data
import torch
import torchvision.transforms as v1
from PIL import Image, ImageFilter
from timm.data import auto_augment
from timm.data import transforms as timm_transforms
from timm.data.random_erasing import RandomErasing as TimmErasing
from torchvision.transforms import InterpolationMode

import hpcload
from hpcload import _native, _proof
from hpcload import transforms as own
from hpcload._compile import compile_transform
from support import noise

try:
    from torchvision import tv_tensors
    from torchvision.transforms import v2
except ImportError:  # as in tests/ship/ports/old-torch
    v2 = None

FAMILIES = [v1, v2] if v2 else [v1]
NEAREST, BILINEAR, BICUBIC = map(InterpolationMode, ("nearest", "bilinear", "bicubic"))
FILTERS = [InterpolationMode(name) for name in ("lanczos", "box", "hamming")]
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
MODES = "constant", "edge", "reflect", "symmetric"


def picture(rng):
    """Noise, or something smooth that leaves levels unused; now and then grey."""
    width, height = rng.randint(20, 75), rng.randint(20, 75)
    if rng.random() < 0.5:
        image = Image.fromarray(noise(rng.randrange(1000), height, width, 3))
    else:
        image = Image.fromarray(noise(rng.randrange(1000), 4, 5, 3) // 2 + 40).resize(
            (width, height)
        )
    return image.convert("L") if rng.random() < 0.15 else image


@pytest.fixture
def native(tmp_path):
    def run(image, transform, draws=1, **options):
        image.save(tmp_path / "image.png", compress_level=0)
        options |= {"indices": [0] * draws, "output": "numpy", "seed": 0, "threads": 1}
        with hpcload.Loader(tmp_path, draws, transform=transform, prefetch=1, **options) as loader:
            return next(iter(loader)).astype(np.float64)

    return run


def planes(result):
    if isinstance(result, Image.Image):
        return np.atleast_3d(np.asarray(result, np.float64)).transpose(2, 0, 1)
    return np.asarray(result, np.float64)


def fixed(value):
    return value, value


def size(r):
    return r.randint(9, 90), r.randint(9, 90)


def fill(r):
    return r.choice([0, r.randrange(256), tuple(r.randrange(256) for _ in range(3))])


def rotation(T, r, interpolation):
    degrees = fixed(r.choice([r.uniform(-400, 400), r.uniform(-30, 30), 90 * r.randint(-2, 4)]))
    degrees = fixed(float(np.float32(degrees[0])))
    place = r.choice([{}, {"expand": True}, {"center": (r.randint(0, 30), r.randint(0, 30))}])
    return T.RandomRotation(degrees, interpolation, fill=fill(r), **place)


def affine(T, r, interpolation):
    def some(low, high, usual):
        return fixed(float(np.float32(r.choice([usual, r.uniform(low, high)]))))

    shear = some(-40, 40, 0) + some(-40, 40, 0)
    center = r.choice([None, (r.randint(0, 30), r.randint(0, 30))])
    return T.RandomAffine(
        some(-180, 180, 0), None, some(0.4, 2, 1), shear, interpolation, fill(r), center
    )


def jitter(name, low, high):
    return lambda T, r: T.ColorJitter(**{name: fixed(float(np.float32(r.uniform(low, high))))})


def geometry(T, r):
    return r.choice(
        [
            T.Resize(size(r), r.choice([NEAREST, BILINEAR, BICUBIC])),
            T.CenterCrop(size(r)),
            T.Pad([r.randint(-1, 9) for _ in range(4)], fill(r), r.choice(MODES)),
            T.RandomHorizontalFlip(1),
            T.RandomVerticalFlip(1),
        ]
    )


def curve(T, r):
    return r.choice(
        [
            *(T.RandomEqualize(1), T.RandomAutocontrast(1), T.RandomInvert(1)),
            *(T.RandomSolarize(r.randrange(256), 1), T.RandomPosterize(r.randint(1, 8), 1)),
            *(jitter("brightness", 0, 2)(T, r), jitter("contrast", 0, 2)(T, r)),
        ]
    )


# The most that a level may differ by, for a Pillow image and for a tensor; None is not tried.
FIXED = {
    "resize": (0, 1, lambda T, r: T.Resize(size(r), r.choice([NEAREST, BILINEAR]))),
    "bicubic": (0, None, lambda T, r: T.Resize(size(r), BICUBIC)),
    "other filters": (0, None, lambda T, r: T.Resize(size(r), r.choice(FILTERS))),
    "aliased": (None, 1, lambda T, r: T.Resize(size(r), antialias=False)),
    "shorter side": (0, 1, lambda T, r: T.Resize(r.randint(9, 60), max_size=r.choice([None, 61]))),
    "centre crop": (0, 0, lambda T, r: T.CenterCrop(size(r))),
    "pad": (
        0,
        None,
        lambda T, r: T.Pad([r.randint(-5, 99) for _ in "ltrb"], fill(r), r.choice(MODES)),
    ),
    "short pad": (
        0,
        0,
        lambda T, r: T.Pad([r.randint(0, 9), 3], r.randrange(256), r.choice(MODES)),
    ),
    "merged geometry": (0, None, lambda T, r: T.Compose([geometry(T, r) for _ in range(5)])),
    "rotation": (0, None, lambda T, r: rotation(T, r, NEAREST)),
    "affine": (0, None, lambda T, r: affine(T, r, NEAREST)),
    "bilinear rotation": (1, None, lambda T, r: rotation(T, r, BILINEAR)),
    "bilinear affine": (1, 1, lambda T, r: affine(T, r, BILINEAR)),
    "bicubic warps": (1, None, lambda T, r: r.choice([rotation, affine])(T, r, BICUBIC)),
    "brightness": (0, 1, jitter("brightness", 0, 3)),
    "contrast": (0, 1, jitter("contrast", 0, 3)),
    "saturation": (0, 1, jitter("saturation", 0, 2)),
    "hue": (0, 1, jitter("hue", -0.5, 0.5)),
    "sharpness": (0, 1, lambda T, r: T.RandomAdjustSharpness(r.uniform(0, 3), 1)),
    "grey": (0, 1, lambda T, r: r.choice([T.Grayscale(1), T.Grayscale(3), T.RandomGrayscale(1)])),
    "curve": (0, 1, curve),
    "merged curves": (0, None, lambda T, r: T.Compose([curve(T, r) for _ in range(4)])),
    "mixture": (
        0,
        None,
        lambda T, r: T.Compose([r.choice([curve, geometry])(T, r) for _ in range(6)]),
    ),
    "blur": (
        1,
        1,
        lambda T, r: T.GaussianBlur((r.choice([1, 5, 23]), 9), fixed(r.uniform(0.1, 4))),
    ),
}


@pytest.mark.parametrize("name", FIXED)
def test_fixed_operations_give_torchvisions_bytes(native, name):
    r = random.Random(name)
    on_image, on_tensor, make = FIXED[name]
    for most, first in (on_image, []), (on_tensor, [v1.PILToTensor()]):
        for _ in range(0 if most is None else 16):
            image, T = picture(r), r.choice(FAMILIES)
            transform = T.Compose([*first, make(T, r)])
            layout = r.choice(["NCHW", "NHWC"])
            got = native(image, transform, layout=layout)[0]
            got = got.transpose(2, 0, 1) if layout == "NHWC" else got
            expected = planes(transform(image.convert("RGB")))
            assert got.shape == expected.shape, transform
            assert np.abs(got - expected).max() <= most, transform


def test_grey_images_give_torchvisions_bytes(native):
    r = random.Random(0)
    for name in (
        "resize",
        "short pad",
        "contrast",
        "saturation",
        "hue",
        "sharpness",
        "grey",
        "curve",
    ):
        image, transform = picture(r), FIXED[name][2](v1, r)
        expected = planes(transform(image.convert("L")))
        assert np.array_equal(native(image, transform, channels=1)[0], expected), transform


def test_nearest_warps_of_v2s_tensors_differ_only_where_two_pixels_are_as_near(native):
    r = random.Random(0)
    for _ in range(12):
        image = picture(r).convert("RGB")
        transform = v2.Compose([v2.ToImage(), r.choice([rotation, affine])(v2, r, NEAREST)])
        assert np.mean(native(image, transform)[0] != planes(transform(image))) < 0.002, transform


def test_masks_move_as_torchvision_moves_them(write):
    """Under v2 as a Mask, and under v1 as a palette image."""
    r = random.Random(0)
    for T in FAMILIES * 12:
        image = picture(r).convert("RGB")
        mask = Image.fromarray(noise(0, image.height, image.width)).convert("P")
        moves = [T.Resize(size(r), BICUBIC), T.RandomVerticalFlip(1), T.Pad(3, 255)]
        moves += r.choice([[], [T.RandomResizedCrop(33, (2, 2))], [T.RandomRotation((9, 9))]])
        if T is v1:
            expected, transform = np.asarray(v1.Compose(moves)(mask)), [*moves, v1.ColorJitter(1)]
        else:
            types = {tv_tensors.Image: torch.float32, tv_tensors.Mask: torch.int64, "others": None}
            transform = v2.Compose(
                [*moves, v2.ColorJitter(1), v2.ToImage(), v2.ToDtype(types, True)]
            )
            expected = transform(image, tv_tensors.Mask(mask))[1][0].numpy()
        fields = {
            "x": write("x.png", image, 1),
            "y": hpcload.Field(write("y.png", mask, 1), kind="mask"),
        }
        got = next(iter(hpcload.Loader(fields=fields, transform=transform, output="numpy")))["y"][0]
        assert got.dtype == expected.dtype
        assert np.array_equal(got, expected), transform


def test_pillows_blur_gives_its_bytes(native):
    r = random.Random(0)
    for radius in [r.uniform(0.1, 2) for _ in range(10)] + [7.3, 100]:
        image = picture(r).convert("RGB")
        expected = planes(image.filter(ImageFilter.GaussianBlur(radius)))
        assert np.array_equal(native(image, own.PillowBlur(radius))[0], expected), radius


def assert_same_outcomes(ours, transform, image, most=0):
    """Each result of the transform is one of ours, and in time it gives them all."""
    ours = np.stack(list({each.tobytes(): each for each in ours}.values()))
    unseen = np.ones(len(ours), bool)
    for _ in range(1000):
        close = np.abs(ours - planes(transform(image))).max((1, 2, 3)) <= most
        assert close.any(), transform
        unseen &= ~close
        if not unseen.any():
            return
    pytest.fail(f"{transform} never gives {unseen.sum()} of our results")


@pytest.mark.parametrize("name", sorted(set(auto_augment.NAME_TO_OP) - {"GaussianBlurRand"}))
def test_timms_operations_give_its_bytes(native, name):
    assert name in _native.TIMM_MOVES
    r = random.Random(name)
    random.seed(0)
    for magnitude in 0, r.uniform(0, 10), r.uniform(0, 10), 10, 17:
        image = picture(r).convert("RGB")
        settings = {"translate_const": 20, "img_mean": (124, 116, 104), "magnitude_max": 15}
        transform = auto_augment.AugmentOp(name, 1, magnitude, settings)
        warps = name.startswith(("Rotate", "Shear", "Translate"))
        assert_same_outcomes(native(image, transform, 40), transform, image, most=int(warps))


@pytest.mark.parametrize("T", FAMILIES)
def test_torchvisions_policies_have_its_moves_and_magnitudes(native, T):
    image = Image.fromarray(noise(0, 19, 24, 3) // 8 * 7 + noise(1, 19, 24, 3) % 32)
    policies = [T.RandAugment(1, m, fill=(1, 2, 3)) for m in (2, 9, 15, 28)]
    for transform in *policies, T.TrivialAugmentWide(3):
        assert_same_outcomes(native(image, transform, 1000), transform, image)


def timm_policy(config):
    make = (
        auto_augment.rand_augment_transform
        if "rand" in config
        else auto_augment.auto_augment_transform
    )
    return make(config, {"translate_const": 18, "img_mean": (124, 116, 104)})


def after_normalizing(transform):
    return v1.Compose([v1.ToTensor(), v1.Normalize(MEAN, STD), transform])


RANDOM = [
    v1.RandomResizedCrop(24),
    v1.RandomCrop(32, (1, 2, 9, 4), padding_mode="reflect"),
    v1.RandomRotation((-10, 60), expand=True),
    v1.ColorJitter(0.8, 0.8, 0.8, 0.2),
    v1.RandomApply([v1.RandomVerticalFlip(0.8), v1.RandomInvert(0.3)], 0.7),
    v1.RandomOrder([v1.RandomSolarize(100, 1), v1.RandomInvert(1), v1.RandomEqualize(1)]),
    v1.RandAugment(3, 15),
    *(v1.AutoAugment(policy) for policy in v1.AutoAugmentPolicy),
    *map(timm_policy, ("rand-m9-mstd0.5-inc1", "rand-n3-mstd101-tweights", "original", "3a")),
    timm_transforms.RandomResizedCropAndInterpolation(24, interpolation="random"),
    after_normalizing(v1.RandomErasing(0.9, (0.1, 0.5), (1, 4), (1, -1, 2))),
    *(
        [
            v2.RandomResizedCrop((20, 30), (0.5, 1), (0.2, 0.4), BICUBIC),
            v2.RandomCrop((60, 30), (9, 0, 1, 7), pad_if_needed=True, fill=200),
            v2.RandomResize(10, 30),
            v2.RandomAffine(20, (0.3, 0.05), (0.7, 1.2), (-5, 20, 0, 10)),
            v2.GaussianBlur(9),
            v2.RandomChoice([v2.Grayscale(3), v2.RandomInvert(1), v2.Identity()], [1, 6, 3]),
            v2.TrivialAugmentWide(interpolation=BILINEAR),
            v2.Compose([v2.ToImage(), v2.TrivialAugmentWide(interpolation=BILINEAR)]),
            v2.Compose(
                [v2.ToImage(), v2.RandomErasing(1, value=255), v2.ToDtype(torch.float32, True)]
            ),
        ]
        if v2
        else []
    ),
    after_normalizing(TimmErasing(0.8, mode="pixel", max_count=3, device="cpu")),
    after_normalizing(TimmErasing(0.8, mode="rand", device="cpu")),
]


def difference(theirs, ours):
    return _proof.difference(theirs, compile_transform(None), compile_transform(ours))


@pytest.mark.parametrize("transform", RANDOM, ids=lambda each: type(each).__name__)
def test_random_operations_have_the_same_distribution(transform):
    assert difference(transform, transform) is None


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        (v1.RandomHorizontalFlip(0.5), v1.RandomHorizontalFlip(0.1)),
        (v1.RandomResizedCrop(24), v1.RandomResizedCrop(24, (0.5, 1))),
        (v1.Resize(24, BICUBIC), v1.Resize(24, NEAREST)),
        (v1.ColorJitter(0.4), v1.ColorJitter(0.8)),
        (v1.RandAugment(), v1.RandAugment(magnitude=15)),
        (v1.AutoAugment(), v1.AutoAugment(v1.AutoAugmentPolicy.CIFAR10)),
    ],
)
def test_the_comparison_sees_another_distribution(theirs, ours):
    assert difference(theirs, ours)


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        (v1.RandomAffine(20, shear=10, fill=9), own.RandomAffine(20, shear=10, fill=9)),
        (v1.ColorJitter(1.5, 0.4, (0, 1), 0.1), own.ColorJitter(1.5, 0.4, (0, 1), 0.1)),
        (v1.RandomCrop(30, (2, 8)), own.RandomCrop(30, (2, 8))),
        (
            timm_policy("rand-m9-mstd0.5-inc1"),
            own.TimmRandAugment(9, 0.5, True, fill=(124, 116, 104)),
        ),
        (timm_policy("rand-m3-n4"), own.TimmRandAugment(3, num_layers=4, fill=(124, 116, 104))),
    ],
)
def test_hpcloads_own_classes_are_their_namesakes(theirs, ours):
    assert difference(theirs, ours) is None


def test_each_shift_and_crop_of_a_range_comes_up(native):
    image = Image.fromarray(noise(0, 10, 12, 3))
    for transform in v1.RandomCrop((9, 11), 1), FAMILIES[-1].RandomAffine(0, (0.2, 0.1), fill=7):
        assert_same_outcomes(native(image, transform, 600), transform, image)


def test_erasing_leaves_standard_normal_noise(native):
    image = Image.new("RGB", (64, 64), (255, 255, 255))
    transform = [own.Normalize(0, 0.1), own.RandomErasing(1, (0.3, 0.3), (1, 1), "random")]
    batch = native(image, transform, 32)
    values = batch[batch != 10].reshape(32, 3, 35, 35)
    assert abs(values.mean()) < 0.01
    assert abs(values.std() - 1) < 0.01
    assert abs(np.mean(np.abs(values) > 2) - 0.0455) < 0.003
    for axis in range(4):
        assert abs(np.mean(values * np.roll(values, 1, axis))) < 0.015


@pytest.mark.parametrize(
    "transform",
    [
        timm.data.create_transform(32, interpolation="bicubic"),
        timm.data.create_transform(
            32, crop_mode="squash", crop_border_pixels=2, use_prefetcher=True
        ),
        v1._presets.ImageClassification(crop_size=24, resize_size=30),
        v1.Compose([v1.CenterCrop(24), v1.ToTensor(), v1.RandomVerticalFlip(1)]),
        v1.Compose([v1.Grayscale(), v1.ToTensor(), v1.Normalize((0.1307,), (0.3081,))]),
        *(
            [
                v2.Compose(
                    [v2.ToImage(), v2.ToDtype(torch.float32), v2.Normalize([9, 8, 7], [50])]
                ),
                v2.Compose([v2.PILToTensor(), v2.ToDtype(torch.float16, True), v2.ToPureTensor()]),
            ]
            if v2
            else []
        ),
        v1.Compose([v1.PILToTensor(), torch.nn.Sequential(v1.ConvertImageDtype(torch.float))]),
    ],
)
def test_conversions_give_the_same_floats(native, transform):
    image = Image.fromarray(noise(0, 40, 50, 3))
    expected = transform(image)
    assert compile_transform(transform).dtype == str(expected.dtype).removeprefix("torch.")
    most = 1e-3 if expected.dtype == torch.float16 else 1e-6
    assert np.abs(native(image, transform)[0] - planes(expected)).max() <= most


class Subclass(v1.RandomInvert):
    pass


def edited(transform, **attributes):
    transform = copy.copy(transform)
    vars(transform).update(attributes)
    return transform


@pytest.mark.parametrize(
    ("before", "obstacle", "reason"),
    [
        ([], Subclass(), "subclasses"),
        ([], v1.Lambda(abs), "functions"),
        ([], abs, "functions"),
        ([], v1.ToTensor, "brackets"),
        ([], FAMILIES[-1].AugMix(), "no native form"),
        ([], edited(v1.CenterCrop(9), forward=abs), "'forward' is unknown"),
        ([], edited(v1.CenterCrop(9), _forward_hooks={0: abs}), "hook"),
        ([], edited(v1.AutoAugment(), policies=[]), "edited"),
        ([], edited(auto_augment.AugmentOp("Rotate"), aug_fn=abs), "edited"),
        ([], v1.Normalize(0, 1), "takes floats"),
        ([], v1.RandomApply([v1.ToTensor()]), "only some"),
        ([v1.ToTensor()], v1.ColorJitter(0.4), "before ToTensor"),
        ([v1.ToTensor(), v1.Normalize(0.5, 1)], v1.Pad(2), "before Normalize"),
        ([v1.ToTensor(), v1.RandomErasing()], v1.RandomVerticalFlip(), "follows erasing"),
        ([v1.ToTensor(), v1.RandomErasing(value="random")], v1.Normalize(0.5, 2), "noise"),
        ([v1.PILToTensor()], v1.ConvertImageDtype(torch.float64), "float64"),
    ],
)
def test_what_cannot_be_compiled_is_named(before, obstacle, reason):
    with pytest.raises(hpcload.UnsupportedTransform, match=reason) as caught:
        compile_transform(v1.Compose([*before, obstacle]))
    assert caught.value.transform is obstacle
    assert getattr(obstacle, "__name__", type(obstacle).__name__) in str(caught.value)


def test_an_unchecked_version_is_proved_first(monkeypatch):
    monkeypatch.setattr("torchvision.__version__", "9.0")
    monkeypatch.setattr("timm.__version__", "9.0")
    state = torch.get_rng_state(), random.getstate()
    deit = timm.data.create_transform(32, True, auto_augment="rand-m9-mstd0.5-inc1", re_prob=0.25)
    compile_transform(deit)
    assert torch.equal(torch.get_rng_state(), state[0])
    assert random.getstate() == state[1]

    monkeypatch.setattr(v1.functional, "vflip", v1.functional.hflip)
    with pytest.raises(hpcload.UnsupportedTransform, match=r"torchvision 9\.0 it gives other"):
        compile_transform(v1.RandomVerticalFlip())
