from tests.support.github import payload
from tests.support.widget import REPORT


def labeled(body=REPORT, **more):
    return payload("labeled", body, **{"label": "bisect"} | more)


def commented(comment="/bisect", body=REPORT, **more):
    return payload("created", body, comment=comment, **more)


def attach(github, name, content, stored_as=None):
    """Gives the Markdown that GitHub puts in the issue."""
    path = f"/user-attachments/files/7/{stored_as or name}"
    github.downloads |= {path: f"/storage{path}", f"/storage{path}": content}
    return f"\n\n[{name}]({github.url.removesuffix('/api/v3')}{path})\n"
