"""Headless browsers, on local files only. Selenium is given each program, and fetches nothing."""

import os
import shutil
from contextlib import contextmanager
from tempfile import TemporaryDirectory

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
DRIVER = shutil.which("chromedriver")
IS_INSTALLED = bool(CHROMIUM and DRIVER)
FIREFOX = shutil.which("firefox-esr") or shutil.which("firefox")
GECKODRIVER = shutil.which("geckodriver")
HAS_FIREFOX = bool(FIREFOX and GECKODRIVER)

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
_PREFERENCES = {
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "network.trr.mode": 5,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
    "dom.ipc.processPrelaunch.enabled": False,
    "browser.download.folderList": 2,
    "browser.download.alwaysOpenPanel": False,
}
_SHOW = """
const [address, done] = arguments, start = performance.now();
const finish = () => done(performance.now() - start);
const painted = () => requestAnimationFrame(() => setTimeout(finish));
if (location.hash === address) painted();
else addEventListener("hashchange", painted, {once: true}), location.hash = address;
"""


@contextmanager
def chromium(width=1600, height=900, downloads=None):
    os.environ.update(SE_AVOID_STATS="true", SE_OFFLINE="true")
    from selenium import webdriver

    options = webdriver.ChromeOptions()
    options.binary_location = CHROMIUM
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    if downloads:
        options.add_experimental_option("prefs", {"download.default_directory": str(downloads)})
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0
    with TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        for flag in (*_FLAGS, f"--user-data-dir={profile}", *["--no-sandbox"] * is_root):
            options.add_argument(flag)
        with webdriver.Chrome(options, webdriver.ChromeService(DRIVER)) as driver:
            resize(driver, width, height)
            yield driver


@contextmanager
def firefox(width=1600, height=900, downloads=None):
    os.environ.update(SE_AVOID_STATS="true", SE_OFFLINE="true")
    from selenium import webdriver

    options = webdriver.FirefoxOptions()
    options.binary_location = FIREFOX
    options.add_argument("--headless")
    for name, value in _PREFERENCES.items():
        options.set_preference(name, value)
    if downloads:
        options.set_preference("browser.download.dir", str(downloads))
    with webdriver.Firefox(options, webdriver.FirefoxService(GECKODRIVER)) as driver:
        resize(driver, width, height)
        yield driver


def resize(driver, width, height):
    """Set the size of the page, not that of the window around it."""
    if driver.name == "firefox":
        frame = driver.execute_script("return [outerWidth - innerWidth, outerHeight - innerHeight]")
        driver.set_window_size(width + frame[0], height + frame[1])
    else:
        size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)


def show(driver, address):
    """Go to a view of the open report, and give the milliseconds until it is painted."""
    return driver.execute_async_script(_SHOW, address)
