from functools import lru_cache

from django.conf import settings
from redis import Redis
from redis.backoff import NoBackoff
from redis.retry import Retry

READ_TIMEOUT_SECONDS = 3


def redis_client() -> Redis:
    """It fails fast, because nothing that Redis holds is worth waiting for."""
    return _client(settings.REDIS_URL)


@lru_cache(maxsize=1)
def _client(url: str) -> Redis:
    return Redis.from_url(
        url, socket_connect_timeout=1, socket_timeout=READ_TIMEOUT_SECONDS, retry=Retry(NoBackoff(), 1)
    )
