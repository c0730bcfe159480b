"""The errors that users see. Each message names the thing, the cause and, where there is one, the fix."""


class DataFactoryError(Exception):
    """Something went wrong that a message explains without a traceback."""

    exit_status = 1


class ConfigError(DataFactoryError):
    """The config, a list of sources or a command's arguments are wrong."""

    exit_status = 2


class BadInput(DataFactoryError, ValueError):
    """A file's content cannot be used. In a build, this fails that source and no other."""


class Outage(DataFactoryError):
    """A bucket, a host or a cluster is unavailable. The same build may work later, so it may be retried."""
