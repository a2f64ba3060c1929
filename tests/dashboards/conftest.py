"""The fixtures of the browser tests."""

from contextlib import contextmanager

import pytest

from tests.helpers.browser import CHROMIUM_PATH, PHONE_OPTIONS, launch_chromium, open_dashboard


@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM_PATH:
        pytest.skip("chromium is not installed")
    with launch_chromium() as browser:
        yield browser


@pytest.fixture
def page(browser, server):
    with _open_checked_page(browser, server) as page:
        yield page


@pytest.fixture
def phone_page(browser, server):
    with _open_checked_page(browser, server, **PHONE_OPTIONS) as page:
        yield page


@contextmanager
def _open_checked_page(browser, server, **context_options):
    """Yield a signed-in page, and then check its console and the URLs that it requested."""
    with open_dashboard(browser, server, **context_options) as page:
        # No browser test may download or run the real detector.
        page.route("**/v1/detector/download", lambda route: route.abort())
        yield page
        assert page.console_messages == []
        assert all(url.removeprefix("blob:").startswith(server.url) for url in page.requested_urls)
        assert not any(server.token in url for url in page.requested_urls)
