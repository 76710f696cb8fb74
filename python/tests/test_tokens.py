"""Windows hold a file's tokens and nothing else, whatever comes before them."""

import gzip
import struct

import numpy as np
import pytest

import hpcload

TOKENS = np.random.default_rng(0).integers(0, 50257, 4096)


def windows(path, **options):
    field = hpcload.Field(file=path, window=64, **options)
    loader = hpcload.Loader(fields={"t": field}, batch_size=1000, output="numpy", device="cpu")
    return next(iter(loader))["t"].ravel().tolist()


def llm_c(magic, dtype):
    return struct.pack("<3i1012x", magic, 1, len(TOKENS)) + TOKENS.astype(dtype).tobytes()


@pytest.mark.parametrize(
    ("data", "dtype", "offset"),
    [
        (llm_c(20240520, "<u2"), "uint16", 1024),
        (llm_c(20240801, "<u4"), "uint32", 1024),
        (
            struct.pack("<7sQBQ", b"LITPKDS", 1, 4, 4096) + TOKENS.astype("<i4").tobytes(),
            "int32",
            24,
        ),
    ],
    ids=["llm.c", "llm.c-32", "lit-gpt"],
)
def test_a_known_header_is_passed_over(tmp_path, data, dtype, offset):
    (path := tmp_path / "train.bin").write_bytes(data)
    expected = np.fromfile(path, dtype, offset=offset).tolist()
    for options in {}, {"dtype": dtype}, {"offset": offset}, {"dtype": dtype, "offset": offset}:
        assert windows(path, **options) == expected
    assert windows(path, dtype=dtype, offset=0)[:64] == np.fromfile(path, dtype, 64).tolist()
    with pytest.raises(ValueError, match=f"header says {dtype} tokens"):
        windows(path, dtype="uint8")


def test_a_file_that_is_shorter_than_its_header_says_is_refused(tmp_path):
    (path := tmp_path / "train.bin").write_bytes(llm_c(20240520, "<u2")[:-128])
    with pytest.raises(hpcload.DataError, match="header does not describe what follows"):
        windows(path)


@pytest.mark.parametrize("layout", ["<4xI", "<Q", "<I", "<8xI1012x", "<16xQ232x"])
def test_an_unknown_header_that_counts_the_tokens_needs_an_offset(tmp_path, layout):
    header = struct.pack(layout, len(TOKENS))
    (path := tmp_path / "train.bin").write_bytes(header + TOKENS.astype("<u2").tobytes())
    with pytest.raises(ValueError, match=f"header of {len(header)} bytes.*`offset`"):
        windows(path, dtype="uint16")
    assert windows(path, offset=len(header)) == TOKENS.tolist()


def test_a_container_is_told_by_its_content(tmp_path):
    (path := tmp_path / "train.bin").write_bytes(gzip.compress(TOKENS.tobytes()))
    with pytest.raises(hpcload.DataError, match="header of a gzip file"):
        windows(path, dtype="uint8")


@pytest.mark.parametrize("dtype", ["uint32", "int64"])
def test_wider_tokens_need_their_dtype(tmp_path, dtype):
    (TOKENS * 3).astype(dtype).tofile(path := tmp_path / "train.bin")
    with pytest.raises(ValueError, match=r"wider than uint16.*`dtype`"):
        windows(path)
    assert windows(path, dtype=dtype) == (TOKENS * 3).tolist()


@pytest.mark.parametrize("vocabulary", [4, 65, 50257])
def test_plain_tokens_need_nothing(tmp_path, vocabulary):
    (TOKENS % vocabulary).astype("<u2").tofile(path := tmp_path / "train.bin")
    assert windows(path) == (TOKENS % vocabulary).tolist()


def test_raw_tokens_may_be_named_npy(tmp_path):
    np.memmap(path := tmp_path / "part.npy", "uint32", "w+", shape=len(TOKENS))[:] = TOKENS
    assert windows(path, dtype="uint32") == TOKENS.tolist()
    with pytest.raises(hpcload.DataError, match=r"no NumPy header.*`dtype`"):
        windows(path)


def test_a_mistaken_offset_is_refused(tmp_path):
    np.save(path := tmp_path / "tokens.npy", TOKENS)
    with pytest.raises(ValueError, match="has a NumPy header"):
        windows(path, offset=1024)
    with pytest.raises(ValueError, match="`offset` is for tokens"):
        hpcload.Loader(fields={"x": hpcload.Field(file=path, offset=8)})
    (path := tmp_path / "train.bin").write_bytes(bytes(256))
    with pytest.raises(ValueError, match="offset cannot be -1"):
        windows(path, offset=-1)
    with pytest.raises(hpcload.DataError, match="fewer than the `offset`"):
        windows(path, offset=258)
