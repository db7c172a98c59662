"""The searches and chunked sums of large inputs, against direct computations in NumPy."""

import threading

import numpy as np
import pytest

from reporter.caching import locked_cached_property
from reporter.concurrency import run_in_background
from reporter.predictions import Costs, Targets
from reporter.stats.counts import ScoreCounts
from reporter.stats.search import GuideTable, count_lower_edges, sort_with_indices
from reporter.stats.variance import CHUNK_SIZE, compute_mean_and_variance

DISTRIBUTIONS = {
    "normal": lambda rng: rng.normal(size=4000),
    "skewed": lambda rng: rng.random(4000) ** 40,
    "tied": lambda rng: rng.normal(size=4000).round(1),
    "constant": lambda rng: np.full(4000, 0.5),
    "signed_zeros": lambda rng: rng.choice([-5e-324, -0.0, 0.0, 5e-324], 4000),
    "dense_with_outliers": lambda rng: np.append([-1e100, 1e100], 1 + 1e-13 * rng.random(4000)),
}


@pytest.mark.parametrize("name", DISTRIBUTIONS)
@pytest.mark.parametrize("value_count", [1, 2, 1000])
def test_guide_table_matches_binary_search(name, value_count):
    keys = DISTRIBUTIONS[name](np.random.default_rng(0))
    values = np.unique(keys[:value_count])
    indices, is_tied = GuideTable(values).search_keys(keys)
    np.testing.assert_array_equal(indices, np.searchsorted(values, keys))
    np.testing.assert_array_equal(is_tied, np.isin(keys, values))


@pytest.mark.parametrize("name", DISTRIBUTIONS)
def test_vertex_counts_match_row_comparisons(name):
    rng = np.random.default_rng(0)
    scores = DISTRIBUTIONS[name](rng)[:300]
    is_positive, weights = rng.random(300) < 0.3, rng.random(300)
    thresholds = np.unique(scores[is_positive])[::-1, np.newaxis]
    score_counts = ScoreCounts.from_scores(scores, is_positive, weights)
    vertex_counts = score_counts.count_at_vertices(), score_counts.count_above_vertices(slice(None))
    masks = scores >= thresholds, scores > thresholds
    for counts, mask in zip(vertex_counts, masks, strict=True):
        assert counts.true_positives == pytest.approx(mask @ (weights * is_positive), abs=1e-9)
        assert counts.false_positives == pytest.approx(mask @ (weights * ~is_positive), abs=1e-9)


@pytest.mark.parametrize("is_weighted", [False, True])
def test_mean_and_variance_merge_chunks_with_different_means(is_weighted):
    rng, row_count = np.random.default_rng(0), 2 * CHUNK_SIZE + 7
    values = 1e6 + np.sort(rng.normal(size=row_count))
    counts, weights = np.ones((2, row_count))
    targets = Targets(np.zeros(row_count, dtype=np.int8))
    if is_weighted:
        counts, weights = rng.integers(1, 4, row_count).astype(float), rng.random(row_count)
        targets = Targets(targets.outcomes, counts, weights)
    mean = np.average(values, weights=counts * weights)
    variance = (counts * (weights * (values - mean)) ** 2).sum() / (counts @ weights) ** 2
    result = compute_mean_and_variance(targets, values.__getitem__)
    assert result == pytest.approx((mean, variance), rel=1e-9, abs=0)


def test_locked_cached_property_computes_instances_concurrently_and_once():
    barrier, calls = threading.Barrier(2, timeout=10), []

    class Holder:
        @locked_cached_property
        def value(self):
            calls.append(self)
            return barrier.wait()

    holders = [Holder(), Holder()]
    futures = [run_in_background(lambda holder=holder: holder.value) for holder in holders * 2]
    assert sorted(future.result() for future in futures) == [0, 0, 1, 1]
    assert len(calls) == 2


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize("edge_count", [0, 9, 127, 128, 300])
def test_count_lower_edges_matches_binary_search(edge_count, side):
    keys = np.append(np.random.default_rng(0).normal(size=40_000), [np.inf, -np.inf])
    edges = np.sort(keys[:edge_count])
    expected = np.searchsorted(edges, keys, side)
    np.testing.assert_array_equal(count_lower_edges(edges, keys, side), expected)


@pytest.mark.parametrize("max_code", [9, 10**12])
def test_dense_clusters_keep_the_order_of_the_codes(max_code):
    targets = Targets(np.zeros(4, dtype=np.int8), clusters=np.array([max_code, 2, 5, 2]))
    indices, cluster_count = targets.dense_clusters
    assert (indices.tolist(), cluster_count) == ([2, 0, 1, 0], 3)


@pytest.mark.parametrize("name", DISTRIBUTIONS)
@pytest.mark.parametrize("row_count", [0, 1, 70_000])
def test_sort_with_indices_matches_stable_argsort(name, row_count):
    values = np.resize(DISTRIBUTIONS[name](np.random.default_rng(0)), row_count)
    sorted_values, order = sort_with_indices(values)
    np.testing.assert_array_equal(order, np.argsort(values, kind="stable"))
    np.testing.assert_array_equal(sorted_values, np.sort(values))


@pytest.mark.parametrize("row_count", [50, CHUNK_SIZE, CHUNK_SIZE + 50])
def test_cumulative_costs_match_row_sums(row_count):
    rng = np.random.default_rng(0)
    scores, amounts, weights = rng.random((3, row_count))
    outcomes, thresholds = rng.integers(2, size=row_count), np.array([2, 0.9999, 0.5, 0])
    targets = Targets(outcomes, sampling_weights=weights)
    counts = ScoreCounts.from_costs(scores, targets, Costs(3.0, amounts))
    flagged, mask = counts.count_at_or_above(thresholds), scores >= thresholds[:, np.newaxis]
    assert flagged.true_positives == pytest.approx(mask @ (weights * amounts * outcomes), abs=1e-6)
    assert flagged.false_positives == pytest.approx(mask @ (weights * 3 * (1 - outcomes)), abs=1e-6)
