"""No secret reaches a log, a plan, a lock or a wheel, and ordinary values are left alone."""

import base64
import hashlib
import json
import sys

import pytest

from prodwheels import process
from prodwheels.pipeline.secrets import find_secrets
from prodwheels.process.redact import redacted, redactor
from prodwheels.source import without_credentials
from support.building import write
from support.native import make_wheel
from support.planning import isolate, plan_of_command
from support.tools import prodwheels

KEY_LINES = [base64.b64encode(hashlib.sha384(b"%d" % n).digest()).decode() for n in range(6)]
KEY = "\n".join(["-----BEGIN PRIVATE KEY-----", *KEY_LINES, "-----END PRIVATE KEY-----\n"])
SECRETS = {
    "SSH_PRIVATE_KEY": "-----BEGIN-----\r\nHUSH_LINE_2\r\nHUSH=\r\n-----END-----",
    "PGPASSWORD": "HUSH_PG_1",
    "MYSQL_PWD": "HUSH2",
    "A_PASSWORD": "HUSH_CR_1\r",
    "SSHPASS": 'it\'s "HUSH" é\\3',
    "B_PASSWORD": "HUSH\udce94bytes",
    "npm_config__authToken": "HUSH-npm-5",
    "OPENAI_KEY": "sk-HUSH0123456789abc",
    "DEPLOY_PEM": "-----BEGIN EC PRIVATE KEY-----\nHUSH_LINE_13\n-----END EC PRIVATE KEY-----",
    "UPLOADER": "ghp_HUSH0123456789abcdefghij",
    "MIRROR": "https://user:HUSH/URL@example.invalid/",
    "PIP_INDEX_URL": "https://me@corp.invalid:a@HUSH/6#x@example.invalid/simple",
    "PROXY": "http://user:HUSH%2F%407@proxy:3128",
    "BLANKS": "https://user:my HUSH eight@example.invalid/",
    "GIT_REMOTE": "https://ghp_HUSH0123456789abcd@example.invalid/a.git",
    "SIGNED": "https://example.invalid/a?X-Amz-Signature=HUSH9&b=1",
    "CMAKE_ARGS": "-DA=1 -DAPI_TOKEN:STRING=HUSH10",
    "DATABASE": "Server=db;Password=HUSH_11;",
    "ACCOUNT": '{"type": "service", "private_key": "-----BEGIN-----\\nHUSH_LINE_12\\n"}',
}
ORDINARY = {
    "PWD": "/builds/release-2026",
    "OLDPWD": "/builds/previous-2025",
    "SSH_AUTH_SOCK": "/run/agent-0123456789abcdef",
    "GOOGLE_APPLICATION_CREDENTIALS": sys.executable,
    "PASSWORD_FILE": "/run/secrets/db-password1",
    "TOKENIZERS_PARALLELISM": "false",
    "USE_TOKEN": "OFF",
    "CACHE_KEY": "linux-x86_64-gcc12-0123abcd4567ef89",
    "GIT_AUTHOR_NAME": "release-builder-2026",
    "KEYBOARD": "pc105-international",
    "XAUTHORITY": "/home/builder/.Xauthority",
    "AUTH_CA": "-----BEGIN CERTIFICATE-----\nMIIB0123456789abcdefXYZ\n-----END CERTIFICATE-----",
    "AUTH_METHOD": "kerberos",
    "CXXFLAGS": "-O2 -fpass-plugin=libplugin1.so -DKEY_BITS=2048",
    "ORIGIN": "ssh://git@example.invalid/a.git",
    "REQUIREMENT": "git+https://example.invalid:8443/a.git@release.one",
    "REGISTRY": "http://registry:4873/@scope/name",
}
PRINT_IN_EVERY_WAY = """
import json, os, shlex, sys, urllib.parse
for name in sys.argv[1:]:
    value = os.environ[name]
    sys.stdout.buffer.write(os.fsencode(f"{value} {value!r} {shlex.quote(value)}\\n"))
    print(json.dumps(value), urllib.parse.unquote(value).encode(errors="replace").decode())
"""


