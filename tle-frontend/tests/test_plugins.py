"""`tle plugin`, on tarballs that are packed as a release packs them."""

import gzip
import hashlib
import io
import json
import os
import runpy
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

import tle_nvidia
from tle_testing.source import run_python
from triton_tle import _cli
from triton_tle._packaging import store
from triton_tle._packaging.manifest import PluginError

pytestmark = [pytest.mark.compiler, pytest.mark.packaging]

pack = runpy.run_path(str(Path(__file__).parents[2] / "ci/pack_plugins.py"))["pack"]
LIBRARY = Path(tle_nvidia.__file__).with_name("device.ll").read_bytes()
PLUGIN_COMMAND = [
    sys.executable,
    "-c",
    "from triton_tle._cli import main; raise SystemExit(main())",
    "plugin",
]


def digest(data):
    return hashlib.sha256(data).hexdigest()


def contents(library=LIBRARY, **changes):
    manifest = {"format": 1, "vendor": "nvidia", "version": "9.1", "interface": 1, "targets": ["sm_90"]}
    manifest |= {"files": {"device.ll": digest(library)}} | changes
    return {"manifest.json": json.dumps(manifest).encode(), "device.ll": library}


@pytest.fixture
def release(tmp_path, monkeypatch):
    """Writes a tarball, and lists it in the SHA256SUMS beside it."""
    monkeypatch.setenv("TLE_PLUGIN_DIR", str(tmp_path / "site"))

    def write(packed):
        path = tmp_path / "tle-nvidia-plugin-9.1.tar.gz"
        path.write_bytes(packed)
        (tmp_path / "SHA256SUMS").write_text(f"{digest(packed)}  {path.name}\n")
        return path

    return write


@pytest.fixture
def tle(monkeypatch, capsys):
    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["tle", "plugin", *map(str, arguments)])
        status, output = _cli.main(), capsys.readouterr()
        return (
            output.err
            if status and output.err
            else json.loads(output.out)
            if "--json" in arguments
            else output.out
        )

    return run


def nvidia(tle):
    return next(row for row in tle("list", "--json") if row["vendor"] == "nvidia")


def test_install_and_remove(tle, release):
    path, before = release(pack(contents())), nvidia(tle)
    assert tle("verify", path, "--json")["version"] == "9.1"
    assert nvidia(tle) == before
    tle("install", path)
    assert (nvidia(tle)["origin"], nvidia(tle)["version"]) == ("site", "9.1")
    assert [tle("remove", "nvidia", "--json")["removed"] for _ in range(2)] == [True, False]
    assert nvidia(tle) == before


def test_the_first_format_stays_readable_and_packs_to_the_same_bytes(tle):
    path = Path(__file__).with_name("plugins") / "tle-example-plugin-1.0.tar.gz"
    assert tle("verify", path, "--json")["targets"] == ["one", "two"]
    with tarfile.open(path) as tar:
        assert pack({member.name: tar.extractfile(member).read() for member in tar}) == path.read_bytes()
    (row,) = tle("manifest", path.parent, "--json")
    pin = hashlib.md5(b"; An example.\n").hexdigest()[:8]
    assert row == {
        "name": path.name,
        "version": "1.0",
        "sha256": digest(path.read_bytes()),
        "md5_digest": pin,
    }
    assert "tle-example is not installed" in tle("install", path)


LINES = [
    "{hex}  {name}\r\n",
    "\ufeff{hex} *{name}",
    "0  other\n{HEX}  ./{name} \n\n",
    "{hex}  dist/{name}",
    "{hex} *C:\\My Files\\dist\\{name}",
    "sha256:{hex}  {name}",
    "SHA256 (dist/{name}) = {hex}",
    "SHA2-256({name})= {hex}",
    "{name}: {hex}",
    "{name}  9.1  {hex}  0123abcd",
    "SHA256 hash of {name}:\r\n{hex}\r\nCertUtil: -hashfile command completed successfully.\r\n",
    "SHA256 hash of file {name}:\r\n{pairs}\r\n",
    "Algorithm  Hash  Path\r\n---------  ----  ----\r\nSHA256     {HEX}  C:\\dist\\{name}\r\n",
    "Hash      : {other}\r\nPath      : C:\\other\r\n\r\nHash      : {HEX}\r\nPath      : C:\\{name}\r\n",
    '"Algorithm","Hash","Path"\r\n"SHA256","{HEX}","C:\\dist\\{name}"\r\n',
    "{other}  {name}.sig\n{other}  old/{name}\n{other}  {name}\n{hex}  {name}\n",
]
ALONE = ["{hex}", " '{HEX}'\n", "sha256:{hex}", "SHA256: {HEX}", "sha256={hex}", "{hex}  -", "{hex}  renamed"]


