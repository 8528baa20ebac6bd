"""Tables of architectures and their scores."""

import numpy as np
import pytest

from archwright import InputError
from archwright.config.loader import load_job
from archwright.workers.data.dataset import DatasetSummary
from archwright.workers.tasks.lookup_table.settings import TableSettings

CANONICAL_CSV = "width,drop,act,valid_acc,params\n8,0.1,relu,0.5,1200\n16,0.25,gelu,0.75,24000\n"


def read_csv_text(directory, text, **settings):
    file = directory / "ma tablé.csv"
    file.write_bytes(text.encode())
    return TableSettings(kind="table", data=str(file), **settings).read_data(seed=0)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CANONICAL_CSV.replace("\n", "\r\n"),
        CANONICAL_CSV.replace("\n", "\r"),
        CANONICAL_CSV.replace(",", ";").replace(".", ",").replace("1200", "1.200").replace("24000", "24 000"),
        f"```csv\n{CANONICAL_CSV}Total,,,1.25,25200\n```",
        CANONICAL_CSV.replace("params\n", "params\n(units),,,,\n"),
        CANONICAL_CSV.replace(",", "\t"),
        CANONICAL_CSV.replace(",", " , "),
        CANONICAL_CSV.replace(",", ";").replace(".", ","),
        CANONICAL_CSV.replace("valid_acc,params", "Valid_Acc,PARAMS"),
        "Results of March,,,,\n\n" + CANONICAL_CSV.replace("\n", "\n,,,,\n"),
        "sep=;\n" + CANONICAL_CSV.replace(",", ";").replace("\n", ";\n"),
        CANONICAL_CSV.replace("1200", '"1,200"').replace("24000", '"24,000"'),
    ],
)
def test_read_table_accepts_spreadsheet_variants(tmp_path, text):
    dataset = read_csv_text(tmp_path, text)
    assert dataset.metadata.choices == {"width": [8, 16], "drop": [0.1, 0.25], "act": ["gelu", "relu"]}
    assert dataset.metadata.columns == ["valid_acc", "params"]
    assert dataset.arrays["tokens"].tolist() == [[0, 0, 1], [1, 1, 0]]
    assert dataset.arrays["numbers"].tolist() == [[0.5, 1200], [0.75, 24000]]


@pytest.mark.parametrize(
    ("text", "settings", "message"),
    [
        (CANONICAL_CSV + "8,0.1,relu,0.6,1\n", {}, "lines 2 and 4 have the same decisions"),
        (CANONICAL_CSV + "8,0.2,relu,good,1\n", {}, "line 4: valid_acc is 'good'"),
        (CANONICAL_CSV + "8,0,2,relu,0.6,1\n", {}, "line 4: 6 cells"),
        (CANONICAL_CSV, {"score": "valid_ac"}, "did you mean 'valid_acc'"),
        ("", {}, "needs a header"),
    ],
)
def test_read_table_rejects_invalid_content(tmp_path, text, settings, message):
    with pytest.raises(InputError, match=message):
        read_csv_text(tmp_path, text, **settings)


@pytest.mark.parametrize(("overrides", "expected_goal"), [([], "min"), (["search.goal=max"], "max")])
def test_error_column_is_minimized_unless_the_goal_is_set(tmp_path, overrides, expected_goal):
    (tmp_path / "table.csv").write_text(CANONICAL_CSV.replace("valid_acc", "valid_mse"))
    raw_settings = {"space": {"kind": "choices"}, "task": {"kind": "table", "data": tmp_path / "table.csv"}}
    assert load_job(raw_settings, overrides).job.search.goal == expected_goal


@pytest.mark.parametrize("header", ["w,val_acc,test_acc", "w,test_acc,val_acc"])
def test_read_table_prefers_the_validation_score_in_any_column_order(tmp_path, header):
    metadata = read_csv_text(tmp_path, f"{header}\n1,0.5,0.6\n").metadata
    assert metadata.score_column == "val_acc"
    assert list(metadata.choices) == ["w"]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (['"16,32"', '"32,64"'], ["16,32", "32,64"]),
        (['"64,128"', "256"], ["256", "64,128"]),
        (["64 128", "128 256"], ["128 256", "64 128"]),
        (["0110", "1001"], ["0110", "1001"]),
        (["512", '"1,024"'], [512, 1024]),
        (["1e-3", "0.01"], [0.001, 0.01]),
    ],
)
def test_read_table_parses_decisions_and_scores_independently(tmp_path, cells, expected):
    dataset = read_csv_text(tmp_path, f"widths,valid_acc\n{cells[0]},91.234\n{cells[1]},92.125\n")
    assert dataset.metadata.choices == {"widths": expected}
    assert dataset.arrays["numbers"].ravel().tolist() == [91.234, 92.125]


@pytest.mark.parametrize("decision", ["validation_split", "val_size", "testBatchSize", "val_loss_weight", "val_beams"])
@pytest.mark.parametrize(
    "score", ["val_acc", "validationLoss", "test_errors", "best_dev_f1", "valid_reward", "accuracy"]
)
def test_read_table_treats_a_setting_named_after_a_split_as_a_decision(tmp_path, decision, score):
    metadata = read_csv_text(tmp_path, f"width,{decision},{score}\n8,1,0.5\n8,2,0.6\n16,1,0.7\n").metadata
    assert list(metadata.choices) == ["width", decision]
    assert metadata.score_column == score.lower()


def format_rows(header, rows):
    return "\n".join([header, *(",".join(map(str, row)) for row in rows)]).lstrip()


RNG = np.random.default_rng(0)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (format_rows("age,height,weight,income,test_score", RNG.random((50, 5)).round(3)), "table of features"),
        (format_rows("sex,hours,test_score", [(row % 2, row / 7, row) for row in range(30)]), "table of features"),
        (
            format_rows("text,score", [(f"a film that I saw {'very' * row} often", row) for row in range(30)]),
            "features",
        ),
        (format_rows("a,b,label", RNG.integers(0, 3, (9, 3))), "table of features"),
        (
            format_rows("label," + ",".join(f"pixel{index}" for index in range(64)), RNG.integers(0, 256, (9, 65))),
            "pixels",
        ),
        (format_rows("", RNG.normal(size=(9, 30))), "time series"),
        (format_rows("file,score", [(f"{index}.png", index) for index in range(9)]), "lists images"),
    ],
    ids=["features", "few features", "sentences", "labeled features", "pixels", "time series", "images"],
)
def test_read_table_rejects_other_kinds_of_data(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read_csv_text(tmp_path, text)


def test_read_table_counts_rows_without_a_score_as_ignored(tmp_path):
    dataset = read_csv_text(tmp_path, CANONICAL_CSV + "32,0.1,relu,,1\n")
    assert dataset.summary == DatasetSummary("score", {"train": 2}, ignored=1)


def test_digest_depends_on_the_values_and_not_on_the_delimiter(tmp_path):
    digest = read_csv_text(tmp_path, CANONICAL_CSV).digest
    assert read_csv_text(tmp_path, CANONICAL_CSV.replace(",", "\t")).digest == digest
    assert read_csv_text(tmp_path, CANONICAL_CSV.replace("24000", "2400")).digest != digest


def test_reader_version_1_has_the_fingerprint_that_format_1_jobs_stored(tmp_path):
    text = 'widths,validation_split,val_acc\n"16,32",0.1,0.5\n64 128,0.2,0.6\n'
    dataset = read_csv_text(tmp_path, text, reader_version=1)
    assert dataset.compute_format1_fingerprint() == "b8430fa881e4ddd090afe7e3f22a529c"
