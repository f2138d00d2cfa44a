"""What a model's call cost, by the table of list prices that comes with `genai-prices`.

Nothing is downloaded. The table is large, so it is imported when the first price is wanted. That
library takes too long over each call for a long trace, so it is asked once for a model's rates.
"""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from lgkit.debugger._span import Span

_PROVIDERS = {"google_genai": "google", "google_vertexai": "google", "amazon_bedrock": "aws"}
"""LangChain's names, where the table has another."""
_MILLION = 1_000_000


class _Rates(NamedTuple):
    """Dollars for one token of each kind, and for the request, above a length of prompt."""

    above: int
    input: float
    cache_read: float
    cache_write: float
    output: float
    request: float


def cost_of(span: Span) -> float | None:
    """Return the dollars for a model's call: 0 if it was not really made, and None if unknown."""
    if span.kind != "model":
        return None
    usage = getattr(span.result, "usage_metadata", None) or {}
    if span.source is not None or usage.get("total_cost") == 0:  # LangChain's cache sets that.
        return 0.0
    read, written = usage.get("input_tokens"), usage.get("output_tokens")
    provider = span.details.get("provider")
    if not read or written is None or not provider or span.name == "scripted":
        return None
    told = span.result.response_metadata
    tier = str(told.get("service_tier") or "")
    # The reply names the model itself, where the request may name an alias or a deployment.
    prices = _prices(provider, str(told.get("model_name")), tier) or _prices(
        provider, span.name, tier
    )
    if prices is None:
        return None
    table, tiers = prices
    counts = _counts(usage, tier)
    cached, stored = counts.pop("cache_read_tokens"), counts.pop("cache_write_tokens")
    if cached + stored > read:
        return None
    if any(
        n and getattr(table, key.replace("_tokens", "_mtok"), None) for key, n in counts.items()
    ):
        counts |= {"cache_read_tokens": cached, "cache_write_tokens": stored}
        return _in_full(table, {**counts, "input_tokens": read, "output_tokens": written})
    rates = next(each for each in tiers if read > each.above)
    prompt = (read - cached - stored) * rates.input
    prompt += cached * rates.cache_read + stored * rates.cache_write
    return float(prompt + written * rates.output + rates.request)


def _counts(usage: Mapping[str, Any], tier: str) -> dict[str, int]:
    """Return the parts of the input and the output that may have rates of their own."""
    read, written = usage.get("input_token_details") or {}, usage.get("output_token_details") or {}
    for_an_hour = read.get("ephemeral_1h_input_tokens") or 0
    by_lifetime = (read.get("ephemeral_5m_input_tokens") or 0) + for_an_hour
    return {
        "cache_read_tokens": read.get("cache_read") or read.get(f"{tier}_cache_read") or 0,
        "cache_write_tokens": read.get("cache_creation") or by_lifetime,
        "cache_write_1h_tokens": for_an_hour,
        "input_audio_tokens": read.get("audio") or 0,
        "output_audio_tokens": written.get("audio") or 0,
        "output_reasoning_tokens": written.get("reasoning") or 0,
    }


def _in_full(table: Any, counts: Mapping[str, int]) -> float | None:
    from genai_prices import Usage

    try:
        return float(
            table.calc_price(Usage(**{k: n for k, n in counts.items() if n}))["total_price"]
        )
    except ValueError:  # The counts do not say how the parts overlap.
        return None


@lru_cache(1024)
def _prices(provider: str, name: str, tier: str) -> tuple[Any, list[_Rates]] | None:
    """Return a model's entry in the table and its rates, those for the longest prompts first."""
    from genai_prices import Usage, calc_price

    try:
        table = calc_price(
            Usage(input_tokens=1, output_tokens=1),
            name.removeprefix("models/"),
            provider_id=_PROVIDERS.get(provider, provider),
            price_context={"service_tier": tier} if tier else None,
        ).model_price
    except (LookupError, ValueError):
        return None
    if table.input_mtok is None:
        return None
    each: list[Any] = [
        table.input_mtok,
        table.input_mtok if table.cache_read_mtok is None else table.cache_read_mtok,
        table.input_mtok if table.cache_write_mtok is None else table.cache_write_mtok,
        table.output_mtok or 0,
        (table.requests_kcount or 0) * 1000,  # type: ignore[operator]
    ]
    starts = {0, *(step.start for price in each for step in getattr(price, "tiers", ()))}
    return table, [
        _Rates(start, *(_rate(price, start) for price in each))
        for start in sorted(starts, reverse=True)
    ]


def _rate(price: Any, above: int) -> float:
    reached = [step.price for step in getattr(price, "tiers", ()) if step.start <= above]
    return float(reached[-1] if reached else getattr(price, "base", price)) / _MILLION
