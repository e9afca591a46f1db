import json
from urllib.parse import urlencode

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.github.samples import commented, labeled
from tests.support.github import payload, signed
from tests.support.widget import REPORT


def without(header):
    delivery = signed(labeled())
    del delivery["headers"][header]
    return delivery


def with_signature(signature):
    delivery = signed(labeled())
    delivery["headers"]["X-Hub-Signature-256"] = signature
    return delivery


async def in_chunks(body):
    yield body


def assert_problem(response, status):
    assert response.status_code == status, response.text
    assert response.headers["content-type"] == "application/problem+json"
    assert response.json().keys() == {"type", "title", "status", "detail"}


def test_bad_deliveries_get_a_problem_document_and_do_nothing(rig):
    large = b" " * (5 << 20)
    cases = [
        (signed(labeled(), secret="another"), 401),
        (signed(labeled()) | {"content": json.dumps(labeled(number=2))}, 401),
        (without("X-Hub-Signature-256"), 401),
        (with_signature("sha1=" + "0" * 40), 401),
        (with_signature(b"sha256=\xe9"), 401),
        (without("X-GitHub-Event"), 400),
        (without("X-GitHub-Delivery"), 400),
        *((signed(body), 400) for body in (b"", b"{", b"\xff", b"[" * 100_000, b"payload=")),
        *((signed(data), 400) for data in ([], {}, labeled(number=2**70))),
        (signed(labeled(repository={"full_name": "acme/.."})), 400),
        (signed(large), 413),
        (signed(large) | {"content": in_chunks(large)}, 413),
    ]
    for delivery, status in cases:
        assert_problem(rig.send(delivery), status)
    rig.turn()
    assert not rig.all_jobs() and not rig.github.calls


def test_it_is_off_without_a_secret(rig):
    rig.start(github_webhook_secret=None)
    assert_problem(rig.post(labeled(), secret=""), 404)


def test_the_signature_in_githubs_documentation_is_accepted(rig):
    rig.start(github_webhook_secret="It's a Secret to Everybody")
    digest = "757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17"
    delivery = signed(b"Hello, World!", event="ping")
    delivery["headers"]["X-Hub-Signature-256"] = f"sha256={digest}"
    assert rig.send(delivery).json() == {"delivery": "ignored"}


def test_a_database_that_cannot_be_written_asks_for_a_redelivery(rig):
    with rig.app.database.write() as session:
        session.connection().exec_driver_sql("DROP TABLE github_delivery")
    assert_problem(rig.post(labeled()), 429)


def test_a_delivery_is_stored_before_the_answer_and_acted_on_once(rig):
    assert rig.post(labeled(), delivery="one").json() == {"delivery": "stored"}
    assert not rig.github.calls
    assert rig.start().deliver(labeled(), delivery="one") == "repeated"
    rig.jobs.cancel(rig.all_jobs()[0].id)
    assert rig.deliver(labeled(), delivery="one") == "repeated"
    assert len(rig.all_jobs()) == len(rig.github.said()) == 1


def test_a_form_is_read_like_json(rig):
    rig.deliver(urlencode({"payload": json.dumps(labeled())}).encode())
    assert "widget.total" in rig.all_jobs()[0].request.script


@pytest.mark.parametrize(
    ("auto", "stored", "ignored"),
    [
        (
            "other/thing",
            [
                labeled(),
                labeled(label="Bisect"),
                payload("opened", REPORT, issue={"labels": [{"name": "bisect"}]}),
                commented("Thanks.\r\n/bisect --good 1.0\r\n"),
                commented("/bisect --nonsense"),
                payload("closed", REPORT, sender="stale[bot]"),
                payload("edited", REPORT),
                commented("It is 1.1.", sender="reporter"),
            ],
            [
                payload("opened", REPORT),
                payload("unlabeled", REPORT, label="bisect"),
                labeled(label="bug", issue={"labels": [{"name": "bisect"}]}),
                labeled(sender="helper[bot]"),
                commented(sender="helper[bot]"),
                commented(issue={"pull_request": {}}),
                commented(None),
                commented("> /bisect"),
                commented("/bisect\n\n<!-- bisectrix -->"),
                commented() | {"action": "edited"},
            ],
        ),
        *(
            (auto, [payload("opened", None)], [payload("opened", REPORT, sender="ci[bot]")])
            for auto in ("Acme/Widget", "acme/*", "*")
        ),
    ],
)
def test_what_it_listens_to(rig, auto, stored, ignored):
    rig.start(github_auto=auto)
    for expected, cases in {"stored": stored, "ignored": ignored}.items():
        for data in cases:
            assert rig.post(data).json() == {"delivery": expected}, data


_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters()),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=3,
)
_PLACES = [
    (part, name)
    for part, fields in commented().items()
    if isinstance(fields, dict)
    for name in [*fields, "pull_request"]
]


@settings(max_examples=100, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.sampled_from(_PLACES), _JSON | st.just("/bisect \ud800\0"))
def test_no_payload_is_a_server_error(rig, place, value):
    data = commented()
    data[place[0]][place[1]] = value
    assert rig.post(data).status_code in (202, 400)


def test_the_route_is_described(rig):
    operation = rig.server.openapi()["paths"]["/webhooks/github"]["post"]
    assert set(operation["responses"]) == {"202", "400", "401", "404", "413", "429"}
    assert "X-Hub-Signature-256" in [one["name"] for one in operation["parameters"]]
