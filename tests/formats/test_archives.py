import io
import tarfile

import pytest
from digits import DIGITS
from model_files import DENSE_OF_X, X, dense_legacy

import pdrt
from pdrt import cli
from pdrt.errors import ModelFormatError


def pack(folder, archive, mode="w"):
    with tarfile.open(archive, mode) as tar:
        tar.add(folder, "model_infer")
    return archive


def with_entry(archive, name, data=b"", **fields):
    entry = tarfile.TarInfo(name)
    for field, value in {"size": len(data), **fields}.items():
        setattr(entry, field, value)
    with tarfile.open(archive, "w:gz") as tar:
        tar.addfile(entry, io.BytesIO(data))
    return archive


@pytest.mark.parametrize("mode", ["w", "w:gz"])
def test_a_tar_runs_as_its_folder_does_and_leaves_nothing_beside_it(tmp_path, mode):
    (tmp_path / "shipped").mkdir()
    archive = pack(dense_legacy().save(tmp_path / "model"), tmp_path / "shipped" / "dense_infer.tar", mode)
    assert pdrt.load(archive)(X)["y"].tolist() == DENSE_OF_X.tolist()
    assert list(archive.parent.iterdir()) == [archive]
    assert pdrt.load(pack(DIGITS, archive, mode)).output_names == ["fetch_name_0"]


def test_commands_take_a_tar_and_find_the_yaml_in_it(tmp_path, capsys):
    archive = str(pack(DIGITS, tmp_path / "digits_infer.tar"))
    assert cli.main(["run", archive, str(DIGITS / "seven.png")]) == 0
    assert "seven 1.0000" in capsys.readouterr().out
    assert cli.main(["info", archive]) == cli.main(["optimize", archive, "-o", str(tmp_path / "out")]) == 0
    assert (tmp_path / "out" / "inference.yml").is_file()


@pytest.mark.parametrize("name", ["../outside", "/outside", "a/../../outside", "..\\outside", "C:outside"])
def test_an_entry_cannot_lead_out_of_the_folder(tmp_path, name):
    with pytest.raises(ModelFormatError, match=r"bad\.tar: its entry .* would lie outside"):
        pdrt.load(with_entry(tmp_path / "bad.tar", name, b"x"))


def test_a_link_is_not_followed(tmp_path):
    link = {"type": tarfile.SYMTYPE, "linkname": str(DIGITS / "inference.json")}
    with pytest.raises(ModelFormatError, match=r"link\.tar holds no Paddle program"):
        pdrt.load(with_entry(tmp_path / "link.tar", "inference.json", **link))


def test_a_tar_that_is_cut_short_or_unpacks_to_too_much_is_named(tmp_path):
    archive = pack(DIGITS, tmp_path / "cut.tar")
    archive.write_bytes(archive.read_bytes()[:9000])
    with pytest.raises(ModelFormatError, match=r"cut\.tar cannot be unpacked.*Download it again"):
        pdrt.load(archive)
    with pytest.raises(ModelFormatError, match="its size when unpacked"):
        pdrt.load(with_entry(tmp_path / "bomb.tar", "zeros", bytes(65 << 20)))
