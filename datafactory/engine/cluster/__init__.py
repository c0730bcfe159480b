"""Running tasks on a Ray cluster. Ray is imported only when a cluster is used.

Ray decides where work runs: each task needs a placement group with its CPUs and GPUs, and those that Ray cannot place yet
are the demand that its autoscaler sees. The tasks themselves go in batches to an actor on that node, which runs the local
pool. So a crash or a hang is handled as on one machine, and the driver makes far fewer Ray calls than there are tasks.
"""
