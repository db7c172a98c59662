from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sklearn.metrics import brier_score_loss, roc_auc_score

from reporter.results import Results
from tests.support import capture_error, compute_model_results, compute_results

VECTOR_UDT = pa.struct(
    {
        "type": pa.int8(),
        "size": pa.int32(),
        "indices": pa.list_(pa.int32()),
        "values": pa.list_(pa.float64()),
    }
)


def draw_vectors(class_count=2, row_count=200):
    """Return labels and their probability vectors, of which the first ten are one-hot."""
    rng = np.random.default_rng(class_count)
    vectors = rng.dirichlet(np.ones(class_count), row_count)
    vectors[:10] = np.eye(class_count)[np.arange(10) % class_count]
    return np.array([rng.choice(class_count, p=vector) for vector in vectors]), vectors


def format_spark_vector(vector):
    if vector.max() == 1:
        return f"({len(vector)},[{vector.argmax()}],[1.0])"
    return f"[{','.join(map(str, vector))}]"


def build_vector_struct(vector):
    if vector.max() == 1:
        return {"type": 0, "size": len(vector), "indices": [vector.argmax()], "values": [1.0]}
    return {"type": 1, "values": vector}


def write_csv(labels, cells, name="scores.csv"):
    pd.DataFrame({"y": labels, "p": list(cells)}).to_csv(name, index=False)
    return name


def write_parquet(labels, cells, data_type):
    pq.write_table(pa.table({"y": labels, "p": pa.array(cells, data_type)}), "scores.parquet")
    return "scores.parquet"


SOURCES = {
    "spark_text": lambda y, p: write_csv(y.astype(float), map(format_spark_vector, p)),
    "python_text": lambda y, p: write_csv(y, p.tolist()),
    "numpy_text": lambda y, p: write_csv(y, p),
    "list": lambda y, p: write_parquet(y, list(p), pa.list_(pa.float64())),
    "large_list": lambda y, p: write_parquet(y, list(p), pa.large_list(pa.float64())),
    "fixed_list": lambda y, p: write_parquet(y, list(p), pa.list_(pa.float64(), p.shape[1])),
    "udt": lambda y, p: write_parquet(y, list(map(build_vector_struct, p)), VECTOR_UDT),
    "arrays": lambda y, p: pd.DataFrame({"y": y, "p": list(p.astype(np.float32))}),
}


@pytest.mark.parametrize("source", SOURCES)
def test_score_is_the_element_of_the_positive_class(source):
    labels, vectors = draw_vectors()
    model = compute_model_results(SOURCES[source](labels, vectors), scores="p")
    assert model.auc.value == pytest.approx(roc_auc_score(labels, vectors[:, 1]))
    assert model.kind == "probability"


@pytest.mark.parametrize("source", ["spark_text", "udt"])
def test_class_scores_are_all_elements(source):
    labels, vectors = draw_vectors(3)
    model = compute_model_results(SOURCES[source](labels, vectors), class_scores="m=p")
    assert model.auc.value == pytest.approx(roc_auc_score(labels, vectors, multi_class="ovr"))


def test_positive_class_zero_selects_the_first_element():
    labels, vectors = draw_vectors()
    model = compute_model_results(SOURCES["list"](labels, vectors), scores="p", positive="0")
    assert model.auc.value == pytest.approx(roc_auc_score(labels == 0, vectors[:, 0]))


@pytest.mark.parametrize("names", [["yes", "no"], [True, False], [1, -1]])
def test_other_labels_require_an_explicit_order(names):
    labels, vectors = draw_vectors()
    data = write_csv(np.array(names)[labels], map(format_spark_vector, vectors))
    assert "element order of the vectors" in capture_error(data, scores="p")
    model = compute_model_results(data, models=[{"score": "p", "classes": list(map(str, names))}])
    assert model.auc.value == pytest.approx(roc_auc_score(labels == 0, vectors[:, 0]))


