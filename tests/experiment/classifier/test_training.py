import pytest

import sliceloop as sl


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"budget": "quik"}, "quick"),
        ({"labels": "file"}, "files"),
        ({"model": "cn"}, "cnn"),
        ({"ues": {1: "urlc"}}, "urllc"),
    ],
)
def test_a_wrong_name_is_refused_before_any_input_is_read(tmp_path, options, cause):
    with pytest.raises(sl.UserError, match=cause):
        sl.train_classifier(str(tmp_path), str(tmp_path / "model.npz"), **options)
