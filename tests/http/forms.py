"""Sends the form for a new job without a browser."""

from collections import defaultdict

from bs4 import BeautifulSoup

REPORT = """\
On toy 1.3:

```python
import toy
for n in range(2):
answer = toy.ANSWER
print(\u201casking\u201d)
assert answer == 42, "wrong"
```

```
AssertionError: wrong
```
"""


def sent(site, files=None, **fields):
    """The page that the form leads to."""
    answer = site.client.post("/new", data=fields, files=files)
    assert answer.status_code == 303
    return site.client.get(answer.headers["location"])


def started(site, page):
    assert page.url.path.startswith("/jobs/"), errors_in(page)
    return site.ended(page.url.path.removeprefix("/jobs/"))


def errors_in(page):
    places = BeautifulSoup(page.text, "html.parser").select("[data-error-of]")
    return {one["data-error-of"]: one.text for one in places if one.text}


def fields_in(page):
    """What a browser would send back."""
    fields = defaultdict(list)
    for one in BeautifulSoup(page.text, "html.parser").select("main [name]:not(button)"):
        if one.name == "textarea":
            fields[one["name"]] = one.text.removeprefix("\n")
        elif one.name == "select":
            fields[one["name"]] = (one.select_one("[selected]") or one.option)["value"]
        elif one["name"] == "kept":
            fields["kept"].append(one["value"])
        elif one.get("type") not in ("file", "checkbox") or one.has_attr("checked"):
            fields[one["name"]] = one["value"]
    return dict(fields)
