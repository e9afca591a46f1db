"""The GitHub Action's own step: reads the event's issue, triages it, and prints the comment."""

import os
import sys
from pathlib import Path

from pydantic import ValidationError

from bisectrix.cli import follow
from bisectrix.cli.shared import open_app
from bisectrix.github.comment import has_answer, text_of
from bisectrix.github.events import Payload
from bisectrix.github.reports import request_for
from bisectrix.inputs.bot_command import parse_command
from bisectrix.model.errors import BadInput, BisectrixError, Unavailable
from bisectrix.redaction.addresses import Addresses
from bisectrix.report.decision import decide


def answer_the_issue() -> None:
    options = parse_command(f"/bisect {' '.join(os.environ['INPUT_OPTIONS'].split())}") or {}
    try:
        payload = Payload.model_validate_json(Path(os.environ["GITHUB_EVENT_PATH"]).read_bytes())
    except ValidationError:
        raise BadInput("This event has no issue. Start the workflow with `on: issues`.") from None
    with open_app() as app:
        if app.settings.sandbox == "none":
            raise BadInput("An issue's script needs a sandbox. Unset BISECTRIX_SANDBOX.")
        try:
            request = request_for(payload.issue, None, False, options, app.settings, app.keeper)
            job, notice = follow.run(app, request, is_owners=False), None
        except BadInput as error:  # the reporter may be able to correct it
            job, notice = None, Addresses(app.settings).hidden(str(error))
    if job and job.error:  # the runner's trouble, which must not replace an earlier answer
        raise Unavailable(job.error)
    if has_answer(job) or os.environ["INPUT_QUIET"].strip().lower() != "true":
        print(text_of(job, notice, None, takes_comments=False))
    if decision := job and decide(job):
        with Path(os.environ["GITHUB_OUTPUT"]).open("a") as outputs:
            outputs.write(f"status={decision.status}\nfixed-in={decision.fixed_in or ''}\n")


if __name__ == "__main__":
    try:
        answer_the_issue()
    except BisectrixError as error:
        sys.exit(f"Error: {error}")
