"""Building packs, and reading them from folders and archives."""

import gzip
import io
import re
import shlex
import shutil
import tarfile
import zipfile
from pathlib import Path

import pytest

from rowcall import Workspace
from rowcall.cli import run
from tests.support.interfaces import (
    TEXT,
    claim,
    codes,
    install,
    interface,
    problems,
    record,
    sha,
    type_file,
    write_pack,
)

A, MANIFEST = "_contracts/a.md", "mdbase-pack.yaml"
CONTENT = interface(record({"title": TEXT}))


def test_a_built_pack_carries_a_working_pipeline(space, tmp_path):
    author = Workspace.init(tmp_path / "author")
    built = author.build_pack(id="ex.shop", version="1.0.0", out=tmp_path / "shop.tar.gz")
    assert author.build_pack(out=tmp_path / "again.tgz")["digest"] == built["digest"]
    assert (tmp_path / "again.tgz").read_bytes() == (tmp_path / "shop.tar.gz").read_bytes()
    assert install(space, tmp_path / "shop.tar.gz")["desired"]["digest"] == built["digest"]
    assert space.check()["mappings"] == author.check()["mappings"] != {}
    assert not (space.path / "sources").exists()


def test_building_again_keeps_the_authors_manifest(space):
    space.write(A, CONTENT)
    space.write("_types/t.md", type_file("t", record({"a": TEXT}), implements=[claim({}, "ex.elsewhere")]))
    space.write(
        MANIFEST,
        "# Ours\nkind: mdbase.type-pack\nid: ex.pack\nversion: 1.0.0\nresources:\n  # A start\n  - {source: _types/t.md, mode: seed}\n",
    )
    code, built = space.json("pack", "build", "--version", "1.1.0")
    assert (code, built["version"], [each["mode"] for each in built["resources"]]) == (0, "1.1.0", ["seed"])
    assert [each["code"] for each in built["warnings"]] == ["data_contract_not_found", "not_in_pack"]
    assert (space.path / MANIFEST).read_text().count("#") == 2
    space.write("_types/t.md", "Broken.")
    assert codes(space.build_pack) == ["invalid_yaml"]


def test_an_archive_may_hold_the_pack_in_one_folder(space, tmp_path):
    folder = write_pack(tmp_path / "pack", {A: CONTENT})
    archives = [shutil.make_archive(str(folder), kind, tmp_path, "pack") for kind in ("zip", "xztar")]
    archives.append(shutil.make_archive(str(folder), "tar", folder))
    assert len({space.assess_pack(each)["assessment_digest"] for each in (folder, *archives)}) == 1


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        (f"source: {A}", "source: ../outside.md", "no `..`"),
        (f"source: {A}", "source: link.md", "out of the pack"),
        (f"source: {A}", "source: absent.md", "not a file in the pack"),
        (f"source: {A}", "source: crlf.md", "line ends"),
        (f"source: {A}", "source: large.md", "larger than"),
        (f"target: {A}", "target: /etc/a.md", "relative path"),
        (f"target: {A}", "target: _contracts\\a.md", "forward slashes"),
        (f"target: {A}", "target: rowcall.yaml", "cannot go to"),
        (f"target: {A}", "target: _contracts/.git/a.md", "cannot go to"),
        ("mode: managed", "x-mode: managed", "`mode` is missing"),
    ],
)
def test_a_bad_manifest(space, tmp_path, old, new, said):
    folder = write_pack(tmp_path / "pack", {A: CONTENT})
    (tmp_path / "outside.md").write_text(CONTENT)
    (folder / "link.md").symlink_to(tmp_path / "outside.md")
    (folder / "crlf.md").write_bytes(CONTENT.replace("\n", "\r\n").encode())
    (folder / "large.md").write_bytes(bytes(2**20 + 1))
    (folder / MANIFEST).write_text((folder / MANIFEST).read_text().replace(old, new))
    found = problems(space.apply_pack, folder, sha(""))
    assert ({each.code for each in found}, any(said in each.message for each in found)) == (
        {"invalid_type_pack"},
        True,
    ), found


def zipped(*entries):
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, size in entries:
            archive.writestr(name, bytes(size))
    return content.getvalue()


def tarred_link():
    link = tarfile.TarInfo(MANIFEST)
    link.type, link.linkname = tarfile.SYMTYPE, "../outside"
    return link.tobuf() + bytes(1024)


@pytest.mark.parametrize(
    ("make", "said"),
    [
        (lambda: b"Not an archive" * 100, "neither a folder nor"),
        (lambda: zipped((MANIFEST, 10))[:-30], "neither a folder nor"),
        (lambda: zipped(("../a.md", 1)), "unsafe path"),
        (lambda: zipped(("a.md", 1), ("./a.md", 1)), "repeated name"),
        (lambda: zipped(("a.md", 1)), "not a file in the pack"),
        (lambda: zipped((MANIFEST, 2**20 + 1)), "larger than"),
        (lambda: zipped(*((str(number), 0) for number in range(10_001))), "10,000 entries"),
        (lambda: gzip.compress(bytes(2**20)) * 1000, "64 MiB"),
        (tarred_link, "has a link"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_bad_archive(space, make, said):
    (problem,) = problems(space.assess_pack, space.write("pack.bin", make()))
    assert (problem.code, said in problem.message) == ("invalid_type_pack", True), problem


def test_the_manuals_walk_through(tmp_path, monkeypatch, capsys):
    """Its shell is read here rather than run, to spare a dozen starts of the command."""
    docs = Path(__file__).parents[2] / "docs"
    script = "".join(
        re.findall(
            r"```sh\n(.*?)```",
            "".join((docs / f"{page}.md").read_text() for page in ("interfaces", "packs")),
            re.DOTALL,
        )
    )
    monkeypatch.chdir(tmp_path)
    for name in " ".join(re.findall(r"(?m)^mkdir (?:-p )?(.*)", script)).split():
        Path(name).mkdir()
    for name, text in re.findall(r"(?ms)^cat > (\S+) <<'END'\n(.*?)^END", script):
        Path(name).write_text(text)
    for text, name in re.findall(r"(?m)^printf '(.*)' > (\S+)", script):
        Path(name).write_text(text.replace("\\n", "\n"))
    printed = ""
    for line in re.findall(r"(?m)^rowcall (.*)", script):
        digest = "".join(re.findall(r"--assessment (\S+)", printed))
        assert run(shlex.split(line.replace("$digest", digest))) == 0, line
        printed += capsys.readouterr().out
    assert re.search(r"chores +Mow\ntickets +Renew the lease +2026-03-01", printed)
    assert Workspace("team").interface("example.task")["digest"] == Workspace().interface("example.task")["digest"]
