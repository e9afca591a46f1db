"""Makes a file's text the one comment of Bisectrix on the event's issue.

It holds the token that can write, so it uses only the standard library, and takes nothing but the
text from the job that ran the scripts.
"""

import itertools
import json
import os
import sys
import time
from pathlib import Path
from typing import Any
from urllib.error import HTTPError
from urllib.request import Request, urlopen

MARKER = "<!-- bisectrix -->"
TRIES = 5


def call(method: str, path: str, data: object = None) -> Any:
    request = Request(f"{os.environ['GITHUB_API_URL']}/{path}", method=method)
    request.add_unredirected_header("Authorization", f"Bearer {os.environ['INPUT_TOKEN']}")
    request.add_header("Content-Type", "application/json")
    with urlopen(request, json.dumps(data).encode() if data else None, timeout=30) as response:
        return json.load(response)


def own_login() -> str | None:
    """GitHub will not tell it to a workflow's token or an App's, whose comments are a bot's."""
    try:
        return str(call("GET", "user")["login"])
    except HTTPError as error:
        if error.code != 403:
            raise
        return None


def post(issues: str, number: int, text: str) -> None:
    """Anyone can copy the marker, so the author counts too."""
    login = own_login()
    for page in itertools.count(1):
        comments = call("GET", f"{issues}/{number}/comments?per_page=100&page={page}")
        for comment in comments:
            author = comment["user"] or {}
            is_ours = author.get("login") == login if login else author.get("type") == "Bot"
            if is_ours and (comment["body"] or "").rstrip().endswith(MARKER):
                call("PATCH", f"{issues}/comments/{comment['id']}", {"body": text})
                return
        if len(comments) < 100:
            call("POST", f"{issues}/{number}/comments", {"body": text})
            return


def main() -> None:
    text = Path(sys.argv[1]).read_text(encoding="utf-8").strip()
    event = json.loads(Path(os.environ["GITHUB_EVENT_PATH"]).read_bytes())
    issues = f"repos/{os.environ['GITHUB_REPOSITORY']}/issues"
    for attempt in range(TRIES if text else 0):
        try:
            # All of it is repeated, since a comment may have arrived although its answer did not.
            return post(issues, int(event["issue"]["number"]), text)
        except OSError as error:
            if isinstance(error, HTTPError) and error.code < 500 and error.code != 429:
                sys.exit(f"GitHub refused: {error}. The job needs the permission issues: write.")
            if attempt == TRIES - 1:
                sys.exit(f"GitHub does not answer: {error}. Run this job again.")
            time.sleep(3**attempt)
    return None


if __name__ == "__main__":
    main()
