"""Running tasks on a Ray cluster. Ray is imported only when a cluster is used.

Each node runs the local pool inside one actor, so a task that crashes or hangs is handled as it is on one machine.
"""
