"""The first layer of a pretrained sentence encoder, with its attention in one kernel, against NumPy in f64.

It downloads all-MiniLM-L6-v2 (Apache 2.0, by the Sentence Transformers project), and needs the packages
huggingface_hub, safetensors, scipy and tokenizers 1.0 or later.
"""

import numpy as np
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file
from scipy.special import erf
from tokenizers import Tokenizer

import rise

MODEL, HEADS = "sentence-transformers/all-MiniLM-L6-v2", 12
TEXT = (
    "A matrix of scores grows with the square of a text's length, so a long text fills a card's memory. But each "
    "row of it is wanted only for a moment. If a kernel keeps the largest score that it has met, and corrects its sums "
    "whenever that grows, it can go through the keys once and forget every score as soon as it has been used."
)


def normalised(x, weights, name):
    centred = x - x.mean(-1, keepdims=True)
    scaled = centred / np.sqrt((centred * centred).mean(-1, keepdims=True) + 1e-12)
    return scaled * weights[f"{name}.LayerNorm.weight"] + weights[f"{name}.LayerNorm.bias"]


def layer(x, weights, *, narrow, wide):
    """Products take `narrow` operands, and all else is `wide`."""

    def product(a, b):
        return a.astype(narrow).astype(wide) @ b.astype(narrow).astype(wide)

    def dense(x, name):
        return product(x, weights[f"{name}.weight"].T) + weights[f"{name}.bias"]

    names = "query", "key", "value"
    q, k, v = (dense(x, f"attention.self.{name}").reshape(len(x), HEADS, -1).swapaxes(0, 1) for name in names)
    scores = product(q, k.mT) * q.shape[-1] ** -0.5
    shares = np.exp(scores - scores.max(-1, keepdims=True))
    mixed = product(shares / shares.sum(-1, keepdims=True), v).swapaxes(0, 1).reshape(x.shape)
    x = normalised(x + dense(mixed, "attention.output.dense"), weights, "attention.output")
    hidden = dense(x, "intermediate.dense")
    hidden = hidden * (1 + (rise.erf if rise.is_traced(x) else erf)(hidden * 2**-0.5)) / 2
    return normalised(x + dense(hidden, "output.dense"), weights, "output")


def main():
    model = load_file(hf_hub_download(MODEL, "model.safetensors"))
    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
    tokenizer.padding = None
    tokens = list(tokenizer.compile().encode(TEXT).ids)
    words, places, kinds = (model[f"embeddings.{x}_embeddings.weight"] for x in ("word", "position", "token_type"))
    x = normalised(words[tokens] + places[: len(tokens)] + kinds[0], model, "embeddings")
    prefix = "encoder.layer.0."
    weights = {name.removeprefix(prefix): array for name, array in model.items() if name.startswith(prefix)}

    kernel = rise.program(layer).compile(x, weights, narrow=np.float16, wide=np.float32)
    assert "rescale" in {step.rule for step in kernel.derivation.steps}
    exact = layer(x.astype(np.float64), weights, narrow=np.float64, wide=np.float64)
    written = layer(x, weights, narrow=np.float16, wide=np.float32)
    ours, numpys = (np.abs(result - exact).max() for result in (kernel(x, weights), written))
    assert ours <= 2 * numpys
    print(f"{len(tokens)} tokens in {len(kernel.launches)} launches, of which attention is one.")
    print(f"The largest error is {ours:.2g}, and NumPy's in the same types {numpys:.2g}.")


if __name__ == "__main__":
    main()
