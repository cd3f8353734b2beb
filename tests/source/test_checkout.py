"""`checkout` and lock files, against local git repositories."""

import functools
import json
import shutil
import threading
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from prodwheels.cli.output import Output
from prodwheels.errors import InputError, ProdwheelsError
from prodwheels.plan.lock import make_lock, with_installed_requires, write_lock
from prodwheels.source import without_credentials
from prodwheels.source.pins import read_related_commits
from support.planning import isolate, parse, plan_of_command, torch_files, write_files
from support.tools import run

HIPIFY = "open('kernel.hip', 'w').write('hip'); open('third_party/lib/lib.c', 'a').write('// hip')"
PATCH = "--- a/third_party/lib/lib.c\n+++ b/third_party/lib/lib.c\n@@ -1 +1 @@\n-old\n+new\n"


def git(folder, *words):
    identity = ("-c", "user.name=Test", "-c", "user.email=test@example.invalid")
    local = ("-c", "protocol.file.allow=always", "-c", "commit.gpgsign=false")
    return run("git", *identity, *local, *words, cwd=folder).stdout.strip()


def commit(folder, files):
    if not write_files(folder, files).joinpath(".git").exists():
        git(folder, "init", "--initial-branch=nightly")
    git(folder, "add", "--all")
    git(folder, "commit", "--message=change")
    return git(folder, "rev-parse", "HEAD")


@pytest.fixture(scope="module")
def remote(tmp_path_factory):
    """Upstream's repositories. torch's tag v2.9.0 pins a commit of the others that is not last."""
    folder = tmp_path_factory.mktemp("rémote repos")
    commit(folder / "lib", {"lib.c": "old\n"})
    pinned = commit(folder / "other", {"version.txt": "0.24.0", "setup.py": ""})
    commit(folder / "other", {"version.txt": "0.25.0a0"})
    torch = folder / "torch"
    commit(torch, {**torch_files("2.9.0"), "tools/amd_build/build_amd.py": HIPIFY})
    git(torch, "submodule", "add", "../lib", "third_party/lib")
    related = f"ubuntu|pytorch|torchvision|main|{pinned}|{folder / 'other'}\n"
    commit(torch, {"related_commits": related, ".ci/docker/ci_commit_pins/triton.txt": pinned})
    git(torch, "tag", "--annotate", "--message=release", "v2.9.0")
    git(torch, "rm", "-r", "related_commits", "third_party/lib")
    commit(torch, {"version.txt": "2.10.0a0"})
    return folder


@pytest.fixture(autouse=True)
def _offline(tmp_path, monkeypatch):
    isolate(monkeypatch, tmp_path)
    monkeypatch.setenv("GIT_ALLOW_PROTOCOL", "file")


def command(*words):
    args = parse(*words)
    assert args.run(args, Output(json=False)) == 0


def check_out_torch(remote, *words, ref="v2.9.0"):
    command(
        "checkout", "torch", *words, "--gitrepo-origin", remote / "torch", "--repo-hashtag", ref
    )


def version_in(folder):
    return (folder / "version.txt").read_text().strip()


def test_other_projects_follow_torchs_pins(remote, tmp_path):
    command(
        *("checkout", "torchvision", "triton", "torch", "--depth", "1"),
        *("--gitrepo-origin", f"torch={remote / 'torch'}", "--repo-hashtag", "torch=v2.9.0"),
        *("--gitrepo-origin", f"triton={remote / 'other'}", "--write-manifest", "manifest.json"),
    )

    assert (tmp_path / "pytorch/third_party/lib/lib.c").read_text() == "old\n"
    assert version_in(tmp_path / "pytorch_vision") == version_in(tmp_path / "triton") == "0.24.0"
    assert git(tmp_path / "pytorch", "rev-list", "--count", "HEAD") == "1"
    assert json.loads((tmp_path / "manifest.json").read_text())["pytorch"] == {
        "repo": str(remote / "torch"),
        "commit": git(remote / "torch", "rev-parse", "v2.9.0^{commit}"),
        "branch": "v2.9.0",
    }

    command("checkout", "torchvision", "--repo-hashtag", "nightly")
    assert version_in(tmp_path / "pytorch_vision") == "0.25.0a0"