def written(form, path, checksum=None):
    checksum = checksum or digest(path.read_bytes())
    pairs = bytes.fromhex(checksum).hex(" ")
    return form.format(hex=checksum, HEX=checksum.upper(), pairs=pairs, name=path.name, other="1" * 64)


@pytest.mark.parametrize("form", LINES)
def test_checksum_files_as_other_tools_write_them(tle, release, form):
    path = release(pack(contents()))
    for checksum, verdict in (None, "is a sound nvidia plugin"), ("0" * 64, "the archive is whole, but"):
        path.with_name("SHA256SUMS").write_bytes(written(form, path, checksum).encode())
        assert verdict in tle("verify", path)


@pytest.mark.parametrize("form", ALONE + LINES)
def test_checksums_as_people_paste_them(tle, release, form):
    path = release(pack(contents()))
    for checksum, verdict in (None, "is a sound nvidia plugin"), ("0" * 64, "the archive is whole, but"):
        assert verdict in tle("verify", path, "--sha256", written(form, path, checksum))


@pytest.mark.parametrize(
    ("checksum", "form"),
    [
        ("a" * 32, "like an MD5"),
        ("sha512:" + "a" * 128, "like a SHA-512"),
        ("a" * 63, "has 63 hex digits"),
        ("sha256-47DEQpj8HBSa+/TImW+5JCeuQeRkm5NMpJWZG3hSuFU=", "base64"),
        ("dist/SHA256SUMS", "holds no checksum"),
    ],
)
def test_what_is_no_sha256_has_its_form_named(tle, release, checksum, form):
    path = release(pack(contents()))
    path.with_name("SHA256SUMS").write_text(f"{checksum}  {path.name}\n")
    assert form in tle("verify", path) and form in tle("verify", path, "--sha256", checksum)


@pytest.mark.parametrize(
    ("form", "encoding", "cause"),
    [
        ("{hex}  {name}", "utf-16", "in UTF-8"),
        ("{hex}  not-{name}\n{hex}  {name}.sig\n# {hex}  {name}", "utf-8", "has no line"),
        ("{hex}  old/{name}\n{other}  {name}", "utf-8", "not the file that this checksum was made from"),
    ],
)
def test_only_the_tarballs_own_line_counts(tle, release, form, encoding, cause):
    path = release(pack(contents()))
    path.with_name("SHA256SUMS").write_text(written(form, path), encoding)
    assert cause in tle("verify", path)


def test_a_checksum_is_needed_and_must_match(tle, release):
    path = release(pack(contents()))
    path.write_bytes(path.read_bytes()[:-700])
    assert "it is damaged or incomplete" in tle("verify", path)
    path.with_name("SHA256SUMS").unlink()
    assert "pass --sha256" in tle("verify", path)
    assert "no such file" in tle("verify", path.with_name("other"))


@pytest.mark.parametrize(
    ("arguments", "unbuffered"), [(["--help"], ""), *((["remove", "x"], u) for u in ("", "1"))]
)
def test_a_closed_pipe_is_no_error(release, arguments, unbuffered):
    reader, writer = os.pipe()
    os.close(reader)
    environment = os.environ | {"PYTHONUNBUFFERED": unbuffered}
    done = subprocess.run(
        [*PLUGIN_COMMAND, *arguments], stdout=writer, stderr=subprocess.PIPE, env=environment
    )
    os.close(writer)
    assert (done.returncode, done.stderr) == (0, b"")


def with_link():
    packed, link = io.BytesIO(), tarfile.TarInfo("device.ll")
    link.type, link.linkname = tarfile.SYMTYPE, "../elsewhere"
    with tarfile.open(fileobj=packed, mode="w:gz") as tar:
        tar.addfile(link)
    return packed.getvalue()


