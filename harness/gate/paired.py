"""The verdict from pairs of processes whose rounds were interleaved."""

import math
from collections.abc import Sequence
from statistics import NormalDist, fmean, median

from harness.gate.statistics import (
    LOOKS,
    MIN_SPREAD,
    PAIRED_LOOKS,
    Interval,
    TimingResult,
    bounded,
    processes_to_settle,
    result_of,
    stdev,
    tails,
    typical,
    variance,
    verdict_of,
)
from harness.results.run import Pair
from harness.shared.messages import Measurement

# When a pair's rounds end. These trade time for precision, and cannot change the error rates,
# because the interval comes from the spread between pairs.
MIN_ROUNDS = 12
SLOW_ROUNDS = 3
"""The rounds that a benchmark gets if MIN_ROUNDS would take longer than PAIR_SECONDS."""
TARGET_ERROR = 1 / 6
"""They end once their standard error is this share of the threshold,"""
ACCEPTABLE_ERROR = 1 / 3
"""or this share, once they have taken as long as the benchmark's set-up,"""
PAIR_SECONDS = 1.0
"""or after this many seconds, or as many as the set-up took, up to twice this."""
OUTLIER_DEVIATIONS = 5
"""A pair this many robust standard deviations from the median is an outlier. Normal noise lies
that far out under once in a million."""
MIN_PAIRS_TO_CLIP = 6
"""With fewer, the median absolute deviation is too rough to tell an outlier."""
SERVER_BIAS = 0.007
"""The standard deviation of the bias that the pairs of two fork servers share, as
benchmarks/small_run.py measured it."""
PAIRS_A_SERVER = 10
"""How many of the shortest pairs a server forks before it is replaced."""
TRIM = 0.2
"""The share of the rounds' ratios that the trimmed mean leaves out at each end."""
TAIL = 0.02
"""A pair has a tail of slow calls if its mean ratio is this far above its trimmed one. By chance,
about one pair in ten has on a shared host."""


def trimmed_ratio(rounds: Sequence[tuple[float, float]]) -> tuple[float, float]:
    """The trimmed mean of the rounds' ratios, and the standard error of its log."""
    logs = sorted(math.log(new / old) for new, old in rounds)
    cut = int(TRIM * len(logs))
    middle = logs[cut : len(logs) - cut]
    if len(middle) < 2:
        return math.exp(middle[0]), 0.0
    winsorized = [middle[0]] * cut + middle + [middle[-1]] * cut
    return math.exp(fmean(middle)), stdev(winsorized) * math.sqrt(len(logs)) / len(middle)


def mean_ratio(rounds: Sequence[tuple[float, float]]) -> tuple[float, float]:
    """The candidate's mean time over the reference's, and the standard error of its log."""
    new, old = map(fmean, zip(*rounds, strict=True))
    if len(rounds) < 2:
        return new / old, 0.0
    return new / old, stdev([a / new - b / old for a, b in rounds]) / math.sqrt(len(rounds))


def rounds_suffice(
    rounds: Sequence[tuple[float, float]], spent: float, set_up: float, threshold: float
) -> bool:
    """Whether to stop, after `spent` seconds: a fresh pair, at `set_up`, would tell more."""
    if spent >= min(max(set_up, PAIR_SECONDS), 2 * PAIR_SECONDS):
        return len(rounds) >= SLOW_ROUNDS
    if len(rounds) < MIN_ROUNDS or len(rounds) % 4:
        return False
    allowed = ACCEPTABLE_ERROR if spent >= set_up else TARGET_ERROR
    mean, trimmed = mean_ratio(rounds), trimmed_ratio(rounds)
    _, error = mean if math.log(mean[0] / trimmed[0]) > TAIL else trimmed
    return error <= allowed * threshold


def summarise_pair(
    rounds: Sequence[tuple[float, float]],
    new: Measurement,
    old: Measurement,
    cores: int,
    *,
    live: bool,
    fresh: bool,
) -> Pair:
    """A Pair from its rounds, and from what the candidate and the reference each measured."""
    rounds = rounds or [(new.seconds, old.seconds)]
    (ratio, error), trimmed = mean_ratio(rounds), trimmed_ratio(rounds)
    reference = fmean(old for _, old in rounds)
    return Pair(
        seconds=reference * ratio,
        reference_seconds=reference,
        error=error,
        trimmed_ratio=trimmed[0],
        trimmed_error=trimmed[1],
        rounds=len(rounds),
        cores=cores,
        live=live,
        method=new.method,
        fresh=fresh,
        compile_seconds=new.compile_seconds,
        reference_compile_seconds=old.compile_seconds,
        first_call_seconds=new.first_call_seconds,
        reference_first_call_seconds=old.first_call_seconds,
        peak_bytes=new.peak_bytes,
        reference_peak_bytes=old.peak_bytes,
    )


