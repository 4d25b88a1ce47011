"""HTTP, authentication, and the wiring of the parts."""
