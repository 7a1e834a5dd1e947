"""Someone else's suite: from real git repositories, with a patch and staged packages."""

import shutil
import socket
import subprocess

import pytest

PATCH = """\
--- a/tests/a_test.py
+++ b/tests/a_test.py
@@ -1 +1 @@
-def test_old(): import jax; jax.machine()
+def test_patched(): pass
--- a/jax/_src/xla_bridge.py
+++ b/jax/_src/xla_bridge.py
@@ -4,2 +4,2 @@
 def backends_are_initialized():
-    return initialized
+    return bool(initialized)
"""


@pytest.fixture
def upstream(project):
    """Like JAX's repository: tagged, and with a jax/ of its own that must not be imported."""
    folder = project.root / "upstream"

    def git(*arguments):
        identity = ["-c", "user.name=t", "-c", "user.email=t@example.org"]
        return subprocess.check_output(["git", *identity, *arguments], cwd=folder, text=True)

    project.write("upstream/jax/__init__.py", "raise SystemExit('the wrong jax')")
    project.write("upstream/tests/a_test.py", "def test_old(): import jax; jax.machine()\n")
    git("init", "-q")
    git("add", ".")
    git("commit", "-qm", "old")
    git("tag", "-a", "-m", "release", "jax-v0.4.38")
    project.commit = git("rev-parse", "HEAD").strip()
    project.write("upstream/tests/a_test.py", "def test_new(): pass\n")
    git("commit", "-qam", "new")
    return folder


@pytest.fixture
def daemon(project, upstream):
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    core = subprocess.check_output(["git", "--exec-path"], text=True).strip()
    options = ["--listen=127.0.0.1", f"--port={port}", f"--base-path={project.root}"]
    process = subprocess.Popen([f"{core}/git-daemon", *options, "--export-all", "--reuseaddr"])

    def listening():
        with socket.socket() as client:
            return client.connect_ex(("127.0.0.1", port)) == 0

    project.wait_for(listening)
    process.url = f"git://127.0.0.1:{port}/upstream"
    yield process
    process.kill()
    process.wait()


def configure(project, lines):
    project.write("harness.toml", f"[suites.jax-ut]\nrequires = []\n{lines}")


def test_fetch_stages_the_stacks_tag_for_a_run_without_network(project, daemon):
    configure(project, f'git = "{daemon.url}"')
    assert project.harness("fetch", "jax-ut").code == 0
    daemon.kill()
    done = project.run("jax-ut", "--strict")
    assert (done.code, done.run.cases[0].id) == (0, "jax-ut/tests/a_test.py::test_old")
    assert done.run.suites[0].source["commit"] == project.commit
    assert project.run(done.run.cases[0].id).outcomes == {"test_old": "passed"}


@pytest.mark.parametrize("length", [7, 40])
def test_a_suite_can_be_pinned_by_commit(project, daemon, length):
    configure(project, f'git = "{daemon.url}"\nref = "{project.commit[:length]}"')
    assert project.run("jax-ut").outcomes == {"test_old": "passed"}


def test_a_local_repository_gives_the_tag_and_a_checkout_gives_its_files(project, upstream):
    configure(project, 'git = "upstream"')
    assert project.run("jax-ut").outcomes == {"test_old": "passed"}
    configure(project, 'checkout = "upstream"')
    done = project.run("jax-ut")
    assert done.outcomes == {"test_new": "passed"} and "not at jax-v0.4.38" in done.out
    project.write("upstream/tests/a_test.py", "def test_edited(): pass")
    assert project.run("jax-ut").outcomes == {"test_edited": "passed"}


def test_a_source_that_cannot_be_had_passes_only_if_optional_and_not_strict(project, upstream):
    project.write("checks/test_a.py", "def test_a(): pass")
    configure(project, 'git = "upstream"\nref = "no-such-tag"\noptional = true')
    done = project.run("jax-ut", "checks")
    assert done.code == 0 and "Optional suite 'jax-ut' did not run" in done.out
    assert project.run("jax-ut", "checks", "--strict").code == 3
    assert project.run("jax-ut").code == 3
    assert project.harness("fetch", "jax-ut").code == 3
    configure(project, 'git = "upstream"\nref = "no-such-tag"')
    assert project.run("jax-ut", "checks").code == 3


def test_a_server_that_never_answers_is_given_up_and_its_password_is_not_shown(project):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        configure(project, f'git = "http://me:hunter2@127.0.0.1:{silent.getsockname()[1]}/jax"')
        done = project.run("jax-ut")
    assert "did not answer in time" in done.out
    assert "hunter2" not in done.out + (done.folder / "results.json").read_text()


def test_a_patch_edits_the_tests_and_doctor_flags_the_half_that_jax_lacks(project, upstream):
    (project.root / "intel.patch").write_bytes(PATCH.replace("\n", "\r\n").encode("utf-8-sig"))
    configure(project, 'git = "upstream"\npatch = "intel.patch"')
    before = project.run("jax-ut")
    assert before.outcomes == {"test_patched": "passed"} and "half applied" in before.out
    doctor = project.harness("doctor")
    assert doctor.code == 3
    assert project.shell(doctor.out.partition("Run: ")[2]).code == 0
    assert project.harness("doctor").code == 0
    assert project.run("jax-ut").run.stack.jax_digest != before.run.stack.jax_digest


