"""A project's sensor and jobs, driven as Dagster's daemon would, on a clock that the test moves."""

import time
from types import SimpleNamespace

import dagster as dg

from datafactory.config import load_project
from datafactory.orchestration import automation, build_defs, polling
from datafactory.orchestration.instance import open_instance


class Daemon:
    def __init__(self, lab, monkeypatch):
        self.lab, self.now, self.cursor, self.message = lab, time.time(), None, ""
        self.instance = open_instance(load_project(lab.file))
        clock = SimpleNamespace(time=lambda: self.now, monotonic=lambda: self.now)
        for module in (automation, polling):
            monkeypatch.setattr(module, "time", clock)
        self.restart()

    def restart(self):
        self.now = max(self.now, time.time())
        now, self.now = self.now, time.time()  # Runs carry the real time.
        self.defs, self.now = build_defs(self.lab.file), now
        (self.sensor,) = self.defs.sensors
        self.job = self.defs.resolve_job_def("build_walks")

    def tick(self):
        """The run that a tick requests, if any. A tick that fails raises, and leaves the cursor as it was."""
        self.now += self.sensor.minimum_interval_seconds
        context = dg.build_sensor_context(self.instance, cursor=self.cursor, definitions=self.defs)
        found = self.sensor.evaluate_tick(context)
        self.cursor, self.message = found.cursor, found.skip_message
        for event in found.asset_events:
            self.instance.report_runless_asset_event(event)
        return next(iter(found.run_requests), None)

    def requests(self, ticks=4):
        return [request for _ in range(ticks) if (request := self.tick())]

    def run(self, request):
        return self.job.execute_in_process(_config(), self.instance, tags=request.tags, raise_on_error=False)

    def leave(self, request, status):
        """Record the requested run as one that got this far."""
        tags = {**self.job.tags, **request.tags}
        return self.instance.create_run_for_job(self.job, status=dg.DagsterRunStatus(status), tags=tags)


def run_with_retries(lab, **settings):
    """Run the assets in a user's job with a retry policy. Returns the result, and the steps that were retried."""
    job = dg.define_asset_job("patient", op_retry_policy=dg.RetryPolicy(max_retries=1))
    defs = dg.Definitions.merge(build_defs(lab.file), dg.Definitions(jobs=[job]))
    result = defs.resolve_job_def("patient").execute_in_process(_config(**settings), raise_on_error=False)
    return result, [event.step_key for event in result.all_events if event.is_step_up_for_retry]


def _config(**settings):
    return {"resources": {"datafactory": {"config": {"workers": 1} | settings}}}
