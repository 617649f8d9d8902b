"""Headless Chromium, on local files only. Selenium is given both programs, and fetches nothing."""

import os
import shutil
from contextlib import contextmanager
from tempfile import TemporaryDirectory

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
DRIVER = shutil.which("chromedriver")
IS_INSTALLED = bool(CHROMIUM and DRIVER)

_FLAGS = (
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-dev-shm-usage",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND",
)
_SHOW = """
const [address, done] = arguments, start = performance.now();
const finish = () => done(performance.now() - start);
const painted = () => requestAnimationFrame(() => setTimeout(finish));
if (location.hash === address) painted();
else addEventListener("hashchange", painted, {once: true}), location.hash = address;
"""


@contextmanager
def chromium(width=1600, height=900):
    os.environ.update(SE_AVOID_STATS="true", SE_OFFLINE="true")
    from selenium import webdriver

    options = webdriver.ChromeOptions()
    options.binary_location = CHROMIUM
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0
    with TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        for flag in (*_FLAGS, f"--user-data-dir={profile}", *["--no-sandbox"] * is_root):
            options.add_argument(flag)
        with webdriver.Chrome(options, webdriver.ChromeService(DRIVER)) as driver:
            size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
            driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
            yield driver


def show(driver, address):
    """Go to a view of the open report, and give the milliseconds until it is painted."""
    return driver.execute_async_script(_SHOW, address)
