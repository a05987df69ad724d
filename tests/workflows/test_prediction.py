from pathlib import PureWindowsPath

import pytest

import dhdp
from dhdp.workflows.prediction import predict_labels, remove_common_ancestor


@pytest.mark.parametrize(
    "paths, expected",
    [
        ([r"C:\data\a\1.jpg", r"c:\data\b"], ["a/1.jpg", "b"]),
        ([r"C:\data\1.jpg"], ["1.jpg"]),
        ([r"C:\data\1.jpg", r"D:\data\1.jpg"], ["C/data/1.jpg", "D/data/1.jpg"]),
        (["E:\\", r"\\server\share\photos"], ["E", "server_share/photos"]),
    ],
)
def test_mask_names_for_windows_paths(paths, expected):
    relative_paths = remove_common_ancestor(list(map(PureWindowsPath, paths)))
    assert [path.as_posix() for path in relative_paths] == expected


def test_an_error_that_only_mentions_an_image_is_not_attributed_to_it(
    default_classifier, sample_split, tmp_path, monkeypatch
):
    def raise_error(self, images):
        raise ValueError(f"internal failure near {images[0]}")

    dhdp.save(default_classifier, tmp_path / "model")
    monkeypatch.setattr(dhdp.ThemeClassifier, "predict_proba", raise_error)
    with pytest.raises(ValueError, match="internal failure"):
        list(
            predict_labels(
                dhdp.load(tmp_path / "model"), tmp_path / "model", sample_split[1].images
            )
        )