def paired_interval(
    changes: Sequence[float], benchmarks: int, count: int | None = None, floor: float = 0.0
) -> Interval:
    """The interval for the mean log ratio; with `count`, as it would be with that many pairs.

    `floor` is the variance that the rounds alone put into one pair, and so the least it can have.
    """
    count = count or len(changes)
    chances = tails(benchmarks, PAIRED_LOOKS)

    def interval(values: Sequence[float]) -> Interval:
        spread = max(variance(values) if len(values) > 1 else 0.0, floor, MIN_SPREAD**2)
        return bounded(fmean(values), math.sqrt(spread / count), max(count - 1, 1), chances)

    plain = interval(changes)
    if len(changes) < MIN_PAIRS_TO_CLIP:
        return plain
    # One outlier must not hide what the others prove. But a slow one counts in full against a
    # pass, because a stack may be slow in only some of its processes.
    middle = median(changes)
    deviation = 1.4826 * median(abs(change - middle) for change in changes)  # as for a normal
    margin = OUTLIER_DEVIATIONS * max(deviation, math.sqrt(floor), MIN_SPREAD)
    least, most = middle - margin, middle + margin
    clipped = interval([min(max(change, least), most) for change in changes])
    high = min(plain.high, interval([max(change, least) for change in changes]).high)
    return Interval(min(clipped.estimate, high), min(clipped.low, high), high)


def time_interval(pairs: Sequence[Pair], benchmarks: int, count: int | None = None) -> Interval:
    """The interval for the ratio of the mean costs.

    A pause of the host spoils a mean, so the trimmed ratios stand for the means while they agree.
    They do not if a third of the pairs have a tail, or if the tails come to much on average.
    """
    means = [(math.log(p.seconds / p.reference_seconds), p.error) for p in pairs]
    trimmed = [
        (math.log(pair.trimmed_ratio), pair.trimmed_error) if pair.trimmed_ratio else mean
        for pair, mean in zip(pairs, means, strict=True)
    ]
    excess = [mean - robust for (mean, _), (robust, _) in zip(means, trimmed, strict=True)]
    has_tail = 3 * sum(value > TAIL for value in excess) >= len(pairs) or fmean(excess) > 2 * TAIL
    changes, errors = zip(*(means if has_tail else trimmed), strict=True)
    found = paired_interval(changes, benchmarks, count, fmean(error**2 for error in errors))
    servers = max((count or len(pairs)) / PAIRS_A_SERVER, 1)
    bias = SERVER_BIAS * fmean(pair.shared_servers for pair in pairs) / math.sqrt(servers)
    under, over = (NormalDist().inv_cdf(1 - tail) * bias for tail in tails(benchmarks, (1, 1)))
    return Interval(
        found.estimate,
        found.estimate - math.hypot(found.estimate - found.low, under),
        found.estimate + math.hypot(found.high - found.estimate, over),
    )


def judge_paired(pairs: Sequence[Pair], threshold: float, benchmarks: int) -> TimingResult:
    """The verdict if measuring stopped now. A pair is one sample, however many rounds it had."""
    limit = math.log1p(threshold)
    change = time_interval(pairs, benchmarks)
    if len(pairs) < LOOKS[0]:
        return result_of(change, "inconclusive", f"only {len(pairs)} of its pairs gave a timing")
    verdict = verdict_of(change, limit)
    if verdict != "inconclusive":
        # A regression is settled once it is as surely over the threshold as a pass is under it.
        over = change.estimate - (change.high - change.estimate) > limit
        return result_of(change, verdict, settled=verdict != "regression" or over)
    needed = processes_to_settle(lambda n: time_interval(pairs, benchmarks, n), len(pairs), limit)
    return result_of(change, verdict, "its interval straddles the threshold", needed=needed)


def typical_times(pairs: Sequence[Pair]) -> tuple[float, float]:
    return typical([p.seconds for p in pairs]), typical([p.reference_seconds for p in pairs])
