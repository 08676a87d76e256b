"""pull, list, rm and hub names as MODEL, against a mock hub on loopback."""

import fcntl
import json
import os
import random
import resource
import shutil
import signal
import ssl
import subprocess
import time
from pathlib import Path

import gguf
import huggingface_hub
import pytest
from mock_hub import Fault, MockHub, checksum
from serving import chat_model


def noise(seed, size=100_000):
    return random.Random(seed).randbytes(size)


Q4 = "m-Q4_K_M.gguf"
GGUF = {
    Q4: noise(1),
    "m-Q8_0.gguf": noise(2),
    "mmproj-m-F16.gguf": noise(3),
    "BF16/m-BF16-00001-of-00002.gguf": noise(4),
    "BF16/m-BF16-00002-of-00002.gguf": noise(5),
    "README.md": b"hello",
}
SHARDS = ["model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors"]
SAFETENSORS = {
    "config.json": b'{"model_type": "llama"}',
    "generation_config.json": b"{}",
    "tokenizer.json": b'{"version": "1.0"}',
    "tokenizer_config.json": b"{}",
    "chat_template.jinja": b"",
    "additional_chat_templates/tool use#1.jinja": b"{{ tools }}",
    "model.safetensors.index.json": json.dumps({"weight_map": dict(enumerate(SHARDS))}).encode(),
    SHARDS[0]: noise(6),
    SHARDS[1]: noise(7),
}
UNREAD = {"consolidated.safetensors": noise(8), "onnx/config.json": b"[]", "README.md": b"hello"}


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "home" / "hub"


