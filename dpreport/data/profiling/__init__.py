"""The reader for the internal site, which may infer whatever the config leaves open."""
