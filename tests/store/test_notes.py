"""What is stored of a job's notes and messages, and what of that reaches a comment."""

import gzip
import sqlite3
from contextlib import closing
from pathlib import Path

from bisectrix.model.finding import Finding
from bisectrix.model.job import State
from bisectrix.model.notes import ForOperator
from bisectrix.model.request import JobRequest
from bisectrix.redaction.addresses import Addresses
from bisectrix.report.markdown import markdown
from bisectrix.settings import Settings
from bisectrix.store.database import Database
from bisectrix.store.jobs import JobStore

RELEASED = Path(__file__).parents[1] / "compatibility/schema-0010.db.gz"


def test_a_comment_has_the_public_notes_and_never_the_indexs_address(database):
    index = "https://mirror.test/team/simple"
    jobs = JobStore(database, Addresses(Settings(index=index)))
    job_id = jobs.add(JobRequest(script="pass"), "", "toy")
    jobs.start(job_id)
    notes = [f"Nothing is at {index}/toy/.", ForOperator(f"Ask the backroom about {index}.")]
    jobs.publish(job_id, {"notes": notes, "progress": {"doing": f"Waiting for {index}"}})
    comments = markdown(jobs.get(job_id))
    finding = Finding(kind="inconclusive", summary=f"{index} is empty.", notes=notes)
    jobs.finish(job_id, State.DONE, finding=finding.model_dump(mode="json"))
    comments += markdown(jobs.get(job_id))
    assert "Nothing is at" in comments and "backroom" in jobs.get(job_id).notes[1]
    assert "mirror.test" not in comments and "backroom" not in comments


def test_an_earlier_releases_jobs_become_private_and_their_notes_the_operators(tmp_path):
    path = tmp_path / "bisectrix.db"
    path.write_bytes(gzip.decompress(RELEASED.read_bytes()))
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute(
            "UPDATE job SET notes = json_array('Of the job.'), "
            "finding = json_set(finding, '$.notes', json_array('Of the finding.'))"
        )
    with closing(Database(tmp_path)) as database:
        jobs = [JobStore(database).get(one.id) for one in JobStore(database).newest(100)]
    assert any(job.finding and job.finding.notes == ["Of the finding."] for job in jobs)
    assert not any(job.public or "Of the " in markdown(job) for job in jobs)
