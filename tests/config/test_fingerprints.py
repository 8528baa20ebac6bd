import hashlib

import pytest

from archwright import InputError
from archwright.config.fingerprints import compute_code_fingerprints, find_changed_inputs, validate_fingerprints
from archwright.config.job import parse_job
from tests.helpers.files import write_files

IMPORTED_FILES = {
    "train.py": "import os, helper\ndef evaluate():\n    from nets.deep import Net",
    "helper.py": "import train",
    "nets/__init__.py": "",
    "nets/deep.py": "from . import blocks\nfrom .norm import *",
    "nets/blocks.py": "",
    "nets/norm.py": "this is not Python",
}


def create_job(**task_fields):
    space = {"kind": "choices", "choices": {"x": [1]}}
    return parse_job({"space": space, "task": {"kind": "custom", **task_fields}, "search": {"goal": "max"}})


def find_changes_after_edit(job, directory, edited_name):
    recorded = compute_code_fingerprints(job, directory)
    (directory / edited_name).write_text("changed = True")
    return find_changed_inputs(recorded, compute_code_fingerprints(job, directory))


@pytest.mark.parametrize("edited_name", IMPORTED_FILES)
def test_code_fingerprints_change_with_an_imported_file(tmp_path, edited_name):
    write_files(tmp_path, IMPORTED_FILES)
    assert find_changes_after_edit(create_job(evaluate="train.py:evaluate"), tmp_path, edited_name) == [edited_name]


def test_code_fingerprints_omit_a_file_that_is_not_imported(tmp_path):
    write_files(tmp_path, IMPORTED_FILES | {"unused.py": ""})
    assert set(compute_code_fingerprints(create_job(evaluate="train.py:evaluate"), tmp_path)) == set(IMPORTED_FILES)


@pytest.mark.parametrize("edited_name", ["a/main.py", "b/main.py", "a/util.py", "b/util.py", "common.py"])
def test_code_fingerprints_distinguish_files_with_the_same_name(tmp_path, edited_name):
    imports = "import util, common"
    write_files(
        tmp_path, {"a/main.py": imports, "b/main.py": imports, "a/util.py": "", "b/util.py": "", "common.py": ""}
    )
    job = create_job(evaluate="a/main.py:evaluate", costs="b/main.py:costs")
    assert len(find_changes_after_edit(job, tmp_path, edited_name)) == 1


def test_code_fingerprints_include_the_entries_of_format_1(tmp_path):
    sources = {"train.py": "import helper, common", "helper.py": "x = 1"}
    write_files(tmp_path / "src", sources)
    write_files(tmp_path, {"common.py": ""})
    expected = {name: hashlib.blake2b(source.encode(), digest_size=16).hexdigest() for name, source in sources.items()}
    actual = compute_code_fingerprints(create_job(evaluate=f"{tmp_path}/src/train.py:evaluate"), tmp_path)
    assert expected.items() <= actual.items()


def test_validate_fingerprints_names_only_the_entries_that_changed():
    with pytest.raises(InputError, match=r"^edited\.py changed .* --accept-changes"):
        validate_fingerprints({"same.py": "1", "edited.py": "2"}, {"same.py": "1", "edited.py": "3", "new.py": "4"})
