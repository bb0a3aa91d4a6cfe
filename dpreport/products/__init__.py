"""The things that can be shared. Each package owns its plan, its forecast and its attacks."""
