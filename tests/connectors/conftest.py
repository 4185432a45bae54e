import json

import pytest

from connectors import registry


@pytest.fixture
def declare(home):
    """Writes connectors.yaml, and returns the first connector in it."""

    def declare(**declarations):
        (home / "connectors.yaml").write_text(json.dumps(declarations))
        registry.reload()
        return registry.connector(next(iter(declarations)))

    yield declare
    registry.reload()