@pytest.fixture
def hub(cache, monkeypatch):
    mock = MockHub()
    mock.add("o/gguf", GGUF)
    mock.add("o/st", SAFETENSORS | UNREAD)
    for name in list(os.environ):
        if name.upper().startswith(("HF_", "HUGGING", "TRANSFORMERS_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HF_HOME", str(cache.parent))
    monkeypatch.setenv("PUNA_CACHE", str(cache.parent.with_name("own")))
    monkeypatch.setenv("HF_ENDPOINT", mock.url)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    yield mock
    mock.close()


@pytest.fixture
def pull(puna, hub):
    return lambda name, **env: Path(puna("pull", name, env=env).stdout.removesuffix("\n"))


@pytest.fixture
def refusal(puna, hub):
    def run(*arguments, **env):
        result = puna(*arguments, check=False, env=env)
        assert (result.returncode, result.stdout) == (1, ""), result.stderr
        assert MockHub.TOKEN not in result.stderr
        assert "sig=" not in result.stderr
        return result.stderr.splitlines()[-1]

    return run


@pytest.fixture
def listed(puna, hub):
    return lambda: [word for word in puna("list").stdout.split() if word.startswith("o/")]


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def partial_of(cache, name=Q4):
    return cache / "models--o--gguf" / "blobs" / f"{checksum(name, GGUF[name])}.incomplete"


def leave_partial(cache, data):
    partial_of(cache).parent.mkdir(parents=True)
    partial_of(cache).write_bytes(data)


def start_held_pull(puna_path, hub, name, file, partial):
    hub.fail(file, Fault(cut_after=40_000, hold=True))
    process = subprocess.Popen([puna_path, "pull", name], stdout=subprocess.PIPE, text=True)
    while not (partial.exists() and partial.stat().st_size == 40_000):
        assert process.poll() is None
        time.sleep(0.01)
    return process


def test_safetensors_repo_gives_only_the_files_that_are_read(pull, hub, cache, listed):
    hub.page_size = 2
    snapshot = pull("o/st")
    assert snapshot == cache / "models--o--st" / "snapshots" / hub.repos["o/st"].commit
    assert contents(snapshot) == SAFETENSORS
    blob = checksum(SHARDS[0], SAFETENSORS[SHARDS[0]])
    assert os.readlink(snapshot / SHARDS[0]) == f"../../blobs/{blob}"
    assert listed() == ["o/st"]


def test_type_picks_a_gguf_file_or_all_its_shards(pull, listed):
    default = pull("o/gguf")
    assert contents(default.parent) == {Q4: GGUF[Q4]}
    first = pull("o/gguf:bf16")
    assert first.name == "m-BF16-00001-of-00002.gguf"
    assert sorted(contents(first.parent).values()) == sorted([noise(4), noise(5)])
    assert listed() == ["o/gguf:BF16", "o/gguf:Q4_K_M"]


def test_model_argument_downloads_once_and_then_needs_no_network(puna, hub, smol_135m):
    files = {path.name: path.read_bytes() for path in Path(smol_135m).glob("*.json")}
    hub.add("o/smol", files | {"model.safetensors": b"not wanted for tokenizing"})
    expected = puna("tokenize", str(smol_135m), "Hello there").stdout
    assert puna("tokenize", "o/smol", "Hello there").stdout == expected
    assert hub.downloads("model.safetensors") == []
    hub.requests.clear()
    assert puna("tokenize", "o/smol", "Hello there").stdout == expected
    assert hub.requests == []


def test_huggingface_hub_reads_our_cache(pull, cache):
    snapshot, gguf = pull("o/st"), pull("o/gguf")
    offline = {"cache_dir": cache, "local_files_only": True}
    assert Path(huggingface_hub.snapshot_download("o/st", **offline)) == snapshot
    assert Path(huggingface_hub.hf_hub_download("o/gguf", Q4, **offline)) == gguf
    scan = huggingface_hub.scan_cache_dir(cache)
    assert scan.warnings == []
    assert {repo.repo_id: set(repo.refs) for repo in scan.repos} == {
        "o/st": {"main"},
        "o/gguf": {"main"},
    }


def test_we_read_the_cache_of_huggingface_hub(pull, hub, cache, listed):
    options = {"cache_dir": cache, "endpoint": hub.url, "token": False}
    snapshot = Path(huggingface_hub.snapshot_download("o/st", **options))
    gguf = Path(huggingface_hub.hf_hub_download("o/gguf", Q4, **options))
    hub.requests.clear()
    assert listed() == ["o/gguf:Q4_K_M", "o/st"]
    assert pull("o/st", HF_HUB_OFFLINE="1") == snapshot
    assert pull("o/gguf", HF_HUB_OFFLINE="yes") == gguf
    assert hub.requests == []
    assert (pull("o/st"), pull("o/gguf")) == (snapshot, gguf)
    assert all(request.path.startswith("/api/") for request in hub.requests)


def test_cache_variables_in_their_order(pull, tmp_path, monkeypatch):
    assert pull("o/gguf", HF_HUB_CACHE=str(tmp_path / "a")).parents[3] == tmp_path / "a"
    monkeypatch.delenv("HF_HOME")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", "~/b")
    assert pull("o/gguf").parents[3] == tmp_path / "b/huggingface/hub"
    monkeypatch.delenv("XDG_CACHE_HOME")
    assert pull("o/gguf").parents[3] == tmp_path / ".cache/huggingface/hub"


def test_pull_follows_a_new_revision_and_keeps_other_types(pull, hub, listed):
    old, other = pull("o/gguf"), pull("o/gguf:Q8_0")
    hub.repos["o/gguf"].files["README.md"] = b"new"
    new = pull("o/gguf")
    assert new.parent.name == hub.repos["o/gguf"].commit != old.parent.name
    assert hub.downloads(Q4) == [""]
    assert pull("o/gguf:Q8_0", HF_HUB_OFFLINE="1") == other
    assert listed() == ["o/gguf:Q4_K_M", "o/gguf:Q8_0"]


def test_failed_update_leaves_the_old_revision_in_use(pull, hub, refusal):
    old = pull("o/st")
    hub.repos["o/st"].files[SHARDS[1]] = noise(9)
    hub.fail(SHARDS[1], Fault(status=404))
    assert SHARDS[1] in refusal("pull", "o/st")
    assert pull("o/st", HF_HUB_OFFLINE="1") == old


def test_pull_mends_a_damaged_blob(pull):
    path = pull("o/gguf")
    path.write_bytes(noise(0))
    assert pull("o/gguf").read_bytes() == GGUF[Q4]


@pytest.mark.parametrize(
    ("faults", "starts"),
    [
        ([Fault(cut_after=10_000)] * 7, range(0, 80_000, 10_000)),
        ([Fault(cut_after=500, no_length=True)], [0, 500]),
        ([Fault(cut_after=500), Fault(ignore_range=True)], [0, 500]),
        ([Fault(cut_after=500), Fault(range_shift=7)], [0, 500, 0]),
        ([Fault(cut_after=500), Fault(status=416)], [0, 500, 0]),
        ([Fault(cut_after=500), Fault(status=503, body=b"busy")], [0, 500, 500]),
        ([Fault(status=429, headers={"Retry-After": 1}), Fault(status=403)], [0, 0, 0]),
        ([Fault(body=noise(0))], [0, 0]),
    ],
    ids=["cuts", "quiet cut", "no ranges", "wrong range", "416", "503", "429", "wrong bytes"],
)
def test_download_outlasts_faults(pull, hub, faults, starts):
    hub.fail(Q4, *faults)
    assert pull("o/gguf").read_bytes() == GGUF[Q4]
    assert hub.downloads(Q4) == [f"bytes={start}-" if start else "" for start in starts]


def test_stalled_download_is_resumed(pull, hub):
    hub.fail(Q4, Fault(cut_after=1, hold=True))
    assert pull("o/gguf", HF_HUB_DOWNLOAD_TIMEOUT="1").read_bytes() == GGUF[Q4]
    assert hub.downloads(Q4)[:2] == ["", "bytes=1-"]


def test_listing_outlasts_faults(pull, hub):
    hub.fail("revision", Fault(status=500), Fault(cut_after=5))
    hub.fail("tree", Fault(cut_after=50), Fault(status=502))
    assert pull("o/gguf").read_bytes() == GGUF[Q4]


@pytest.mark.parametrize(
    ("left", "ranges"),
    [(GGUF[Q4], []), (b"junk", ["bytes=4-", ""]), (GGUF[Q4] + b"more", [""])],
    ids=["whole", "wrong", "too long"],
)
def test_what_an_earlier_run_left_is_checked(pull, hub, cache, left, ranges):
    leave_partial(cache, left)
    assert pull("o/gguf").read_bytes() == GGUF[Q4]
    assert hub.downloads(Q4) == ranges
    assert not partial_of(cache).exists()


@pytest.mark.parametrize(
    ("name", "file", "faults", "words"),
    [
        ("o/gguf", Q4, [Fault(body=noise(0))] * 2, "checksum"),
        ("o/st", "generation_config.json", [Fault(body=b"[]")] * 2, "checksum"),
        ("o/gguf", Q4, [Fault(body=b"short")], "size"),
        ("o/gguf", Q4, [Fault(body=GGUF[Q4] + b"x", no_length=True)], "size"),
        ("o/gguf", Q4, [Fault(cut_after=9, ignore_range=True)] * 9, "run again to resume"),
        ("o/gguf", Q4, [Fault(status=429, headers={"Retry-After": 9999})], "try again later"),
        ("o/gguf", "revision", [Fault(body=b"<html>Sign in")], "not JSON"),
        ("o/gguf", "revision", [Fault(body=b"[]")], "commit id"),
        ("o/gguf", "tree", [Fault(body=b"{}")], "not a list"),
        ("o/gguf", "tree", [Fault(body=b'[{"type": "file", "size": -1}]')], "no size"),
        ("o/gguf", "tree", [Fault(status=307, headers={"Location": "?a"})] * 20, "redirects"),
    ],
)
def test_lasting_fault_leaves_no_model(refusal, hub, listed, name, file, faults, words):
    hub.fail(file, *faults)
    assert words in refusal("pull", name)
    assert listed() == []
    assert "not in the cache" in refusal("pull", name, HF_HUB_OFFLINE="1")


@pytest.mark.parametrize(
    ("name", "file"), [("o/st", SHARDS[1]), ("o/gguf:BF16", "BF16/m-BF16-00002-of-00002.gguf")]
)
def test_killed_download_is_no_model_and_resumes(
    puna_path, pull, refusal, hub, cache, listed, name, file
):
    blobs = cache / f"models--o--{name[2:].partition(':')[0]}" / "blobs"
    partial = blobs / f"{checksum(file, (GGUF | SAFETENSORS)[file])}.incomplete"
    with start_held_pull(puna_path, hub, name, file, partial) as process:
        process.kill()
    assert listed() == []
    assert "HF_HUB_OFFLINE" in refusal("inspect", name, HF_HUB_OFFLINE="1")
    pull(name)
    assert hub.downloads(file) == ["", "bytes=40000-"]
    assert listed() == [name]


def test_two_pulls_at_once_download_once(puna_path, hub, cache):
    first = start_held_pull(puna_path, hub, "o/gguf", Q4, partial_of(cache))
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    second = subprocess.Popen([puna_path, "pull", "o/gguf"], **pipes)
    assert any("waiting" in line for line in second.stderr)
    hub.release.set()
    paths = {process.communicate()[0].strip() for process in (first, second)}
    assert (first.returncode, second.returncode) == (0, 0)
    assert [Path(path).read_bytes() for path in paths] == [GGUF[Q4]]
    assert hub.downloads(Q4) == [""]


def test_disk_that_fills_keeps_what_fitted(puna_path, pull, hub):
    def limit_file_size():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (30_000, 30_000))

    command = [puna_path, "pull", "o/gguf"]
    result = subprocess.run(
        command, preexec_fn=limit_file_size, capture_output=True, text=True, check=False
    )
    assert result.returncode == 1
    assert "make room" in result.stderr
    assert pull("o/gguf").read_bytes() == GGUF[Q4]
    assert hub.downloads(Q4) == ["", "bytes=30000-"]


