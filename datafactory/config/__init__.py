"""The YAML file as frozen pydantic models."""

from datafactory.config.dataset import DatasetConfig
from datafactory.config.project import KINDS, Project, find_config, load_project

__all__ = ["KINDS", "DatasetConfig", "Project", "find_config", "load_project"]
