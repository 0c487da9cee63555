"""Every feature beside its best peer, on sizes that nothing was tuned to, from worst to best.

A ratio above 1 means that hpcnn is faster. Name parts to run only those.
"""

import argparse
import os
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import torch_translator
import training
import translation
from inference import timings as quantised_timings
from products import ratio
from whole_commands import Ratios, on_arrays_and_images, on_tables, without_peers
from workloads import REFERENCE, UNTUNED

import hpcnn
from hpcnn import kernels
from hpcnn.config import ExportConfig
from hpcnn.data.text.encoding import END
from hpcnn.inference.translation.translator import Translator
from hpcnn.interop.onnx_model import export

ONLY_AVX2 = {
    "HPCNN_KERNEL": "avx2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "OPENBLAS_CORETYPE": "Haswell",
    "XLA_FLAGS": "--xla_cpu_max_isa=AVX2",
}
random = np.random.default_rng(0)


def steps(names: list[str], folder: Path) -> Ratios:
    """`hpcnn train` beside the best of PyTorch, eager and compiled, and JAX."""
    options = argparse.Namespace(peers=training.PEERS, precisions=["int8"])
    for name in names:
        runs = training.contenders(name, folder, options)
        if name == "batch8192":
            runs["hpcnn on 3 ranks"] = partial(runs["hpcnn"], ranks=3)
        speeds = training.median_speeds(runs, 3)
        for who in (who for who in speeds if who.startswith("hpcnn")):
            yield (
                f"training steps, {name}{who.replace('hpcnn', ',').rstrip(',')}",
                training.over_best_peer(speeds, who),
            )


def estimators(folder: Path) -> Ratios:
    """Five epochs on arrays, beside scikit-learn's MLP."""
    from sklearn.neural_network import MLPClassifier

    for rows, width in ((900, 19), (40_000, 301)):
        x = random.standard_normal((rows, width), np.float32)
        y, settings = x[:, :7].argmax(axis=1), {"batch_size": 200}
        ours = hpcnn.Classifier(hidden=(333, 77), epochs=5, cache_dir=folder, **settings)
        peer = MLPClassifier((333, 77), max_iter=5, early_stopping=True, **settings)
        yield (
            f"fit in Python, {rows:,} x {width}",
            ratio(partial(ours.fit, x, y), partial(peer.fit, x, y), repeats=3),
        )


def inference(folder: Path) -> Ratios:
    """Beside ONNX Runtime on the exported graph, which does the same work."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.force_spinning_stop", "1")
    cases = {
        "mlp": ((301,), 1000, (1, 32, 8192)),
        "moe": ((301,), 7, (1, 8192)),
        "resnet20": ((27, 37, 3), 7, (1, 32)),
    }
    for name, (shape, classes, batches) in cases.items():
        x = random.random((max(*batches, 3 * classes), *shape), np.float32)
        hpcnn.Classifier(model=name, steps=1, cache_dir=folder).fit(
            x, np.arange(len(x)) % classes
        ).save(folder / name)
        for precision in ("fp32", "int8"):
            export(ExportConfig(folder / name, folder / "model.onnx", precision))
            model = hpcnn.load(folder / name, precision)
            peer = onnxruntime.InferenceSession(folder / "model.onnx", options)
            for batch in batches:
                calls = (
                    partial(model.predict_proba, x[:batch]),
                    partial(peer.run, ["probabilities"], {"x": x[:batch]}),
                )
                yield f"predict in Python, {name}, {precision}, batch {batch:,}", ratio(*calls)


def int8_inference(_: Path) -> Ratios:
    """Beside ONNX Runtime's own quantising of the bare network, whose sums may saturate."""
    for name, batch, seconds in quantised_timings():
        yield (
            f"predict in Python, {name}, int8, batch {batch}, bare peer",
            seconds["peer"] / seconds["int8"],
        )


def products(_: Path) -> Ratios:
    """Beside NumPy."""
    for m, n, k in ((1, 777, 901), (33, 45, 67), (1531, 1217, 999)):
        a, b = random.random((m, k), np.float32), random.random((k, n), np.float32)
        for name, right in (("matmul", b), ("packed matmul", hpcnn.pack(b))):
            calls = partial(hpcnn.matmul, a, right), partial(np.matmul, a, b)
            yield f"{name}, {m} x {n} x {k}", ratio(*calls)


def long_sentences(folder: Path) -> Ratios:
    """Of 60 to 140 words, beside the same model in PyTorch."""
    lines = [
        " ".join((3000 ** random.random(n)).astype(int).astype(str))
        for n in random.integers(60, 140, 400)
    ]
    (text := folder / "long.txt").write_text("\n".join(lines))
    corpus = translation.corpus_of([text, text], tokens="words", cache_dir=folder)
    trainer, ours = translation.stepper(corpus)
    yield (
        "training steps, seq2seq, long sentences",
        ratio(ours, translation.peer_stepper(trainer, False), repeats=3),
    )
    tensors, source = (
        {p.name: p.values for p in trainer.strategy.parameters},
        corpus.encoding.source,
    )
    tensors["embedding"][END] = 0  # so that neither side ends a sentence early
    own = Translator(corpus.encoding, [(trainer.network, tensors)], "fp32")
    peer = torch_translator.Translator(tensors, len(corpus.encoding.target), 0, False).eval()
    for some in (lines[:1], lines[:8]):
        numbers = [source.numbers(source.split(line)) for line in some]
        calls = (
            partial(own.translate, some),
            lambda n=numbers: [peer.translate(words, 5) for words in n],
        )
        yield f"translate in Python, {len(some)} long", ratio(*calls, repeats=3)


def main() -> None:
    parts = {"reference": partial(steps, REFERENCE), "untuned": partial(steps, UNTUNED)}
    in_python = estimators, inference, int8_inference, products, long_sentences
    parts |= {p.__name__: p for p in (*in_python, on_tables, on_arrays_and_images, without_peers)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts), help=", ".join(parts))
    parser.add_argument(
        "--avx2", action="store_true", help="hold hpcnn and the peers to it, as far as they obey"
    )
    options, found = parser.parse_args(), {}
    if options.avx2:
        os.execve(
            sys.executable, [sys.executable, __file__, *options.parts], os.environ | ONLY_AVX2
        )
    print(f"{kernels.processor_name()}, {kernels.cpu.path()}, {kernels.cpu.threads()} cores")
    with tempfile.TemporaryDirectory() as folder:
        for part in options.parts:
            found |= dict(parts[part](Path(folder)))
    for name in sorted(found, key=found.__getitem__):
        print(f"{found[name]:6.2f}  {name}")


if __name__ == "__main__":
    main()
