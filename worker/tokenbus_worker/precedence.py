"""Which job a full worker hands back to take a new one. Only a worker sees the jobs of every frontend."""

from collections.abc import Collection, Sequence

from tokenbus_worker.run import Run


def gives_way_to(newcomer: Run, by_frontend: Sequence[Collection[Run]], is_within_share: bool) -> Run | None:
    flex = [[run for run in runs if run.is_flex] for runs in by_frontend]
    if not newcomer.is_flex and any(flex):
        return min((run for runs in flex for run in runs), key=_loss)
    less_urgent = [
        run
        for runs in (flex if newcomer.is_flex else by_frontend)
        for run in runs
        if run.priority > newcomer.priority and run.owner == newcomer.owner
    ]
    if less_urgent:
        return min(less_urgent, key=lambda run: (-run.priority, _loss(run)))
    if newcomer.is_flex and is_within_share:
        most = max((runs for runs in flex if newcomer not in runs), key=len, default=[])
        return min(most, key=_loss, default=None)
    return None


def _loss(run: Run) -> tuple[bool, int]:
    return not run.resumes_cheaply, run.position
