"""Settings, all from the environment. docs/reference/configuration.md describes each."""

import os
import secrets
from pathlib import Path
from urllib.request import getproxies

from project.common import addresses, logs, public_url
from project.common import environment as env
from project.common.errors import Invalid
from project.operations.q2 import brokers
from project.site.installed import APPS
from project.storage import databases
from project.storage.keys import stored_secret

_PACKAGE = Path(__file__).resolve().parent
# The wheel carries templates and static files inside the package; a checkout has them beside it.
_ASSETS = _PACKAGE if (_PACKAGE / "templates").is_dir() else _PACKAGE.parent

_DEFAULT_DATA_DIR = Path(env.text("XDG_DATA_HOME", default="~/.local/share")) / "quarterdeck"
DATA_DIR = Path(env.text("QUARTERDECK_DATA_DIR") or _DEFAULT_DATA_DIR).expanduser().absolute()
try:
    if env.flag("QUARTERDECK_STATELESS"):  # set by project.cli for commands that keep nothing
        SECRET_KEY = secrets.token_urlsafe(48)
    else:
        DATA_DIR.mkdir(mode=0o700, parents=True, exist_ok=True)
        if DATA_DIR.stat().st_uid == os.geteuid() and DATA_DIR.stat().st_mode & 0o1077 in range(1, 0o100):
            DATA_DIR.chmod(0o700)  # but not a shared, sticky folder such as /tmp
        SECRET_KEY = env.text("QUARTERDECK_SECRET_KEY") or stored_secret(DATA_DIR / "secret.key")
except OSError as error:
    raise Invalid(f"The data folder {DATA_DIR} cannot be used: {error.strerror}. Set QUARTERDECK_DATA_DIR.") from error
OLD_SECRET_KEY = env.text("QUARTERDECK_OLD_SECRET_KEY")
FIRST_ADMIN_PASSWORD = env.text("QUARTERDECK_ADMIN_PASSWORD")

# Cluster, Helm and modules

KUBECONFIG = env.text("KUBECONFIG") or None
NAMESPACES = env.items("QUARTERDECK_NAMESPACES")
CLUSTERS = env.text("QUARTERDECK_CLUSTERS")
SANDBOX_PODS = env.text("QUARTERDECK_SANDBOX_PODS", default="auto").lower()
HELM_BINARY = env.text("QUARTERDECK_HELM")
HELM_TIMEOUT = env.seconds("HELM_TIMEOUT", "20m")
HELM_HISTORY_MAX = env.integer("HELM_HISTORY_MAX", default=10)
STUCK_AFTER = env.seconds("QUARTERDECK_STUCK_AFTER", "30m")
GATE_TIMEOUT = env.seconds("QUARTERDECK_GATE_TIMEOUT", "5m")
GATE_STABLE_FOR = env.seconds("QUARTERDECK_GATE_STABLE_FOR", "10s", may_be_zero=True)
SCRIPT_TIMEOUT = env.seconds("QUARTERDECK_SCRIPT_TIMEOUT", "30m")
REPOSITORY_INTERVAL = env.seconds("QUARTERDECK_REPOSITORY_INTERVAL", "1h")
MODULES_DIR = env.text("ADDON_OPERATOR_MODULES_DIR", "MODULES_DIR")
MODULE_SOURCES = env.items("QUARTERDECK_MODULE_SOURCES")
MODULE_SOURCE_OPTIONS = {name: env.text(name) for name in os.environ if name.startswith("QUARTERDECK_MODULE_SOURCE_")}
GLOBAL_HOOKS_DIR = env.text("ADDON_OPERATOR_GLOBAL_HOOKS_DIR", "GLOBAL_HOOKS_DIR")
MODULES_NAMESPACE = env.text("ADDON_OPERATOR_NAMESPACE")
MODULES_CONFIG_MAP = env.text("ADDON_OPERATOR_CONFIG_MAP", default="addon-operator")
UNNUMBERED_MODULES_ORDER = env.integer("ADDON_OPERATOR_UNNUMBERED_MODULES_ORDER", "UNNUMBERED_MODULES_ORDER", default=1)
SHELL_HOOKS_DIR = env.text("SHELL_OPERATOR_HOOKS_DIR")
# Despite the variable's name, addon-operator puts them on the objects of a module's release too.
MODULE_LABELS = {
    "heritage": "addon-operator",
    **env.pairs("ADDON_OPERATOR_CRD_EXTRA_LABELS", default="heritage=addon-operator"),
}
CRD_SKIPPED_PREFIXES = env.items("ADDON_OPERATOR_CRD_FILTER_PREFIXES") or ["doc-", "_"]
KEEP_HOOK_RUNS = env.integer("QUARTERDECK_KEEP_HOOK_RUNS", default=20, minimum=1)
DRIFT_INTERVAL = env.seconds("QUARTERDECK_DRIFT_INTERVAL", "5m")
DRIFT_CHECKS_PER_MINUTE = env.integer("QUARTERDECK_DRIFT_CHECKS_PER_MINUTE", default=6)
REPAIR_DRIFT = env.flag("QUARTERDECK_REPAIR_DRIFT")
LOCAL_TIME_ZONE = env.text("TZ", default=":/etc/localtime")  # read before Django sets TZ to UTC
OBSERVE = env.flag("QUARTERDECK_OBSERVE")
OBSERVED_HOOKS = env.items("QUARTERDECK_ALLOW_HOOKS")
STRICT_ORDER = env.flag("QUARTERDECK_STRICT_ORDER")
HOOK_TIMEOUT = env.seconds("QUARTERDECK_HOOK_TIMEOUT", "10m")

