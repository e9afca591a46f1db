"""The sentences of a finding."""

from collections.abc import Mapping, Sequence

from bisectrix.model.cell import CUDA, ENV_PREFIX, GPU, OS, PYTHON
from bisectrix.model.finding import Finding, Kind, Remaining

_AXIS_NAMES = {PYTHON: "Python ", CUDA: "CUDA ", OS: "", GPU: ""}


def setting(axis: str, values: Sequence[str]) -> str:
    """As in "gcc 7 or 8"."""
    if axis.startswith(ENV_PREFIX):
        name = axis.removeprefix(ENV_PREFIX)
        return " or ".join(f"{name}={value}" if value else f"{name} unset" for value in values)
    return _AXIS_NAMES.get(axis, f"{axis} ") + " or ".join(values)


def settings(conditions: Mapping[str, Sequence[str]], joined_by: str = "and") -> str:
    return f" {joined_by} ".join(setting(axis, values) for axis, values in conditions.items())


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def span(values: Sequence[str]) -> str:
    return " and ".join(values) if len(values) <= 2 else f"{values[0]} to {values[-1]}"


def sentence(text: str) -> str:
    return text if text.endswith((".", "?", "!", "…")) else f"{text}."


def where(over: str, remaining: Remaining) -> str:
    after = f"after {remaining.after} and " if remaining.after else ""
    chance = min(int(remaining.probability * 100), 99)
    return f"starts {after}no later than {setting(over, [remaining.up_to])} ({chance}% likely)"


def summary(finding: Finding, passing: Mapping[str, Sequence[str]], failing_at: str) -> str:
    """For a finding that has the bug. `failing_at` is a release that was seen to fail."""
    over = finding.over or ""
    fixed = f", fixed in {finding.fixed_in}" if finding.fixed_in else ""
    only = f" with {settings(finding.conditions)} only" if finding.conditions else ""
    rate = finding.failure_rate
    fails = f"fails in {max(rate, 0.01):.0%} of runs" if rate and rate < 0.995 else "fails"
    if finding.slowdown:
        fails = f"is {finding.slowdown.ratio:.1f} times slower"
    elif finding.outputs:
        fails = "prints something else"
    culprit = finding.culprit
    cause = ""
    if culprit and culprit.package not in (over, PYTHON):
        cause = f" The cause is {culprit.package} {culprit.first_bad}; {culprit.last_good} passes."
    match finding.kind:
        case Kind.REGRESSION:
            good = setting(over, [finding.last_good or ""])
            since = f"since {finding.first_bad},{only}" if only else f"from {finding.first_bad}"
            gap = f" {span(finding.untested)} could not be judged." if finding.untested else ""
            return f"Passes on {good}, {fails} {since}{fixed}.{gap}{cause}{_others(finding)}"
        case Kind.DEPENDENCY:
            return (
                f"{setting(over, [failing_at])} passes with the dependencies of its day and "
                f"{fails} with today's{only and ',' + only}{fixed}.{cause}"
            )
        case Kind.ENVIRONMENT:
            return (
                f"No release is to blame: {setting(over, [failing_at])} {fails} with "
                f"{settings(finding.conditions)} and passes with {settings(passing, 'or')}{fixed}."
            )
        case _:
            first = setting(over, [finding.first_bad or ""])
            before = "where the range starts"
            if finding.untested:
                before = "and no release before it passes"
            instead = f" It passes with {settings(passing, 'or')}." if passing else ""
            condition = f" with {settings(finding.conditions)}" if passing else ""
            said = f"Never worked{condition}: {fails} from {first}, {before}{fixed}."
            return f"{said}{instead}{_others(finding)}"


def _others(finding: Finding) -> str:
    """The windows beside the main one."""
    main = [window.first_bad for window in finding.windows].index(finding.first_bad or "")
    earlier = [f"from {w.first_bad} until {w.fixed_in}" for w in finding.windows[:main]]
    said = f" The bug also shows {', and '.join(earlier)}." if earlier else ""
    for window in finding.windows[main + 1 :]:
        again = f", and was fixed again in {window.fixed_in}" if window.fixed_in else ""
        said += f" It came back in {window.first_bad}{again}."
    return said
