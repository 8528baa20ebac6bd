"""A job that is packed and unpacked elsewhere finds its files at the same relative paths."""

import io
import subprocess
import sys
import zipfile
from contextlib import chdir

import pytest
from PIL import Image

from archwright.cluster.launch import archive
from archwright.cluster.launch.uploads import select_upload
from archwright.config.fingerprints import compute_code_fingerprints
from archwright.config.loader import load_job
from archwright.core.user_code import load_reference
from tests.helpers.files import write_files

EVALUATE_SOURCE = """
def evaluate():
    with open("../shared/offset.txt") as file:
        return SCORE + int(file.read())
"""
# The script that the job names, and the project's files, relative to the job's directory.
PROJECT_LAYOUTS = {
    "script above the job file": (
        "../train.py",
        {"../train.py": f"from models import SCORE{EVALUATE_SOURCE}", "../models/__init__.py": "SCORE = 1"},
    ),
    "script in a package": (
        "src/train.py",
        {
            "src/train.py": f"from src.helper import SCORE{EVALUATE_SOURCE}",
            "src/__init__.py": "",
            "src/helper.py": "SCORE = 1",
        },
    ),
    "job file in a package": (
        "train.py",
        {"train.py": f"from configs import SCORE{EVALUATE_SOURCE}", "__init__.py": "SCORE = 1"},
    ),
    "symbolic link to a script": (
        "link.py",
        {"../real/train.py": f"from helper import SCORE{EVALUATE_SOURCE}", "../real/helper.py": "SCORE = 1"},
    ),
}


def create_custom_job(evaluate, **sections):
    space = {"kind": "choices", "choices": {"x": [1]}}
    return {"space": space, "task": {"kind": "custom", "evaluate": evaluate}, "search": {"goal": "max"}, **sections}


def load_job_in_directory(directory, raw_settings):
    with chdir(directory):
        return load_job(raw_settings)


def pack_and_unpack_job(job_file, output_directory):
    """Return the uploaded job and its directory under `output_directory`."""
    upload = select_upload(job_file.job, job_file.directory)
    job_directory = archive.unpack_archive(archive.pack_archive(upload, pip_files={}), output_directory)
    assert job_directory == output_directory / archive.get_working_directory(upload)
    return upload.job, job_directory


@pytest.mark.parametrize("layout", PROJECT_LAYOUTS)
def test_unpacked_code_runs_and_has_the_same_fingerprints(tmp_path, layout):
    script, sources = PROJECT_LAYOUTS[layout]
    original_directory = tmp_path / "original/configs"
    original_directory.mkdir(parents=True)
    write_files(original_directory, sources | {"../shared/offset.txt": "10"})
    (original_directory / "link.py").symlink_to("../real/train.py")
    job_file = load_job_in_directory(
        original_directory, create_custom_job(f"{script}:evaluate", ship={"include": ["../shared"]})
    )
    expected_fingerprints = compute_code_fingerprints(job_file.job, original_directory)

    job, job_directory = pack_and_unpack_job(job_file, tmp_path / "unpacked")
    (tmp_path / "original").rename(tmp_path / "moved")

    assert compute_code_fingerprints(job, job_directory) == expected_fingerprints
    with chdir(job_directory):
        assert load_reference(job.task.evaluate)() == 1 + 10  # SCORE plus the contents of offset.txt.


def test_pack_archive_includes_a_function_and_the_modules_that_it_imports(tmp_path):
    def evaluate(architecture, trial):
        import helper

        return helper

    write_files(tmp_path / "project", {"helper.py": "", "unused.py": ""})
    job_file = load_job_in_directory(tmp_path / "project", create_custom_job(evaluate))
    job, job_directory = pack_and_unpack_job(job_file, tmp_path / "unpacked")
    [function_path] = job.list_code_files()
    unpacked_files = {file.resolve() for file in (tmp_path / "unpacked").rglob("*.py")}
    assert unpacked_files == {(job_directory / function_path).resolve(), job_directory / "helper.py"}


def test_pack_archive_follows_links_in_a_directory_named_like_a_builtin_dataset(tmp_path):
    for index, path in enumerate(["digits/a/1.png", "elsewhere/b/2.png"]):
        (tmp_path / path).parent.mkdir(parents=True)
        Image.new("L", (8, 8), index).save(tmp_path / path)
    (tmp_path / "digits/b").symlink_to("../elsewhere/b")
    (tmp_path / "digits/loop").symlink_to(".")
    job_file = load_job_in_directory(
        tmp_path, {"space": {"kind": "conv"}, "task": {"kind": "images", "data": "./digits"}}
    )
    job, job_directory = pack_and_unpack_job(job_file, tmp_path / "unpacked")
    unpacked_paths = {file.relative_to(job_directory).as_posix() for file in job_directory.rglob("*.png")}
    assert job.task.data == "./digits"
    assert unpacked_paths == {"digits/a/1.png", "digits/b/2.png"}


def create_format_1_archive():
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as zip_file:
        zip_file.writestr("job/train.py", "x = 1")
    return buffer.getvalue()


def test_unpack_archive_reads_format_1(tmp_path):
    job_directory = archive.unpack_archive(create_format_1_archive(), tmp_path)
    assert (job_directory / "train.py").read_text() == "x = 1"


def test_extract_pip_archive_returns_none_without_pip_files():
    assert archive.extract_pip_archive(create_format_1_archive()) is None


def test_add_archwright_source_makes_linked_subpackages_importable(tmp_path):
    code_archive = archive.add_archwright_source(create_format_1_archive(), "token")
    zipfile.ZipFile(io.BytesIO(code_archive)).extractall(tmp_path)
    code = "from archwright.cluster.launch import entry; print(entry.__file__)"
    output = subprocess.check_output([sys.executable, "-S", "-c", code], cwd=tmp_path, text=True)
    assert output == f"{tmp_path}/archwright/cluster/launch/entry.py\n"
