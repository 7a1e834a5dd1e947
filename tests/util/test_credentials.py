"""The one definition of a secret."""

import pytest

from harness.util.credentials import is_harmless, is_secret, scrub, without_secrets

TOKEN = "s3cr3t-0123456789-abcdefghij"


@pytest.mark.parametrize(
    "text",
    [
        f"401 for {TOKEN}",
        "assert 's3cr3t-012...cdefghij' == 'x'",
        "assert 'X' in environ({'A': '1', 'ODD': 's3cr3t-other...",
        "{'LICENCE': 's3cr3t-licence', 'B': '2'}",
        "[('LICENCE', 's3cr3t-licence')]",
        "HOME=/\nLICENCE=s3cr3t-licence\n",
        "{'GH_PAT': 's3cr3t-of-a-launcher'}",
        "export DB_PASS='s3cr3t of a launcher'",
        "fetching https://me:s3cr3t/with/slash@host/repo.git failed",
        "https://s3cr3t@host/ and https://host/a?access_token=s3cr3t&b=1",
        "posted to https://hooks.slack.com/services/T0/B0/s3cr3t",
        "ghp_s3cr3t" + "a" * 30,
        "from its set-up: s3cr3t-of-the-stack",
    ],
)
def test_text_loses_its_secrets(monkeypatch, text):
    monkeypatch.setenv("HF_TOKEN", TOKEN)
    monkeypatch.setenv("LICENCE", "s3cr3t-licence")
    without_secrets({"AWS_SECRET_ACCESS_KEY": "s3cr3t-of-the-stack"})
    assert "s3cr3t" not in scrub(text) and "cdefghij" not in scrub(text)
    assert scrub(scrub(text)) == scrub(text)


@pytest.mark.parametrize(
    "text",
    [
        "JAX_ENABLE_X64=1 harness run t --env=MODE=fastest",
        "KEY=jax.random.key(0); PRNG_KEY=jax.random.key(0); MAX_TOKENS=1000000",
        "https://host:8080/people/me@example.org and --xla_dump_hlo_pass_re=fusion",
        "{'XLA_FLAGS': '--xla_cpu_enable_fast_math=true', 'EOS_TOKEN': '</s>'}",
        "[1.0, 2.0, ..., 9.0] in /etc/passwd",
    ],
)
def test_other_text_stays(monkeypatch, text):
    monkeypatch.setenv("XLA_FLAGS", "--xla_cpu_enable_fast_math=true")
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", "/etc/passwd")
    assert scrub(text) == text


@pytest.mark.parametrize(
    ("name", "value", "kind"),
    [
        ("GH_PAT", "x", "secret"),
        ("DB_PASS", "123", "secret"),
        ("SLACK_WEBHOOK_URL", "x", "secret"),
        ("JAX_INDEX", "https://me:a/b@host", "secret"),
        ("LICENCE", "abc-def", "neither"),
        ("TOKENIZERS_PARALLELISM", "false", "harmless"),
        ("XLA_FLAGS", "--xla_disable_hlo_passes=fusion", "harmless"),
        ("TOOLKIT_ROOT", "/usr", "harmless"),
    ],
)
def test_a_variable_is_a_secret_or_harmless_or_neither(name, value, kind):
    found = is_secret(name, value), is_harmless(name, value)
    assert found == (kind == "secret", kind == "harmless")


def test_a_failed_assertion_on_the_environment_publishes_none_of_it(project):
    source = """
        import os
        for name in ("HF_TOKEN", "LICENCE"):  # pytest shows only the first few and the last
            os.environ[name] = os.environ.pop(name)
        def test(): assert 'X' in os.environ
    """
    project.write("test_a.py", source)
    done = project.run("test_a.py", HF_TOKEN=TOKEN, LICENCE="s3cr3t-licence")
    assert done.code == 1 and "assert 'X' in environ(" in done.cases["test"].message
    files = filter(lambda path: path.is_file(), done.folder.rglob("*"))
    assert [file.name for file in files if b"s3cr3t" in file.read_bytes()] == []