def test_a_missing_pin_is_an_error_where_one_is_needed(remote):
    with pytest.raises(InputError, match="no commit of triton"):
        command("checkout", "triton")
    check_out_torch(remote, ref="nightly")
    with pytest.raises(InputError, match="has no pin for it"):
        command("checkout", "torchvision", "--require-related-commit")
    named = ("--gitrepo-origin", remote / "other", "--repo-hashtag", "nightly")
    command("checkout", "torchvision", "--require-related-commit", *named)


def test_a_checkout_moves_to_another_commit_but_never_loses_work(remote, tmp_path):
    check_out_torch(remote)
    edited = tmp_path / "pytorch/third_party/lib/lib.c"
    edited.write_text("my work")
    with pytest.raises(InputError, match=r"uncommitted changes: lib\.c"):
        check_out_torch(remote, ref="nightly")
    assert edited.read_text() == "my work"

    edited.write_text("old\n")
    check_out_torch(remote, ref=git(remote / "torch", "rev-parse", "--short", "nightly"))
    assert version_in(tmp_path / "pytorch") == "2.10.0a0"
    assert git(tmp_path / "pytorch", "status", "--porcelain") == ""


def test_a_failure_leaves_no_checkout_and_a_rerun_finishes(remote, tmp_path):
    with pytest.raises(ProdwheelsError, match="cannot fetch v9"):
        check_out_torch(remote, ref="v9")
    write_files(tmp_path, {"patches/1.patch": PATCH, "patches/2.patch": PATCH})
    with pytest.raises(ProdwheelsError, match=r"2\.patch does not apply"):
        check_out_torch(remote, "--patch", "patches")
    assert not (tmp_path / "pytorch").exists()

    check_out_torch(remote)
    assert (tmp_path / "pytorch/third_party/lib/lib.c").read_text() == "old\n"


def test_a_folder_that_is_not_a_checkout_is_left_alone(remote, tmp_path):
    write_files(tmp_path, {"pytorch/notes.txt": "mine"})
    with pytest.raises(InputError, match="not a git checkout"):
        check_out_torch(remote)


def test_a_hipified_checkout_is_for_rocm_alone(remote, tmp_path):
    check_out_torch(remote, "--hipify")
    changed = git(tmp_path / "pytorch", "diff", "--name-only", "THEROCK_UPSTREAM_DIFFBASE")
    assert changed.split() == ["kernel.hip", "third_party/lib"]
    assert plan_of_command("plan", "torch", "--targets", "gfx942").variants
    with pytest.raises(InputError, match="converted for ROCm"):
        plan_of_command("plan", "torch", "--targets", "sm_90")

    check_out_torch(remote)
    assert plan_of_command("plan", "torch", "--targets", "sm_90").variants


def manifest_of(remote):
    entry = {"repo": str(remote / "other"), "commit": git(remote / "other", "rev-parse", "HEAD~")}
    return {
        "schema_version": 1,
        "pytorch": {**entry, "branch": "release/2.9", "version": "2.9.0"},
        "pytorch_vision": {**entry, "branch": None},
        "therock": {"commit": "0" * 40},
    }


def test_a_manifest_saved_on_windows(remote, tmp_path):
    text = json.dumps(manifest_of(remote), indent=2).replace("\n", "\r\n")
    write_files(tmp_path, {"m.json": text.encode("utf-8-sig")})
    flags = ("checkout", "--manifest", "m.json", "--checkout-root", "src", "--no-hipify")

    with pytest.raises(InputError, match=r"'release/2\.9', not 'nightly'"):
        command(*flags, "--expected-pytorch-git-ref", "nightly")
    with pytest.raises(InputError, match="does not list apex"):
        command(*flags, "--projects", "pytorch;apex")
    command(*flags, "--projects", "pytorch_vision", "--expected-pytorch-git-ref", "release/2.9")
    assert [path.name for path in (tmp_path / "src").iterdir()] == ["pytorch_vision"]