def test_model_too_large_for_the_disk_is_refused_at_once(refusal, hub):
    hub.repos["o/gguf"].false_entries[Q4] = {"lfs": {"oid": "a" * 64, "size": 2**60}}
    assert "make room" in refusal("pull", "o/gguf")
    assert hub.downloads(Q4) == []


@pytest.mark.parametrize(
    ("name", "env", "words"),
    [
        ("o/none", {}, ["o/none", "not found", "HF_TOKEN"]),
        ("o/none", {"HF_TOKEN": MockHub.TOKEN}, ["not found", "check the name"]),
        ("o/private", {}, ["private", "HF_TOKEN"]),
        ("o/gated", {}, ["is gated", "huggingface.co/o/gated", "HF_TOKEN"]),
        ("o/gated-folder", {}, ["is gated", "HF_TOKEN"]),
        ("o/gguf", {"HF_TOKEN": MockHub.TOKEN + "x"}, ["refused your token"]),
        ("o/gguf", {"HF_TOKEN": MockHub.TOKEN + "\r\nX: y"}, ["HF_TOKEN holds more"]),
        ("o/gguf:F16", {}, ["no F16", "BF16, Q4_K_M, Q8_0"]),
        ("o/st:Q9_0", {}, ["no type 'Q9_0'", "Q8_0"]),
        ("o/other", {}, ["no GGUF model and no model.safetensors"]),
        ("o/gguf", {"HF_HUB_OFFLINE": "1"}, ["not in the cache", "HF_HUB_OFFLINE"]),
        ("o/gguf", {"HF_ENDPOINT": "hub"}, ["HF_ENDPOINT"]),
    ],
)
def test_refusal_names_cause_and_remedy(refusal, hub, name, env, words):
    hub.add("o/private", GGUF, private=True)
    hub.add("o/gated", GGUF, gated=True)
    hub.add("o/gated-folder", SAFETENSORS, gated=True)
    hub.add("o/other", {"config.json": b"{}", "pytorch_model.bin": b"x"})
    message = refusal("pull", name, **env)
    assert [word for word in words if word not in message] == [], message


