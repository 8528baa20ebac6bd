"""Labels and splits from directory names."""

import shutil
from collections import Counter

import pytest

from archwright import InputError
from archwright.workers.data.image import format1_layouts

CAT_AND_DOG = "cat dog"


def expand_braces(*patterns):
    """Expand patterns such as `a/{b,c}` as a shell does."""
    paths = []
    for pattern in patterns:
        prefix, brace, rest = pattern.partition("{")
        if brace:
            names, _, suffix = rest.partition("}")
            paths += expand_braces(*(prefix + name + suffix for name in names.split(",")))
        else:
            paths.append(pattern)
    return paths


@pytest.mark.parametrize(
    ("directories", "expected"),
    [
        (["{trainset,testset}/{cat,dog}"], {"train": CAT_AND_DOG, "test": CAT_AND_DOG}),
        (["{TrainingData,Validation Set}/{cat,dog}"], {"train": CAT_AND_DOG, "valid": CAT_AND_DOG}),
        (["{train,holdout}/{cat,dog}"], {"train": CAT_AND_DOG, "test": CAT_AND_DOG}),
        (["{train,held_out,dev}/{cat,dog}"], {"train": CAT_AND_DOG, "valid": CAT_AND_DOG, "test": CAT_AND_DOG}),
        (["{train,eval}/{cat,dog}"], {"train": CAT_AND_DOG, "valid": CAT_AND_DOG}),
        (["{train,val,eval}/{cat,dog}"], {"train": CAT_AND_DOG, "valid": CAT_AND_DOG, "test": CAT_AND_DOG}),
        (["{pets_train,pets_test}/{cat,dog}"], {"train": CAT_AND_DOG, "test": CAT_AND_DOG}),
        (["{train,test_final}/{cat,dog}"], {"train": CAT_AND_DOG, "test": CAT_AND_DOG}),
        (["{images,test}/{cat,dog}"], {"train": CAT_AND_DOG, "test": CAT_AND_DOG}),
        (["{cat,dog}", "test/{cat,dog}"], {"train": CAT_AND_DOG, "test": CAT_AND_DOG}),
        (["{cat,dog}/{train,val}"], {"train": CAT_AND_DOG, "valid": CAT_AND_DOG}),
        (["{bus,train}/{train,test}"], {"train": "bus train", "test": "bus train"}),
        (["{train,test}/{bus,car,train}"], {"train": "bus car train", "test": "bus car train"}),
        (["archive/pets/{train,test}/images/{cat,dog}"], {"train": CAT_AND_DOG, "test": CAT_AND_DOG}),
        (
            ["seg_train/seg_train/{cat,dog}", "seg_test/seg_test/{cat,dog}", "seg_pred/seg_pred"],
            {"train": CAT_AND_DOG, "test": CAT_AND_DOG},
        ),
        (["train/{cat,dog}", "test/unknown"], {"train": CAT_AND_DOG}),
        (["train/{cat,dog}", "test/cat/{day,night}"], {"train": CAT_AND_DOG, "test": "cat"}),
        (["{train,test}/{cat,dog}/{day,night}"], {"train": CAT_AND_DOG, "test": CAT_AND_DOG}),
        (["test/{cat,dog}"], {"train": CAT_AND_DOG}),
        (["{cat,dog,unlabeled}"], {"train": CAT_AND_DOG}),
        (["{bus,car,train}/{day,night}"], {"train": "bus car train"}),
        (["{bus,car,freight train}/{day,night}"], {"train": "bus car freight train"}),
        (["{car,train}/{day,night}"], {"train": "car train"}),
        (["{classA,classB}/{day,night}"], {"train": "classA classB"}),
        (["{plane,train}"], {"train": "plane train"}),
        (["{valid,invalid}"], {"train": "invalid valid"}),
        (["{beaker,test tube,freight train}"], {"train": "beaker freight train test tube"}),
        (["{mask,no_mask}"], {"train": "mask no_mask"}),
        (["{real,synthetic}"], {"train": "real synthetic"}),
        (["{18,25,61}"], {"train": "18 25 61"}),
        (["{0,1,2}/{day,night}"], {"train": "0 1 2"}),
    ],
)
def test_directories_give_classes_and_splits(dataset, directories, expected):
    dataset.add_images(*expand_braces(*directories))
    assert dataset.read_classes() == expected


