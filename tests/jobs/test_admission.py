"""What a request becomes on its way into a job. The secret here is made up."""

from io import BytesIO

from bisectrix.store.jobs import Sender

SECRET = "hf" + "_" + "qLmVxRtKpWnBcHdJsFgYaEuTiOkNbMvCxQ"


def test_a_title_that_is_a_files_name_has_no_secret(bench):
    job_id = bench.jobs.submit(bench.request(), Sender("tester", script_name=f"{SECRET}.py"))
    assert bench.jobs.store.get(job_id).title == "hf_zZzZzZzZzZzZzZzZzZzZzZzZzZzZzZzZzZ.py"


def test_a_copy_of_the_package_is_left_out_even_if_it_held_a_secret(bench):
    upload = bench.jobs.files.add(BytesIO(f"token = '{SECRET}'".encode()))
    job_id = bench.submit(package="sample", attachments={"sample.py": upload, "own.py": upload})
    job = bench.jobs.store.get(job_id)
    assert list(job.request.attachments) == ["own.py"]
    assert SECRET not in bench.jobs.store.attachments(job)["own.py"].read_text()
