"""Selection of the files that `submit` uploads."""

import os

import pytest
import yaml
from PIL import Image

import archwright
from archwright import InputError
from archwright.cluster.launch.uploads import select_upload
from archwright.config.loader import load_job
from tests.helpers.files import write_files

SPACE = {"kind": "choices", "choices": {"x": [1]}}
CODE_FILES = {"train.py": "import helper", "helper.py": ""}
PRIVATE_FILES = {
    ".gitignore": "*.log\n!\n[z-a]\nweights/\n",
    ".env": "KEY=1",
    ".git/config": "",
    "venv/pyvenv.cfg": "",
    "venv/lib/module.py": "",
    "__pycache__/train.cpython-314.pyc": "",
    "debug.log": "",
    "weights/best.pt": "",
    "service-account.json": "{}",
    "token.json": "{}",
    "secrets.py": "KEY = 1",
    "assets/.hidden": "",
    "assets/server.PEM": "",
    "assets/project-4f3a.json": '{"private_key": "0123456789"}',
    "assets/mirror.txt": "https://me:hunter2@127.0.0.1/simple",
}
ASSET_FILES = {"notes.txt": "", "assets/tokenizer.json": "{}", "assets/deep/a[1].txt": ""}
IMAGE_PATHS = [f"data/{label}/{index}.png" for label in ("cat", "dog") for index in range(4)]


def write_images(directory, names):
    for index, name in enumerate(names):
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (8, 8), index).save(directory / name)


def write_job(directory, **ship):
    task = {"kind": "custom", "evaluate": "train.py:evaluate"}
    job = {"space": SPACE, "task": task, "search": {"goal": "max"}, "ship": ship}
    write_files(directory, {"job.yaml": yaml.dump(job)})
    return directory / "job.yaml"


def write_images_job(directory, data="data", **ship):
    job = {"space": {"kind": "conv"}, "task": {"kind": "images", "data": data}, "ship": ship}
    write_files(directory, {"job.yaml": yaml.dump(job)})
    return directory / "job.yaml"


def list_uploaded_paths(job):
    return set(archwright.submit(job, dry_run=True))


@pytest.fixture
def project(tmp_path):
    write_files(tmp_path, {"outside/private.txt": ""})
    write_files(tmp_path / "project", CODE_FILES | PRIVATE_FILES | ASSET_FILES)
    (tmp_path / "project/linked").symlink_to("../outside")
    (tmp_path / "project/assets/linked.txt").symlink_to("../../outside/private.txt")
    return tmp_path / "project"


def test_submit_uploads_only_the_imported_code(project):
    assert list_uploaded_paths(write_job(project)) == set(CODE_FILES)


def test_dry_run_prints_the_files_and_opens_no_store(project, workspace):
    result = workspace.invoke_cli("submit", write_job(project), "--dry-run", "--store", "no store")
    assert result.stdout == "helper.py\ntrain.py\n"
    assert result.stderr == "would upload 2 files, 0.0 KiB\n"


def test_submit_requires_an_address(project):
    with pytest.raises(InputError, match="--address is required"):
        archwright.submit(write_job(project))


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        *((pattern, {*ASSET_FILES, "job.yaml"}) for pattern in ("*", "**", "**/*", ".")),
        *(
            (pattern, {"assets/tokenizer.json", "assets/deep/a[1].txt"})
            for pattern in ("assets", "./assets/", "assets/**")
        ),
        ("*.txt", {"notes.txt"}),
        ("**/*.txt", {"notes.txt", "assets/deep/a[1].txt"}),
        ("*/*.json", {"assets/tokenizer.json"}),
        ("assets\\deep\\a[1].txt", {"assets/deep/a[1].txt"}),
        ("assets/.h*", {"assets/.hidden"}),
        ("weights/*.pt", {"weights/best.pt"}),
        ("linked", {"linked/private.txt"}),
        ("../outside/*.txt", {"../outside/private.txt"}),
        *((name, {name}) for name in (".env", "token.json", "debug.log", "assets/linked.txt")),
    ],
)
def test_include_uploads_private_files_only_when_they_are_named(project, pattern, expected):
    assert list_uploaded_paths(write_job(project, include=[pattern])) == set(CODE_FILES) | expected


def test_include_skips_git_ignored_files_when_its_other_matches_are_excluded(project):
    assert list_uploaded_paths(write_job(project, include=["*"], exclude=["assets", "*.txt", "*.yaml"])) == set(
        CODE_FILES
    )


