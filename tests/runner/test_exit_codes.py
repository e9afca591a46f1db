"""Which exit codes stand for a crash."""

import pytest

from bisectrix.judge.outcomes import signature_of
from bisectrix_runner.contract import Language


@pytest.mark.bubblewrap
def test_139_is_a_crash_only_from_a_shell(make_bench):
    bench = make_bench("bubblewrap")
    crash = "python -c 'import os; os.kill(os.getpid(), 11)'"
    runs = [
        bench.run("exit(139)"),
        bench.run(f"exec 2>/dev/null; {crash}; exit $?", language=Language.SHELL),
        bench.run(f"import subprocess; exit(subprocess.call({crash + '; exit $?'!r}, shell=True))"),
    ]
    assert [signature_of(run).name for run in runs] == ["Exit code 139", "SIGSEGV", "SIGSEGV"]
