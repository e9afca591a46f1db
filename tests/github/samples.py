from tests.support.github import payload
from tests.support.widget import REPORT


def labeled(body=REPORT, **more):
    return payload("labeled", body, **{"label": "bisect"} | more)


def commented(comment="/bisect", body=REPORT, **more):
    return payload("created", body, comment=comment, **more)