@pytest.mark.parametrize(
    ("directories", "message", "options", "expected"),
    [
        (["{train,extra}/{cat,dog}"], "task.layout", {"ignore": ["extra"]}, {"train": CAT_AND_DOG}),
        (["{train,owl}/{day,night}"], 'task.layout: "class"', {"layout": "class"}, {"train": "owl train"}),
        (["{train,calibration,leaderboard}/{cat,dog}"], "task.layout", {"layout": "*/class"}, {"train": CAT_AND_DOG}),
        (["{siteA,siteB}/{cat,dog}"], "task.layout", {"layout": "*/class"}, {"train": CAT_AND_DOG}),
        (["{color,gray}/{a,b,c,d,e}"], "task.layout", {"layout": "*/class"}, {"train": "a b c d e"}),
        (["{color,grayscale}/{cat,dog}"], "task.layout", {"ignore": ["grayscale"]}, {"train": CAT_AND_DOG}),
        (["{tr,te}/{cat,dog}"], "task.layout", {"layout": "*/class"}, {"train": CAT_AND_DOG}),
        (["{pin,submission,throw}"], "submission is a class", {"layout": "class"}, {"train": "pin submission throw"}),
        (["{cat,dog}/{images,masks}"], "seems to hold masks", {"ignore": ["masks"]}, {"train": CAT_AND_DOG}),
        (["train/{cat,dog}", "{a,b}"], "train is a class", {"ignore": ["a", "b"]}, {"train": CAT_AND_DOG}),
        (["{train,public,private}/{cat,dog}"], "task.layout", {"layout": "*/class"}, {"train": CAT_AND_DOG}),
        (
            ["{train,test,wild}/{cat,dog}"],
            "wild has the classes",
            {"ignore": ["./wild/"]},
            {"train": CAT_AND_DOG, "test": CAT_AND_DOG},
        ),
        (
            ["{train,test}/{cat,dog}", "wild"],
            "would not be used",
            {"ignore": ["w*"]},
            {"train": CAT_AND_DOG, "test": CAT_AND_DOG},
        ),
        (["{cat,dog,test}"], "test is a class", {"layout": "class"}, {"train": "cat dog test"}),
        (["{images,masks}"], "images is a class", {"layout": "class"}, {"train": "images masks"}),
        (["{10253,10254,9383}/{0,1}"], r'"\*/class" for the classes 0, 1', {"layout": "*/class"}, {"train": "0 1"}),
        (
            ["{a,b}/{train,test}/{cat,dog}"],
            "above or below",
            {"layout": "*/split/class"},
            {"train": CAT_AND_DOG, "test": CAT_AND_DOG},
        ),
        (
            ["{train,train_masks,test}/{cat,dog}"],
            "could be the train",
            {"ignore": ["*_masks"]},
            {"train": CAT_AND_DOG, "test": CAT_AND_DOG},
        ),
        (["{cat,dog}", "more/{cat,dog}"], "named like one class", {"ignore": ["more"]}, {"train": CAT_AND_DOG}),
    ],
)
def test_ambiguous_layout_is_rejected_without_an_explicit_setting(dataset, directories, message, options, expected):
    dataset.add_images(*expand_braces(*directories))
    with pytest.raises(InputError, match=message):
        dataset.discover_layout()
    assert dataset.read_classes(**options) == expected


@pytest.mark.parametrize("directories", ["{train,valid,test}", "{train_images,test_images}", "{pets_train,final_test}"])
def test_split_directories_without_labels_are_not_classes(dataset, directories):
    dataset.add_images(*expand_braces(directories))
    with pytest.raises(InputError, match="a directory for each class"):
        dataset.discover_layout()


