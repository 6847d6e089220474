"""The machine's Chromium, kept off the network."""

import shutil

# The shell is the same engine without the browser's own windows, which take much of a test's CPU.
NAMES = ("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome")
OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--no-proxy-server"]


def find():
    return next(filter(None, map(shutil.which, NAMES)), None)


def launch(playwright):
    return playwright.chromium.launch(executable_path=find(), args=OFFLINE)
