from sliceloop.report.classifier import best_model


def test_the_best_model_is_set_against_the_next():
    models = {
        "cnn": {"accuracy": 0.8, "recall": {"embb": 0.8}},
        "mine": {"accuracy": 0.9, "recall": {"embb": 1.0, "urllc": 0.8, "mmtc": None}},
        "unscored": {"accuracy": None, "recall": {}},
    }
    assert best_model(models) == (
        "mine has the best accuracy, 0.900, against 0.800 for cnn. "
        "Its least recall is 0.800, for urllc."
    )