@pytest.mark.parametrize("directories", ["{cat,dog}", "{train,test}/{cat,dog}"])
@pytest.mark.parametrize("copy_path", ["data", "backup/data"])
def test_copy_inside_the_dataset_is_ignored(dataset, tmp_path, directories, copy_path):
    dataset.add_images(*expand_braces(directories))
    expected = dataset.read_examples()
    shutil.move(shutil.copytree(dataset.root, tmp_path / "copy"), dataset.root / "copy")
    (dataset.root / copy_path).parent.mkdir(exist_ok=True)
    (dataset.root / "copy").rename(dataset.root / copy_path)
    assert dataset.read_examples() == expected
    ignore_reasons = [file.reason for file in dataset.discover_layout().ignored_files]
    assert ignore_reasons == ["copy of another directory"] * len(expected)


def test_copy_of_a_class_is_not_another_class(dataset):
    dataset.add_images("cat", "dog")
    shutil.copytree(dataset.root / "cat", dataset.root / "cat - Copy")
    with pytest.raises(InputError, match="cat - Copy is a copy of"):
        dataset.discover_layout()


def test_masks_beside_their_images_are_rejected_until_they_are_ignored(dataset):
    dataset.add_images("benign", "normal")
    expected = dataset.read_examples()
    dataset.write_file("benign/0_mask.png")
    dataset.write_file("benign/0_mask_1.png")
    with pytest.raises(InputError, match=r'task\.ignore: \["\*_mask\*"\]'):
        dataset.discover_layout()
    assert dataset.read_examples(ignore=["*_mask*"]) == expected


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("meta/test.json", '{"cat": ["cat/0"]}'),
        ("lists/test_list.mat", ""),
        ("setid.mat", ""),
        ("Data Split.xlsx", ""),
        ("train_test_split.txt", "11 0\n12 1\n"),
        ("info.json", '{"train": ["cat/0.png"], "test": ["cat/1.png"]}'),
    ],
)
def test_split_in_an_unread_file_is_rejected_unless_another_split_is_known(dataset, path, text):
    dataset.add_images("cat", "dog")
    dataset.write_file(path, text)
    with pytest.raises(InputError, match=r"own split.*task\.split_column"):
        dataset.discover_layout()
    assert dataset.read_classes(split_column=False) == {"train": CAT_AND_DOG}
    dataset.add_images("test/cat", "test/dog")
    assert dataset.read_classes() == {"train": CAT_AND_DOG, "test": CAT_AND_DOG}


@pytest.mark.parametrize("path", ["split.py", "test_results.json", "metadata.xlsx", "test.txt", "dataset_infos.json"])
def test_other_unread_files_are_only_ignored(dataset, path):
    dataset.add_images("cat", "dog")
    dataset.write_file(path, '{"test": {"accuracy": 0.75}}')
    assert dataset.read_classes() == {"train": CAT_AND_DOG}


def test_links_are_followed_but_loops_are_not(dataset, dataset_factory):
    outside = dataset_factory("outside")
    outside.add_images("dog")
    dataset.add_images("cat")
    link_targets = {"dog": outside.root / "dog", "cat/up": "..", "cat/top": "../..", "latest": "cat", "self": "self"}
    for link, target in link_targets.items():
        (dataset.root / link).symlink_to(target)
    assert Counter(dataset.read_examples().values()) == {("cat", "train"): 4, ("dog", "train"): 4}


def test_every_file_is_an_example_or_has_an_ignore_reason(dataset):
    dataset.add_images("train/cat", "train/dog", "test", count=10)
    for path in ("train/cat/a.HEIC", "train/dog/b.heif", "README.md", "train/cat/._0.png", "cover.png"):
        dataset.write_file(path)
    (dataset.root / "notes.txt").write_bytes("café".encode("latin-1"))
    layout = dataset.discover_layout()
    files = [str(file) for file in dataset.root.rglob("*") if file.is_file()]
    assert sorted(layout.source_files + [file.path for file in layout.ignored_files]) == sorted(files)
    assert len(layout.examples) == 22
    assert layout.describe_ignored_files().splitlines()[0] == (
        f"ignored 10 files (test or prediction image without a label), such as {dataset.root}/test/0.png"
    )


def test_format1_layout_still_reads_trainset_as_a_class(dataset):
    dataset.add_images(*expand_braces("{trainset,testset}/{cat,dog}"))
    examples = format1_layouts.read_layout(dataset.root).examples
    assert {example.label for example in examples} == {"testset", "trainset"}
