"""`init` selects a task only for data that it recognizes, and writes a valid job file."""

import numpy as np
import pytest
from PIL import Image

from archwright import InputError, init
from archwright.config.loader import load_job
from archwright.config.task_detection import detect_task
from archwright.workers.tasks.registry import parse_task_settings
from tests.helpers.files import write_files

PROSE = "It was a dark and stormy night, and the rain fell in torrents.\n" * 100


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    return tmp_path / "project"


@pytest.fixture
def ambiguous_images(working_directory):
    """The relative path of a dataset whose label file has two columns that could be the class."""
    (working_directory / "data/images").mkdir(parents=True)
    rows = ["id,dog,site"]
    for index, pixels in enumerate(np.random.default_rng(0).integers(0, 256, (30, 8, 8, 3), dtype=np.uint8)):
        Image.fromarray(pixels).save(working_directory / f"data/images/id{index}.png")
        rows.append(f"id{index},{('pug', 'boxer')[index % 2]},{'abc'[index % 3]}")
    write_files(working_directory, {"data/train.csv": "\n".join(rows)})
    return "data"


@pytest.mark.parametrize(
    ("texts", "data", "expected_kind"),
    [
        ({"a.txt": PROSE, "b.txt": PROSE, "cover.jpg": ""}, "", "text"),
        ({"train/a.txt": PROSE, "test/b.txt": PROSE}, "", "text"),
        ({"names.txt": "emma\nolivia\nava\nmia\nzoe\n"}, "names.txt", "text"),
        ({"a.txt": "吾輩は猫である。\n" * 9}, "a.txt", "text"),
        ({"a.txt": "w10 w11 w12\nw13 w14\n" * 9}, "a.txt", "text"),
        ({"train.fr": PROSE, "train.en": PROSE, "logo.png": ""}, "", "translation"),
        ({"download/data.npz": "", "download/README.txt": PROSE}, "download", "images"),
        ({"list.txt": "a/0.png 0\na/1.png 1\n"}, "list.txt", "images"),
        ({"list.txt": "x0 cat\nx1 dog\n", "a/x0.png": "", "a/x1.png": ""}, "list.txt", "images"),
        ({"list.txt": "x0.png cat\nx1.png dog\n", "x0.png": "", "x1.png": "", "README.txt": PROSE}, "", "images"),
        ({"train.csv": "id,label\n0,a\n1,b\n", "a/0.png": "", "a/1.png": ""}, "train.csv", "images"),
        ({"runs.csv": "depth,val_acc\n0,0.5\n1,0.6\n", "a/0.png": "", "a/1.png": ""}, "runs.csv", "table"),
    ],
)
def test_detect_task_infers_the_kind_from_the_contents(working_directory, texts, data, expected_kind):
    write_files(working_directory, texts)
    assert detect_task(str(working_directory / data), {})["kind"] == expected_kind


