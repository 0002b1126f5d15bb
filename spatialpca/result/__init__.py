"""The one result type, and what can be done with it."""
