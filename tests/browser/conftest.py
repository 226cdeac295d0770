"""`make browser` runs these tests. They are not in the default run, since they take minutes."""

import pytest

from tests.helpers.browser import Lab, launch_browser


@pytest.fixture(scope="session")
def browser():
    with launch_browser() as browser:
        yield browser


@pytest.fixture
def lab(browser, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # the daemon's default recording directory is relative
    with Lab(browser) as lab:
        yield lab
        lab.assert_page_is_clean()


@pytest.fixture
def page(lab):
    return lab.page