# Controllers of custom resources

CONTROLLERS = [name.lower() for name in env.items("QUARTERDECK_CONTROLLERS")]
if _unknown := [name for name in CONTROLLERS if name not in ("installations", "dogus")]:
    raise Invalid(f"QUARTERDECK_CONTROLLERS takes installations and dogus, not {_unknown[0]!r}.")
DOGU_REGISTRY = {
    **{part: env.text(f"DOGU_REGISTRY_{part}") for part in ("ENDPOINT", "USERNAME", "PASSWORD")},
    "URLSCHEMA": env.choice("DOGU_REGISTRY_URLSCHEMA", "default", "index"),
}
DOGU_GATE_TIMEOUT = env.seconds("QUARTERDECK_DOGU_GATE_TIMEOUT", "30m")
HOST_TIMEOUT = env.seconds("QUARTERDECK_HOST_TIMEOUT", "5m")
HOST_CHECK_INTERVAL = env.seconds("QUARTERDECK_HOST_CHECK_INTERVAL", "15s")
CLICKHOUSE_NETWORKS = env.items("QUARTERDECK_CLICKHOUSE_NETWORKS")
if _unknown := [each for each in CLICKHOUSE_NETWORKS if not (addresses.is_network(each) or addresses.is_name(each))]:
    raise Invalid(f"QUARTERDECK_CLICKHOUSE_NETWORKS takes addresses, networks and DNS names, not {_unknown[0]!r}.")
PODS_DNS_NAME = env.text("QUARTERDECK_PODS_DNS_NAME")
if PODS_DNS_NAME and not addresses.is_name(PODS_DNS_NAME):
    raise Invalid(f"QUARTERDECK_PODS_DNS_NAME must be a DNS name, not {PODS_DNS_NAME!r}.")
SHARED_NAMESPACES = env.items("QUARTERDECK_SHARED_NAMESPACES")
CLICKHOUSE_SQL = env.choice("QUARTERDECK_CLICKHOUSE_SQL", "auto", "direct", "proxy", "off")

# Webhooks of shell-operator hooks

