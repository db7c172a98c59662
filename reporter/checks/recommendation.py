"""The recommendation of a model, from the paired tests and the findings."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from reporter.checks.decisions import is_better_than_random
from reporter.results import Results
from reporter.results.checks import MIN_USEFUL_AUC, Check, Scope
from reporter.results.comparisons import (
    Blocker,
    Comparison,
    ComparisonOutcome,
    PairedTest,
    Recommendation,
    RecommendedAction,
    Verdict,
)

_OUTCOME_BY_VERDICT: dict[Verdict, ComparisonOutcome] = {
    "better": "better",
    "ahead by a small margin": "small_lead",
    "equivalent": "equivalent",
    "identical": "identical",
    "inconclusive": "inconclusive",
}
_BLOCKER_BY_DEFICIT_SCOPE: dict[Scope, Blocker] = {
    "period": "worse_in_latest_periods",
    "segment": "worse_within_segments",
}


@dataclass(frozen=True)
class _PairResult:
    """The comparison of two models on the criterion; the fields are those of `Recommendation`."""

    outcome: ComparisonOutcome
    leader: str | None
    decided_by_auc: bool = False
    auc_disagrees: bool = False

    @property
    def winner(self) -> str | None:
        """`leader` if it is significantly better, else None."""
        return self.leader if self.outcome == "better" else None


def recommend_model(results: Results) -> Recommendation | None:
    """Return the recommendation from the checked `results`; None without a comparison."""
    if len(results.models) < 2 or results.is_drift_report:
        return None
    selector, champion = _ModelSelector(results), results.setup.champion
    return selector.select_best_model() if champion is None else selector.assess_champion(champion)


@dataclass(frozen=True)
class _ModelSelector:
    """Selects a candidate by pairwise comparison, and finds what blocks its recommendation."""

    results: Results

    def select_best_model(self) -> Recommendation:
        """Recommend the top-ranked model if it beats every other model and has no blocker."""
        candidate, *others = self._ranked_names
        close_rivals = self._list_close_rivals(candidate)
        rival = (close_rivals or others)[0]
        if close_rivals:
            blockers: list[Blocker] = [
                *self._find_candidate_blockers(candidate, rival),
                "no_clear_lead",
            ]
            return self._build_recommendation("select", candidate, rival, blockers)
        # A third model that leads in the latest periods or on value also rules the candidate out.
        rival = next(
            (
                name
                for name in others
                if self._find_deficit_blockers(candidate, name)
                or self._catches_less_value(candidate, name)
            ),
            rival,
        )
        return self._build_recommendation(
            "select", candidate, rival, self._find_blockers(candidate, rival)
        )

    def assess_champion(self, champion: str) -> Recommendation:
        """Recommend keeping `champion`, or replacing it with a challenger that beats it."""
        challengers = [name for name in self._ranked_names if name != champion]
        winners = [
            name for name in challengers if self._get_pair_result(name, champion).winner == name
        ]
        if winners:
            return self._choose_replacement(winners, champion)

        def find_blockers(rival: str) -> list[Blocker]:
            blockers = self._find_blockers(champion, rival)
            # A red finding is no reason to consider a challenger that is significantly worse.
            is_ahead = self._get_pair_result(champion, rival).winner == champion
            # Nor is an untested lead in value, which page 1 states as a caveat.
            ignored = ("catches_less_value", "red_finding" if is_ahead else None)
            return [blocker for blocker in blockers if blocker not in ignored]

        rival = next(filter(find_blockers, challengers), challengers[0])
        return self._build_recommendation("keep", champion, rival, find_blockers(rival))

    def _choose_replacement(self, winners: list[str], champion: str) -> Recommendation:
        eligible = [name for name in winners if not self._find_blockers(name, champion)]
        if not eligible:
            return self._build_recommendation(
                "replace", winners[0], champion, self._find_blockers(winners[0], champion)
            )
        # The best challenger overall may have fallen behind another in the latest periods.
        candidate, *others = eligible
        blocker: Blocker = "worse_in_latest_periods"
        overtaken_by = next(
            (name for name in others if blocker in self._find_deficit_blockers(candidate, name)),
            None,
        )
        return self._build_recommendation(
            "replace", candidate, champion, [blocker] if overtaken_by else [], overtaken_by
        )

    def _build_recommendation(
        self,
        action: RecommendedAction,
        candidate: str,
        rival: str,
        blockers: list[Blocker],
        overtaken_by: str | None = None,
    ) -> Recommendation:
        result = self._get_pair_result(candidate, rival)
        is_blocked_by_red = "red_finding" in blockers
        red_codes = self._find_exclusive_red_codes(candidate, rival) if is_blocked_by_red else []
        return Recommendation(
            action="undecided" if blockers else action,
            model=None if blockers else candidate,
            criterion=self._get_comparison(candidate, rival).criterion,
            blockers=blockers,
            candidate=candidate,
            rival=rival,
            outcome=result.outcome,
            leader=result.leader,
            decided_by_auc=result.decided_by_auc,
            auc_disagrees=result.auc_disagrees,
            red_codes=red_codes,
            overtaken_by=overtaken_by,
            close_rivals=self._list_close_rivals(candidate),
            order=self._ranked_names,
        )

    def _find_blockers(self, candidate: str, rival: str) -> list[Blocker]:
        blockers = self._find_candidate_blockers(candidate, rival)
        if self._find_exclusive_red_codes(candidate, rival):
            blockers.append("red_finding")
        blockers += self._find_deficit_blockers(candidate, rival)
        if self._catches_less_value(candidate, rival):
            blockers.append("catches_less_value")
        return blockers

    def _catches_less_value(self, candidate: str, rival: str) -> bool:
        """Return whether `rival` catches more exposure. Costs, if given, decide instead."""
        policy = self.results.policy
        if policy is None or self.results.setup.cost_fp is not None:
            return False
        if policy.is_ahead_on_value(rival, candidate):
            return True
        cutoff = self.results.model(rival).at_cutoff
        current = policy.get_capture(rival, "cutoff")
        proposed = policy.get_capture(candidate, "recommended")
        if cutoff is None or cutoff.source == "convention" or current is None or proposed is None:
            return False
        return current.flag_rate <= proposed.flag_rate and current.has_more_value_than(proposed)

    def _find_candidate_blockers(self, candidate: str, rival: str) -> list[Blocker]:
        """Return the blockers that apply to `candidate` however well `rival` performs."""
        pair, no_flag_cost = self._get_comparison(candidate, rival), self.results.data.no_flag_cost
        costs = [
            test.value_a if pair.a == candidate else test.value_b
            for test in pair.criterion_tests
            if test.measure == "cost"
        ]
        conditions: dict[Blocker, bool] = {
            "leakage": self.results.is_leakage_suspected(candidate),
            "no_better_than_chance": not is_better_than_random(self.results.model(candidate)),
            "reversed_rival": self._has_reversed_rival(candidate),
            "no_cost_saving": any(cost >= (no_flag_cost or 0) * (1 - 1e-9) for cost in costs),
        }
        return [blocker for blocker, is_blocking in conditions.items() if is_blocking]

    def _has_reversed_rival(self, candidate: str) -> bool:
        """Return whether another model, with its direction corrected, could rank as well."""
        auc_low = self.results.model(candidate).auc.low or 0
        return not self.results.is_reversal_suspected(candidate) and any(
            self.results.is_reversal_suspected(model.name) and 1 - (model.auc.low or 0) >= auc_low
            for model in self.results.models
        )

    def _find_deficit_blockers(self, candidate: str, rival: str) -> list[Blocker]:
        deficits = self._get_comparison(candidate, rival).deficits
        return [
            _BLOCKER_BY_DEFICIT_SCOPE[deficit.scope]
            for deficit in deficits
            if deficit.worse == candidate
        ]

    def _find_exclusive_red_codes(self, candidate: str, rival: str) -> list[str]:
        """Return the codes of the red findings of `candidate` that `rival` does not have."""
        # The model was built on the reference sample, which says little about its use.
        reference = ("sample", self.results.setup.reference_sample)
        red_checks = [
            check
            for check in self.results.checks
            if check.status == "red" and (check.scope, check.subject) != reference
        ]
        candidate_checks = [check for check in red_checks if check.model == candidate]
        rival_checks = [check for check in red_checks if check.model == rival]
        # A red band is redundant if the same code is red in another scope.
        non_band_codes = {check.code for check in candidate_checks if check.scope != "band"}
        codes = [
            check.code
            for check in candidate_checks
            if (check.scope != "band" or check.code not in non_band_codes)
            and not any(_is_covering_check(rival_check, check) for rival_check in rival_checks)
        ]
        return list(dict.fromkeys(codes))

    def _list_close_rivals(self, candidate: str) -> list[str]:
        others = [name for name in self._ranked_names if name != candidate]
        return [
            name for name in others if self._get_pair_result(candidate, name).winner != candidate
        ]

    @cached_property
    def _ranked_names(self) -> list[str]:
        """The model names, sorted by significant wins, then by leads of any size, then by AUC."""

        def count_leads(name: str) -> tuple[int, int]:
            pair_results = self._pair_results.values()
            win_count = sum(result.winner == name for result in pair_results)
            return win_count, sum(result.leader == name for result in pair_results)

        return sorted(self.results.ranking, key=count_leads, reverse=True)

    @cached_property
    def _pair_results(self) -> dict[frozenset[str], _PairResult]:
        return {
            frozenset((pair.a, pair.b)): self._decide_pair(pair)
            for pair in self.results.comparisons
        }

    def _get_pair_result(self, first: str, second: str) -> _PairResult:
        return self._pair_results[frozenset((first, second))]

    def _get_comparison(self, first: str, second: str) -> Comparison:
        pair = self.results.get_comparison(first, second)
        assert pair is not None
        return pair

    def _decide_pair(self, pair: Comparison) -> _PairResult:
        """Decide on the criterion; the AUC settles an inconclusive test if it agrees."""
        if not pair.criterion_tests:
            return _PairResult(_OUTCOME_BY_VERDICT[pair.verdict], pair.leader)
        result, auc_winner = _combine_tests(pair.criterion_tests), self._find_auc_winner(pair)
        if auc_winner is None or result.leader is None:
            return result
        if auc_winner != result.leader:
            return replace(result, auc_disagrees=pair.test != "mcnemar")
        if result.outcome == "inconclusive" and not pair.curves_cross:
            return _PairResult("better", auc_winner, decided_by_auc=True)
        return result

    def _find_auc_winner(self, pair: Comparison) -> str | None:
        if pair.test != "mcnemar":
            return pair.leader if pair.verdict == "better" else None
        # Labels have no AUC, but a score that ranks well beats labels that carry no information.
        for score_name, label_name in ((pair.a, pair.b), (pair.b, pair.a)):
            score_model, label_model = (
                self.results.model(score_name),
                self.results.model(label_name),
            )
            if (score_model.auc.low or 0) > MIN_USEFUL_AUC and not is_better_than_random(
                label_model
            ):
                return score_name
        return None


def _is_covering_check(check: Check, other: Check) -> bool:
    """Return whether `check` has the code of `other`, in the same scope or on all rows."""
    is_same_scope = check.scope == other.scope and (
        check.scope in ("period", "band")
        or (check.column, check.subject) == (other.column, other.subject)
    )
    return check.code == other.code and (check.scope == "overall" or is_same_scope)


def _combine_tests(tests: Sequence[PairedTest]) -> _PairResult:
    """Return the result of one test, or of the three tests of dominance between labels."""
    if len(tests) == 1:
        return _PairResult(_OUTCOME_BY_VERDICT[tests[0].verdict], tests[0].leader)
    recall, false_positive_rate, balanced_accuracy = tests
    rate_tests = (recall, false_positive_rate)
    for test, other_test in (rate_tests, rate_tests[::-1]):
        if test.verdict != "better":
            continue
        # With few events, a large loss of recall can be insignificant, so test the sum too.
        is_outweighed = (
            balanced_accuracy.verdict == "better" and balanced_accuracy.leader == test.leader
        )
        is_not_worse = other_test.leader in (None, test.leader) or (
            is_outweighed and not other_test.difference.is_significantly_different(0)
        )
        if is_not_worse:
            return _PairResult("better", test.leader)
        return _PairResult("trade_off", balanced_accuracy.leader)
    verdicts = {test.verdict for test in rate_tests}
    if verdicts == {"identical"}:
        return _PairResult("identical", balanced_accuracy.leader)
    if verdicts <= {"identical", "equivalent"}:
        return _PairResult("equivalent", balanced_accuracy.leader)
    return _PairResult("inconclusive", balanced_accuracy.leader)