BAD = {
    "not a whole .tar.gz archive: Compressed file ended": lambda: pack(contents())[:-700],
    "not a whole .tar.gz archive: CRC": lambda: pack(contents()).replace(b"define", b"defile", 1),
    "not a whole .tar.gz archive: Not a gzipped": lambda: b"<html>",
    "larger than the limit of 16 MiB": lambda: bytes(17 << 20),
    "unpacks to more than the limit": lambda: gzip.compress(bytes(17 << 20)),
    "more than 64 files": lambda: pack({str(number): b"" for number in range(65)}),
    "'../outside' is not a plain file": lambda: pack(contents() | {"../outside": b""}),
    "'/outside' is not a plain file": lambda: pack(contents() | {"/outside": b""}),
    "'device.ll' is not a plain file": with_link,
    "no manifest.json": lambda: pack({"device.ll": LIBRARY}),
    "not JSON": lambda: pack(contents() | {"manifest.json": b"[" * 99999}),
    "disagree about ['extra']": lambda: pack(contents() | {"extra": b""}),
    "but its manifest says": lambda: pack(contents() | {"device.ll": b"other"}),
    "format 2, and this tle-frontend reads 1": lambda: pack(contents(format=2)),
    "needs plugin interface 7": lambda: pack(contents(interface=7)),
    "no valid 'vendor'": lambda: pack(contents(vendor="../nvidia")),
    "lacks __tle_thread_id": lambda: pack(contents(LIBRARY.replace(b"__tle_thread_id", b"renamed"))),
}


@pytest.mark.parametrize("cause", BAD)
def test_a_bad_archive_is_refused_and_the_old_plugin_stays(tle, release, tmp_path, cause):
    tle("install", release(pack(contents(version="1"))))
    before = sorted(tmp_path.rglob("*"))
    assert cause in tle("install", release(BAD[cause]()))
    assert nvidia(tle)["version"] == "1" and sorted(tmp_path.rglob("*")) == before


def test_many_ranks_install_at_once_while_another_reads(tle, release, tmp_path):
    paths = [
        release(pack(contents(LIBRARY + b";" * n, version=str(n)))).rename(tmp_path / str(n))
        for n in range(2)
    ]
    ranks = [
        subprocess.Popen([*PLUGIN_COMMAND, "install", p, "--sha256", digest(p.read_bytes())])
        for p in paths * 4
    ]
    while any(rank.poll() is None for rank in ranks):
        assert nvidia(tle)["problem"] is None
    assert [rank.returncode for rank in ranks] == [0] * 8
    assert nvidia(tle)["version"] in ("0", "1") and len(os.listdir(tmp_path / "site")) == 3


def test_a_wheels_own_plugin_is_checked(release, tmp_path):
    for name, data in contents().items():
        (tmp_path / name).write_bytes(data)
    assert store.active("nvidia", tmp_path / "device.ll").origin == "wheel"
    (tmp_path / "device.ll").write_bytes(LIBRARY + b"\n")
    with pytest.raises(PluginError, match="reinstall tle-nvidia"):
        store.active("nvidia", tmp_path / "device.ll")


SCAN = """
import torch, triton, triton.language as tl, triton_tle.language as tle

@triton.jit
def plain(y):
    tl.store(y, 0.0)

@triton.jit
def scan(y):
    tl.store(y, tle.cumsum(tl.full([32], 2, tl.float32))[1])

y = torch.zeros(1)
plain[(1,)](y)
scan[(1,)](y)
print(y.item())
"""


def test_kernels_link_the_installed_plugin_in_spite_of_the_cache(tle, release, tmp_path):
    def total():
        return run_python(SCAN, tmp_path, TLE_EMULATE="nvidia", TRITON_ALWAYS_COMPILE="0")

    assert total() == "64.0"
    tle("install", release(pack(contents(LIBRARY.replace(b"fadd float", b"fmul float")))))
    assert total() == str(2.0**32)
    Path(nvidia(tle)["library"]).write_bytes(LIBRARY)
    assert "scan[(1,)](y)" in total() and "run `tle plugin remove nvidia`" in nvidia(tle)["problem"]


def test_a_plugin_from_before_a_function_was_added_compiles_all_that_do_not_call_it(tle, release, tmp_path):
    tle("install", release(pack(contents(LIBRARY.replace(b"__tle_scan_f64", b"not_yet_there")))))
    assert nvidia(tle)["problem"] is None
    assert run_python(SCAN, tmp_path, TLE_EMULATE="nvidia") == "64.0"
    error = run_python(SCAN.replace("tl.float32", "tl.float64"), tmp_path, TLE_EMULATE="nvidia")
    assert "script.py:10:" in error
    assert "this needs __tle_scan_f64, which the installed nvidia plugin 9.1 lacks" in error
