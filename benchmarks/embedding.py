"""Ways to embed on the CPU, beside float32 PyTorch, on real descriptions with MiniLM.

ONNX Runtime and OpenVINO are driven directly, if they are installed. sentence-transformers reaches
them through `optimum`, which does not install beside transformers 5.27.
"""

import copy
import tempfile
import time
import warnings
from functools import partial

import torch
from measure import show
from sentence_transformers import SentenceTransformer

import pytorch_semantic_dataset as psd
from pytorch_semantic_dataset.embedding.encoder import Encoder
from pytorch_semantic_dataset.options import MINILM, PYTORCH


class Hidden(torch.nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, ids, mask):
        return self.model(input_ids=ids, attention_mask=mask).last_hidden_state


def onnx_runtime(path, *, int8):
    import onnxruntime
    from onnxruntime.quantization import quantize_dynamic

    if int8:
        quantize_dynamic(path, path := f"{path}.int8", per_channel=True)
    session = onnxruntime.InferenceSession(path)
    return lambda ids, mask: torch.from_numpy(
        session.run(None, {"ids": ids.numpy(), "mask": mask.numpy()})[0]
    )


def open_vino(path):
    import openvino

    compiled = openvino.Core().compile_model(path, "CPU")
    return lambda ids, mask: torch.from_numpy(compiled([ids.numpy(), mask.numpy()])[0])


def with_encoder(texts, precision):
    """Return the texts' vectors and the rate, as a build gets them. Its time includes tokenizing."""
    encoder, found = Encoder(MINILM, None, "cpu", precision), {}
    encoder.encode_query("warm up")
    start = time.perf_counter()
    for batch, vectors in encoder.encode(texts):
        found.update(zip(batch, torch.from_numpy(vectors), strict=True))
    rate = len(texts) / (time.perf_counter() - start)
    return rate, torch.stack([found[text] for text in texts])


def show_way(name, rate, vectors, baseline):
    cosine = torch.cosine_similarity(vectors, baseline[1]).min()
    show(name, f"{rate:.0f}", f"{rate / baseline[0]:.1f}", f"{cosine:.4f}")


def main():
    warnings.simplefilter("ignore")
    records = psd.analyze(PYTORCH, analyzer="ty", include="torch/nn/modules/[a-c]*.py")
    texts = sorted(list({record["description"]: None for record in records})[:600], key=len)
    sentences = SentenceTransformer(MINILM, device="cpu")
    model = Hidden(sentences[0].auto_model).eval()
    encoded = (
        sentences.tokenizer(texts[at : at + 24], padding=True, return_tensors="pt")
        for at in range(0, len(texts), 24)
    )
    batches = [(batch["input_ids"], batch["attention_mask"]) for batch in encoded]

    with tempfile.TemporaryDirectory() as scratch, torch.no_grad():
        exported, axes = f"{scratch}/model.onnx", {0: "batch", 1: "tokens"}

        def with_export(make):
            torch.onnx.export(
                model,
                batches[-1],
                exported,
                input_names=["ids", "mask"],
                dynamic_axes={"ids": axes, "mask": axes},
                dynamo=False,
            )
            return make(exported)

        ways = {
            "PyTorch, float32": lambda: model,
            "PyTorch, bfloat16": lambda: copy.deepcopy(model).bfloat16(),
            "PyTorch, int8": lambda: torch.ao.quantization.quantize_dynamic(
                model, {torch.nn.Linear}
            ),
            "ONNX Runtime": partial(with_export, partial(onnx_runtime, int8=False)),
            "ONNX Runtime, int8": partial(with_export, partial(onnx_runtime, int8=True)),
            "OpenVINO": partial(with_export, open_vino),
        }
        show("Way", "A second", "Ratio", "Least cosine")
        baseline = None
        for name, make in ways.items():
            try:
                run = make()
            except Exception as error:
                show(name, f"not run: {error!r:.100}", "", "")
                continue
            run(*batches[0])
            start = time.perf_counter()
            vectors = torch.cat(
                [(run(ids, mask).float() * mask[..., None]).sum(dim=1) for ids, mask in batches]
            )
            rate = len(texts) / (time.perf_counter() - start)
            baseline = baseline or (rate, vectors)
            show_way(name, rate, vectors, baseline)
    for precision in ("float32", "bfloat16"):
        show_way(f"This package, {precision}", *with_encoder(texts, precision), baseline)


if __name__ == "__main__":
    main()