def test_a_manifest_from_a_server(remote, tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    write_files(tmp_path, {"m.json": json.dumps(manifest_of(remote))})
    handler = functools.partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        command("checkout", "--manifest-url", f"{url}/m.json")
        with pytest.raises(ProdwheelsError, match=r"gone\.json: HTTP Error 404"):
            command("checkout", "--manifest-url", f"{url}/gone.json?token=secret")
        server.shutdown()
    assert version_in(tmp_path / "pytorch") == version_in(tmp_path / "pytorch_vision") == "0.24.0"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("<html>", r"m\.json:1: not valid JSON"),
        ("[]", "does not hold a JSON object"),
        ("{}", "names no project"),
        ('{"schema_version": 2}', "cannot read format 2"),
        ('{\n"pytorch": {"repo": "r"}}', r":2: pytorch\.commit: this key is required"),
        ('{"pytorch": {"repo": "--help", "commit": "c"}}', "is not a repository"),
    ],
)
def test_a_bad_manifest_is_refused_with_the_cause(tmp_path, text, message):
    write_files(tmp_path, {"m.json": text})
    with pytest.raises(InputError, match=message):
        command("checkout", "--manifest", "m.json")


def test_related_commits_as_people_save_it(tmp_path):
    lines = ["# pins", "centos|pytorch|apex|m|aaa|u", "", " Ubuntu | pytorch | Apex | m | bbb | u "]
    text = "\r\n".join([*lines, "ubuntu|pytorch|apex|m|ccc|u"])
    path = write_files(tmp_path, {"related": text.encode("utf-8-sig")}) / "related"
    assert read_related_commits(path)["apex"].commit == "bbb"

    path.write_text("\nubuntu,pytorch,apex,m,bbb,u")
    with pytest.raises(InputError, match="related:2: not a line of the form"):
        read_related_commits(path)
    path.write_text("pytorch|ubuntu|apex|m|bbb|u")
    with pytest.raises(InputError, match="no line that starts with ubuntu"):
        read_related_commits(path)


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("https://token@host.invalid/a.git?key=secret", "https://host.invalid/a.git"),
        ("https://me:p@ss@host.invalid/a.git", "https://host.invalid/a.git"),
        ("ssh://git:secret@host.invalid/a.git", "ssh://git@host.invalid/a.git"),
        ("git@host.invalid:a.git", "git@host.invalid:a.git"),
    ],
)
def test_credentials_are_taken_out_of_urls(url, expected):
    assert without_credentials(url) == expected


def test_a_lock_repeats_a_plan_from_nothing(remote, tmp_path, monkeypatch):
    write_files(tmp_path, {"fix.patch": PATCH.replace("\n", "\r\n")})
    check_out_torch(remote, "--patch", "fix.patch", "--hipify")
    monkeypatch.setenv("USE_MAGMA", "0")
    asked = ("torch", "--targets", "gfx90a", "--feature", "kineto=off", "--release-type", "dev")
    command("plan", *asked, "--write-lock", "torch.lock")
    (first,) = plan_of_command("plan", *asked).variants[0].steps
    shutil.rmtree(tmp_path / "pytorch")
    (tmp_path / "fix.patch").unlink()
    monkeypatch.delenv("USE_MAGMA")
    monkeypatch.setenv("USE_NNPACK", "0")

    plan = plan_of_command("build", "--lock", "torch.lock", "--output-dir", "out", to_build=True)

    (again,) = plan.variants[0].steps
    assert plan.warnings == ()
    assert (again.version, again.env, again.cmake) == (first.version, first.env, first.cmake)
    assert again.checkout.commit == first.checkout.commit
    assert (again.checkout.path / "third_party/lib/lib.c").read_text() == "new\n// hip"

    command("checkout", "--lock", "torch.lock")
    assert git(tmp_path / "pytorch", "rev-parse", "HEAD") == first.checkout.commit
    mirror = ("--gitrepo-origin", (remote / "torch").as_uri())
    command("checkout", "--lock", "torch.lock", *mirror)
    assert git(tmp_path / "pytorch", "rev-parse", "HEAD") == first.checkout.commit


