"""The forward pass of Qwen3's embedding models on a CPU, with only the arithmetic that vectors need.

They are causal decoders that pool the last token. So a prefix that several texts share is computed
once, nothing is padded, and the last layer makes only keys and values for all but the last tokens.
The products run in the weights' precision. The residual stream, the norms and the rotations are in
float32, where the library would round them too.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from ..processes.batching import batched
from .library_runner import TEXTS_TOKENIZED_AT_ONCE
from .linear import PackedLinear
from .prefix_tree import PrefixTree, prefix_trees
from .threads import map_on_threads

_LAST_HIDDEN_STATE = {"method": "forward", "method_output_name": "last_hidden_state"}


def is_plain_qwen3(model: Any) -> bool:
    """Whether `Qwen3Runner` computes the same function as this `SentenceTransformer`."""
    modules = [_library_class(module) for module in model]
    if modules != ["Transformer", "Pooling", "Normalize"] or model.truncate_dim:
        return False
    transformer, pooling, _ = model
    decoder = transformer.auto_model
    if _library_class(decoder) != "Qwen3Model":
        return False
    config = decoder.config
    # An adapter or a quantizer puts layers of its own in place of these.
    projections = [module for name, module in decoder.named_modules() if name.endswith("_proj")]
    outputs = transformer.modality_config.values()
    return (
        pooling.pooling_mode == "lasttoken"
        and all(_LAST_HIDDEN_STATE.items() <= output.items() for output in outputs)
        and getattr(config, "is_causal", True)
        and set(config.layer_types) == {"full_attention"}
        and config.rope_parameters["rope_type"] == "default"
        and config.hidden_act == "silu"
        and all(type(module) is torch.nn.Linear and module.bias is None for module in projections)
        # So every text has a last token.
        and model.preprocess([""])["input_ids"].numel() > 0
    )


class Qwen3Runner:
    """Computes the vectors of a model that `is_plain_qwen3`.

    It takes the layers out of the model, so that their weights are in memory once.
    """

    def __init__(self, model: Any) -> None:
        self._model, decoder = model, model[0].auto_model
        self._embeddings, self._rotary = decoder.embed_tokens, decoder.rotary_emb
        self._norm = _RMSNorm(decoder.norm)
        self._layers = [_Layer(decoder.layers.pop(0)) for _ in range(len(decoder.layers))]

    def run(
        self, texts: Sequence[str], prompt: str, threads: int
    ) -> Iterator[tuple[list[str], Tensor]]:
        """Yield the texts in batches, each batch with its vectors."""
        trees = prefix_trees(dict(zip(texts, self._tokenize(texts, prompt), strict=True)), threads)
        outputs = map_on_threads(self._forward, trees, threads)
        return zip((tree.texts for tree in trees), outputs, strict=True)

    def _tokenize(self, texts: Sequence[str], prompt: str) -> Iterator[list[int]]:
        for batch in batched(texts, TEXTS_TOKENIZED_AT_ONCE):
            features = self._model.preprocess(batch, prompt=prompt)
            for ids, mask in zip(features["input_ids"], features["attention_mask"], strict=True):
                yield ids[mask.bool()].tolist()

    @torch.inference_mode()
    def _forward(self, tree: PrefixTree) -> Tensor:
        """Return the unit vector of each text of the tree."""
        states = self._embeddings(torch.tensor(tree.tokens)).float()
        cos, sin = self._rotary(states, torch.tensor([tree.positions]))
        rotation = _Rotation(cos[0, :, None], sin[0, :, None])
        paths = [torch.tensor(path) for path in tree.paths]
        masks = [
            _causal_mask(len(branch), len(path))
            for branch, path in zip(tree.branches, paths, strict=True)
        ]
        all_nodes = _Queries(slice(None), paths, masks)
        ends = torch.tensor([path[-1] for path in tree.paths])
        last_nodes = _Queries(ends, paths, [mask[-1:] for mask in masks])

        for layer in self._layers[:-1]:
            states = layer(states, rotation, all_nodes)
        states = self._layers[-1](states, rotation, last_nodes)
        return functional.normalize(self._norm(states))


class _Queries(NamedTuple):
    """The nodes whose next states a layer computes, and what they attend to.

    Attributes:
        nodes: The nodes, text after text.
        paths: For each text, all of its nodes.
        masks: For each text, a row for each of its `nodes`, which says what it sees of the path.
    """

    nodes: Tensor | slice
    paths: list[Tensor]
    masks: list[Tensor]


class _Rotation(NamedTuple):
    """The rotary position embedding of each node, with an axis for the heads."""

    cos: Tensor
    sin: Tensor

    def of(self, nodes: Tensor | slice) -> "_Rotation":
        return _Rotation(self.cos[nodes], self.sin[nodes])

    def apply(self, heads: Tensor) -> Tensor:
        half = heads.shape[-1] // 2
        rotated = heads * self.cos
        rotated[..., :half].addcmul_(heads[..., half:], self.sin[..., :half], value=-1)
        rotated[..., half:].addcmul_(heads[..., :half], self.sin[..., half:])
        return rotated


class _RMSNorm:
    """The library's norm in float32, with fewer passes over its input."""

    def __init__(self, norm: Any) -> None:
        self._weight: Tensor = norm.weight.detach().float()
        self._epsilon: float = norm.variance_epsilon

    def __call__(self, states: Tensor) -> Tensor:
        states = states.float()
        length: Tensor = torch.linalg.vector_norm(states, dim=-1, keepdim=True)
        scale = (length.square() / states.shape[-1] + self._epsilon).rsqrt()
        return (states * scale).mul_(self._weight)


