"""Planted secrets and their look-alikes. All are made up, and model-labelled.

A case is a release's values and objects, and a log line. «» marks the text that it is about.
"""

import base64
import json
from dataclasses import dataclass
from urllib.parse import quote

# Put together here, so that no scanner takes this file for a leak.
_RANDOM = "r8Zk2QpL7vXw4NcB9mTd1YhG6sJf3KaE5uWo0iRxq7LmV2bN8cXz4PjH6gFd9SwA1eTy3UkO5nMi0BvC"
_JWT = ".".join(["ey" + "JhbGciOiJIUzI1NiJ9", "ey" + "JzdWIiOiJzaG9wIn0", _RANDOM[:43]])
_PEM = f"-----BEGIN RSA PRIVATE {'KEY'}-----\n«{_RANDOM[:64]}»\n-----END RSA PRIVATE KEY-----\n"
_CERTIFICATE = f"-----BEGIN CERTIFICATE-----\n«{_RANDOM[:64]}»\n-----END CERTIFICATE-----\n"
_HEX = "9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08"


@dataclass
class Case:
    values: object = None
    objects: tuple = ()
    log: str = ""
    output: str = ""  # of a hook


def _b64(text):
    return base64.b64encode(text.encode()).decode()


def at(path, value):
    for key in reversed(path.split("/")):
        value = {key: value}
    return value


def secret(**entries):
    return {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "vault"}, "stringData": entries}


def encoded_secret(**entries):
    return {**secret(), "data": {key: _b64(text) for key, text in entries.items()}}


def config(**files):
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "settings"}, "data": files}


def pod(name="web", labels=None, **container):
    metadata = {"name": name, "labels": labels or {}}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {"containers": [container]}}


def _named(text):
    return [Case(at(path, f"«{value}»")) for path, value in (line.split(" ", 1) for line in text.strip().splitlines())]


