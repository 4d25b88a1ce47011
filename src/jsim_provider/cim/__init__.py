"""A CIM object manager that knows nothing of jobs."""
