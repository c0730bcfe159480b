"""What `workspace.yaml` and `datafactory ui` load: the config that the CLI would find, or else the demo."""

from datafactory.demo import project_or_demo
from datafactory.orchestration.defs import workspace_defs

defs = workspace_defs(project_or_demo())