def logged(tmp_path, environment, *command):
    env = process.own_environment(**environment)
    process.run_logged(command, env=env, log=tmp_path / "log", what="the program")
    return (tmp_path / "log").read_text()


def test_a_log_has_no_secret_however_it_is_printed(tmp_path):
    secrets = {name: value for name, value in SECRETS.items() if name != "B_PASSWORD"}
    logged(tmp_path, secrets, sys.executable, "-c", PRINT_IN_EVERY_WAY, *secrets)
    log = logged(tmp_path, SECRETS, "env")
    assert [line for line in log.splitlines() if "HUSH" in line] == []
    assert "MIRROR=https://****@example.invalid/" in log


def test_an_echoed_command_has_no_secret_nor_has_its_output(tmp_path):
    script = 'x=${0#*user:}; echo "refused ${x%@*}"'
    words = ["--token", "HUSH1", "--db-password=HUSH 2", "A_SECRET=HUSH3"]
    words.append("Authorization: Bearer HUSH4")
    log = logged(tmp_path, {}, "sh", "-c", script, "https://user:HUSH_55@example.invalid", *words)
    assert "HUSH" not in log
    assert "refused ****" in log


def test_ordinary_values_and_source_code_are_left_alone():
    lines = [f"{name}={value}" for name, value in ORDINARY.items() if "GOOGLE" not in name]
    lines += ORDINARY.values()
    lines += ["a.c:3: error: token=next_token(); key=1", "--password-stdin --token-file a.txt"]
    assert list(map(redactor(ORDINARY), lines)) == lines


def test_a_password_that_is_a_word_is_hidden_in_logs_but_spoils_no_result():
    environment = {"PGPASSWORD": "torch"}
    assert redactor(environment)("-p torch libtorch.so") == "-p **** libtorch.so"
    assert redacted({"recipe": "torch"}, environment) == {"recipe": "torch"}


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("https://me:a/b@host.invalid/a.git", "https://host.invalid/a.git"),
        ("https://me:12/b?c@d@host.invalid/a.git", "https://host.invalid/a.git"),
        ("https://me:a/b@server/a.git", "https://server/a.git"),
        ("git+https://me:a%2Fb@host.invalid/a.git@v1.2", "git+https://host.invalid/a.git@v1.2"),
        ("ssh://git:a/b@host.invalid:22/a.git", "ssh://git@host.invalid:22/a.git"),
        ("https://host.invalid:8443/@me/a.git", "https://host.invalid:8443/@me/a.git"),
        ("/srv/a:b@c", "/srv/a:b@c"),
    ],
)
def test_a_url_keeps_its_address(url, expected):
    assert without_credentials(url) == expected


@pytest.mark.parametrize("words", [["check"], ["check", "--debug"], ["check", "a", "--bad"]])
def test_errors_have_no_secret(words):
    result = prodwheels(*words, "https://me:HUSH/1@example.invalid/a", "--json", status=None)
    assert "example.invalid" in result.stderr
    assert "HUSH" not in result.stdout + result.stderr


def holding(tmp_path, text):
    return make_wheel(tmp_path, "app", {"app/__init__.py": "", "app/config.py": text})


@pytest.mark.parametrize(
    ("name", "value", "text"),
    [
        ("PGPASSWORD", "hunter-22\r", "'hunter-22'"),
        ("MIRROR", "https://me:p%40ss-1234@example.invalid/", "p@ss-1234"),
        ("SIGNING_KEY", KEY, repr(KEY)),
        ("SIGNING_KEY", KEY, "".join(KEY_LINES)),
    ],
)
def test_a_secret_is_found_in_a_wheel(tmp_path, name, value, text):
    assert find_secrets(holding(tmp_path, text), {name: value}) == {name: "app/config.py"}


