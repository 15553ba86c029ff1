"""Running totals of live answers: what a router has yet to report, and what the controller remembers."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from shunter.spec.formats.live import MAX_TALLIES, NOTHING, Moments, Tally

MIN_TIMED_TOKENS = 8  # fewer may arrive in one packet
MAX_TOKENS = 1e8  # beyond this, a server's count is nonsense

HALF_LIFE_SECONDS = 6 * 3600.0
MAX_WEIGHT = 500.0  # answers; a busy backend is judged by its latest

Work = tuple[str, str | None]  # a skill and a language


@dataclass(frozen=True)
class Sample:
    """Values that have been added up. `count` need not be whole, as old ones fade."""

    count: float = 0.0
    total: float = 0.0
    squares: float = 0.0

    @property
    def mean(self) -> float:
        return self.total / self.count

    @property
    def error(self) -> float:
        """The standard error of the mean."""
        return math.sqrt(max(0.0, self.squares / self.count - self.mean**2) / self.count)

    def __add__(self, other: "Sample") -> "Sample":
        return Sample(self.count + other.count, self.total + other.total, self.squares + other.squares)

    def scaled(self, factor: float) -> "Sample":
        return Sample(self.count * factor, self.total * factor, self.squares * factor)

    def followed_by(self, moments: Moments) -> "Sample":
        """The older values make room for the new."""
        new = Sample(*moments)
        if new.count >= MAX_WEIGHT:
            return new.scaled(MAX_WEIGHT / new.count)
        room = MAX_WEIGHT - new.count
        return (self.scaled(room / self.count) if self.count > room else self) + new


class Tallies:
    """A router's totals. Noting an answer is a few additions, and memory is bounded if nobody collects."""

    def __init__(self) -> None:
        self._sums: dict[tuple[str, str, str, str | None], tuple[Moments, Moments, Moments]] = {}

    def note(
        self, backend: str, model: str, work: Work, tokens_in: int, tokens_out: int, seconds: float | None
    ) -> None:
        """`seconds` is from the first token to the last. An answer with no token counts is passed over."""
        key = (backend, model, *work)
        if not (0 < tokens_in <= MAX_TOKENS and 0 < tokens_out <= MAX_TOKENS):
            return
        if key not in self._sums and len(self._sums) >= MAX_TALLIES:
            return
        read, written, pace = self._sums.get(key, (NOTHING, NOTHING, NOTHING))
        if seconds and tokens_out >= MIN_TIMED_TOKENS:
            pace = _plus(pace, seconds / (tokens_out - 1))
        self._sums[key] = _plus(read, tokens_in), _plus(written, tokens_out), pace

    def collect(self) -> list[Tally]:
        """Each answer is given once, so a report that is lost is never counted twice."""
        sums, self._sums = self._sums, {}
        return [
            Tally(
                backend=backend,
                model=model,
                skill=skill,
                language=language,
                input_tokens=read,
                output_tokens=written,
                seconds_per_token=pace,
            )
            for (backend, model, skill, language), (read, written, pace) in sums.items()
        ]


def _plus(moments: Moments, value: float) -> Moments:
    return moments[0] + 1, moments[1] + value, moments[2] + value * value


@dataclass(frozen=True)
class Live:
    """One backend's recent answers, from all routers."""

    model: str
    at: float
    tokens: Mapping[Work, tuple[Sample, Sample]] = field(default_factory=dict)  # read and written
    seconds_per_token: Sample = Sample()

    def aged(self, now: float) -> "Live":
        left = 0.5 ** ((now - self.at) / HALF_LIFE_SECONDS)
        tokens = {work: (read.scaled(left), out.scaled(left)) for work, (read, out) in self.tokens.items()}
        return Live(self.model, now, tokens, self.seconds_per_token.scaled(left))


class Recent:
    """The recent answers of one namespace's backends. Those of a model that has been replaced never count."""

    def __init__(self) -> None:
        self._backends: dict[str, Live] = {}

    def of(self, backend: str, model: str, now: float) -> Live:
        live = self._backends.get(backend)
        return live.aged(now) if live and live.model == model else Live(model, now)

    def absorb(self, tallies: Iterable[Tally], models: Mapping[str, str], now: float) -> set[str]:
        """`models` is what each backend now serves. Returns the backends of which there is news."""
        news: dict[str, list[Tally]] = {}
        for tally in tallies:
            if models.get(tally.backend) == tally.model:
                news.setdefault(tally.backend, []).append(tally)
        for backend, fresh in news.items():
            live = self.of(backend, models[backend], now)
            tokens, pace = dict(live.tokens), live.seconds_per_token
            for tally in fresh:
                work = tally.skill, tally.language
                read, written = tokens.pop(work, (Sample(), Sample()))
                tokens[work] = read.followed_by(tally.input_tokens), written.followed_by(tally.output_tokens)
                pace = pace.followed_by(tally.seconds_per_token)
            self._backends[backend] = Live(live.model, now, dict(list(tokens.items())[-MAX_TALLIES:]), pace)
        return set(news)

    def forget(self, backend: str) -> None:
        self._backends.pop(backend, None)

    def __bool__(self) -> bool:
        return bool(self._backends)
