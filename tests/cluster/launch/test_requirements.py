"""Conversion of `ship.pip` and requirements.txt to lines for the cluster's pip."""

import pytest

from archwright import InputError
from archwright.cluster.launch.requirements import read_requirements
from tests.helpers.files import write_files

WORKING_DIRECTORY = "${RAY_RUNTIME_ENV_CREATE_WORKING_DIR}/"


def write_and_read_requirements(directory, sources, ship_pip=None):
    write_files(directory, sources)
    return read_requirements(ship_pip, directory)


@pytest.mark.parametrize("option", ["-r ", "-r", "--requirement ", "--requirement="])
def test_read_requirements_inlines_nested_files_relative_to_their_parent(tmp_path, option):
    sources = {
        "requirements.txt": f"first\n{option}'my lists/base.txt'\nlast",
        "my lists/base.txt": f"{option}core.txt  # Shared.\n{option}../requirements.txt",
        "my lists/core.txt": "core>=1",
    }
    assert write_and_read_requirements(tmp_path, sources).lines == ["first", "core>=1", "last"]


def test_read_requirements_keeps_the_hashes_of_a_lock_file_and_omits_ray(tmp_path):
    text = (
        "\ufeff# Generated. \\\r\ntiny==1 \\\r\n    --hash=sha256:aa \\\r\n    --hash=sha256:bb\r\n    # via mine\r\n"
        "Ray[default]==2.0 \\\r\n    --hash=sha256:cc\r\nray-tools==1 \\"
    )
    lines = write_and_read_requirements(tmp_path, {"requirements.txt": text}).lines
    assert lines == ["tiny==1 --hash=sha256:aa --hash=sha256:bb", "ray-tools==1"]


@pytest.mark.parametrize(
    "line",
    [
        "--extra-index-url https://127.0.0.1/simple",
        "--index-url=https://__token__:${TOKEN}@127.0.0.1/simple",
        "-f /mnt/wheels",
        "--find-links https://127.0.0.1/wheels?token=${TOKEN}",
        "-c https://127.0.0.1/constraints.txt",
        "-e git+ssh://git@127.0.0.1/tiny.git@main#egg=tiny",
        "tiny @ git+https://${TOKEN}@127.0.0.1/tiny.git@v1",
        "tiny @ https://127.0.0.1/tiny-1-py3-none-any.whl#sha256=aa",
        "/mnt/wheels/tiny-1-py3-none-any.whl",
        "tiny[extra]>=1; sys_platform == 'linux'",
    ],
)
def test_read_requirements_keeps_a_line_that_is_valid_on_the_cluster(tmp_path, line):
    assert write_and_read_requirements(
        tmp_path, {"requirements.txt": f"{line}  # https://me:s3cret@127.0.0.1"}
    ).lines == [line]


def test_read_requirements_uploads_constraints_and_wheels(tmp_path):
    sources = {
        "requirements.txt": "-c pins.txt\n./dist/tiny-1.whl[extra]",
        "pins.txt": "indirect<2  # Why.\nray==1\n-c more.txt",
        "more.txt": "other<3",
        "dist/tiny-1.whl": "wheel",
    }
    requirements = write_and_read_requirements(tmp_path, sources)
    wheel_path, constraints_path = requirements.files
    assert requirements.lines == [
        f"{WORKING_DIRECTORY}{wheel_path}[extra]",
        f"-c {WORKING_DIRECTORY}{constraints_path}",
    ]
    assert list(requirements.files.values()) == [b"wheel", b"indirect<2\nother<3\n"]
    assert {file.name for file in requirements.source_files} == {"pins.txt", "more.txt", "tiny-1.whl"}


def test_read_requirements_changes_the_path_of_an_upload_with_its_content(tmp_path):
    original = write_and_read_requirements(tmp_path, {"requirements.txt": "-c pins.txt", "pins.txt": "other<3"})
    edited = write_and_read_requirements(tmp_path, {"pins.txt": "other<4"})
    assert edited.lines != original.lines


def test_read_requirements_prefers_ship_pip_and_expands_it(tmp_path):
    sources = {"requirements.txt": "unused", "gpu.txt": "tiny"}
    assert write_and_read_requirements(tmp_path, sources, ["-r gpu.txt", "archwright"]).lines == ["tiny"]
    assert read_requirements([], tmp_path).lines == []


@pytest.mark.parametrize("option", ["-r", "-c"])
@pytest.mark.parametrize(
    "line",
    [
        "--extra-index-url https://me:s3cret@127.0.0.1/simple",
        "-i https://${USER}:s3cret@127.0.0.1/simple",
        "tiny @ git+https://s3cret@127.0.0.1/tiny.git",
        "git+https://s3cret:x-oauth-basic@127.0.0.1/tiny.git",
        "https://127.0.0.1/tiny-1.whl?a=1&X-Amz-Signature=s3cret",
        "-r https://me:s3cret@127.0.0.1/base.txt",
    ],
)
def test_read_requirements_rejects_credentials_without_quoting_them(tmp_path, option, line):
    with pytest.raises(InputError, match=r"base\.txt, line 2: a URL contains credentials") as raised:
        write_and_read_requirements(tmp_path, {"requirements.txt": f"{option} base.txt", "base.txt": f"tiny\n{line}"})
    assert "s3cret" not in str(raised.value)


@pytest.mark.parametrize(
    "line", ["-r missing.txt", "-r 'open", "missing-1.whl", "-e .", ".[dev]", "libs/tiny", "-f wheels"]
)
def test_read_requirements_rejects_a_path_that_cannot_be_uploaded(tmp_path, line):
    with pytest.raises(InputError, match=r"requirements\.txt, line 1: "):
        write_and_read_requirements(tmp_path, {"requirements.txt": line})
