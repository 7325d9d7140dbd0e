"""Warn before a build that will take hours. The rates are rough; docs/benchmarks.md has measured ones."""

from ..embedding.encoder import Encoder
from ..options import Options, usable_cores
from ..progress import logger
from ..python.analyzers.registry import ANALYZERS
from ..rows.streams import streams_for

_BYTES_PER_IDENTIFIER = 26
_IDENTIFIERS_PER_DESCRIPTION = 4
_TOKENS_PER_DESCRIPTION = 50
_FLOPS_PER_CORE = {"float32": 5e10, "bfloat16": 1.5e11}
_FLOPS_PER_GPU = 1e13


def warn_if_slow(size_bytes: int, options: Options, encoder: Encoder | None) -> None:
    """Name quicker choices if this much source would take an hour or more on this machine."""
    identifiers = size_bytes / _BYTES_PER_IDENTIFIER
    analysis_hours = _analysis_seconds(identifiers, options) / 3600
    embedding_hours = _embedding_seconds(identifiers, encoder) / 3600 if encoder else 0.0
    if analysis_hours + embedding_hours < 1:
        return
    choices = ["the `small` preset", "a lower max_sequences"]
    quickest = max(ANALYZERS, key=lambda name: ANALYZERS[name].identifiers_per_second)
    if options.analyzer != quickest:
        choices.append(f'analyzer="{quickest}"')
    if encoder:
        choices += ["a smaller embedding_model", "a GPU", "a store without vectors, embedded later"]
    logger.warning(
        "From cold caches this build takes roughly %.1f hours on this machine (analysis %.1f, "
        "embedding %.1f). Quicker choices: %s.",
        analysis_hours + embedding_hours,
        analysis_hours,
        embedding_hours,
        "; ".join(choices),
    )


def _analysis_seconds(identifiers: float, options: Options) -> float:
    cores = min(options.worker_count, usable_cores())
    cost = sum(stream.relative_cost for stream in streams_for(options.alignment))
    return identifiers * cost / (ANALYZERS[options.analyzer].identifiers_per_second * cores)


def _embedding_seconds(identifiers: float, encoder: Encoder) -> float:
    tokens = identifiers / _IDENTIFIERS_PER_DESCRIPTION * _TOKENS_PER_DESCRIPTION
    is_cpu = encoder.device_type == "cpu"
    flops = _FLOPS_PER_CORE[encoder.precision] * usable_cores() if is_cpu else _FLOPS_PER_GPU
    return tokens * encoder.flops_per_token() / flops