def test_no_network_is_told_in_one_line(puna, hub):
    hub.close()
    result = puna("pull", "o/gguf", check=False)
    assert result.returncode == 1
    (message,) = result.stderr.splitlines()
    assert f"cannot reach {hub.url}" in message


def test_cache_that_is_a_file_is_refused(refusal, cache):
    cache.parent.write_text("")
    assert "HF_HOME" in refusal("pull", "o/gguf")


@pytest.mark.parametrize("from_file", [False, True])
def test_token_goes_to_the_hub_alone(pull, hub, cache, from_file):
    hub.add("o/new", GGUF, private=True, gated=True)
    hub.renamed["o/old"] = "o/new"
    hub.page_size, hub.pages_at_store = 3, True
    cache.parent.mkdir()
    (cache.parent / "token").write_text(f"\ufeff{hub.TOKEN}\r\n" if from_file else "stale")
    assert pull("o/old", HF_TOKEN="" if from_file else hub.TOKEN).read_bytes() == GGUF[Q4]
    assert any(request.at_store and "/tree/" in request.path for request in hub.requests)
    assert {(request.at_store, request.authorization) for request in hub.requests} == {
        (False, f"Bearer {hub.TOKEN}"),
        (True, ""),
    }


@pytest.mark.parametrize("variable", ["CURL_CA_BUNDLE", "SSL_CERT_FILE"])
def test_certificate_must_be_vouched_for(pull, refusal, tmp_path, monkeypatch, variable):
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    request = "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:prime256v1"
    subject = "-subj /CN=mock -addext subjectAltName=IP:127.0.0.1"
    command = [*request.split(), *subject.split(), "-out", certificate, "-keyout", key]
    subprocess.run(command, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    secure = MockHub(tls)
    secure.add("o/gguf", GGUF)
    monkeypatch.setenv("HF_ENDPOINT", secure.url)
    monkeypatch.delenv("CURL_CA_BUNDLE", raising=False)
    try:
        assert "CURL_CA_BUNDLE" in refusal("pull", "o/gguf")
        assert pull("o/gguf", **{variable: str(certificate)}).read_bytes() == GGUF[Q4]
    finally:
        secure.close()


@pytest.mark.parametrize("part", ["gguf", "template", "shard", "commit", "checksum", "redirect"])
def test_nothing_from_the_hub_leads_out_of_the_cache(refusal, hub, cache, tmp_path, part):
    up = "../" * 5
    if part == "gguf":
        hub.add("o/bad", {up + Q4: b"x", f"{tmp_path}/{Q4}": b"x"})
    elif part == "template":
        hub.add("o/bad", SAFETENSORS | {f"additional_chat_templates/../{up}x.jinja": b"x"})
    elif part == "shard":
        index = json.dumps({"weight_map": {"a": up + "x.safetensors"}}).encode()
        files = {"model.safetensors.index.json": index, up + "x.safetensors": b"x"}
        hub.add("o/bad", SAFETENSORS | files)
    elif part == "commit":
        hub.add("o/bad", GGUF, false_commit="../../../../x")
    elif part == "checksum":
        lfs = {"oid": "../../../../".ljust(64, "a"), "size": len(GGUF[Q4])}
        hub.add("o/bad", GGUF, false_entries={Q4: {"lfs": lfs}})
    else:
        hub.add("o/bad", GGUF)
        hub.fail(Q4, Fault(status=302, headers={"Location": (tmp_path / "x").as_uri()}))
    refusal("pull", "o/bad")
    inside = {cache, cache.parent}
    assert [p for p in tmp_path.rglob("*") if p not in inside and cache not in p.parents] == []


def test_rm_takes_one_type_or_the_whole_repo(puna, pull, refusal, cache, listed):
    for name in ("o/gguf", "o/gguf:Q8_0", "o/gguf:BF16", "o/st"):
        pull(name)
    puna("rm", "o/gguf:bf16")
    assert listed() == ["o/gguf:Q4_K_M", "o/gguf:Q8_0", "o/st"]
    assert len(contents(cache / "models--o--gguf/blobs")) == 2
    assert huggingface_hub.scan_cache_dir(cache).warnings == []
    assert "not in the cache" in refusal("rm", "o/gguf:BF16")
    puna("rm", "o/gguf")
    assert listed() == ["o/st"]
    assert not (cache / "models--o--gguf").exists()


def test_rm_takes_an_interrupted_download(puna, puna_path, hub, cache):
    with start_held_pull(puna_path, hub, "o/gguf", Q4, partial_of(cache)) as process:
        process.kill()
    puna("rm", "o/gguf:Q4_K_M")
    assert not (cache / "models--o--gguf").exists()


@pytest.fixture
def tiny_repo(hub, tmp_path):
    return hub.add("o/tiny", contents(chat_model(tmp_path / "tiny", "llama2")))


@pytest.fixture
def kept(tmp_path):
    return tmp_path / "own" / "quantized" / "v1" / "models--o--tiny"


def test_a_type_quantizes_once_and_works_offline(puna, hub, cache, tiny_repo, kept, tmp_path):
    puna("quantize", tmp_path / "tiny", tmp_path / "own.gguf", "--type", "Q8_0", "--fast", "-t", 1)
    first = puna("inspect", "o/tiny:q8_0", "--json", "-t", 1)
    path = kept / tiny_repo.commit / "Q8_0.gguf"
    assert json.loads(first.stdout)["path"] == str(path)
    assert "quantizing o/tiny:Q8_0" in first.stderr
    ours, own = (gguf.GGUFReader(file).tensors for file in (path, tmp_path / "own.gguf"))
    assert [one.data.tobytes() for one in ours] == [one.data.tobytes() for one in own]
    assert "Q8_0" in {one.tensor_type.name for one in ours}

    hub.requests.clear()
    for _ in ("with the safetensors", "without them"):
        for env in ({}, {"HF_HUB_OFFLINE": "1"}):
            again = puna("inspect", "o/tiny:Q8_0", "--json", "-t", 1, env=env)
            assert (again.stdout, again.stderr, hub.requests) == (first.stdout, "", [])
        shutil.rmtree(cache, ignore_errors=True)


def test_an_unknown_type_downloads_nothing(puna, refusal, hub, tiny_repo, kept):
    assert "no type 'Q9_0'" in refusal("run", "o/tiny:Q9_0", "hi")
    assert [request for request in hub.requests if "/resolve/" in request.path] == []
    assert puna("tokenize", "o/tiny:Q8_0", "a").stdout == "[97]\n"
    assert hub.downloads("model.safetensors") == []
    puna("pull", "o/tiny")
    assert "no type 'Q9_0'" in refusal("pull", "o/tiny:Q9_0", HF_HUB_OFFLINE="1")
    assert not kept.exists()


def test_pull_list_and_rm_know_quantized_copies(puna, pull, listed, refusal, tiny_repo, kept):
    old = pull("o/tiny:Q8_0")
    whole = old.read_bytes()
    old.write_bytes(whole[:-100])
    old.with_name("Q8_0.gguf.0123abcd.tmp").write_bytes(b"from a process that was killed")
    assert pull("o/tiny:Q8_0") == old
    assert contents(old.parent) == {old.name: whole}

    tiny_repo.files["generation_config.json"] = b'{"temperature": 0.25}'
    new = pull("o/tiny:Q8_0")
    assert new == kept / tiny_repo.commit / old.name != old
    half = pull("o/tiny:F16", HF_HUB_OFFLINE="1")
    rows = {row["name"]: row for row in json.loads(puna("list", "--json").stdout)}
    assert list(rows) == ["o/tiny", "o/tiny:F16", "o/tiny:Q8_0"]
    assert [rows["o/tiny:Q8_0"][key] for key in ("path", "bytes")] == [str(new), new.stat().st_size]

    puna("rm", "o/tiny:q8_0")
    assert (old.exists(), new.exists(), half.exists()) == (False, False, True)
    assert listed() == ["o/tiny", "o/tiny:F16"]
    assert "not in the cache" in refusal("rm", "o/tiny:Q8_0")
    puna("rm", "o/tiny")
    assert (listed(), kept.exists()) == ([], False)


def test_two_processes_quantize_once(puna_path, pull, tiny_repo, kept):
    pull("o/tiny")
    lock = kept.with_name(".locks") / f"{kept.name}.lock"
    lock.parent.mkdir(parents=True)
    with lock.open("w") as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        both = [subprocess.Popen([puna_path, "pull", "o/tiny:Q4_0"], **pipes) for _ in range(2)]
        for process in both:
            assert any("process that is quantizing" in line for line in process.stderr)
    paths, logs = zip(*(process.communicate(timeout=60) for process in both), strict=True)
    assert set(paths) == {f"{kept / tiny_repo.commit / 'Q4_0.gguf'}\n"}
    assert sorted("quantizing o/tiny:Q4_0" in log for log in logs) == [False, True]


def test_a_failed_quantization_keeps_no_file(refusal, listed, tmp_path):
    assert "o/st:Q8_0" in refusal("pull", "o/st:Q8_0")
    assert listed() == ["o/st"]
    assert [name for name in contents(tmp_path / "own") if not name.endswith(".lock")] == []
