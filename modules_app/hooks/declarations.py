"""Which hooks a file holds: itself, or several if it follows module-sdk's protocol.

addon-operator calls every executable without an extension with `hook list`, which makes an ordinary hook do its work.
Here `--config` comes first, which the SDK refuses, and only a file that shows no sign of being ordinary is asked more.
"""

import mmap
import os
import re
from dataclasses import replace

from modules_app.hooks import config as hook_config
from modules_app.hooks.config import Place
from modules_app.hooks.module_sdk import config as sdk_config
from modules_app.hooks.module_sdk.config import Declared
from modules_app.hooks.process import Script, ScriptFailed
from project.common.errors import Invalid, Problem

_MAX_SCRIPT_BYTES = 1 << 20
_SDK = b"github.com/deckhouse/module-sdk"  # Go writes the modules of a build into it
_LISTING = re.compile(rb"Found \d+ items")
_PRINTS_A_LISTING = re.compile(rb"Found .{1,80} items")
_HANDLES_CONFIG = re.compile(rb"--config|__config__|hook::run")
_IS_A_CONFIG = re.compile("|".join(("configVersion", *hook_config.ORDERED, "crontab", "onKubernetesEvent")).encode())


def of(script: Script, place: Place) -> list[Declared]:
    try:
        answer = script.ask("--config")
    except ScriptFailed as failure:
        return _of_sdk(script, place, failure)
    try:
        return [Declared(script.name, hook_config.parse(answer, script.name, place))]
    except Invalid as problem:
        if _IS_A_CONFIG.search(answer):
            raise
        return _of_sdk(script, place, problem)


def for_sdk(script: Script, arguments: tuple[str, ...] = ()) -> Script:
    """Unless it is given a level, the SDK logs nothing, not even a panic."""
    variables = {
        "MODULE_NAME": script.module,
        "APPLICATION_NAME": "",
        "APPLICATION_NAMESPACE": "",
        "LOG_LEVEL": os.environ.get("LOG_LEVEL") or "info",
    }
    return replace(script, environment={**script.environment, **variables}, arguments=arguments, is_module_sdk=True)


def _of_sdk(script: Script, place: Place, as_ordinary: Problem) -> list[Declared]:
    if place is Place.SHELL or _is_ordinary_script(script):
        raise as_ordinary
    if suffix := script.path.suffix:
        if _names_the_sdk(script):
            raise ScriptFailed(
                f"{as_ordinary}\nA build with module-sdk loads only under a name without an extension. "
                f"This one ends in {suffix}."
            )
        raise as_ordinary
    script = for_sdk(script)
    try:
        listing = script.ask(*sdk_config.LIST)
    except ScriptFailed as failure:
        raise _more_telling(as_ordinary, failure) from None
    if not _LISTING.search(listing):
        raise as_ordinary
    return sdk_config.parse(script.ask(*sdk_config.CONFIG), script.name, place)


def _is_ordinary_script(script: Script) -> bool:
    with script.path.open("rb") as file:
        text = file.read(_MAX_SCRIPT_BYTES)
    return text.startswith(b"#!") and bool(_HANDLES_CONFIG.search(text)) and not _PRINTS_A_LISTING.search(text)


def _names_the_sdk(script: Script) -> bool:
    if not script.path.stat().st_size:
        return False
    with script.path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return content.find(_SDK) >= 0


def _more_telling(first: Problem, second: ScriptFailed) -> Problem:
    """It failed both questions, so nobody knows which protocol it was meant to follow."""
    if second.last_words in str(first):
        return first
    is_silent = isinstance(first, ScriptFailed) and not first.last_words
    return second if is_silent else ScriptFailed(f"{first}\n{second}")
