"""What a service's callers may sweep with the operator's access to GitHub."""

import pytest

from bisectrix.github.backlog import of_request
from bisectrix.model.errors import BadInput
from bisectrix.model.sweep import SweepRequest
from tests.support.github import REPOSITORY, payload


def test_a_private_repository_cannot_be_read_or_told_from_none(rig):
    def sweep(name):
        return of_request(SweepRequest(repository=name), rig.settings, rig.jobs)

    rig.github.issues[1] = payload("opened", "It is broken.")["issue"]
    assert len(sweep(REPOSITORY).reports) == 1
    rig.github.is_private = True
    for name in (REPOSITORY, "acme/nothing"):
        with pytest.raises(BadInput, match=f"^GitHub shows no public repository {name}\\. Check"):
            sweep(name)