def test_include_reports_skipped_files(project, capsys):
    list_uploaded_paths(write_job(project, include=["*"]))
    notes = capsys.readouterr().err
    assert "skips assets/linked.txt, linked (a symbolic link)" in notes
    assert "skips debug.log, weights/best.pt (ignored by git)" in notes


@pytest.mark.parametrize(
    ("pattern", "expected_message"),
    [("missing.txt", "matches no file"), ("*/*.csv", "matches no file"), ("*.json", r"name service-account\.json")],
)
def test_include_rejects_a_pattern_that_matches_nothing(project, pattern, expected_message):
    with pytest.raises(InputError, match=f"^ship.include: .*{expected_message}"):
        list_uploaded_paths(write_job(project, include=[pattern]))


def test_include_follows_the_imports_of_included_code_except_to_credentials(project):
    write_files(project, {"plugins/a.py": "import shared, api_keys", "shared.py": "", "api_keys.py": ""})
    assert list_uploaded_paths(write_job(project, include=["plugins"])) == {*CODE_FILES, "plugins/a.py", "shared.py"}


@pytest.mark.parametrize(
    "pattern", ["deep", "deep/", "*.txt", "assets/deep", "./assets/d*/", "/assets/deep", "**/deep"]
)
def test_exclude_overrides_include(project, pattern):
    job = write_job(project, include=["assets"], exclude=[pattern, "project", ".*"])
    assert list_uploaded_paths(job) == {*CODE_FILES, "assets/tokenizer.json"}


@pytest.mark.parametrize("name", CODE_FILES)
def test_exclude_rejects_code_that_is_always_imported(project, name):
    with pytest.raises(InputError, match=f"^ship.exclude matches {name}"):
        list_uploaded_paths(write_job(project, exclude=[name]))


def test_exclude_reports_an_optional_import_and_does_not_follow_it(project, capsys):
    write_files(
        project, {"train.py": "try:\n    import local\nexcept ImportError:\n    pass", "local.py": "import helper"}
    )
    assert list_uploaded_paths(write_job(project, exclude=["local.py"])) == {"train.py"}
    assert "ship.exclude omits local.py" in capsys.readouterr().err


def test_submit_uploads_only_the_data_files_that_the_reader_uses(project):
    write_images(project, IMAGE_PATHS)
    write_files(project, {"data/token.json": "{}", "data/cat/notes.md": ""})
    assert list_uploaded_paths(write_images_job(project)) == set(IMAGE_PATHS)


@pytest.mark.parametrize("pattern", ["3.png", "*/3.png", "data/*/3.png", "../project/data/**/3.png"])
def test_exclude_applies_inside_data_and_is_reported(project, pattern, capsys):
    write_images(project, IMAGE_PATHS)
    assert list_uploaded_paths(write_images_job(project, exclude=[pattern])) == {
        name for name in IMAGE_PATHS if "3" not in name
    }
    assert "omits 2 of the files that task.data would use: the job runs on the other 6" in capsys.readouterr().err


def test_exclude_rejects_a_label_file(project):
    write_images(project, [f"data/{index}.png" for index in range(8)])
    rows = [f"{index}.png,{index % 2}" for index in range(8)]
    write_files(project, {"data/labels.csv": "\n".join(["file,label", *rows])})
    with pytest.raises(InputError, match=r"^ship.exclude matches data/labels\.csv"):
        list_uploaded_paths(write_images_job(project, exclude=["*.csv"]))


@pytest.mark.parametrize(
    ("data", "ship", "expected_reason"),
    [
        ("big.npz", {"include": ["big.npz"]}, "over 85 MiB"),
        ("absent", {}, "not on this machine"),
        ("data", {"include": ["data"], "exclude": ["data"]}, "ship.exclude matches it"),
    ],
)
def test_select_upload_keeps_the_absolute_path_of_data_that_it_omits(tmp_path, data, ship, expected_reason):
    write_images(tmp_path, IMAGE_PATHS)
    (tmp_path / "big.npz").touch()
    os.truncate(tmp_path / "big.npz", 200 * 2**20)
    job_file = load_job(write_images_job(tmp_path, data, **ship))
    upload = select_upload(job_file.job, job_file.directory)
    assert upload.job.task.data == str(tmp_path / data)
    assert upload.files == []
    assert expected_reason in upload.notes[0]


def test_submit_rejects_an_oversized_upload_and_names_the_largest_file(project):
    os.truncate(project / "notes.txt", 200 * 2**20)
    with pytest.raises(InputError, match=r"the largest is notes\.txt"):
        list_uploaded_paths(write_job(project, include=["*"]))
