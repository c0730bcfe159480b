"""Assets, checks, jobs, schedules and sensors. This is the only package that imports Dagster."""

from datafactory.orchestration.component import DatafactoryComponent
from datafactory.orchestration.defs import build_defs

__all__ = ["DatafactoryComponent", "build_defs"]