@pytest.mark.parametrize(
    ("texts", "data", "expected_error"),
    [
        ({"a/A_TRAIN.txt": ("1" + "  0.25" * 30 + "\n") * 9, "a/README.md": PROSE}, "a", "time series"),
        ({"a/A_TRAIN.tsv": ("1" + "\t0.25" * 30 + "\n") * 9, "a/README.txt": "About"}, "a", "time series"),
        ({"a/A_TRAIN.ts": "@problemName A\n"}, "a", "time series"),
        ({"a/yes/0.wav": "", "a/no/0.wav": ""}, "a", "audio"),
        ({"a/pos/0.txt": PROSE, "a/neg/0.txt": PROSE}, "a", "classifying text"),
        ({"a.txt": "1 2 3\n" * 100}, "a.txt", "no task suits .* pass --set task.kind=text"),
        ({"a.txt": "spam\tWin a prize now\n" * 100}, "a.txt", "no task suits"),
        ({"a.txt": "__label__spam Win a prize now\n" * 100}, "a.txt", "no task suits"),
        ({"a/x.csv": "x\n1\n", "a/y.json": "{}"}, "a", "To read one of its files, name it: .*x.csv"),
        ({"a.json": "{}"}, "a.json", "no task suits"),
        ({"a.csv": "length,width,species\n1.5,2,a\n2.5,3,b\n"}, "a.csv", "table of features"),
    ],
)
def test_init_rejects_unsupported_data_and_names_its_kind(working_directory, texts, data, expected_error):
    write_files(working_directory, texts)
    with pytest.raises(InputError, match=expected_error):
        init(data)
    assert not (working_directory / "job.yaml").exists()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "expected_error"),
    [
        ("timeseries/NATOPS", "time series"),
        ("timeseries/SwedishLeaf", "time series"),
        ("timeseries/SwedishLeaf/SwedishLeaf_TRAIN.tsv", "time series"),
        ("fsdd", "audio"),
        ("har", "time series"),
        ("blood_cells", "regression"),
        ("blood_cells/train.csv", "regression"),
    ],
)
def test_init_rejects_published_datasets_of_unsupported_kinds(data_directory, name, expected_error):
    with pytest.raises(InputError, match=expected_error):
        init(data_directory / name)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "expected_kind", "expected_file_count"),
    [("flowers", "images", 3664), ("cifar10", "images", 3), ("ptb", "text", 3), ("multi30k", "translation", 6)],
)
def test_detect_task_finds_the_kind_and_the_files_of_published_datasets(
    data_directory, name, expected_kind, expected_file_count
):
    settings = parse_task_settings(detect_task(str(data_directory / name), {}))
    assert settings.kind == expected_kind
    assert len(settings.list_data_files()) == expected_file_count


def test_init_does_not_overwrite_a_file(working_directory):
    (working_directory / "job.yaml").touch()
    with pytest.raises(InputError, match="exists already"):
        init("digits")


def test_init_writes_the_detected_languages_and_an_lstm_baseline(working_directory):
    sentences = "".join(f"sentence {index}\n" for index in range(20))
    write_files(working_directory, {"corpus/train.fr": sentences, "corpus/train.it": sentences})
    job = load_job(init("corpus")).job
    assert job.task.source == "fr"
    assert job.task.target == "it"
    assert job.baselines == [{"cell": "lstm"}]


def test_init_reads_the_data_with_the_overrides(ambiguous_images, capsys):
    with pytest.raises(InputError, match=r"task\.label_column"):
        init(ambiguous_images)
    job_path = init(ambiguous_images, set=["task.label_column=dog"])
    assert job_path.read_text().startswith("# 2 classes")
    assert "boxer, pug" in capsys.readouterr().err


def test_init_writes_the_overrides_with_paths_relative_to_the_job_file(ambiguous_images, working_directory):
    overrides = ["task.label_column=dog", "task.epochs=3", "task.optimizer.lr=1e-5", "limits.flops=2M", "name=dogs"]
    job_path = init(ambiguous_images, "jobs/job.yaml", params="50k", set=[*overrides, "task.build=model.py:build"])
    job = load_job(job_path).job
    assert job.name == "dogs"
    assert job.task.epochs == 3
    assert job.task.optimizer.lr == 1e-5
    assert job.limits.active_limits == {"params": 50_000, "flops": 2_000_000}
    assert job.list_paths() == [str(working_directory / "data"), str(working_directory / "model.py")]
    assert str(working_directory) not in job_path.read_text()


def test_init_requires_the_user_to_set_the_goal_of_an_unknown_score(working_directory, capsys):
    write_files(working_directory, {"table.csv": "width,score\n8,0.5\n16,0.6\n"})
    job_path = init("table.csv")
    assert "search.goal must be set" in capsys.readouterr().err
    assert "  # goal: " in job_path.read_text()
    with pytest.raises(InputError, match=r"search\.goal is required"):
        load_job(job_path)


@pytest.mark.parametrize(("score_column", "overrides"), [("val_loss", {}), ("score", {"search.goal": "min"})])
def test_init_writes_a_known_goal(working_directory, capsys, score_column, overrides):
    write_files(working_directory, {"table.csv": f"width,{score_column}\n8,0.5\n16,0.6\n"})
    assert load_job(init("table.csv", set=overrides)).job.search.goal == "min"
    assert "search.goal" not in capsys.readouterr().err
