"""Every route that the application has, and all that it answers about some jobs."""

import functools
import gzip
import tempfile
from contextlib import suppress
from itertools import product
from pathlib import Path

from fastapi.routing import iter_route_contexts

from bisectrix.app import App
from bisectrix.http.application import create_application
from bisectrix.http.service import Service
from bisectrix.settings import Settings


@functools.cache
def routes():
    """The method and the path of each, pages included, as in ("GET", "/jobs/{job_id}")."""
    with tempfile.TemporaryDirectory() as folder:
        settings = Settings(home=Path(folder, "home"), cache=Path(folder, "cache"), sandbox="none")
        with App(settings) as app:
            application = create_application(Service(settings, app.database, app.jobs, app.pool))
    found = iter_route_contexts(application.routes)
    return [(method, one.path) for one in found for method in one.methods or ()]


def paths(path, values):
    """The path with each mix of values. A parameter that has none here gets the jobs' ids."""
    names = [part[1:-1] for part in path.split("/") if part.startswith("{")]
    mixes = product(*(values.get(name, values["id"]) for name in names))
    return [path.format(**dict(zip(names, mix, strict=True))) for mix in mixes]


def read_everything(client, job_ids, package, releases, bugs=None):
    """By address: the status, and the headers with the body. An archive is unpacked."""
    values = {"id": job_ids, "number": [1], "package": [package], "release": releases}
    named = (client.get(f"/api/v1/jobs/{one}").json().get("bug") for one in job_ids)
    values["bug"] = bugs or [*filter(None, named)] or ["none"]
    queries = [{}, {"package": package, "from": releases[0], "to": releases[-1]}]
    asked = [
        (path, query)
        for method, route in routes()
        for path in paths(route, values)
        for query in (queries[:1] if "{" in route else queries)
        if method == "GET"
    ]
    asked += [("/new", {"from": job_id}) for job_id in job_ids]
    answers = {}
    for path, query in asked:
        answer = client.get(path, params=query)
        content = answer.content
        with suppress(gzip.BadGzipFile):
            content = gzip.decompress(content)
        text = f"{answer.headers}\n{content.decode(errors='replace')}"
        answers[answer.url.raw_path.decode()] = answer.status_code, text
    assert not [path for path, (status, _) in answers.items() if status >= 500]
    return answers
