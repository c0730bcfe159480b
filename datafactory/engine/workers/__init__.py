"""Running pure tasks in other processes."""
