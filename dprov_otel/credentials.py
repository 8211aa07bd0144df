"""Recognise passwords, keys and tokens.

A name alone proves little: `{"authorization": "approved"}` and `{"token": "ETH"}` are ordinary data. So a
value counts if it has the shape of a known key, or if both its name and its looks say that it is one.
"""

import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Literal, NamedTuple

from dprov_otel.text_fields import Field, find_fields

# Compared with the end of a name, so `db_password` and `X-Api-Key` match and `max_tokens` does not.
SURE_ENDINGS = (
    "password", "passwd", "passphrase", "apikey", "accesskey", "secretkey", "privatekey", "clientsecret",
    "accesstoken", "apitoken", "authtoken", "authorizationtoken", "bearertoken", "idtoken", "refreshtoken",
    "sessiontoken",
)  # fmt: skip
_LIKELY_ENDINGS = (
    "token", "secret", "secrets", "authorization", "authentication", "cookie", "credential", "credentials",
    "apikeys", "passwords", "accountkey", "subscriptionkey", "signingkey", "encryptionkey", "masterkey",
    "licensekey", "functionskey", "adminkey", "servicekey", "appkey", "authkey",
)  # fmt: skip
_LIKELY_NAMES = ("auth", "pwd", "pass", "dbpass", "jwt")
# These tokens are positions in a list, or pieces of text.
_HARMLESS_TOKEN = re.compile(
    r"(?:page|next|prev|previous|continuation|pagination|cursor|sync|resume|idempotency|^[be]os|stop)token$"
)
_NOT_A_SECRET_KEY = re.compile(
    r"(?:PUBLIC|PUBLISHABLE|CACHE|PRIMARY|FOREIGN|SORT|PARTITION|PROJECT|GPG)_KEY$"
)
_VARIABLE = re.compile(r"[A-Z][A-Z0-9_]*_(?:KEY|PASS|PWD|PAT)")
_PARAMETER = re.compile(r"key|sig|(?:.*-)?signature|app_?id", re.IGNORECASE)

# Text in a credential's place: a mask, a variable, an example, a type, or a word on its state.
# This and the shapes are compiled on first use, which most commands never reach.
_PLACEHOLDER = r"""(?xis)
    \W* | .*(?:REDACTED|xxxx).* | (?!.*[^\W_]{12}).*(?:\*\*\*|\.\.\.|…).*
    | <.*> | \$?\{.*\} | \$\(.*\)
    | (?-i:\$[A-Z_]+) | %\(?\w*\)?[s%]
    | your[\W_].* | none | null | nil | undefined | true | false | yes | no | n/a | str | string | text
    | (?:not[ _])?(?:set|required|provided|found|valid|configured) | optional | missing | invalid | expired
    | incorrect | wrong | correct | ok | changed | updated | reset | unchanged | hidden | empty | unset
    | (?-i:[A-Z_]+_(?:KEY|TOKEN|SECRET|PASSWORD)) | x-[a-z]+-[a-z]+(?:-\w+)? | lambda | await
    | revoked | active | enabled | disabled | weak | strong
"""
# Without quotes: a call, an attribute, a keyword argument, or the name of a variable or a type.
_CODE = re.compile(
    r"[A-Za-z_][\w.]*[(\[].*|[A-Za-z_]+(?:\.[A-Za-z_]\w*)+|[a-z_]+=[^=]+"
    r"|[a-zA-Z_]*(?i:password|key|token|pwd)|[A-Za-z]*(?:[a-z_]Secret|_secret|Str)"
)
_RANDOM = re.compile(r"(?!0x[0-9a-fA-F]{40}$|\w+://|[/~.]\S*/\w+\.\w+$)(?=\S*\d)(?=\S*[A-Za-z])[!-~]{8,}")
_CASE_CHANGE = re.compile(r"[a-z][A-Z]")
_SCHEME = re.compile(r"(?i:basic|bearer|token|digest|apikey|api-key|key) +(\S+)|AWS4-HMAC.*")
_COOKIE = re.compile(r"[\w.-]+=[^\s;]+(?:;.*)?")
_QUOTED_WORD = re.compile(r"""["']([^"'\\]{8,})\\*["'](?!\s*:)""")
_MIN_SENTENCE_WORDS = 4