SHELL_NAMESPACE = env.text("SHELL_OPERATOR_NAMESPACE")
WEBHOOK_CONFIGURATION_NAME = env.text("VALIDATING_WEBHOOK_CONFIGURATION_NAME", default="shell-operator-hooks")
WEBHOOK_FAILURE_POLICY = env.choice("VALIDATING_WEBHOOK_FAILURE_POLICY", "Fail", "Ignore")
WEBHOOK_CONCURRENCY = env.integer("QUARTERDECK_WEBHOOK_CONCURRENCY", default=8, minimum=1)
WEBHOOK_PORTS = {
    prefix: {
        **{end: env.text(f"{prefix}_{end}") for end in ("SERVER_CERT", "SERVER_KEY", "CA", "SERVICE_NAME")},
        "CLIENT_CA": env.items(f"{prefix}_CLIENT_CA"),
        "LISTEN_ADDRESS": env.text(f"{prefix}_LISTEN_ADDRESS"),
        "LISTEN_PORT": env.integer(f"{prefix}_LISTEN_PORT", default=port, minimum=1),
        "URL": env.text(f"QUARTERDECK_{prefix}_URL"),
    }
    for prefix, port in (("VALIDATING_WEBHOOK", 9680), ("CONVERSION_WEBHOOK", 9681))
}

# The engine

WORKER_POOLS = {
    "hooks": env.integer("QUARTERDECK_HOOK_WORKERS", default=4, minimum=1),
    "helm": env.integer("QUARTERDECK_HELM_WORKERS", default=4, minimum=1),
}
LEASE_SECONDS = 15.0
SHUTDOWN_GRACE = env.seconds("QUARTERDECK_SHUTDOWN_GRACE", "5s")
KEEP_OPERATIONS = env.integer("QUARTERDECK_KEEP_OPERATIONS", default=5000, minimum=1)
KEEP_CHANGES = env.integer("QUARTERDECK_KEEP_CHANGES", default=100_000, minimum=1)
KEEP_CHANGES_DAYS = env.integer("QUARTERDECK_KEEP_CHANGES_DAYS", default=90, minimum=1)
REDIS_URL = brokers.redis_url()
Q_CLUSTER = {
    "name": "quarterdeck",
    "orm": "default",
    "broker_class": "project.operations.q2." + ("redis_queue.RedisBroker" if REDIS_URL else "queue.BellBroker"),
    # Steps have deadlines of their own and the broker sets its own redelivery time, so these only have to be large.
    "timeout": 86_400,
    "retry": 90_000,
    "save_limit": -1,
    "scheduler": False,
    "log_level": "WARNING",
}

# Database

_url = env.text("DATABASE_URL")
DATABASES = {"default": databases.postgresql(_url) if _url else databases.sqlite(DATA_DIR)}
WEB_CONNECTIONS = env.integer("QUARTERDECK_WEB_CONNECTIONS", default=10, minimum=1)
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

# Web

DEBUG = False
ALLOWED_HOSTS = ["localhost", "127.0.0.1", "[::1]", *env.items("QUARTERDECK_ALLOWED_HOSTS")]
PUBLIC_URL, URL_PREFIX = public_url.url_and_prefix()  # project.web.reverse_proxy.public_address makes links of them
if PUBLIC_URL:
    ALLOWED_HOSTS.append(public_url.host_of(PUBLIC_URL))
if URL_PREFIX:
    SESSION_COOKIE_PATH = CSRF_COOKIE_PATH = URL_PREFIX
    MESSAGE_STORAGE = "django.contrib.messages.storage.session.SessionStorage"  # its cookie would go to the whole host
PUBLIC_METRICS = env.flag("QUARTERDECK_PUBLIC_METRICS")
if env.flag("QUARTERDECK_BEHIND_TLS_PROXY"):
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = True
SECURE_HSTS_SECONDS = env.integer("QUARTERDECK_HSTS_SECONDS", default=0)
SILENCED_SYSTEM_CHECKS = [
    "security.W005",  # HSTS for subdomains and
    "security.W021",  # its preloading are for the domain's owner to decide
    "security.W008",  # project.web.reverse_proxy.insist_on_tls redirects
]