def test_a_lock_refuses_what_differs_and_holds_no_credentials(remote, tmp_path, monkeypatch):
    git(tmp_path, "clone", remote / "torch", "pytorch")
    git(tmp_path / "pytorch", "remote", "set-url", "origin", "https://me:hunter22@git.invalid/t")
    monkeypatch.setenv("BUILD_TOKEN", "hunter22")
    monkeypatch.setenv("PYTORCH_AOTRITON_BASE_URL", "https://me:swordfish@files.invalid/")
    write = ("plan", "torch", "--targets", "gfx90a", "--write-lock", "torch.lock")
    command(*write)
    text = (tmp_path / "torch.lock").read_text()
    assert "hunter22" not in text
    assert "swordfish" not in text
    assert json.loads(text)["recipes"]["torch"]["source"]["repo"] == "https://git.invalid/t"

    repeat = ("plan", "--lock", "torch.lock")
    with pytest.raises(InputError, match="--targets cannot be given with --lock"):
        command(*repeat, "--targets", "gfx942")
    overlay = 'schema = 1\nname = "torch"\nextends = "torch"\ndisk = 1'
    write_files(tmp_path, {"mine/torch/recipe.toml": overlay})
    assert "recipe differs" in plan_of_command(*repeat, "--recipe-dir", "mine").warnings[0]
    git(tmp_path / "pytorch", "checkout", "HEAD~")
    with pytest.raises(InputError, match="is not the locked source"):
        command(*repeat, "--source", "pytorch")
    write_files(tmp_path, {"pytorch/setup.py": "edited"})
    with pytest.raises(InputError, match=r"uncommitted changes: setup\.py"):
        command(*write)
    isolate(monkeypatch, tmp_path, rocm="7.11.0")
    with pytest.raises(InputError, match=r"the lock is for rocm 7\.10\.0"):
        command(*repeat)


def test_a_lock_pins_what_the_builds_venv_took_from_an_index(tmp_path):
    plan = plan_of_command("plan", "--targets", "cpu")
    write_files(
        plan.variants[0].steps[0].folder.venv / "lib/python3.11/site-packages",
        {
            "ninja-1.13.0.dist-info/METADATA": "Name: ninja\nVersion: 1.13.0\n",
            "torch-2.9.0.dist-info/METADATA": "Name: torch\nVersion: 2.9.0\n",
            "torch-2.9.0.dist-info/direct_url.json": "{}",
        },
    )
    write_lock(tmp_path / "lock", with_installed_requires(make_lock(plan.request, []), plan))

    again = plan_of_command("plan", "--lock", "lock").variants[0].steps[0]
    assert again.requires == (*plan.variants[0].steps[0].requires, "ninja==1.13.0")


def test_a_project_with_no_version_file_is_versioned_by_its_tag(tmp_path):
    commit(tmp_path / "upstream", {"fbgemm_gpu/setup.py": ""})
    git(tmp_path / "upstream", "tag", "v1.4.0")
    command(
        "checkout", "fbgemm-gpu-genai", "--gitrepo-origin", "upstream", "--repo-hashtag", "nightly"
    )
    plan = plan_of_command("plan", "fbgemm-gpu-genai", "--targets", "sm_90")
    assert plan.variants[0].steps[0].version == "1.4.0+cu128"
    assert version_in_shallow_checkout(tmp_path, "v1.4.0") == "1.4.0+cu128"

    commit(tmp_path / "upstream", {"README.md": "later"})
    with pytest.raises(InputError, match="takes its version from a git tag"):
        version_in_shallow_checkout(tmp_path, "nightly")