SECRETS = [
    # By their path.
    *_named("""
auth/password hunter2
auth/rootPassword tiger
DB_PASS Tr0ub4dor
basicAuth/pw opensesame
tls/key c2VydmVyLWtleQ
api/key abcdef123456
api.key live-key-one
license/key AAAA-BBBB-CCCC-1234
githubPat my-own-pat
oidc/clientSecret plain-client-words
oauth/cookieSecret butter-and-sugar
session/secret keyboard cat
s3/secretKey wJalrXUtnFEMI
s3/accessKey minio-access
aws/secretAccessKey short-one
aws/accessKeyId ASOMEKEYID01
gitlab/runnerToken t0k3n
pagerduty/routingKey 0123abcd
ldap/bindpw let-me-bind
encryptionKey thirty-two-bytes-of-key
snmp/community Xy7-ro
tailscale/authkey some-words
secureJsonData/httpHeaderValue1 header-words
webhook_configs/url https://chat.example/ping/8f3a2b7c
anything Tr0ub4dor
gossip/psk shared-words
sentry/dsn https://k@sentry.example/1
hash/salt NaCl-and-more
passwords/alice wonderland
secrets/STRIPE first-of-many
secret/data/licence paid-until-june
secretEnv/UPSTREAM far-away-1
credentials/cloud aws-profile-text
password/value inner-value
adminPassword 4711
card/pin 2580
global/slack_api_url https://chat.example/hook/abc
headers/X-Api-Key header-value
headers/Authorization Custom zzz
ssh/privateKey not-even-pem
rails/secret_key_base deadbeef00
existingPassword old-one
keystore/storepassword changeit
env/MYSQL_PWD from-a-map
"""),
    Case({"env": [{"name": "API_TOKEN", "value": "«tok»"}]}),
    Case({"args": ["--token", "«flagged»"]}),
    Case({"extraObjects": [secret(anything="«among-values»")]}),
    # By their shape, under a name that says nothing.
    *(
        Case({"thing": f"«{token}»"}, log=f"using {token} now")
        for token in (
            "gh" + f"p_{_RANDOM[:36]}",
            "github" + f"_pat_11{_RANDOM[:60]}",
            "gl" + f"pat-{_RANDOM[:20]}",
            "xo" + "xb-1234567890-1234567890-abcdefghij",
            "AK" + "IAQ7LMV2BN8CXZ4PJH",
            "sk" + f"_live_{_RANDOM[:24]}",
            "SG" + f".{_RANDOM[:22]}.{_RANDOM[:43]}",
            "AI" + f"za{_RANDOM[:35]}",
            "hv" + f"s.{_RANDOM[:30]}",
            f"123456789:AA{_RANDOM[:33]}",
            _JWT,
            f"$2y$10${_RANDOM[:53]}",
        )
    ),
    Case({"thing": f"«{_RANDOM[:32]}»"}),
    Case({"thing": _PEM}),
    Case({"thing": f"«{_b64(_PEM)}»"}),
    # Inside a text.
    *(
        Case({"thing": text}, (config(file=text),))
        for text in (
            "postgres://app:«pw/with+slash»@db",
            "amqp://me:«p@ss»@mq:5672/",
            "redis://:«only-a-password»@cache",
            f"https://«{_RANDOM[:24]}»@git.example/repo.git",
            "https://store.example/blob?sv=2022&sig=«abc%2Fdef»&sp=r",
            "https://s3.example/o?X-Amz-Signature=«0a1b2c3d»",
            "https://hooks.slack.com/services/«T0/B0/xyz»",
            "<users><password>«in an element»</password></users>",
            "<secret_access_key><![CDATA[«a<b»]]></secret_access_key>",
            '<property name="db.password" value="«attribute»"/>',
            "Server=x;Pwd=«semi»;Database=y",
            "AccountName=shop;AccountKey=«Zm9vYmFy9Q==»;EndpointSuffix=core",
            "jdbc:mysql://x/y?password=«query-pw»&ssl=true",
            "[smtp]\npassword = «two words»\nport = 25",
            "auth:\n  token: «nested-token»\n",
            '{"api_key": "«in-json»"}',
            json.dumps({"auths": {"registry.example": {"auth": f"«{_b64('me:pw')}»"}}}, ensure_ascii=False),
            "requirepass «redis-pw»\n",
            "$config['password'] = '«php-pw»';",
            "CREATE USER app IDENTIFIED BY '«sql-pw»';",
            "curl -s -u admin:«curl-pw» https://api.example",
            "mysql -h db -p«mysql-pw» shop",
            "user app on >«acl-pw» ~* +@all",
            "machine git.example login ci password «netrc-pw»",
            "db:5432:shop:app:«pgpass-pw»",
            "jdbc:oracle:thin:scott/«oracle-pw»@db:1521/x",
            "define('DB_PASSWORD', '«defined»');",
            "<name>fs.s3a.secret.key</name><value>«hadoop-key»</value>",
            "[OUTPUT]\n    HTTP_Passwd «hunter22»\n",
            "stats auth admin:«haproxy-pw»",
            '"credentials": [{\n  "type": "password",\n  "value": "«realm-pw»"\n}]',
            "run --password «spaced» host",
        )
    ),
    # By where they go.
    Case({"phrase": "«zebra crossing at noon»"}, (secret(a="zebra crossing at noon"),)),
    Case({"animal": "«tiger»"}, (encoded_secret(password="tiger"),)),
    Case({"licence": "«ACME-7731-paid»"}, (secret(file="[main]\nmode = fast\nlicence = ACME-7731-paid\n"),)),
    Case({"smtp": {"login": "«u7Hq9x»"}}, (encoded_secret(file="host: mail\nlogin: u7Hq9x\n"),)),
    Case({"greeting": "«blue-heron-42»"}, (secret(file="a: 1\nwords: blue-heron-42\n"),)),
    Case({"word": "«a&b c/9x»"}, (secret(url=f"https://db.example/?w={quote('a&b c/9x', safe='')}"),)),
    Case({"word": "«inner-7x9q»"}, (secret(file=json.dumps({"blob": _b64("me:inner-7x9q")})),)),
    Case({"blob": f"«{_b64('already encoded')}»"}, (encoded_secret(a="already encoded"),)),
    Case({"word": '«say "w0rd"»'}, (secret(file=json.dumps({"x": 'say "w0rd"'})),)),
    Case({"url": "«https://chat.example/notify/night»"}, (secret(url="https://chat.example/notify/night"),)),
    Case({"env": {"D": "«red.summer.rain»"}}, (secret(OTHER="red.summer.rain"),)),
    Case({"env": {"F": "«4711»"}}, (secret(F="4711"),)),
    Case({"number": "«918273»"}, (secret(code="918273"),)),
    # Wherever a known one turns up.
    Case({"password": "topsecret"}, (config(copy="«topsecret»"),)),
    Case({"password": "k9!xQ"}, log="Use «k9!xQ» to get in."),
    Case({"password": "abc12"}, log="Sign in as admin / «abc12»"),
    Case({"password": "tiger"}, log="The password of admin is «tiger»."),
    Case({"password": "hunter22"}, log=f"sent «{_b64('hunter22')}»"),
    Case({"password": "p@ss w0rd"}, log="GET /login/«p%40ss%20w0rd»"),
    Case({"password": "hunter22"}, (pod(args=["start-«hunter22»-now"]),)),
    Case(objects=(secret(a="only-in-cluster-9"),), log="refused «only-in-cluster-9»"),
    Case(objects=(pod(env=[{"name": "DB_PASSWORD", "value": "from-subchart"}]),), log="It is «from-subchart»."),
    Case(objects=({"apiVersion": "x/v1", "kind": "Database", "spec": {"adminPassword": "«in-a-resource»"}},)),
    # In a log, with nothing known.
    *(
        Case(log=line)
        for line in (
            "+ PASSWORD=«made-up»",
            "+ export DB_TOKEN='«with space»'",
            "+ echo 'password: «tiger»'",
            "password: «tiger»",
            "connecting with password: «x7Hq2» to db",
            "+ psql postgres://app:«made/up»@db",
            "+ curl -H 'Authorization: Bearer «abc.def»' https://api.example",
            '{"level": "info", "token": "«in-a-json-log»"}',
            '"msg": "{\\"password\\":\\"«twice-quoted»\\"}"',
            "+ kubectl create secret generic db --from-literal=password=«given»",
            "+ helm upgrade db chart --set auth.password=«set-here»",
            "+ keytool -storepass «store-pw»",
            "+ openssl pkcs12 -passout pass:«export-pw»",
            "Command '['login', '--password', '«listed»']' returned non-zero exit status 1.",
            "Generated password for admin: «fresh-one»",
            "\x1b[32mpassword\x1b[0m=«coloured»",
            "+ docker login -u me -p «login-pw» registry.example",
        )
    ),
    Case(output=f"+ echo «{_RANDOM[:20]}»"),
    Case(output="+ rabbitmqctl add_user app «Wint3r-Garden»"),
    Case(output=f"generated «{_HEX[:32]}»"),
]

