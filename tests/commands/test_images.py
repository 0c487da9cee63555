import json
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from numpy.testing import assert_allclose
from PIL import Image

import hpcnn
from hpcnn.errors import UserError
from tests.support import corpus_from, everything, refusal, succeed, table, train

COLOURS = {"red": (200, 40, 40), "green": (40, 200, 40), "grey": (120, 120, 120)}


def save_images(folder, each=8):
    random = np.random.default_rng(len(folder))
    for name, colour in COLOURS.items():
        Path(folder, name).mkdir(parents=True)
        for number in range(each):
            pixels = np.uint8(colour + random.integers(-30, 30, (9, 12, 3)))
            Image.fromarray(pixels).save(f"{folder}/{name}/{number}.png")


def test_a_folder_through_every_command():
    save_images("data/train", 16)
    save_images("data/Test")
    summary = train(
        "--data",
        "data",
        "--hidden",
        "16,32",
        "--batch-size",
        12,
        "--epochs",
        6,
        "--strategy",
        "allreduce",
        ranks=2,
    )
    assert (summary["model"]["model"], summary["valid_rows"], summary["valid"]["accuracy"]) == (
        "resnet20",
        24,
        1,
    )
    scores = json.loads(succeed("evaluate", "run", "data", "--precision", "int8"))
    assert scores["loss"] - scores["change_from_fp32"]["loss"] == pytest.approx(
        summary["valid"]["loss"], abs=1e-5
    )
    assert 0 < abs(scores["change_from_fp32"]["loss"]) < 0.02
    rows = table(succeed("predict", "run", "data/Test", ranks=3))
    assert [row["prediction"] for row in rows] == [Path(row["file"]).parent.name for row in rows]
    pixels = np.stack([Image.open(row["file"]) for row in rows])
    shares = hpcnn.load("run").predict_proba(pixels)
    assert_allclose(shares[:, 2], [float(row["p_red"]) for row in rows], atol=1e-5)
    succeed("export", "run", "model.onnx")
    assert_allclose(
        onnxruntime.InferenceSession("model.onnx").run(None, {"x": np.float32(pixels)})[1],
        shares,
        atol=1e-5,
    )
    assert "convolutions of resnet20" in refusal("train", "--data", "data", "--strategy", "cannon")


def test_dim_16_bit_images_are_told_apart_by_their_brightness():
    random = np.random.default_rng(0)
    for name, level in ("faint", 40), ("lit", 90):
        Path("data", name).mkdir(parents=True)
        for number in range(24):
            pixels = np.uint16(random.poisson(level, (8, 8)))
            pixels[number % 8, 3] = 65535
            Image.fromarray(pixels).save(f"data/{name}/{number}.png")
    train("--data", "data", "--hidden", 8, "--batch-size", 12, "--epochs", 12, "--lr", 0.01)
    assert json.loads(succeed("evaluate", "run", "data"))["accuracy"] == 1
    arrays = [np.full((8, 8), 90, np.uint16), np.full((20, 9, 3), 40.0)]
    assert list(hpcnn.load("run").predict(arrays)) == ["lit", "faint"]
    Image.new("L", (8, 8), 90).save("bytes.png")
    assert "bytes.png has 8 bits" in refusal("predict", "run", "bytes.png")


def test_other_sizes_modes_and_stray_files():
    save_images("data")
    grey = Path("data/grey")
    for file in grey.iterdir():
        file.unlink()
    Image.new("L", (300, 40), 120).save(grey / "wide.JPG")
    Image.new("RGBA", (5, 7), (0, 0, 0, 135)).save(grey / "clear.png")
    Image.new("I;16", (12, 9), 120 * 257).save(grey / "deep.png")
    Image.new("CMYK", (12, 9), (135, 135, 135, 0)).save(grey / "print.tiff")
    Image.new("RGB", (12, 9), COLOURS["grey"]).quantize().save(grey / "_palette.gif")
    Image.new("RGB", (12, 9)).save("data/overview.png")
    for stray in (
        "labels.csv",
        "red/Thumbs.db",
        "red/._0.png",
        "notes/a.txt",
        ".cache/a.png",
        "__MACOSX/a.png",
    ):
        Path("data", stray).parent.mkdir(exist_ok=True)
        Path("data", stray).write_text("not an image")
    corpus = corpus_from("data", valid_fraction=0)
    assert (corpus.encoding.target.labels, corpus.encoding.features.shape) == (
        sorted(COLOURS),
        [9, 12, 3],
    )
    rows = everything(corpus.train)
    assert (rows.size, corpus.unlabelled) == (21, 1)
    assert_allclose(rows.x[rows.y == 1], np.full((5, 324), 120), atol=1)


@pytest.mark.parametrize("kept", [0, 60])
def test_an_unreadable_image_is_named_even_after_caching(kept):
    save_images("data")
    corpus_from("data")
    Path("data/red/3.png").write_bytes(Path("data/red/3.png").read_bytes()[:kept])
    with pytest.raises(UserError, match=r"data/red/3\.png"):
        corpus_from("data")


def test_arrays_from_python():
    x = np.random.default_rng(0).random((60, 6, 7), np.float32)
    y = np.arange(60) % 2
    x[y == 1, :, ::2] += 1
    model = hpcnn.Classifier(model="resnet20", hidden=[4], epochs=10, batch_size=9, lr=0.01)
    assert model.fit(x, y).score(x, y) == 1
    with pytest.raises(UserError, match="height, width, channels"):
        model.fit(np.zeros((60, 3, 8, 8)), y)


def test_a_class_may_be_called_train():
    save_images("data")
    Path("data/red").rename("data/train")
    assert corpus_from("data").encoding.target.labels == ["green", "grey", "train"]
