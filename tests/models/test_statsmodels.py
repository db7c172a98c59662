"""statsmodels results give the library's own probabilities and coefficients."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula
import statsmodels.formula.api as smf
from sklearn.metrics import log_loss

from reporter.commands.predict import write_predictions
from tests.support import capture_error, compute_model_results, make_features_frame

FRAME = make_features_frame(rows=150).sample(frac=1, random_state=0)
FRAME = FRAME.assign(**{"job type": ["a", "b", "c"] * 50, "band": [1, 5] * 75})
INPUTS = FRAME[["strong", "mild"]]
BINOMIAL = sm.families.Binomial()
FORMULA = 'y ~ np.exp(strong / 4) + center(mild) + Q("job type") + C(band)'


@pytest.fixture(params=["patsy", "formulaic"])
def formula_engine(request, monkeypatch):
    monkeypatch.setattr(statsmodels.formula.options, "formula_engine", request.param)


def get_coefficients(model):
    return {coefficient.term: coefficient.value for coefficient in model.fit.coefficients}


def test_formula_with_transforms_and_categories(formula_engine):
    results = smf.logit(FORMULA, FRAME).fit(disp=0)
    frame = FRAME.astype({"job type": pd.CategoricalDtype(["c", "unused", "b", "a"])})
    model = compute_model_results(frame, models=results)
    assert model.name == "Logit"
    assert model.log_loss.value == pytest.approx(-results.llf / len(FRAME))
    assert get_coefficients(model) == pytest.approx(results.params.drop("Intercept").to_dict())
    assert all(coefficient.odds_ratio for coefficient in model.fit.coefficients)
    features = [importance.feature for importance in model.fit.importances]
    assert (features[0], set(features)) == ("strong", {"strong", "mild", "job type", "band"})
    assert model.fit.properties["formula"] == FORMULA
    assert model.fit.libraries == {"statsmodels": statsmodels.__version__}


def test_blanks_and_unseen_levels_are_errors(formula_engine):
    results = smf.logit(FORMULA, FRAME).fit(disp=0)
    frame = FRAME.copy()
    frame.loc[[3, 4], "mild"] = np.nan
    frame.loc[7, "job type"] = None
    message = capture_error(frame, models=results)
    assert 'for 3 of 150 rows, which have blanks in "mild" and "job type"' in message
    frame.loc[9, "job type"] = "new"
    assert 'no coefficient for "new" in "job type"' in capture_error(frame, models=results)


@pytest.mark.parametrize("uses_arrays", [False, True])
def test_array_interface_adds_the_constant(uses_arrays):
    matrix = sm.add_constant(INPUTS, prepend=False)
    results = sm.Probit(FRAME.y, matrix.to_numpy() if uses_arrays else matrix).fit(disp=0)
    keys = {"features": list(INPUTS)} if uses_arrays else {}
    if uses_arrays:
        assert "fitted without column names" in capture_error(FRAME, models=results)
    model = compute_model_results(FRAME, models=results, **keys)
    assert model.log_loss.value == pytest.approx(-results.llf / len(FRAME))
    expected = dict(zip(INPUTS, np.asarray(results.params), strict=False))
    assert get_coefficients(model) == pytest.approx(expected)
    assert not any(coefficient.odds_ratio for coefficient in model.fit.coefficients)


@pytest.mark.parametrize(("negative", "positive"), [(False, True), ("good", "bad"), ("a", "b")])
def test_glm_on_labels_is_oriented_to_the_positive_class(negative, positive):
    expected = smf.logit("y ~ strong", FRAME).fit(disp=0)
    frame = FRAME.assign(y=np.where(FRAME.y == 1, positive, negative))
    results = smf.glm("y ~ strong", frame, family=BINOMIAL).fit()
    model = compute_model_results(frame, models=results, positive=positive)
    assert model.log_loss.value == pytest.approx(-expected.llf / len(FRAME))
    assert get_coefficients(model) == pytest.approx({"strong": expected.params["strong"]})


def test_multinomial_logit():
    frame = make_features_frame(rows=150, classes=3)
    matrix = sm.add_constant(frame[["strong", "mild"]])
    results = sm.MNLogit(frame.y, matrix).fit(disp=0)
    model = compute_model_results(frame, models=results)
    assert model.log_loss.value == pytest.approx(log_loss(frame.y, results.predict(matrix)))
    largest = model.fit.coefficients[0]
    assert (largest.term, largest.label) == ("strong", "c02")
    assert largest.value == pytest.approx(results.params.loc["strong", 1])


@pytest.mark.parametrize("has_formula", [False, True])
def test_pickle_without_training_data_scores_new_rows(tmp_path, has_formula):
    array_model = sm.Logit(FRAME.y, sm.add_constant(INPUTS))
    results = (smf.logit("y ~ strong + C(band)", FRAME) if has_formula else array_model).fit(disp=0)
    expected = results.predict()
    model_path, data_path, out = (tmp_path / name for name in ("m.pkl", "new.csv", "out.csv"))
    results.save(model_path, remove_data=True)
    FRAME.drop(columns="y").to_csv(data_path, index=False)
    # `remove_data` discards the column names of the array interface.
    features = () if has_formula else list(INPUTS)
    write_predictions(model_path, data_path, out, features=features, trust_pickle=True)
    np.testing.assert_allclose(pd.read_csv(out).score, expected)


@pytest.mark.parametrize(
    ("make_source", "message"),
    [
        (lambda: sm.OLS(FRAME.y, INPUTS).fit(), "OLS, which is not a supported classifier"),
        (lambda: sm.GLM(FRAME.y, INPUTS).fit(), "Gaussian GLM, which is not a supported"),
        (lambda: sm.Logit(FRAME.y, INPUTS), "not the results of a fit"),
        (lambda: sm.GLM(FRAME.y, INPUTS, BINOMIAL, offset=FRAME.noise).fit(), "with an offset"),
        (lambda: smf.logit("y ~ mild + FRAME.strong", FRAME).fit(disp=0), "a Python variable"),
    ],
)
def test_unsupported_models_are_rejected(make_source, message):
    assert message in capture_error(FRAME, models=make_source())


def test_nullable_dtypes(formula_engine):
    frame = FRAME.assign(flag=FRAME.mild > 0)
    results = smf.logit("y ~ strong + flag + C(band)", frame).fit(disp=0)
    model = compute_model_results(frame.convert_dtypes(), models=results)
    assert model.log_loss.value == pytest.approx(-results.llf / len(frame))
    assert not model.fit.parameters


def test_two_response_columns_without_names_are_rejected():
    results = sm.GLM(pd.get_dummies(FRAME.y, dtype=float), INPUTS, family=BINOMIAL).fit()
    results.remove_data()
    error = capture_error(FRAME, models={"glm": results}, features=list(INPUTS))
    assert "the class that it predicts is unknown" in error