def test_ordinary_values_in_a_wheel_raise_no_alarm(tmp_path):
    weak = {"PGPASSWORD": "postgres", "A_TOKEN": "0123456789abcdef", "B_TOKEN": "not-needed"}
    weak |= {"GPG_KEY": "A035C8C19219BA821ECEA86B64E628F8D684696D", "CI_STEP_KEY": "manylinux_2_28"}
    text = "\n".join([*ORDINARY.values(), *weak.values(), *KEY.splitlines()[:2]])
    assert find_secrets(holding(tmp_path, text), {**ORDINARY, **weak, "SSH_KEY": KEY}) == {}


@pytest.fixture
def recipe(tmp_path):
    """Its build records the variable MIRROR in the package."""
    text = """
        schema = 1
        name = "app"
        source.path = "{recipe_dir}/app"
        inherit-env = ["APP_*"]
        [[build]]
        env.UPLOAD_PASSWORD = "HUSH"
        cmake.API_TOKEN = "HUSH_in_cmake"
        prepare = [["sh", "-c", "echo $MIRROR >app.py", "--token", "HUSH_flag"]]
    """
    project = """
        build-system = { requires = ["setuptools"], build-backend = "setuptools.build_meta" }
        project = { name = "app", version = "1.0" }
        tool.setuptools.py-modules = ["app"]
    """
    write(tmp_path / "recipe", {"recipe.toml": text, "app/pyproject.toml": project})
    return tmp_path / "recipe"


def test_a_build_whose_wheel_holds_a_secret_delivers_nothing(recipe, tmp_path):
    build = ("build", recipe, "--targets", "cpu", "--work-dir", tmp_path / "work")
    build += ("--output-dir", tmp_path / "out")
    errors = prodwheels(*build, env={"MIRROR": SECRETS["MIRROR"]}, status=1).stderr
    assert "holds a secret from the environment: MIRROR in app.py" in errors
    assert "HUSH" not in errors
    assert "--clean" in prodwheels(*build, status=1).stderr
    assert not list(tmp_path.glob("out/*.whl"))
    prodwheels(*build, "--clean", env=SECRETS | {"MIRROR": ""})
    files = (file for file in (tmp_path / "work").rglob("*") if file.suffix in (".log", ".json"))
    # Only the values that CMake itself is to read.
    assert [file.name for file in files if b"HUSH_" in file.read_bytes()] == ["cmake-cache.json"]


def test_a_lock_and_a_plan_have_no_secret_and_the_lock_repeats_the_rest(
    recipe, tmp_path, monkeypatch
):
    isolate(monkeypatch, tmp_path)
    env = {
        "CFLAGS": "-O1 -DAPI_TOKEN=HUSH_1",
        "APP_URL": "https://me:HUSH/2@example.invalid/a",
        "APP_PASSWORD": "HU",
    }
    lock = tmp_path / "app.lock"
    plan = prodwheels("plan", recipe, "--targets", "cpu", "--write-lock", lock, env=env)
    assert "HU" not in (plan.stdout + lock.read_text()).replace(str(tmp_path), "")
    assert json.loads(lock.read_text())["schema"] == 2

    def repeated(**given):
        with monkeypatch.context() as patch:
            for name, value in given.items():
                patch.setenv(name, value)
            plan = plan_of_command("plan", recipe, "--lock", lock)
        return [plan.steps[0].env.get(name) for name in env], len(plan.warnings)

    assert repeated(**env) == (list(env.values()), 0)
    assert repeated(**env | {"CFLAGS": "-DAPI_TOKEN=HUSH_1 -O3"}) == (list(env.values()), 0)
    assert repeated() == (["-O1", "https://example.invalid/a", None], 3)
    prodwheels("plan", recipe, "--targets", "cpu", "--write-lock", lock)
    assert json.loads(lock.read_text())["schema"] == 1
    assert "hidden-env" not in lock.read_text()