_START = r"(?:(?<![\w-])|(?<=\\[nrt])|(?<=%3D|%20))"
_HAS_DIGIT = r"(?=[^\s\"'\\]{0,64}\d)"
_SECRET_WORD = r"(?:password|passphrase|secret|token|api[-_ ]?key)"
# Each shape lists literals, one of which it must contain. Looking for those is many times quicker than
# the pattern, and nearly all text has none. The pattern's group is the credential.
_SHAPES = {
    # Providers of models and of search.
    ("sk-",): _START + r"(sk-(?=[\w-]{0,64}[\dA-Z])[\w-]{20,}|sk-[\w-]{0,12}[a-z]{20,})",
    ("gsk_", "xai-", "pplx-", "tvly-"): _START + r"((?:gsk_|xai-|pplx-|tvly-(?:\w+-)?)\w{30,})",
    # Stripe, AWS and Google.
    ("k_live_", "k_test_", "whsec_"): _START + r"((?:[rs]k_(?:live|test)|whsec)_\w{16,})",
    ("AKIA", "ASIA"): _START + r"(A[KS]IA[0-9A-Z]{16})\b",
    ("AIza", "ya29."): _START + r"(AIza[\w-]{35}|ya29\.[\w-]{30,})",
    # GitHub, GitLab, Hugging Face, npm and Slack.
    ("ghp_", "gho_", "ghu_", "ghs_", "ghr_"): _START + r"(gh[pousr]_[A-Za-z0-9]{30,})",
    ("github_pat_", "glpat-"): _START + r"((?:github_pat_|glpat-)[\w-]{20,})",
    ("hf_", "npm_"): _START + r"((?:hf|npm)_[A-Za-z0-9]{30,})",
    ("xox",): _START + r"(xox[abeprs]-[\w-]{10,})",
    ("hooks.slack.com",): r"hooks\.slack\.com/services/(T\w+/B\w+/\w{20,})",
    # A JWT, and a bearer token.
    ("eyJ",): _START + r"(eyJ[\w-]{8,}+\.eyJ[\w-]{8,}+\.[\w-]*)",
    ("earer ",): r"\b[Bb]earer (?![a-z-]+\b(?![\w.~+/-]*\w))([\w.~+/-]{16,}=*)",
    # A password in a URL, a command, a sentence or XML.
    ("://",): r"://[^\s:/@\"]{0,128}:([^\s/@\"]{1,256})(?=@)",
    ("curl ",): r"\bcurl [^\n]{0,200}?(?:-u|--user) ['\"]?[\w.@-]{1,64}:([^\s'\"\\]{4,})",
    ("--",): rf"--[\w-]{{0,24}}{_SECRET_WORD} ['\"]?(?!-){_HAS_DIGIT}([^\s'\"\\]{{6,}})",
    ("word is ", "key is "): (
        rf"(?i:password|api key) is:? [`'\"*]{{0,2}}{_HAS_DIGIT}(?=\S{{0,64}}[A-Za-z])"
        r"(?!\d+-)([^\s'\"`*\\]{5,}[^\s'\"`*\\.,;)])"
    ),
    ("word>", "ecret>", "ey>"): r"(?i)<(?:password|\w{0,9}secret|api_?key)>([^<\s]{4,})</",
    ("PRIVATE KEY",): (
        r"(?s)(-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----.*?(?:-----END [A-Z ]{0,20}PRIVATE KEY-----|\Z))"
    ),
}
_ANY_LITERAL = re.compile("|".join(re.escape(text) for literals in _SHAPES for text in literals))
# Up to this length, one search for all the literals is quicker than one search for each.
_SHORT_TEXT_CHARS = 200


class Credential(NamedTuple):
    """A credential's place in a text."""

    start: int
    end: int


def find_credentials(text: str) -> list[Credential]:
    """The credentials in a text, in order. The result depends on nothing but the text."""
    found = [place for place in known_shapes(text) if not _is_placeholder(text[place.start : place.end])]
    for field in find_fields(text, may_name_credential):
        found += credentials_in_field(text, field)
    apart: list[Credential] = []
    for credential in sorted(found, key=lambda place: (place.start, -place.end)):
        if not apart or credential.start >= apart[-1].end:
            apart.append(credential)
    return apart


