"""The figures of a run, and whether it passed."""

import math
from collections import Counter
from dataclasses import dataclass

from bench.chaos.idle import ABANDONED_STREAMS, Idle
from bench.chaos.site import Level, Strike
from bench.chaos.traffic import Outcome
from bench.chaos.work import Work

# An allocator keeps some of what the busiest moment took.
MEMORY_TOLERANCE = 0.10
_EXAMPLES = 5


@dataclass(frozen=True)
class Report:
    outcomes: list[Outcome]
    strikes: list[Strike]
    before: Idle
    after: Idle
    work: Work
    seconds_to_free: float | None

    def problems(self) -> list[str]:
        problems = []
        for verdict in ("lost", "differed"):
            if reasons := [each.reason[:800] for each in self.outcomes if each.verdict == verdict]:
                problems.append("\n    ".join([f"{len(reasons)} {verdict}, such as:", *reasons[:_EXAMPLES]]))
        problems += [
            f"{kind} interrupted no request" for kind in self._kinds() if not self._interrupted(kind)
        ]
        for role, before, after in self._levels():
            if after.mebibytes > before.mebibytes * (1 + MEMORY_TOLERANCE):
                problems.append(f"the {role}' memory did not return to its idle level")
            if after.sockets > before.sockets:
                problems.append(f"the {role} hold more sockets than before")
            if after.processes != before.processes:
                problems.append(f"{after.processes} of {before.processes} {role} are left")
        if self.after.open_requests != 0:
            problems.append("the workers still hold requests, or do not answer")
        problems += [problem[:800] for problem in self.work.problems[:_EXAMPLES]]
        problems += [f"no {kind} was taken over" for kind, count in self.work.takeovers.items() if not count]
        if self.seconds_to_free is None:
            problems.append("the workers did not free the requests of a killed frontend")
        return problems

    def __str__(self) -> str:
        verdict = [f"FAILED: {problem}" for problem in self.problems()] or ["Passed."]
        return "\n\n".join(
            map("\n".join, [self._totals(), self._pauses(), self._idle(), self._work(), verdict])
        )

    def _totals(self) -> list[str]:
        verdicts = Counter(each.verdict for each in self.outcomes)
        manners = Counter(each.manner for each in self.outcomes)
        return [
            f"requests   {len(self.outcomes)} ({manners['hung up']} hung up, {manners['slow']} read slowly)",
            f"lost       {verdicts['lost']}",
            f"differed   {verdicts['differed']}",
            f"failovers  {sum(len(strike.failovers) for strike in self.strikes)}",
        ]

    def _pauses(self) -> list[str]:
        row = "{:<24}{:>6}{:>11}{:>13}{:>15}{:>9}{:>9}{:>9}".format
        lines = [
            "A pause is a stream's longest wait for an event, in seconds.",
            row("fault", "times", "failovers", "interrupted", "timed streams", "median", "p99", "longest"),
        ]
        for kind in self._kinds():
            strikes, hit = [strike for strike in self.strikes if strike.kind == kind], self._interrupted(kind)
            failovers = sum(len(strike.failovers) for strike in strikes)
            lines.append(row(kind, len(strikes), failovers, len(hit), *spread(hit)))
        touched = {each for kind in self._kinds() for each in self._interrupted(kind)}
        spared = [each for each in self.outcomes if each.id and each not in touched]
        return [*lines, row("none", "", "", "", *spread(spared))]

    def _idle(self) -> list[str]:
        row = "{:<44}{:>8}{:>8}".format
        lines = [row("at idle", "before", "after")]
        for role, before, after in self._levels():
            name = f"{role}: MiB of the largest (may grow {MEMORY_TOLERANCE:.0%})"
            lines.append(row(name, f"{before.mebibytes:.1f}", f"{after.mebibytes:.1f}"))
            lines.append(row(f"{role}: sockets", before.sockets, after.sockets))
        lines.append(
            row("workers: open requests", str(self.before.open_requests), str(self.after.open_requests))
        )
        if (seconds := self.seconds_to_free) is not None:
            lines += [
                "",
                f"Workers freed a killed frontend's {ABANDONED_STREAMS} requests in {seconds:.1f} s.",
            ]
        return lines

    def _work(self) -> list[str]:
        work = self.work
        faults = ", ".join(f"{kind} ({count})" for kind, count in sorted(Counter(work.faults).items()))
        return [
            f"Then, under {faults}:",
            f"background responses  {work.responses} ({work.takeovers['resp']} takeovers,"
            f" {work.reconnections} reconnections)",
            f"batch lines           {work.lines} in {work.batches} ({work.takeovers['batch']} takeovers)",
            f"lost or wrong         {len(work.problems)}",
        ]

    def _levels(self) -> list[tuple[str, Level, Level]]:
        return [(role, level, self.after.levels[role]) for role, level in self.before.levels.items()]

    def _kinds(self) -> list[str]:
        return sorted({strike.kind for strike in self.strikes})

    def _interrupted(self, kind: str) -> list[Outcome]:
        """Those that a frontend logged a failover of. A fault of the bus holds up every open request."""
        strikes = [strike for strike in self.strikes if strike.kind == kind]
        ids = {id for strike in strikes for id in strike.failovers}
        outages = [strike.at for strike in strikes if strike.hits_all]
        return [
            each
            for each in self.outcomes
            if each.id in ids or any(each.started < at < each.ended for at in outages)
        ]


def spread(outcomes: list[Outcome]) -> list[str]:
    """How many have a pause, then the median, the 99th percentile and the longest."""
    pauses = sorted(each.pause for each in outcomes if each.pause is not None)
    ranks = [math.ceil(share * len(pauses)) - 1 for share in (0.5, 0.99, 1)]
    return [str(len(pauses)), *(f"{pauses[rank]:.2f}" if pauses else "-" for rank in ranks)]
