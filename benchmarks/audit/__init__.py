"""The audit: what it flags, its agreement with Anonymeter, and its growth."""