def known_shapes(text: str) -> Iterator[Credential]:
    """Yield the credentials that need no field name to be recognised."""
    if len(text) > _SHORT_TEXT_CHARS or _ANY_LITERAL.search(text):
        for literals, shape in _SHAPES.items():
            if any(literal in text for literal in literals):
                yield from (Credential(*match.span(1)) for match in re.finditer(shape, text, re.ASCII))


def credentials_in_field(text: str, field: Field) -> Iterator[Credential]:
    """Yield the field's value if it is a credential, or the credentials in its list or object."""
    name, value = field.name, field.value
    if not field.is_string and value[:1] in ("[", "{"):
        for word in _QUOTED_WORD.finditer(value) if _certainty(name) else ():
            if is_credential("token", word[1]):
                yield Credential(field.start + word.start(1), field.start + word.end(1))
        return
    if field.form == "line" and not field.is_string:
        value = value.partition(" #")[0].rstrip(" ,")
    if field.form == "parameter" and _PARAMETER.fullmatch(name):
        is_secret = looks_random(value)
    elif field.is_string or field.form == "parameter":
        is_secret = is_credential(name, value)
    elif field.form in ("prose", "code"):
        is_secret = is_credential(name, value) and looks_random(value, 6) and not _CODE.fullmatch(value)
    else:
        is_prose = " " in value and _certainty(name) == "sure"
        is_secret = is_credential(name, value) and not is_prose and not _CODE.fullmatch(value)
    if is_secret:
        start = text.index(value, field.start + (text[field.start] == "b" and field.is_string))
        yield Credential(start, start + len(value))


def is_credential(name: str, value: str) -> bool:
    """Whether the value of a field of this name is a credential."""
    certainty = _certainty(name)
    if not certainty or _is_placeholder(value):
        return False
    if certainty == "sure":
        return "phrase" in name.lower() or len(value.split()) < _MIN_SENTENCE_WORDS
    if scheme := _SCHEME.fullmatch(value):
        word = scheme[1] or "AWS4"
        return not (word.isalpha() and word[1:].islower()) and not _is_placeholder(word)
    return looks_random(value) or ("cookie" in name.lower() and _COOKIE.fullmatch(value) is not None)


def _is_placeholder(value: str) -> bool:
    return re.fullmatch(_PLACEHOLDER, value) is not None


def looks_random(value: str, min_length: int = 8) -> bool:
    """Whether it is one word that mixes letters with digits, or keeps changing its letter case."""
    if len(value) < min_length or _is_placeholder(value):
        return False
    if _RANDOM.fullmatch(value.ljust(8, "_")):
        return True
    return value.isascii() and " " not in value and len(_CASE_CHANGE.findall(value)) >= 4


@lru_cache(maxsize=4096)
def may_name_credential(name: str) -> bool:
    return bool(_certainty(name) or _PARAMETER.fullmatch(name))


@lru_cache(maxsize=4096)
def _certainty(name: str) -> Literal["sure", "likely", ""]:
    plain = plain_name(name)
    if plain.endswith(SURE_ENDINGS):
        return "sure"
    if _HARMLESS_TOKEN.search(plain) or _NOT_A_SECRET_KEY.search(name):
        return ""
    is_likely = plain.endswith(_LIKELY_ENDINGS) or plain in _LIKELY_NAMES or _VARIABLE.fullmatch(name)
    return "likely" if is_likely else ""


def plain_name(name: str) -> str:
    """The name without letter case and punctuation."""
    return "".join(filter(str.isalnum, name.lower()))


def credentials_in_environment(variables: Mapping[str, str]) -> set[str]:
    """The values of variables such as `OPENAI_API_KEY`, apart from words that ordinary text may hold."""
    values = ((name, value.strip()) for name, value in variables.items())
    return {
        value
        for name, value in values
        if name != "PWD" and is_credential(name, value) and (looks_random(value) or len(value) >= 16)
    }