@pytest.mark.parametrize(
    ("cell", "problem"),
    [
        ("[0.2,0.3,0.5]", "has size 3, but there are 2 classes"),
        ("[]", "has size 0"),
        ("(999999999,[1],[1.0])", "has size 999999999"),
        ("(2,[2],[1.0])", "increasing indices"),
        ("(2,[1,1],[0.5,0.5])", "increasing indices"),
        ("(2,[0,1],[1.0])", "one value for each index"),
        ("[0.2,,0.8]", "is not a vector"),
        ("0.3", "is not a vector"),
        ("[0.1,1e999]", "absolute value"),
        ("[0.1,7]", "is not between 0 and 1"),
    ],
)
def test_invalid_vector_is_located(cell, problem):
    labels, vectors = draw_vectors()
    cells = list(map(format_spark_vector, vectors))
    cells[40] = cell
    message = capture_error(write_csv(labels, cells), scores="p")
    assert f'scores.csv, line 42, column "p": "{cell}"' in message
    assert problem in message


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"reverse_scores": "p"}, "holds vectors"),
        ({"class_scores": "m=s"}, "does not hold a vector"),
        ({"models": [{"score": "s", "classes": [1, 0]}]}, "does not hold a vector"),
        ({"models": [{"score": "p", "classes": [1, 2]}]}, "do not name each of the classes"),
        ({"models": [{"score": "p", "classes": [0, 1, 2]}]}, "`score` requires two"),
        ({"models": [{"score": "s", "confidence": "s"}]}, "confidence requires predicted"),
        ({"models": [{"predicted": "y", "confidence": "s", "kind": "rank"}]}, "the kind rank"),
    ],
)
def test_inapplicable_keys_are_rejected(keys, expected):
    labels, vectors = draw_vectors()
    frame = pd.DataFrame({"y": labels, "p": list(vectors), "s": vectors[:, 1]})
    assert expected in capture_error(frame, **keys)


def test_stacked_vectors_with_blanks_verify_from_saved_data(command):
    labels, vectors = draw_vectors()
    write_csv(labels[:100], ["", *map(format_spark_vector, vectors[1:100])])
    write_parquet(labels[100:], [*map(build_vector_struct, vectors[100:-1]), None], VECTOR_UDT)
    options = "--target y --score p --save-data --format html --out out"
    command(f"run scores.csv scores.parquet {options}")
    expected = roc_auc_score(labels[1:-1], vectors[1:-1, 1])
    assert Results.read(Path("out")).models[0].auc.value == pytest.approx(expected)
    command("verify out --data out/data.parquet")


@pytest.mark.parametrize(("kind", "scale"), [("probability", 1), ("percent", 100)])
def test_confidence_becomes_the_probability_of_the_positive_class(kind, scale):
    labels, vectors = draw_vectors()
    predicted = pd.Series(vectors.argmax(axis=1), dtype="Int64").mask(lambda s: s.index == 0)
    frame = pd.DataFrame({"y": labels, "label": predicted, "c": scale * vectors.max(axis=1)})
    entry = {"predicted": "label", "confidence": "c", "kind": kind}
    model = compute_model_results(frame, models=[entry])
    assert model.auc.value == pytest.approx(roc_auc_score(labels[1:], vectors[1:, 1]))
    assert model.brier.value == pytest.approx(brier_score_loss(labels[1:], vectors[1:, 1]))


def test_long_form_pivots_vectors():
    labels, vectors = draw_vectors()
    frames = [
        pd.DataFrame({"id": range(len(labels)), "y": labels, "model": name, "p": list(values)})
        for name, values in {"a": vectors, "b": vectors[::-1]}.items()
    ]
    results = compute_results(pd.concat(frames)[1:], scores="p", model_column="model", id="id")
    expected = [roc_auc_score(labels[1:], values[1:, 1]) for values in (vectors, vectors[::-1])]
    assert [model.auc.value for model in results.models] == pytest.approx(expected)
