"""The API's page, and the examples in its schema."""

import html

import pytest

from tests.http.toy import QUICK, fresh

pytestmark = pytest.mark.bubblewrap


def operations(schema):
    return [(m, path, one) for path, by in schema["paths"].items() for m, one in by.items()]


def test_the_page_has_every_route_and_model_and_loads_nothing_from_elsewhere(site):
    schema, page = site.anonymous.get("/openapi.json").json(), site.anonymous.get("/docs").text
    for _, path, operation in operations(schema):
        assert f'id="{operation["operationId"]}"' in page and path in html.unescape(page)
    for name in schema["components"]["schemas"]:
        assert f'id="{name}"' in page
    assert '="http' not in page and '="//' not in page


def test_every_route_parameter_and_field_has_a_description(site):
    schema = site.anonymous.get("/openapi.json").json()
    described = {f"{method} {path}": one for method, path, one in operations(schema)}
    for _, path, operation in operations(schema):
        described |= {f"{path} {one['name']}": one for one in operation.get("parameters", [])}
    for name, model in schema["components"]["schemas"].items():
        described |= {f"{name}.{key}": one for key, one in model.get("properties", {}).items()}
    assert [name for name, one in described.items() if not one.get("description")] == []


def test_every_example_is_accepted(site):
    schema, job = site.anonymous.get("/openapi.json").json(), site.run(fresh(), **QUICK)["id"]
    sent = 0
    for method, path, operation in operations(schema):
        body = operation.get("requestBody", {}).get("content", {}).get("application/json", {})
        examples = [one["value"] for one in body.get("examples", {}).values()]
        for example in examples:
            model = schema["components"]["schemas"][body["schema"]["$ref"].rpartition("/")[2]]
            assert example in model["examples"]
            if "{bug}" in path:  # its examples name other bugs and jobs
                continue
            answer = site.client.request(method, path.format(id=job, number=1), json=example)
            assert answer.status_code == 202, answer.text
            if answer.json()["id"] != job:
                site.client.post(f"{answer.headers['location']}/cancel")
            site.ended(job)
            sent += 1
    assert sent >= 5