class _Attention:
    def __init__(self, attention: Any) -> None:
        self._heads = (-1, attention.head_dim)
        self._query, self._query_norm = PackedLinear(attention.q_proj), _RMSNorm(attention.q_norm)
        self._key, self._key_norm = PackedLinear(attention.k_proj), _RMSNorm(attention.k_norm)
        self._value, self._output = PackedLinear(attention.v_proj), PackedLinear(attention.o_proj)

    def __call__(self, inputs: Tensor, rotation: _Rotation, asked: _Queries) -> Tensor:
        queries = self._query_norm(self._query(inputs[asked.nodes]).unflatten(1, self._heads))
        queries = rotation.of(asked.nodes).apply(queries).to(inputs.dtype)
        keys = self._key_norm(self._key(inputs).unflatten(1, self._heads))
        keys = rotation.apply(keys).to(inputs.dtype)
        values = self._value(inputs).unflatten(1, self._heads)

        # One mask for the whole tree would be mostly False, and cost as much as if it were not.
        by_text = queries.split([len(mask) for mask in asked.masks])
        results = [
            _attend(own, keys.index_select(0, path), values.index_select(0, path), mask)
            for own, path, mask in zip(by_text, asked.paths, asked.masks, strict=True)
        ]
        return self._output(torch.cat(results).flatten(1))


class _Layer:
    def __init__(self, layer: Any) -> None:
        self._dtype = layer.mlp.up_proj.weight.dtype
        self._attention_norm = _RMSNorm(layer.input_layernorm)
        self._attention = _Attention(layer.self_attn)
        self._mlp_norm = _RMSNorm(layer.post_attention_layernorm)
        self._gate = PackedLinear(layer.mlp.gate_proj)
        self._up = PackedLinear(layer.mlp.up_proj)
        self._down = PackedLinear(layer.mlp.down_proj)

    def __call__(self, states: Tensor, rotation: _Rotation, asked: _Queries) -> Tensor:
        """Return the next states of the nodes that are asked for. `states` is written over."""
        inputs = self._attention_norm(states).to(self._dtype)
        states = states[asked.nodes].add_(self._attention(inputs, rotation, asked))
        inputs = self._mlp_norm(states).to(self._dtype)
        hidden = functional.silu(self._gate(inputs), inplace=True).mul_(self._up(inputs))
        return states.add_(self._down(hidden))


def _attend(queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor) -> Tensor:
    """Run attention for one text. The axes are nodes, heads and numbers."""
    queries, keys, values = (part.transpose(0, 1)[None] for part in (queries, keys, values))
    result = functional.scaled_dot_product_attention(queries, keys, values, mask, enable_gqa=True)
    return result[0].transpose(0, 1)


def _causal_mask(count: int, length: int) -> Tensor:
    """Return what each of the last `count` nodes of a path may see of it."""
    return torch.ones(count, length, dtype=torch.bool).tril(length - count)


def _library_class(module: object) -> str | None:
    """Return the name of an object's class, unless that is a model's own code."""
    package = type(module).__module__.partition(".")[0]
    return type(module).__name__ if package in ("sentence_transformers", "transformers") else None
