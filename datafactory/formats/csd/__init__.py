"""CMU-MultimodalSDK's .csd files, and the timed rows that they hold."""