LOOK_ALIKES = [
    # Names that speak of a secret, and hold none.
    *_named("""
tlsSecretPerReplica/prefix prometheus
podAntiAffinityTopologyKey kubernetes.io/hostname
existingSecret db-credentials
auth/existingSecretPasswordKey postgres-password
auth/secretKeys/adminPasswordKey admin-password
admin/passwordKey admin-password
admin/userKey admin-user
secretName web-tls
tls/secretName web-tls
tlsSecret wildcard-example
credentialsSecret cloud-login
secret/name vault
secret/labels/team payments
secret/annotations/owner payments
secret/mountPath /etc/secrets
secret/type kubernetes.io/tls
secret/defaultMode 420
secretKeyRef/key password
secretKeyRef/name db
passwordFile /run/secrets/pw
tokenPath /var/run/token
tls/key /etc/tls/tls.key
tls/keyFile tls.key
tokenTTL 24h
token/audience vault
token/expirationSeconds 3600
maxTokens 4096
passwordPolicy strict
passwordLength 32
usePassword true
password ${DB_PASSWORD}
token {{ .Values.global.token }}
apiKey $(API_KEY)
oauth/tokenUrl https://login.example/oauth/token
oidc/clientId shop-frontend
credentials/username shop
publicKey ssh-ed25519 AAAAC3Nza
cacheKey request-uri
partitionKey tenant
external-secrets/installMode full
authorization/mode Webhook
cookie/sameSite Lax
webhook/failurePolicy Fail
webhook/url https://policy.example/validate
bypass internal
passthrough enabled-for-tls
keyspace orders
password_encryption scram-sha-256
kmsKey arn:aws:kms:eu-west-1:111122223333:key/1234abcd-12ab
tokenizer whitespace
secretStore/provider vault
image/repository bitnami/sealed-secrets
"""),
    Case({"imagePullSecrets": [{"name": "«registry-login»"}]}),
    Case({"imagePullSecrets": ["«registry-login»"]}),
    Case({"tolerations": [{"key": "«dedicated»", "value": "db"}]}),
    Case({"matchExpressions": [{"key": "«app.kubernetes.io/name»"}]}),
    Case({"env": [{"name": "«DB_PASSWORD»", "valueFrom": {"secretKeyRef": {"name": "db", "key": "pw"}}}]}),
    Case({"args": ["--token-file", "«/token»"]}),
    # Shapes that are no secret.
    Case({"image": {"digest": f"«sha256:{_HEX}»"}}),
    Case({"commit": f"«{_HEX[:40]}»"}),
    Case({"tenant": "«3f2b8c1e-9d4a-4e6f-8a7b-1c2d3e4f5a6b»"}),
    Case({"feature": "«EnableHTTP2ForKubeApiserverV1beta1»"}),
    Case({"ca": _CERTIFICATE}),
    Case({"caBundle": f"«{_b64(_CERTIFICATE)}»"}),
    *(
        Case({"thing": f"«{text}»"}, (config(file=text),))
        for text in (
            "ghcr.io/external-secrets/external-secrets:v0.9.1",
            f"registry.example:5000/shop/web@sha256:{_HEX}",
            "https://registry.example:5000/shop/web@latest",
            '{"url":"http://web:8080","owner":"ada@example.org"}',
            "ssh://git@git.example:22/repo.git",
            "postgres://app:$(PASSWORD)@db",
            "https://docs.example/?section=token&page=2",
            "password_file: /run/secrets/pw",
            "bearer_token_file: /var/run/secrets/token",
            "password: ${PASSWORD}",
            "--tls-key=/etc/tls/tls.key",
            "--webhook-secret-name=webhook-tls",
            "--default-ssl-certificate=default/web-tls",
            "<password_file>/run/pw</password_file>",
            "<password/>",
            "secretName: db",
            'taint{job="nodes",key=~"(a.io/one|b.io/two)"} == 1',
            '{"credentials":[{"a":1}],"replicas":3}',
            "# Set the password here",
            "Basic authentication is off",
            "key: node-role.kubernetes.io/master",
            'PASSWORD="$(cat /run/pw)"',
        )
    ),
    # Equal to a secret, and still ordinary.
    Case({"password": "create"}, log="1 to «create», 1 to update"),
    Case({"password": "update"}, log="The Secret shop/db: 1 to «update»"),
    Case({"password": "admin", "role": "«admin»"}),
    Case({"password": "admin", "adminUser": "«admin»"}, (secret(**{"admin-user": "admin", "pw": "admin"}),)),
    Case({"password": "postgres"}, (pod(image="docker.io/library/«postgres»:16"),)),
    Case({"password": "shopfront"}, (pod("«shopfront»"),), log="The pod shopfront is ready."),
    Case({"password": "shopfront"}, (pod("«shopfront»-web-0"),)),
    Case({"password": "acme-blue"}, (pod(labels={"team": "«acme-blue»"}),)),
    Case({"password": "acmeshop", "image": {"repository": "registry.example/«acmeshop»"}}),
    Case({"password": "prom-operator"}, (pod(image="quay.example/«prom-operator»:v1"),)),
    Case({"password": "secret"}, log='The «secret» "db" was not found.'),
    Case({"password": "changed"}, log="No object has «changed»."),
    Case({"password": "1234"}, log="It took «1234» ms."),
    Case({"password": "abc12"}, log="commit «fabc123»"),
    Case({"token": "default"}, (config(mode="«default»"),)),
    # In a Secret, and still ordinary.
    Case({"wait": "«30s»"}, (secret(file="route:\n  group_wait: 30s\n"),)),
    Case({"level": "«warning»"}, (secret(file="log: warning\nx: 1\n"),)),
    Case({"db": {"host": "«db.shop.svc»"}}, (secret(host="db.shop.svc"),)),
    Case({"db": {"port": "«5432»"}}, (secret(port="5432"),)),
    Case({"db": {"user": "«shop»"}}, (secret(username="shop"),)),
    Case({"receivers": [{"name": "«night-shift»"}]}, (secret(file="receivers:\n- name: night-shift\n"),)),
    Case({"url": "«https://shop2.example»"}, (secret(url="https://shop2.example"),)),
    Case({"templates": ["«/etc/alerts/*.tmpl»"]}, (secret(file="templates:\n- /etc/alerts/*.tmpl\n"),)),
    Case(objects=(secret(file="a: 1\nresolve_timeout: 5m\n"), config(file="«resolve_timeout: 5m»"))),
    # Messages.
    *(
        Case(log=f"«{line}»")
        for line in (
            'secrets "db-credentials" not found',
            "failed to get token: connection refused",
            "- password: Invalid type. Expected: string, given: integer",
            "at '/auth/password': got number, want string",
            "Secret: apps/db-creds is missing",
            "+ PWD=/modules/010-gate",
            "Error: a password is required",
            "Created the Secret: db-credentials",
            "couldn't find key password in Secret shop/db",
            "invalid credentials: the server said no",
            "MountVolume.SetUp failed for volume kube-api-access-7x9qk",
            "Pod shop-web-7d9f8b6c5d-x2k9q is not ready",
        )
    ),
    Case(output=f"pulled «sha256:{_HEX}»"),
    Case(output="«deployment.apps/kube-prometheus-stack-operator» configured"),
]
