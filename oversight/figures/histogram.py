"""Durations in buckets, eight to each doubling, so that weeks add up and a percentile is still within 4.5%."""

from collections.abc import Mapping
from math import ceil

PER_DOUBLING = 8


def bucket_sql(seconds: str) -> str:
    """Bucket n holds what is over 2^((n-1)/8) seconds and at most 2^(n/8). Bucket 0 holds up to one second."""
    return f"ceil({PER_DOUBLING} * ln(greatest({seconds}, 1)) / ln(2::float8))::int::text"


def percentile(buckets: Mapping[str, int], percent: int) -> float | None:
    """By nearest rank: the middle of the bucket that holds it."""
    rank = ceil(sum(buckets.values()) * percent / 100)
    for bucket in sorted(buckets, key=int):
        rank -= buckets[bucket]
        if rank <= 0:
            return max(1.0, 2 ** ((int(bucket) - 0.5) / PER_DOUBLING))
    return None


def count_up_to(buckets: Mapping[str, int], doublings: int) -> int:
    """How many took at most 2^`doublings` seconds. This is exact."""
    return sum(count for bucket, count in buckets.items() if int(bucket) <= doublings * PER_DOUBLING)
