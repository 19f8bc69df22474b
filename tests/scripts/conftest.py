"""Fixtures for the tests of scripts."""

import pytest

from harness.site import Site


@pytest.fixture
def site():
    """A web server on loopback."""
    with Site() as site:
        yield site
        site.shutdown()


other_site = site