def version_in_shallow_checkout(folder, ref):
    shutil.rmtree(folder / "fbgemm")
    source = ("--gitrepo-origin", (folder / "upstream").as_uri(), "--repo-hashtag", ref)
    command("checkout", "fbgemm-gpu-genai", *source, "--depth", "1")
    plan = plan_of_command("plan", "fbgemm-gpu-genai", "--targets", "sm_90")
    return plan.variants[0].steps[0].version


@pytest.fixture
def upstream_pins(tmp_path):
    """Flags for a torch whose tag v2.9.1 has upstream's pins, and whose branch has none."""
    commit(tmp_path / "others", {"version.txt": "0.23.0a0"})
    pinned = commit(tmp_path / "others", {"version.txt": "0.24.0a0"})
    commit(tmp_path / "others", {"version.txt": "0.25.0a0"})
    git(tmp_path / "others", "branch", "master")
    pins = {f".github/ci_commit_pins/{name}.txt": f"{pinned}\r\n" for name in ("vision", "audio")}
    commit(tmp_path / "torch", torch_files("2.9.1") | pins)
    git(tmp_path / "torch", "tag", "v2.9.1")
    commit(tmp_path / "torch", {"version.txt": "2.10.0a0"})
    git(tmp_path / "torch", "branch", "main")
    git(tmp_path / "torch", "rm", "-r", ".github")
    commit(tmp_path / "torch", {})

    def check_out(*names, refs=(), flags=()):
        origins = [f"--gitrepo-origin={n}={'torch' if n == 'torch' else 'others'}" for n in names]
        command("checkout", *names, *origins, *(f"--repo-hashtag={ref}" for ref in refs), *flags)

    return check_out


def test_vision_and_audio_follow_upstreams_pins(upstream_pins, tmp_path, capsys):
    stack, depth = ("torch", "torchvision", "torchaudio"), ("--depth", "1")
    upstream_pins(*stack, refs=["torch=v2.9.1"], flags=depth)
    assert version_in(tmp_path / "pytorch_vision") == "0.24.0a0"
    assert version_in(tmp_path / "pytorch_audio") == "0.24.0a0"
    assert "torch v2.9.1 pins torchvision 0.24.0a0, a commit from before" in capsys.readouterr().err

    upstream_pins(*stack, refs=["torch=main", "torchaudio=nightly"], flags=depth)
    assert version_in(tmp_path / "pytorch_vision") == "0.24.0a0"
    assert version_in(tmp_path / "pytorch_audio") == "0.25.0a0"
    assert "warning" not in capsys.readouterr().err


def test_a_torch_that_pins_nothing_is_never_paired_silently(upstream_pins, tmp_path, capsys):
    with pytest.raises(InputError, match=r"no pin for it, in related_commits or .*/vision\.txt"):
        upstream_pins("torch", "torchvision")
    assert not (tmp_path / "pytorch_vision").exists()
    with pytest.raises(InputError, match="there is no folder typo"):
        upstream_pins("torchvision", flags=["--torch-dir", "typo"])

    upstream_pins("apex")
    assert "apex is at the tip of master" in capsys.readouterr().err
    upstream_pins("torchvision", flags=["--no-require-related-commit"])
    assert version_in(tmp_path / "pytorch_vision") == "0.25.0a0"
    assert "torchvision is at the tip of nightly" in capsys.readouterr().err


def test_moving_torch_names_the_checkouts_that_it_leaves_behind(upstream_pins, tmp_path, capsys):
    upstream_pins("torchvision")
    assert "is not there to pin it" in capsys.readouterr().err
    upstream_pins("torch", refs=["main"])
    assert "pytorch_vision is not at" in capsys.readouterr().err

    write_files(tmp_path, {"fix.patch": "--- /dev/null\n+++ b/fix\n@@ -0,0 +1 @@\n+fix\n"})
    upstream_pins("torchvision", flags=["--patch", "fix.patch"])
    upstream_pins("torch", refs=["v2.9.1"])
    assert "warning" not in capsys.readouterr().err
