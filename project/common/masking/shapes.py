"""What a value looks like: a known kind of token, a random string, a name, or a plain setting."""

import base64
import binascii
import re
from functools import cache
from importlib import import_module

_LONGEST_TOKEN = 8192
# Plugins of detect-secrets that go by a token's own prefix.
_DETECTORS = {
    "aws": "AWSKeyDetector",
    "discord": "DiscordBotTokenDetector",
    "github_token": "GitHubTokenDetector",
    "gitlab_token": "GitLabTokenDetector",
    "jwt": "JwtTokenDetector",
    "mailchimp": "MailchimpDetector",
    "openai": "OpenAIDetector",
    "pypi_token": "PypiTokenDetector",
    "sendgrid": "SendGridDetector",
    "slack": "SlackDetector",
    "square_oauth": "SquareOAuthDetector",
    "stripe": "StripeDetector",
    "telegram_token": "TelegramBotTokenDetector",
}
# Those that it lacks, or knows at one length only.
_MORE_TOKENS = re.compile(
    r"(?:gh[pousr]_|github_pat_|hv[sbr]\.|npm_|hf_|dckr_pat_|dop_v1_|gl(?:sa|c)_|shpat_|whsec_|[rs]k_(?:live|test)_"
    r"|sk-(?:ant|proj)-|xapp-|AIza|ya29\.|GOCSPX-|AKCp|tskey-|AGE-SECRET-KEY-)(?=[\w.-]{0,60}[0-9A-Z])[\w.-]{12}"
)
_PIECE = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[0-9]+")
_SEPARATORS = re.compile(r"[\W_]+")
_WORDY_PIECE = re.compile(r"[A-Z]{1,20}|[A-Z]?[a-z]{1,20}(?:[A-Z]{1,5}[a-z]{0,20}){0,8}|[0-9]{1,5}|\w{1,3}|v\d\w{0,7}|")
_NAME = re.compile(r"[a-z0-9][a-z0-9._/-]{0,252}|[A-Z][A-Z0-9]*(?:_[A-Z0-9]+){1,12}")
_RANDOM = re.compile(r"[A-Za-z0-9+/_-]{16,}={0,2}")
_TYPED = re.compile(r"(?=.*[A-Z])(?=.*[A-Za-z][0-9]+[a-z])[^\s/:=]{5,64}")
_TERMS = re.compile(r"[vV][0-9]+(?:alpha|beta)|(?i:k[38]s|e2e|i18n|log4j|neo4j|ip6tables)")
_HEXADECIMAL = re.compile(r"[0-9a-f]{24,}|[0-9A-F]{24,}")
_MEASURE = re.compile(
    r"[-+]?[0-9]{1,5}(?:\.[0-9]{1,6})?%?|(?:[0-9]{1,6}(?:\.[0-9]{1,3})?(?:[nuµm]?s|[mhdwy]|[kKMGT]i?[Bb]?)){1,4}"
    r"|v?[0-9]{1,5}(?:\.[0-9]{1,5}){2,3}(?:[-+][\w.-]{1,40}|[:/][0-9]{1,5})?|[0-9*/,?-]{1,20}(?: [0-9*/,?-]{1,20}){4,5}"
    r"|(?i:true|false|null|none|nil|yes|no|on|off)"
)
_PLACE = re.compile(
    r"(?:[a-z][a-z0-9+]{1,20}://|\.{0,2}/)[\w./:*{}$ -]{0,300}"
    r"|[a-z0-9-]{1,63}(?:\.[a-z0-9-]{1,63}){0,9}\.[a-z]{2,12}(?::[0-9]{1,5})?(?:/[\w./:-]{0,200})?"
    r"|[a-z0-9-]{1,63}(?::[0-9]{1,5}|(?:/[a-z0-9._-]{1,63}){0,3}:(?:v?[0-9]+\.[\w.-]{1,60}|latest))"
)
_NUMBERED_HOST = re.compile(r"(?<=[a-z])[0-9]{1,3}(?=[.-][a-z])")
_FILE_ENDINGS = (".key", ".pem", ".crt", ".json", ".yaml", ".yml", ".jks", ".p12", ".txt", ".conf")
_STAND_IN = re.compile(r"\$[({]|\{\{|\$__\w+\{|(?:\$[A-Z_][A-Z0-9_]*|<secret(?::[0-9a-f]{10})?>|\*{3,}|~|\{\}|\[\])$")


def is_token(text: str) -> bool:
    """Whether it begins as the tokens of a well-known service do."""
    return bool(_tokens().match(text, 0, _LONGEST_TOKEN))


@cache
def _tokens() -> re.Pattern[str]:
    found = (getattr(import_module(f"detect_secrets.plugins.{file}"), name) for file, name in _DETECTORS.items())
    patterns = [_MORE_TOKENS, *(pattern for detector in found for pattern in detector.denylist)]
    return re.compile("|".join(f"(?{'i' * bool(each.flags & re.IGNORECASE)}:{each.pattern})" for each in patterns))


def looks_random(text: str) -> bool:
    """Letter case and digits change too often for words."""
    if not _RANDOM.fullmatch(text) or text.islower() or text.isupper():
        return False
    pieces = _PIECE.findall(text[:200])
    worded = sum(len(piece) for piece in pieces if len(piece) > 3 and piece[1:].islower())
    return len(pieces) >= 6 and worded < 0.5 * len(text[:200]) and not is_wordy(text)


def looks_like_a_password(text: str) -> bool:
    """As people make them: both letter cases, and a digit in the middle of a word."""
    return bool(_TYPED.fullmatch(text)) and not _TERMS.search(text)


def is_hexadecimal(text: str) -> bool:
    """A key or a digest. Only its place can tell which."""
    return bool(_HEXADECIMAL.fullmatch(text))


def is_wordy(text: str) -> bool:
    """Made of words and small numbers, as names and sentences are."""
    return len(text) <= 300 and all(map(_WORDY_PIECE.fullmatch, _SEPARATORS.split(text)))


def is_name(text: str) -> bool:
    """Could be that of an object, a label, a file or a variable."""
    return bool(_NAME.fullmatch(text)) and is_wordy(text)


def is_measure(text: str) -> bool:
    """A small number, a duration, a size, a version, an IP address, a schedule or a switch."""
    return bool(_MEASURE.fullmatch(text))


def is_place(text: str) -> bool:
    """A path, a host, an image or an address, with nothing random in it."""
    if text.startswith("arn:aws"):
        return True
    return bool(_PLACE.fullmatch(text)) and is_wordy(_NUMBERED_HOST.sub("", text))


def is_file(text: str) -> bool:
    return (is_place(text) and text.startswith(("/", "./"))) or (is_name(text) and text.endswith(_FILE_ENDINGS))


def is_stand_in(text: str) -> bool:
    """A variable or a template, which says where the value comes from."""
    return bool(_STAND_IN.match(text))


def decoded(text: str) -> str:
    """The text that this is the base64 of, or nothing."""
    try:
        return base64.b64decode(text.replace("\n", ""), validate=True).decode()
    except (binascii.Error, ValueError):
        return ""
