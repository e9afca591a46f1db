"""The runs and the questions that a job has under way, from one step of its search to the next."""

from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace

from bisectrix.jobs.loop.cells import CellRunner
from bisectrix.jobs.loop.executor import JobExecutor, Stopped
from bisectrix.jobs.loop.facts import JobFacts
from bisectrix.model.cell import Cell
from bisectrix.model.facts import Question
from bisectrix.model.step import Probe


class UnderWay:
    def __init__(self, executor: JobExecutor, cells: CellRunner, facts: JobFacts) -> None:
        self._executor, self._cells, self._facts = executor, cells, facts
        self._runs: dict[Future[object], Cell] = {}
        self._questions: dict[Question, Future[object]] = {}
        # Not in the loop's thread, since a clone takes minutes in which the job may be cancelled.
        self._answerer = ThreadPoolExecutor(1, "bisectrix-question")
        self._troubled: set[Cell] = set()  # their error comes again if the search needs them

    @property
    def runs(self) -> dict[Future[object], Cell]:
        for future in [future for future in self._runs if future.done()]:
            cell = self._runs.pop(future)
            if not future.cancelled() and not isinstance(future.exception(), Stopped | None):
                self._troubled.add(cell)
        return dict(self._runs)

    @property
    def answers(self) -> dict[Question, object]:
        done = {q: one for q, one in self._questions.items() if one.done() and not one.cancelled()}
        return {question: one.result() for question, one in done.items() if not one.exception()}

    def start(
        self, probe: Probe, running: dict[Future[object], Cell], slots: int
    ) -> list[Future[object]]:
        """Gives the runs to wait for. `running` is what was under way when the search was asked."""
        lacking, needed = list(probe.cells), []
        spare = [cell for cell in probe.spare if cell not in self._troubled]
        for future, cell in running.items():
            if cell in lacking:
                lacking.remove(cell)
                needed.append(future)
            elif cell in spare:
                spare.remove(cell)
        cells = (*lacking, *spare)
        if cells and len(running) + len(cells) > slots:
            # A run that the search has no more use for goes on only in a slot that would be idle.
            self._executor.stop_runs({*running.values()} - {*probe.cells, *probe.spare})
        started = self._cells.start(replace(probe, cells=cells))
        self._runs |= zip(started, cells, strict=True)
        if probe.question and probe.question not in self._questions:
            self.ask(probe.question)
        return [*needed, *started[: len(lacking)]]

    def ask(self, question: Question) -> Future[object]:
        known = self._questions.get(question)
        if not known or (known.done() and question not in self.answers):
            self._questions[question] = self._answerer.submit(self._answer, question)
        return self._questions[question]

    def _answer(self, question: Question) -> object:
        answer = self._facts.answer(question)
        if self._executor.halted.is_set():  # then it may only say that it was interrupted
            raise Stopped
        return answer

    def stop(self) -> None:
        self._executor.abandon([*self.runs, *self._questions.values()])

    def close(self) -> None:
        self.stop()
        self._answerer.shutdown()
