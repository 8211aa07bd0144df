"""A real Chromium, for the tests and the screenshots."""

import os
import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

# The headless shell is the same engine without the rest of the browser, and takes half the CPU.
_NAMES = ("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome")
EXECUTABLE = os.environ.get("CHROMIUM") or next(filter(None, map(shutil.which, _NAMES)), None)
MISSING = "there is no Chromium on the PATH or in $CHROMIUM; .ci/browser installs one"


@contextmanager
def chromium():
    # The browser is to ask nothing of any host on its own account.
    quiet = [
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
        "--disable-quic",
    ]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=EXECUTABLE, args=["--disable-gpu", *quiet])
        yield browser
        browser.close()