INSTALLED_APPS = [
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.humanize",
    "django.contrib.messages",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "channels",
    "django_q",
    "ninja",  # serves the API docs' assets itself instead of from a CDN
    "project.accounts",
    "project.notifications",
    "project.clusters",
    "project.controls",
    "project.live",
    "project.maintenance",
    "project.operations",
    "project.runtime",
    "project.site",
    "project.timeline",
    "project.web.idempotency",
    *APPS,
]
MIDDLEWARE = [
    "project.runtime.health.ProbeMiddleware",
    "django.middleware.security.SecurityMiddleware",
    "project.web.reverse_proxy.insist_on_tls",
    "servestatic.middleware.ServeStaticMiddleware",
    "project.web.masking.hide_secrets",
    "project.web.middleware.PolicyMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "project.site.refused_changes.audit_refusals",
    "project.web.middleware.LoginRequiredMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "project.web.idempotency.forms.OnceMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "project.web.middleware.in_one_thread",
]
ROOT_URLCONF = "project.site.urls"
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [_ASSETS / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "builtins": ["project.site.tags", "project.web.badges", "project.web.tags", "django.templatetags.static"],
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
                "project.site.overview.situation",
                "project.site.controls.views.in_force",
            ],
        },
    }
]
STATIC_URL = f"{URL_PREFIX}/static/"
SERVESTATIC_STATIC_PREFIX = "/static/"
STATICFILES_DIRS = [_ASSETS / "static"]
SERVESTATIC_USE_FINDERS = True  # so there is no collectstatic step
CHANNEL_LAYERS = {"default": {"BACKEND": "project.site.live.layer.Layer"}}
DATA_UPLOAD_MAX_MEMORY_SIZE = 4 << 20

AUTH_USER_MODEL = "accounts.User"
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": "django.contrib.auth.password_validation.MinimumLengthValidator", "OPTIONS": {"min_length": 10}},
    {"NAME": "django.contrib.auth.password_validation.CommonPasswordValidator"},
]
OIDC_ISSUER = env.text("QUARTERDECK_OIDC_ISSUER")
OIDC_CLIENT_ID = env.text("QUARTERDECK_OIDC_CLIENT_ID")
OIDC_CLIENT_SECRET = env.text("QUARTERDECK_OIDC_CLIENT_SECRET")
OIDC_SCOPES = env.text("QUARTERDECK_OIDC_SCOPES")
OIDC_GROUPS_CLAIM = env.text("QUARTERDECK_OIDC_GROUPS_CLAIM", default="groups")
OIDC_GROUPS = env.text("QUARTERDECK_OIDC_GROUPS")
OIDC_SESSION_SECONDS = env.seconds("QUARTERDECK_OIDC_SESSION", "1h")
LOGIN_URL = LOGOUT_REDIRECT_URL = "login"
LOGIN_REDIRECT_URL = "overview"
# Cookies ignore the port, so the default names would clash with any other Django site on localhost.
SESSION_COOKIE_NAME = "quarterdeck_session"
CSRF_COOKIE_NAME = "quarterdeck_csrf"
CSRF_FAILURE_VIEW = "project.web.errors.csrf_failure"

USE_I18N = False
USE_TZ = True
TIME_ZONE = "UTC"

_SECRETS = [SECRET_KEY, OLD_SECRET_KEY, FIRST_ADMIN_PASSWORD, OIDC_CLIENT_SECRET, DOGU_REGISTRY["PASSWORD"]]
_SECRETS += logs.passwords_in(_url, REDIS_URL, *getproxies().values())
LOGGING = logs.configuration({"project", *(app.partition(".")[0] for app in APPS)}, _SECRETS)
