"""These shapes give a secret away, whatever it is called and wherever it came from."""

import re

# Each is a prefix that its issuer documents, so that scanners can find a token that has leaked.
_TOKENS = (
    r"hf_[A-Za-z0-9]{30,}",  # Hugging Face
    r"api_org_[A-Za-z0-9]{30,}",
    r"gh[pousr]_[A-Za-z0-9]{30,}",  # GitHub
    r"github_pat_\w{40,}",
    r"gl(?:pat|dt|rt|ptt|cbt)-[\w-]{20,}",  # GitLab
    r"pypi-Ag[\w-]{40,}",
    r"npm_[A-Za-z0-9]{36,}",
    r"dckr_pat_[\w-]{20,}",  # Docker Hub
    r"A[KS]IA[A-Z0-9]{16}\b",  # AWS
    r"AIza[\w-]{35,}",  # Google
    r"ya29\.[\w-]{30,}",
    r"sk-(?:(?:proj|ant|svcacct|admin|or)-[\w-]{20,}|[A-Za-z0-9]{32,})",  # OpenAI and others
    r"[sr]k_(?:live|test)_[A-Za-z0-9]{20,}",  # Stripe
    r"xox[abeprs]-[A-Za-z0-9-]{20,}",  # Slack
    r"dapi[0-9a-f]{32,}",  # Databricks
    r"nvapi-[\w-]{40,}",  # NVIDIA
    r"wandb_v1_\w{40,}",
    r"gsk_[A-Za-z0-9]{40,}",  # Groq
    r"r8_[A-Za-z0-9]{35,}",  # Replicate
    r"hv[sb]\.[\w-]{24,}",  # Vault
    r"AKCp[A-Za-z0-9]{60,}",  # Artifactory
    r"SG\.[\w-]{20,}\.[\w-]{40,}",  # SendGrid
    r"eyJ[\w-]{8,4096}\.eyJ[\w-]{8,}\.[\w-]{16,}",  # a JSON web token
    r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----[\w\s+/=\\:,-]{40,16384}?-----END [A-Z ]{1,31}-----",
)
TOKEN = re.compile("|".join(_TOKENS), re.ASCII)
LOGIN = re.compile(r"://([^/\s\"'<>\\]{1,4096})@")
QUERY_SECRET = re.compile(
    r"(?i)[?&][\w-]{0,40}(?:token|secret|password|signature|credential|key|sig|auth)="
    r"(?P<value>[\w.~%+/=:!$*-]+)"
)
# Cloudsmith and Gemfury take a token as a part of an index's path.
INDEX_PATH = re.compile(r"(?:://[^/\s]{1,255}(?=\S{0,1000}/simple\b)|\.fury\.io)(/\S*)")
RANDOM_WORD = re.compile(r"(?=.*[a-z])(?=.*[A-Z])(?=.*\d)[\w-]{16,}")
# In an address of these kinds, what comes before an @ is a container or an account.
NAMES_BEFORE_AT = re.compile(r"(?i)(?:abfss?|wasbs?|oci|ssh|sftp)$")
FLAG = re.compile(r"--(?P<name>[A-Za-z][\w-]{0,60})(?:=| +)[\"']?(?P<value>[^\s\"'\\]{6,4096})")
HEADER = re.compile(
    r"(?:Bearer|uthorization[\"']?: [\"']?(?:Basic|[Tt]oken)) (?P<value>[\w.~+/=-]{12,})"
)
# A value that a program or a shell fills in later.
PLACEHOLDER = re.compile(r"^[$<(\[]|\$?\{[^{}]*\}|%s|%\(\w+\)s|\*\*\*")


def is_token(found: re.Match[str]) -> bool:
    """Say whether a match of `TOKEN` is one, and not the end of a longer word or an example."""
    before = found.string[max(0, found.start() - 3) : found.start()]
    starts_a_word = not re.search(r"[A-Za-z0-9]\Z", re.sub(r"\\\w\Z|%\w\w\Z", "", before))
    return starts_a_word and len(set(found[0][-16:])) > 3


def has_token(text: str) -> bool:
    return any(map(is_token, TOKEN.finditer(text)))
