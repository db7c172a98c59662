"""The threads that fits and predictions use."""

import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from threadpoolctl import ThreadpoolController

from reporter.models import sklearn_predictor, training
from reporter.models.estimator_spec import EstimatorSpec
from reporter.models.training_runner import TrainingRunner
from tests.support import compute_model_results, compute_results, make_features_frame


class CustomClassifier(GaussianNB):
    """An estimator that is not known to be thread-safe."""


def test_fits_and_predictions_use_one_native_thread(monkeypatch):
    monkeypatch.setattr(sklearn_predictor, "CHUNK_SIZE", 200)
    controller = ThreadpoolController()
    thread_counts, fit_threads = set(), {}

    def get_thread_counts():
        return {library["num_threads"] for library in controller.info()}

    def record_calls(estimator_class, name):
        method = getattr(estimator_class, name)

        def call_method(self, X, *arguments):
            thread_counts.update(get_thread_counts())
            if name == "fit":
                fit_threads.setdefault(estimator_class, set()).add(threading.current_thread())
            return method(self, X, *arguments)

        monkeypatch.setattr(estimator_class, name, call_method)

    for estimator_class in (HistGradientBoostingClassifier, CustomClassifier):
        record_calls(estimator_class, "fit")
        record_calls(estimator_class, "predict_proba")
    models = {"boosting": HistGradientBoostingClassifier(max_iter=2), "custom": CustomClassifier()}
    with controller.limit(limits=2):
        compute_results(make_features_frame(), models=models, calibrate="sigmoid", robustness=True)
        assert get_thread_counts() == {2}
    assert thread_counts == {1}
    assert fit_threads[CustomClassifier] == {threading.current_thread()}
    assert threading.current_thread() not in fit_threads[HistGradientBoostingClassifier]


def test_forest_does_not_depend_on_thread_count(monkeypatch):
    def train_forest(thread_count):
        monkeypatch.setattr(training, "THREAD_COUNT", thread_count)
        models = "forest:n_estimators=8,min_samples_leaf=7"
        return compute_model_results(make_features_frame(), models=models)

    assert train_forest(1) == train_forest(24)


def test_liblinear_is_not_fitted_in_parallel():
    specs = [
        EstimatorSpec("default", LogisticRegression()),
        EstimatorSpec("fixed", LogisticRegression(solver="liblinear")),
        EstimatorSpec("searched", LogisticRegression(), grid={"solver": ("lbfgs", "liblinear")}),
    ]
    assert [spec.supports_parallel_fits for spec in specs] == [True, False, False]


def test_concurrent_run_does_not_hide_convergence_warning():
    is_fitting, is_scoring, has_warned = (threading.Event() for _ in range(3))

    class Diverging(GaussianNB):
        def fit(self, X, y):
            if not is_fitting.is_set():
                is_fitting.set()
                # The timeout expires if the other run waits for this one.
                is_scoring.wait(timeout=0.5)
                warnings.warn("max_iter was reached", ConvergenceWarning, stacklevel=1)
                has_warned.set()
            return super().fit(X, y)

    class Converging(GaussianNB):
        def predict_proba(self, X):
            is_scoring.set()
            assert has_warned.wait(timeout=30)
            return super().predict_proba(X)

    frame = make_features_frame(100)
    with ThreadPoolExecutor(1) as executor:
        diverging = executor.submit(compute_model_results, frame, models={"a": Diverging()}, cv=2)
        assert is_fitting.wait(timeout=30)
        converging = compute_model_results(frame, models={"b": Converging()}, cv=2)
    assert (diverging.result().fit.converged, converging.fit.converged) == (False, True)


def test_scoring_of_previous_model_does_not_hide_convergence_warning(monkeypatch):
    is_scoring, has_warned = threading.Event(), threading.Event()
    fit, predict_proba = LogisticRegression.fit, GaussianNB.predict_proba

    def fit_during_scoring(self, X, y):
        assert is_scoring.wait(timeout=30)
        return fit(self, X, y)

    def score_until_trained(self, X):
        is_scoring.set()
        assert has_warned.wait(timeout=30)
        return predict_proba(self, X)

    def fit_folds(self, data_split, fit_folds=training.Trainer.fit_folds):
        fits = fit_folds(self, data_split)
        if is_scoring.is_set():
            has_warned.set()
        return fits

    monkeypatch.setattr(LogisticRegression, "fit", fit_during_scoring)
    monkeypatch.setattr(GaussianNB, "predict_proba", score_until_trained)
    monkeypatch.setattr(training.Trainer, "fit_folds", fit_folds)
    filters = list(warnings.filters)
    results = compute_results(make_features_frame(), models=["bayes", "logistic:max_iter=1"])
    assert [model.fit.converged for model in results.models] == [True, False]
    assert warnings.filters == filters


def test_no_library_ignores_convergence_warning_while_models_train(monkeypatch):
    # The filters are global, and a thread that restores them can make another's permanent.
    ignored_categories, add_filter = set(), warnings.simplefilter
    train_models = TrainingRunner._train_models

    def record_filter(action, category=Warning, *arguments, **keywords):
        if action == "ignore" and issubclass(ConvergenceWarning, category):
            ignored_categories.add(category)
        add_filter(action, category, *arguments, **keywords)

    def train_and_record(*arguments):
        with monkeypatch.context() as patch:
            patch.setattr(warnings, "simplefilter", record_filter)
            return train_models(*arguments)

    monkeypatch.setattr(TrainingRunner, "_train_models", train_and_record)
    frame = make_features_frame()
    frame = frame.assign(
        mild=frame.mild.mask(frame.noise > 1),
        region=["north", "south", None] * 100,
        opened=pd.date_range("2020-01-01", periods=len(frame)),
    )
    compute_results(frame, models=["tree", "logistic"], save_models=True)
    assert not ignored_categories
