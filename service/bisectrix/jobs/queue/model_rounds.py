"""Has a language model write scripts for a report whose own code showed nothing.

The request holds all the state: the scripts under way in `readings`, the earlier ones in `tried`,
and the number of calls. If no script shows the bug, the report's own code comes back, so that the
answer and the question for the reporter are about that.
"""

import logging
import time
from collections.abc import Callable

from bisectrix.background import in_daemon_thread
from bisectrix.model.finding import Finding
from bisectrix.model.reading import Reading, TriedScript
from bisectrix.model.request import JobRequest
from bisectrix.model.wording import counted
from bisectrix.propose.request import NO_SCRIPT
from bisectrix.settings import Settings

log = logging.getLogger(__name__)
_MOST_CALLS = 2
_POLL_SECONDS, _GRACE_SECONDS = 0.2, 2.0
Wait = Callable[[str, float], None]  # shows what the job is doing; raises if it is stopped


def with_other_scripts(
    request: JobRequest, finding: Finding | None, settings: Settings, wait: Wait | None
) -> JobRequest | None:
    """The request after one more call, or with the report's own code again. None if it has that.

    `wait` is None once the job's budget is spent.
    """
    reported = request.reported
    assert reported
    may_ask = settings.model_url and reported.text and reported.model_calls < _MOST_CALLS
    if not (may_ask and wait) and not any(one.origin == "model" for one in reported.readings):
        return None
    reported = reported.model_copy(update={"tried": _with_outcomes(request, finding)})
    request, new = request.model_copy(update={"reported": reported}), list[TriedScript]()
    if may_ask and wait:
        answer = _ask(request, settings, wait)
        reported.model_calls = _MOST_CALLS if answer is None else reported.model_calls + 1
        new = answer or []
    own = [one.reading for one in reported.tried if one.reading.origin == "report"]
    reported.tried += [one for one in new if one.outcome]
    reported.readings = [one.reading for one in new if not one.outcome] or own
    first = next(iter(reported.readings), Reading(script=NO_SCRIPT))
    return request.model_copy(update={"script": first.script, "language": first.language})


def notes_on_model(request: JobRequest) -> list[str]:
    reported = request.reported
    if (
        not reported
        or not reported.model_calls
        or any(r.origin == "model" for r in reported.readings)
    ):
        return []
    if count := sum(one.reading.origin == "model" for one in reported.tried):
        return [f"A language model wrote {counted(count, 'script')}, which did not show the bug."]
    return ["A language model was asked for a script, and gave none."]


def _with_outcomes(request: JobRequest, finding: Finding | None) -> list[TriedScript]:
    assert request.reported
    outcomes = {
        one.number: f"On {one.release} it gave:\n{_storable(one.got[-1500:]) or '(no output)'}"
        for one in (finding.readings if finding else ())
    }
    tried = request.reported.tried
    return tried + [
        TriedScript(reading=reading, outcome=outcomes.get(number, ""))
        for number, reading in enumerate(request.reported.readings)
        if not any(one.reading == reading for one in tried)
    ]


def _storable(output: str) -> str:
    return output.replace("\0", "").encode(errors="replace").decode()


def _ask(request: JobRequest, settings: Settings, wait: Wait) -> list[TriedScript] | None:
    """None if the endpoint failed. It is asked in a thread, so that the job can be stopped."""
    from bisectrix.propose.language_model import client, prompt

    question = prompt.question_about(request)
    reply = in_daemon_thread(lambda: client.reply_to(prompt.INSTRUCTIONS, question, settings))
    deadline = time.monotonic() + settings.model_seconds + _GRACE_SECONDS
    while not reply.done() and time.monotonic() < deadline:
        wait("Asking a language model for a script", _POLL_SECONDS)
    try:
        return prompt.scripts_in(reply.result(0), request)
    except (client.NoReply, TimeoutError) as error:
        log.warning("The language model gave no script. %s", str(error) or "Raise model_seconds.")
        return None
