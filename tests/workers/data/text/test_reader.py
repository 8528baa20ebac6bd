"""Text corpora and parallel corpora."""

import random

import pytest

from archwright import InputError
from archwright.workers.data.text import reader
from archwright.workers.tasks.language_modeling.settings import TextSettings
from archwright.workers.tasks.translation.settings import TranslationSettings
from tests.helpers.files import write_files


def write_corpus(directory, names):
    """Write 1,000 tokens to each file: 100 lines of nine words and `<eos>`."""
    rng = random.Random(0)
    for name in names:
        lines = (" ".join(f"w{int(rng.random() * 50)}" for _ in range(9)) for _ in range(100))
        write_files(directory, {name: "\n".join(lines)})
    return str(directory)


@pytest.mark.parametrize(
    "names",
    [
        ["ptb.train.txt", "ptb.valid.txt", "ptb.test.txt"],
        ["corpus.txt", "wiki.valid.txt", "wiki.test.txt"],
        ["news_train.txt", "news_dev.txt", "news_test.txt"],
        ["news.txt", "news-val.txt", "news-test.txt"],
        ["train.txt", "dev_2016.txt", "test_flickr.txt", "README.txt"],
        ["train/the turing test.txt", "val/a.txt", "holdout/night train.txt"],
    ],
)
def test_read_text_corpus_takes_splits_from_file_names(tmp_path, names):
    settings = TextSettings(kind="text", data=write_corpus(tmp_path, names))
    summary = settings.read_data(seed=0).summary
    assert summary.splits == {"train": 1000, "valid": 1000, "test": 1000}
    assert summary.ignored == len(names) - 3
    assert settings.list_data_files() == [tmp_path / name for name in names[:3]]


def test_read_text_corpus_holds_out_the_end_of_the_text(tmp_path):
    words = [f"w{index}" for index in range(199)]
    write_files(tmp_path, {"all.txt": " ".join(words)})
    dataset = TextSettings(kind="text", data=str(tmp_path)).read_data(seed=0, include_test_split=True)
    vocabulary = dataset.metadata.vocabulary
    tokens = {split: [vocabulary[token_id] for token_id in array] for split, array in dataset.arrays.items()}
    assert tokens == {"train": words[:170], "valid": ["<unk>"] * 20, "test": ["<unk>"] * 9 + ["<eos>"]}


def test_read_parallel_corpus_draws_disjoint_splits_by_the_seed(tmp_path):
    sentences = "\n".join(f"s{index}" for index in range(100))
    write_files(tmp_path, {"all.en": sentences, "all.de": sentences})
    settings = TranslationSettings(kind="translation", data=str(tmp_path))

    def read_sentences(seed):
        dataset = settings.read_data(seed, include_test_split=True)
        train_sentences = [dataset.metadata.target_vocabulary[row[0]] for row in dataset.arrays["train.target"]]
        valid_sentences = dataset.arrays["valid.references"].tobytes().decode().split()
        test_sentences = dataset.arrays["test.references"].tobytes().decode().split()
        return train_sentences + valid_sentences + test_sentences

    assert sorted(read_sentences(seed=0)) == sorted(sentences.split())
    assert read_sentences(seed=0) == read_sentences(seed=0) != read_sentences(seed=1)


@pytest.mark.parametrize("separator", " _-")
def test_read_text_corpus_trains_on_titles_that_mention_a_split(tmp_path, separator):
    names = [
        name.replace(" ", separator) for name in ("the turing test.txt", "dev diary.txt", "night train.txt", "emma.txt")
    ]
    dataset = TextSettings(kind="text", data=write_corpus(tmp_path, names)).read_data(seed=0)
    assert dataset.summary.splits == {"train": 3400, "valid": 400, "test": 200}


@pytest.mark.parametrize(("names", "train_size"), [(["all.txt"], 900), (["train.txt", "valid.txt"], 950)])
def test_read_text_corpus_limits_valid_unless_valid_size_is_set(tmp_path, monkeypatch, names, train_size):
    monkeypatch.setattr(reader, "MAX_VALID_TOKENS", 50)
    directory = write_corpus(tmp_path, names)
    arrays = TextSettings(kind="text", data=directory).read_data(seed=0).arrays
    assert len(arrays["train"]) == train_size
    assert len(arrays["valid"]) == 50
    assert len(TextSettings(kind="text", data=directory, valid_size=80).read_data(seed=0).arrays["valid"]) == 80


@pytest.mark.parametrize(
    ("settings_class", "kind", "names"),
    [
        (TextSettings, "text", ["train.txt", "test.txt"]),
        (TranslationSettings, "translation", ["train.en", "train.de", "test.en", "test.de"]),
    ],
)
def test_digest_covers_the_test_split_and_not_the_seed_or_split_sizes(tmp_path, settings_class, kind, names):
    settings = settings_class(kind=kind, data=write_corpus(tmp_path, names))
    digest = settings.read_data(seed=0).digest
    resized_settings = settings.with_overrides({"train_size": 60, "valid_size": 20})
    assert resized_settings.read_data(seed=1, include_test_split=True).digest == digest
    assert settings.list_data_files() == [tmp_path / name for name in names]
    (tmp_path / names[-1]).write_text((tmp_path / names[-1]).read_text() + " unseen")
    assert settings.read_data(seed=0).digest != digest


@pytest.mark.parametrize(
    ("line", "message"), [("cat/1.png 0\n", "list of images"), ("1" + " 0.25" * 30 + "\n", "time series")]
)
def test_read_text_corpus_rejects_other_kinds_of_data(tmp_path, line, message):
    (tmp_path / "train.txt").write_text(line * 200)
    with pytest.raises(InputError, match=message):
        TextSettings(kind="text", data=str(tmp_path / "train.txt")).read_data(seed=0)


@pytest.mark.parametrize(
    ("settings_class", "kind", "names", "expected"),
    [
        (
            TextSettings,
            "text",
            ["the turing test.txt", "emma.txt", "README.txt"],
            ["0ae650ae0cfec8cf750ef828801844ec", "faf8ca471591bf4648edaf9fec73c388"],
        ),
        (
            TranslationSettings,
            "translation",
            ["a.en", "a.de", "my dev.en", "my dev.de"],
            ["25ea967538f4141c92af82f3eaa67e17", "3d7291a068b5b18af240d79342bfbfa7"],
        ),
    ],
)
def test_reader_version_1_has_the_fingerprints_that_format_1_jobs_stored(
    tmp_path, settings_class, kind, names, expected
):
    settings = settings_class(kind=kind, data=write_corpus(tmp_path, names), vocabulary=40, reader_version=1)
    datasets = [settings.read_data(seed=0), settings.read_data(seed=0, include_test_split=True)]
    assert [dataset.compute_format1_fingerprint() for dataset in datasets] == expected
