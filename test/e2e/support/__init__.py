"""What the end-to-end tests stand on. docs/testing.md has a tour."""

import pytest

pytest.register_assert_rewrite("support.gateway", "support.peer")
