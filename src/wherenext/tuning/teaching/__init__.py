"""Training the policy."""