def test_a_patch_for_another_version_is_refused(project, upstream):
    project.write("intel.patch", PATCH.replace("test_old", "test_other"))
    configure(project, 'git = "upstream"\npatch = "intel.patch"')
    done = project.run("jax-ut")
    assert done.code == 2 and "intel.patch does not apply" in done.err


def test_split_gives_each_file_its_own_process(project):
    source = "import os\ndef test_{0}(): assert os.environ.setdefault('OWNER', '{0}') == '{0}'"
    for name in "ab":
        project.write(f"checks/{name}_test.py", source.format(name))
    project.write("checks/c_test.py", "assert 0")
    suite = '[suites.mine]\npaths = ["checks"]\nsplit = true\nignore = ["checks/c_test.py"]'
    project.write("harness.toml", suite)
    assert project.run("mine").outcomes == {"test_a": "passed", "test_b": "passed"}


def test_missing_packages_are_staged_beside_the_stack_without_a_second_numpy(project):
    wheels = project.wheel("tinydep", "1.0", {"tinydep.py": ""}, requires="numpy").parent
    project.write("checks/test_a.py", "def test_a(): import tinydep")
    project.write("harness.toml", '[suites.mine]\npaths = ["checks"]\nrequires = ["tinydep==1.0"]')
    project.env["PIP_NO_INDEX"] = "1"
    offline = project.run("mine")
    assert offline.code == 3 and "pip cannot stage tinydep==1.0" in offline.out
    assert project.harness("fetch", "mine", PIP_FIND_LINKS=str(wheels)).code == 0
    done = project.run("mine")
    assert done.code == 0 and "tinydep" not in done.run.stack.packages
    (staged,) = (project.root.parent / "cache/jax-harness/packages").iterdir()
    assert [path.name for path in staged.glob("*.dist-info")] == ["tinydep-1.0.dist-info"]


def hunk(file, *lines):
    old, new = (sum(line[0] != sign for line in lines) for sign in "+-")
    return "\n".join([f"--- a/{file}", f"+++ b/{file}", f"@@ -2,{old} +2,{new} @@", *lines, ""])


def test_a_patch_that_lags_behind_its_release_applies_where_it_fits(project):
    project.stand_in()
    for name in "abc":
        project.write(f"up/tests/{name}_test.py", f"#0\n#1\n#2\ndef test_{name}(): pass\n#3\n#4\n")
    edits = [
        hunk("tests/a_test.py", " #2", "-def test_a(): pass", "+def test_exact(): pass", " #3"),
        hunk("tests/b_test.py", " #x", " #2", "-def test_b(): pass", "+def test_loose(): 0", " #3"),
        hunk("tests/c_test.py", " #2", "-def test_x(): pass", "+def test_unfit(): pass", " #3"),
        hunk("build/test-requirements.txt", " rich", "+# why", "+absent-package>=2  # for a test"),
    ]
    project.write("intel.patch", "".join(edits[:3]))
    configure(project, 'checkout = "up"\npatch = "intel.patch"')
    done = project.run("jax-ut")
    assert set(done.outcomes) == {"test_exact", "test_loose", "test_c"}
    assert "intel.patch does not fit tests/c_test.py, so" in " ".join(done.run.notes)
    project.write("intel.patch", "".join(edits))
    assert "pip cannot stage absent-package>=2:" in project.run("jax-ut", PIP_NO_INDEX="1").out


def test_a_helper_is_imported_only_if_the_stack_lacks_it(project):
    project.stand_in().write("up/jax/_src/only_for_tests.py", "ORIGIN = 'the repository'")
    project.write("up/jax/_src/xla_bridge.py", "raise SystemExit('the wrong jax')")
    source = "from jax._src import only_for_tests, xla_bridge\ndef test_a(): only_for_tests.ORIGIN"
    project.write("up/tests/a_test.py", source)
    configure(project, 'checkout = "up"\nhelpers = ["jax/_src"]')
    assert project.run("jax-ut").outcomes == {"test_a": "passed"}


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("bwrap"), reason="needs bubblewrap")
def test_pip_stages_packages_from_inside_the_stacks_wrapper(project):
    wheels = project.wheel("tinydep", "1.0", {"tinydep.py": ""}).parent
    inside = project.write("empty/.keep", "").parent
    wrapper = ["bwrap", "--dev-bind", "/", "/", "--bind", str(wheels), str(inside)]
    env = f'{{ PIP_NO_INDEX = 1, PIP_FIND_LINKS = "{inside}" }}'
    suite = '[suites.mine]\npaths = "."\nrequires = "tinydep"'
    project.write("harness.toml", f"[stacks.default]\nwrapper = {wrapper}\nenv = {env}\n{suite}")
    done = project.harness("fetch", "mine")
    assert done.code == 0, done.out + done.err
