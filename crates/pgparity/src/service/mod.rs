//! Running unattended: the scheduler, the REST API, task history and metrics.
